"""Reads the lines of a text file, with a limit on their length."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import TextIO

from t5lite.errors import UserError

MAX_LINE_CHARACTERS = 100_000  # about 17,000 words


def validate_length(text: str, description: str) -> None:
    if len(text) > MAX_LINE_CHARACTERS:
        raise UserError(
            f"{description} has over {MAX_LINE_CHARACTERS:,} characters: split it into paragraphs"
        )


@contextmanager
def report_decoding_errors(file: TextIO, description: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise UserError(
            f"{description} is not {file.encoding} text. Specify --encoding (such as "
            "cp1252 or utf-16); save a Word or PDF document as plain text first"
        ) from error


def read_lines(file: TextIO, description: str) -> Iterator[str]:
    """Yields lines without terminators. Open `file` with newline="\\n", so only LF ends one."""
    for line_number in count(1):
        with report_decoding_errors(file, description):
            line = file.readline(MAX_LINE_CHARACTERS + 4)  # plus BOM, CR, LF and one more
            if line.count("\0") > 1 + len(line) / 4:  # UTF-16 without a BOM is valid UTF-8
                raise UnicodeError
        if line_number == 1:
            line = line.removeprefix("\ufeff")
        if not line:
            return
        line = line.removesuffix("\n").removesuffix("\r")
        validate_length(line, f"line {line_number} of {description}")
        yield line
