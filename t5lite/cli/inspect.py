"""`t5lite inspect`: writes one sentence's activations and predictions as an HTML page."""

import argparse
import logging
from pathlib import Path

from t5lite.checkpoint.resolve import resolve_checkpoint
from t5lite.cli.flags import add_checkpoint_flags
from t5lite.cli.shutdown import unwind_on_termination
from t5lite.errors import UserError

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", metavar="TEXT", help="the source sentence")
    parser.add_argument(
        "--target", metavar="TEXT", help="the target sentence (default: the greedy translation)"
    )
    parser.add_argument(
        "--out", type=Path, default="inspect.html", metavar="FILE.html", help="the output file"
    )
    add_checkpoint_flags(parser.add_argument)


@unwind_on_termination()
def run(args: argparse.Namespace) -> None:
    if args.out.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--out must end in .html, not {args.out}")
    resolved = resolve_checkpoint(args.checkpoint, args.direction, args.prefix)

    from t5lite.analysis.inspection import write_page

    print(write_page(resolved, args.text, args.target, args.out))
    logger.info(f"Wrote {args.out}, using {resolved.describe()}")
