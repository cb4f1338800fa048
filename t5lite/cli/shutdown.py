"""How a command's process ends: cleanup on termination signals, and a fast, quiet exit."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

STDERR_DESCRIPTOR = 2


@contextmanager
def unwind_on_termination() -> Iterator[None]:
    """Make SIGTERM and SIGHUP raise SystemExit, so that staging files are deleted.

    A signal that is ignored, as SIGHUP is under nohup, or that already has a handler is unchanged.
    """

    def raise_system_exit(signal_number: int, frame: object) -> NoReturn:
        for number in numbers:  # a second signal must not interrupt the cleanup
            signal.signal(number, signal.SIG_IGN)
        sys.exit(128 + signal_number)

    is_main_thread = threading.current_thread() is threading.main_thread()
    numbers = [
        number
        for number in signal.Signals
        if is_main_thread
        and number.name in ("SIGTERM", "SIGHUP")
        and signal.getsignal(number) == signal.SIG_DFL
    ]
    for number in numbers:
        signal.signal(number, raise_system_exit)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def skip_final_garbage_collection() -> None:
    """An atexit handler. Collecting torch's objects would take most of the shutdown time."""
    gc.freeze()
    # nanobind extensions, such as triton, report uncollected objects as leaks, from C++ and with
    # no Python switch. So discard native output from here on; Python's still reaches stderr.
    if any(metaclass.__module__ == "nanobind" for metaclass in type.__subclasses__(type)):
        with suppress(OSError, ValueError, AttributeError):  # stderr may be closed or None
            sys.stderr.flush()
            sys.stderr = os.fdopen(
                os.dup(STDERR_DESCRIPTOR), "w", 1, "utf-8", "backslashreplace", closefd=False
            )
            os.dup2(os.open(os.devnull, os.O_WRONLY), STDERR_DESCRIPTOR)
