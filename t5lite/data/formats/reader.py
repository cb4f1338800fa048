"""Streams (English, Portuguese) pairs from a source in any supported format."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from pathlib import Path

from t5lite.data.formats.columns import DETECTION_ROW_COUNT, Row, TableLayout, detect_layout
from t5lite.data.formats.delimited import read_delimited_rows
from t5lite.data.formats.files import File, get_uncompressed_name, read_lines
from t5lite.data.formats.records import read_jsonl_rows, read_parquet_rows
from t5lite.data.formats.tmx import read_tmx_pairs
from t5lite.errors import UserError

logger = logging.getLogger(__name__)

Pair = tuple[str, str]  # English, Portuguese

RECORD_READERS = {
    ".jsonl": read_jsonl_rows,
    ".ndjson": read_jsonl_rows,
    ".json": read_jsonl_rows,
    ".parquet": read_parquet_rows,
}


@dataclass
class Source:
    """One table or translation memory, or two line-aligned files with the English one first."""

    files: tuple[File, ...]
    encoding: str = "utf-8"
    columns: str | None = None
    # Ignore `columns` if it does not match a two-column table. Validation and test sets need
    # this, because they are read with the flags of the training data.
    allow_column_fallback: bool = False
    weight: float = 1.0
    _layout: TableLayout | None = None

    def __str__(self) -> str:
        return " + ".join(map(str, self.files))

    def resolve_paths(self) -> tuple[str, ...]:
        """Absolute paths, which are equal for two sources with the same files."""
        return tuple(str(Path(str(file)).resolve()) for file in self.files)

    def read_pairs(self) -> Iterator[Pair]:
        """All pairs in order, including those with an empty side. No side has a tab or newline."""
        if len(self.files) == 2:
            pairs = self._read_aligned_pairs()
        elif get_uncompressed_name(self.files[0]).suffix == ".tmx":
            pairs = read_tmx_pairs(self.files[0])
        else:
            pairs = self._read_table_pairs()
        return ((flatten_text(english), flatten_text(portuguese)) for english, portuguese in pairs)

    def _read_aligned_pairs(self) -> Iterator[Pair]:
        sides = [read_lines(file, self.encoding) for file in self.files]
        for english, portuguese in zip_longest(*sides):
            if english is not None and portuguese is not None:
                yield english, portuguese
            elif (english or portuguese or "").strip():  # trailing blank lines are allowed
                counts = [sum(1 for _ in read_lines(file, self.encoding)) for file in self.files]
                raise UserError(
                    f"{self.files[0]} has {counts[0]} lines but {self.files[1]} has {counts[1]}: "
                    "line-aligned files must have the same number of lines"
                )

    def _read_table_pairs(self) -> Iterator[Pair]:
        [file] = self.files
        record_reader = RECORD_READERS.get(get_uncompressed_name(file).suffix)
        rows = (record_reader or read_delimited_rows)(file, self.encoding)
        rows = (row for row in rows if any(map(str.strip, row)))
        if not (head := list(islice(rows, DETECTION_ROW_COUNT))):
            return
        if self._layout is None:
            self._layout = self._detect_layout(head, header_index=0 if record_reader else None)
        layout = self._layout
        min_length = max(layout.english_column, layout.portuguese_column) + 1
        for row in chain(head[layout.first_data_row :], rows):
            if row != layout.header:  # concatenated files repeat the header
                if len(row) < min_length:
                    row = row + [""] * min_length
                yield row[layout.english_column], row[layout.portuguese_column]

    def _detect_layout(self, head: list[Row], header_index: int | None) -> TableLayout:
        columns = self.columns
        if self.allow_column_fallback and max(map(len, head)) == 2:
            with suppress(UserError):
                return detect_layout(head, columns, header_index)
            columns = None
        try:
            layout = detect_layout(head, columns, header_index)
        except UserError as error:
            raise UserError(f"{self}: {error}") from error
        if not columns and (layout.english_column, layout.portuguese_column) != (0, 1):
            logger.info(
                f"{self}: detected English in column {layout.english_column + 1} and Portuguese "
                f"in column {layout.portuguese_column + 1} (--columns overrides this)"
            )
        return layout


def read_complete_pairs(sources: Iterable[Source]) -> Iterator[Pair]:
    """The pairs of `sources` that have no empty side."""
    return filter(all, chain.from_iterable(source.read_pairs() for source in sources))


def flatten_text(text: str) -> str:
    """Strips `text`, and collapses its whitespace if it contains a tab or a line break."""
    if "\n" in text or "\t" in text or "\r" in text:
        return " ".join(text.split())
    return text.strip()
