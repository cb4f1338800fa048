import logging
from contextlib import contextmanager
from logging.handlers import BufferingHandler


@contextmanager
def record_warnings():
    """The package's warnings. Unlike caplog, it works after a command has configured logging."""
    handler, logger, messages = BufferingHandler(1000), logging.getLogger("t5lite"), []
    handler.setLevel(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield messages
    finally:
        logger.removeHandler(handler)
        messages += [record.getMessage() for record in handler.buffer]
