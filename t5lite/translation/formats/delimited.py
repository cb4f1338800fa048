"""CSV and TSV. A segment is one cell."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

from t5lite.translation.formats.segment import LINE_ENDING, FormatError, Segment, split_lines

logger = logging.getLogger(__name__)

DETECTION_ROW_COUNT = 1000
_DELIMITER_DECLARATION = re.compile(r"sep=(.)(?=[\r\n])")  # Excel's first line
_FIELD_NAME = re.compile(r"[a-z][\w.-]*|\w*_\w*|ID", re.ASCII)
_CELL_START = re.compile(r'( *)("?)')
_FORMULA_PREFIXES = ("=", "+", "-", "@")


def read_csv(text: str) -> Iterator[Segment]:
    declaration = _DELIMITER_DECLARATION.match(text)
    delimiter = declaration[1] if declaration else _detect_delimiter(text)
    if delimiter == "\t":
        return read_tsv(text)
    start = declaration.end() if declaration else 0
    return _read_cells(text, start, _parse_rows(text[start:], delimiter), delimiter, True)


def read_tsv(text: str) -> Iterator[Segment]:
    """Quotes are CSV quoting if that gives a consistent table. Otherwise they are text."""
    if "\t" not in text:
        delimiter = _detect_delimiter(text)
        counts = [line.count(delimiter) for line in LINE_ENDING.split(text) if line]
        if len(counts) > 1 and all(counts):
            raise FormatError(
                f'it has no tabs, but "{delimiter}" is in every line. Use --format csv if that '
                "separates columns, or else --format text"
            )
    unquoted_rows = [line.split("\t") for line in LINE_ENDING.split(text)]
    with suppress(FormatError):
        rows = _parse_rows(text, "\t")
        # Unbalanced quotes in two lines would merge the rows between them into one cell.
        line_lengths = {len(row) for row in unquoted_rows if row != [""]}
        if len(line_lengths) > 1 or not any("\t" in cell for row in rows for cell in row):
            return _read_cells(text, 0, rows, "\t", True)
    return _read_cells(text, 0, unquoted_rows, "\t", False)


def _detect_delimiter(text: str) -> str:
    """Returns the delimiter that gives most rows the same number of cells, or else a comma."""
    fractions = {}
    for delimiter in "\t;,|":
        lengths: list[int] = []
        with suppress(csv.Error):
            rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
            lengths.extend(len(row) for row in islice(filter(None, rows), DETECTION_ROW_COUNT))
        counts = Counter(length for length in lengths if length > 1)
        fractions[delimiter] = max(counts.values(), default=0) / max(len(lengths), 1)
    delimiter = max(fractions, key=fractions.__getitem__)
    return delimiter if fractions[delimiter] >= 0.5 else ","


def _parse_rows(text: str, delimiter: str) -> list[list[str]]:
    file = io.StringIO(text, newline="")
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return list(reader)
    except csv.Error as error:
        raise FormatError(
            f"line {reader.line_num}: {error}. In a quoted cell, quotes must be doubled"
        ) from error


def _read_cells(
    text: str, position: int, rows: list[list[str]], delimiter: str, has_quoting: bool
) -> Iterator[Segment]:
    header = next((row for row in rows if any(row)), [])
    has_field_names = len(rows) > 1 and _has_field_names(header)
    if has_field_names:
        logger.info(f"Copying the first row, as field names: {', '.join(header)[:100]}")
    for row in rows:
        for index, cell in enumerate(row):
            start = position + bool(index)  # follows the delimiter
            match = _CELL_START.match(text, start) if has_quoting else None
            padding, quote = match.groups() if match else ("", "")
            position = start + len(padding) + len(_quote_cell(cell) if quote else cell)
            if has_field_names and row is header or cell.startswith("="):
                continue
            serialize = partial(_serialize_cell, delimiter, padding, bool(quote), has_quoting)
            if (segment := Segment(start, position, split_lines(cell), serialize)).has_text:
                yield segment
        position += 2 if text.startswith("\r\n", position) else 1


def _has_field_names(row: list[str]) -> bool:
    """Whether most cells are identifiers that a program reads, and none is a number."""
    cells = [cell.strip() for cell in row if cell.strip()]
    name_count = sum(bool(_FIELD_NAME.fullmatch(cell)) for cell in cells)
    return 2 * name_count > len(cells) and not any(cell[0].isdigit() for cell in cells)


def _serialize_cell(
    delimiter: str,
    padding: str,
    is_quoted: bool,
    has_quoting: bool,
    segment: Segment,
    translation: str,
) -> str:
    cell = segment.restore_spans(translation)
    if cell.startswith(_FORMULA_PREFIXES) and cell[0] != segment.text[0]:
        cell = " " + cell  # a spreadsheet would evaluate it
    if is_quoted:
        return padding + _quote_cell(cell)
    # TSV readers differ on quoting, so only a leading quote, which is ambiguous, is escaped.
    has_quote = cell.lstrip().startswith('"') if delimiter == "\t" else '"' in cell
    needs_quoting = has_quoting and (delimiter in cell or has_quote)
    return _quote_cell(padding + cell) if needs_quoting else padding + cell


def _quote_cell(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'
