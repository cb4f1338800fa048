"""The `t5lite` command. Each subcommand's module converts its flags to a library call.

Such a module defines `add_arguments(parser)` and `run(args)`, and imports torch only in `run`.
"""

import argparse
import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from t5lite.cli.log import configure_logging
from t5lite.cli.shutdown import skip_final_garbage_collection
from t5lite.errors import UserError

COMMANDS = {
    "train": "fine-tune T5 on sentence pairs",
    "translate": "translate text, a file or a pipe",
    "prepare": "sample, clean and split a corpus",
    "evaluate": "score checkpoints and hypothesis files with BLEU and chrF",
    "inspect": "write one sentence's attention and predictions as an HTML page",
    "plot": "plot the training curves of runs",
}


class ConciseErrorParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


class DefaultsHelpFormatter(argparse.ArgumentDefaultsHelpFormatter):
    """Appends the default, unless it is empty or the help text already states it."""

    def _get_help_string(self, action: argparse.Action) -> str | None:
        is_empty = action.default is None or action.default is False or action.default == []
        is_documented = "(default:" in (action.help or "")
        return action.help if is_empty or is_documented else super()._get_help_string(action)


def main(argv: Sequence[str] | None = None) -> None:
    argv = sys.argv[1:] if argv is None else argv
    # Importing torch allocates so many objects that collections would dominate a short command.
    gc.set_threshold(100_000)
    atexit.unregister(skip_final_garbage_collection)  # main can be called more than once
    atexit.register(skip_final_garbage_collection)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Windows pipes default to a legacy code page
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    parser = ConciseErrorParser(
        prog="t5lite", description="English-Portuguese translation with T5."
    )
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(
            name, help=summary, description=summary, formatter_class=DefaultsHelpFormatter
        )
        if name in argv[:1]:
            import_module(f"t5lite.cli.{name}").add_arguments(subparser)
    args = parser.parse_args(argv)
    configure_logging()
    try:
        import_module(f"t5lite.cli.{args.command}").run(args)
        sys.stdout.flush()
    except BrokenPipeError:  # as with `| head`; redirect stdout, or the flush at exit fails too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (UserError, OSError) as error:
        sys.exit(f"t5lite {args.command}: error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
