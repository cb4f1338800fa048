"""`t5lite train`"""

import argparse
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from t5lite.cli.flags import add_option_flags, get_overrides
from t5lite.training.config import TrainConfig
from t5lite.training.interrupts import InterruptGuard


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("run directory")
    group.add_argument(
        "--out",
        type=Path,
        metavar="RUN",
        help="the run directory (default: a new one under checkpoints/)",
    )
    group.add_argument(
        "--resume", action="store_true", help="resume --out, or else the latest unfinished run"
    )
    add_option_flags(parser, TrainConfig)


def run(args: argparse.Namespace) -> None:
    from t5lite.runtime.process import configure_allocators, limit_cuda_memory
    from t5lite.training.launch import run_training

    configure_allocators()
    with _handle_stop_signals() as interrupts:
        run_directory = run_training(
            get_overrides(args, TrainConfig),
            args.out,
            args.resume,
            interrupts=interrupts,
            limit_memory=limit_cuda_memory,
        )
    if run_directory:
        print(run_directory)


@contextmanager
def _handle_stop_signals() -> Iterator[InterruptGuard]:
    """Turns SIGINT and SIGTERM into stop requests. Only the main thread may set handlers."""
    interrupts = InterruptGuard()
    is_main_thread = threading.current_thread() is threading.main_thread()
    previous_handlers = {
        number: signal.signal(number, lambda *_: interrupts.request_stop())
        for number in ((signal.SIGINT, signal.SIGTERM) if is_main_thread else ())
    }
    try:
        yield interrupts
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
