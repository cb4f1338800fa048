"""Defers a stop request until the end of a critical section."""

from collections.abc import Iterator
from contextlib import contextmanager


class InterruptGuard:
    """Installs no signal handler: the caller's handler calls `request_stop`."""

    def __init__(self) -> None:
        self.is_stop_pending = False
        self._depth = 0

    def request_stop(self) -> None:
        """Raises KeyboardInterrupt now, or else on leaving the outermost `defer_stop` block."""
        self.is_stop_pending = self._depth > 0
        if not self.is_stop_pending:
            raise KeyboardInterrupt

    @contextmanager
    def defer_stop(self) -> Iterator[None]:
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
        if self.is_stop_pending and self._depth == 0:
            self.request_stop()
