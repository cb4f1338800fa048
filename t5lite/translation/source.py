"""Reads input records from command-line arguments, a file, a pipe or an interactive prompt."""

import io
import logging
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import TextIO

from t5lite.errors import UserError
from t5lite.translation.fences import mark_fenced_lines
from t5lite.translation.formats.document import (
    MAX_DOCUMENT_CHARACTERS,
    DocumentPart,
    parse_document,
)
from t5lite.translation.lines import read_lines, report_decoding_errors
from t5lite.translation.paragraphs import join_paragraphs
from t5lite.translation.task import Record, TranslationTask

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class InputSource:
    """Precedence: `texts` if it is not empty, then the file at `path`, then standard input."""

    texts: list[str]
    path: Path | None
    encoding: str
    targets_path: Path | None = None  # translations to score
    format: str = "text"

    @property
    def is_document(self) -> bool:
        return self.format != "text"

    @property
    def is_rereadable(self) -> bool:
        """Whether all input is in arguments or regular files, and so can be read twice."""
        has_stored_sources = bool(self.texts) or self.path is not None and self.path.is_file()
        return has_stored_sources and (self.targets_path is None or self.targets_path.is_file())

    @property
    def is_interactive(self) -> bool:
        return not self.texts and self.path is None and sys.stdin.isatty()

    def read_records(self, task: TranslationTask) -> Iterator[Record]:
        if self.is_document:
            return iter(self._document_parts)
        lines = _read_prompt_lines() if self.is_interactive else self._read_lines(self.path)
        if not (task.raw or task.n_best or self.targets_path):
            lines = mark_fenced_lines(lines)
        if task.paragraphs:
            lines = join_paragraphs(lines)
        if self.targets_path is None:
            return ((line,) for line in lines)
        targets = self._read_lines(self.targets_path)
        return _zip_lines(lines, join_paragraphs(targets) if task.paragraphs else targets)

    @cached_property
    def _document_parts(self) -> list[DocumentPart]:
        with self._open_file(self.path) as file, report_decoding_errors(file, self._description):
            text = file.read(MAX_DOCUMENT_CHARACTERS + 1)
        return parse_document(text, self.format, self._description)

    @property
    def _description(self) -> str:
        return "the command line" if self.texts else str(self.path or "the input")

    def _read_lines(self, path: Path | None) -> Iterator[str]:
        with self._open_file(path) as file:
            yield from read_lines(file, str(path or self._description))

    def _open_file(self, path: Path | None) -> TextIO:
        """If `path` is None, opens `texts`, or else standard input."""
        if path is None and self.texts:
            buffer = io.BytesIO(b"".join(os.fsencode(text) + b"\n" for text in self.texts))
            return io.TextIOWrapper(buffer, sys.getfilesystemencoding(), newline="\n")
        # Duplicate the descriptor: Python cannot exit cleanly while a thread blocks on sys.stdin.
        return open(path or os.dup(sys.stdin.fileno()), encoding=self.encoding, newline="\n")


def _read_prompt_lines() -> Iterator[str]:
    logger.info("Enter a line to translate. Press Ctrl-C to exit.")
    while True:
        print("> ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            return
        yield line.removesuffix("\n")


def _zip_lines(sources: Iterator[str], targets: Iterator[str]) -> Iterator[Record]:
    """Like `zip(strict=True)`, but the error reports both line counts."""
    pairs = zip_longest(sources, targets)
    for index, (source, target) in enumerate(pairs):
        if source is None or target is None:
            longer_count = index + 1 + sum(1 for _ in pairs)
            counts = (index, longer_count) if source is None else (longer_count, index)
            raise UserError("the input has {:,} lines, but --score has {:,}".format(*counts))
        yield source, target
