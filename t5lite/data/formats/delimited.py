"""Reads rows from TSV and CSV files, detecting the delimiter and quoting."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

from t5lite.data.formats.columns import DETECTION_ROW_COUNT, Row, find_header
from t5lite.data.formats.files import MAX_LINE_CHARS, File, get_uncompressed_name, read_lines
from t5lite.errors import UserError

_QUOTED_CELL = r'"(?:[^"]|"")*+"'
_CELL = rf'(?:{_QUOTED_CELL}|[^"\t\n]*+)'


def read_delimited_rows(file: File, encoding: str) -> Iterator[Row]:
    lines = read_lines(file, encoding)
    head = list(islice(lines, DETECTION_ROW_COUNT))
    lines = chain(head, lines)
    head = [line[:10_000] for line in head if line.strip()]
    delimiter = _detect_delimiter(head, is_csv=get_uncompressed_name(file).suffix == ".csv")
    if delimiter == "\t" and not _is_quoted_tsv(head):
        return (line.split("\t") for line in lines)
    column_count, _ = _get_modal_column_count(head, delimiter)
    return _parse_quoted_rows(file, lines, delimiter, column_count)


def _detect_delimiter(head: list[str], is_csv: bool) -> str:
    """The first delimiter that yields a header, else the one with the most uniform rows."""
    if not is_csv and sum("\t" in line for line in head) > len(head) / 2:
        return "\t"
    uniformity = {}
    for delimiter in "\t;|,":
        if find_header(list(_parse_lines_separately(head, delimiter)), []) is not None:
            return delimiter
        _, uniformity[delimiter] = _get_modal_column_count(head, delimiter)
    best = max(uniformity, key=uniformity.__getitem__)
    return best if uniformity[best] > (0 if is_csv else 0.8) else "\t"  # prose has commas too


def _get_modal_column_count(head: list[str], delimiter: str) -> tuple[int, float]:
    """The most common column count above 1, and the fraction of rows that have it."""
    lengths = [len(row) for row in _parse_lines_separately(head, delimiter)]
    [(column_count, row_count)] = Counter(n for n in lengths if n > 1).most_common(1) or [(1, 0)]
    return column_count, row_count / max(len(lengths), 1)


def _parse_lines_separately(head: list[str], delimiter: str) -> Iterator[Row]:
    """With the wrong delimiter, an unbalanced quote would otherwise consume the following lines."""
    for line in head:
        yield from csv.reader([line.replace("\r", " ")], delimiter=delimiter, skipinitialspace=True)


def _is_quoted_tsv(head: list[str]) -> bool:
    """Whether the TSV has CSV quoting, as spreadsheets and pandas write. Else quotes are text."""
    text = "\n".join(head)
    if len(head) > 1 and re.fullmatch(rf"{_QUOTED_CELL}(?:[\t\n]{_QUOTED_CELL})*+", text):
        return True
    if not re.fullmatch(rf"{_CELL}(?:[\t\n]{_CELL})*+", text):
        return False
    if any('""' in cell[1:-1] for cell in re.findall(_QUOTED_CELL, text)):
        return True
    # If a cell contains a tab or a line break, tab counts are uniform only outside the quotes.
    raw_tab_counts, unquoted_tab_counts = (
        {line.count("\t") for line in variant.split("\n")}
        for variant in (text, re.sub(_QUOTED_CELL, "", text))
    )
    return len(unquoted_tab_counts) == 1 < len(raw_tab_counts) and unquoted_tab_counts != {0}


def _parse_quoted_rows(
    file: File, lines: Iterator[str], delimiter: str, column_count: int
) -> Iterator[Row]:
    csv.field_size_limit(MAX_LINE_CHARS)
    reader = csv.reader(
        (line.replace("\r", " ").rstrip(" ") + "\n" for line in lines),
        delimiter=delimiter,
        skipinitialspace=True,
        strict=True,
    )
    parsed_line_count = 0
    try:
        for row in reader:
            if delimiter != "\t" and any(row[column_count:]):
                raise csv.Error(f"{len(row)} cells, where other rows have {column_count}")
            parsed_line_count = reader.line_num
            yield row
    except csv.Error as error:
        raise UserError(
            f"{file}: line {parsed_line_count + 1} is not valid CSV ({error}). A cell that "
            f"contains a quote or {delimiter!r} must be quoted, with its own quotes doubled"
        ) from error
