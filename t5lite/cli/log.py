"""Sends the package's log records to standard error, which leaves standard output to results."""

import logging
import os
import sys

from tqdm import tqdm


class TqdmHandler(logging.Handler):
    """Writes above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record), file=sys.stderr)


def configure_logging() -> None:
    """Under torchrun, only rank 0 logs below the warning level."""
    logger = logging.getLogger("t5lite")
    logger.handlers = [TqdmHandler()]
    logger.propagate = False  # torch and absl can add handlers to the root logger
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.WARNING)
