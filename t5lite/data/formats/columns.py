"""Detects a table's header, and its English and Portuguese columns."""

import re
from dataclasses import dataclass

from t5lite.data.language import (
    LANGUAGE_LABEL,
    LANGUAGES,
    detect_language,
    parse_language_label,
    split_words,
)
from t5lite.errors import UserError

Row = list[str]

DETECTION_ROW_COUNT = 1000  # the leading rows from which a file's dialect and layout are detected
MAX_TITLE_ROWS = 10
MAX_HEADER_CELL_CHARS = 60
_TEXT_SUFFIX = r"[\W_]*(?:text|texto|string|sentence|senten[cç]a|frase|segment|term|termo)?s?"
_ROLE_PATTERNS = (  # source and target headers that name no language
    re.compile(rf"(?:source|src|original|origem|fonte|input){_TEXT_SUFFIX}", re.IGNORECASE),
    re.compile(
        rf"(?:target|tgt|trg|translat(?:ion|ed)|tradu[cç][aã]o|destino|alvo|output|reference)"
        rf"{_TEXT_SUFFIX}",
        re.IGNORECASE,
    ),
)
# Words that may accompany a language name in a multiword header.
_QUALIFIER = re.compile(
    r"in|em|brazil(ian)?|brasil|european|portugal|united|states|kingdom|do|br|us|uk|version|vers.o"
)


@dataclass(frozen=True)
class TableLayout:
    """All indices are 0-based."""

    english_column: int
    portuguese_column: int
    first_data_row: int
    header: Row | None


def detect_layout(head: list[Row], columns: str | None, header_index: int | None) -> TableLayout:
    """`head` is the table's leading rows, and `columns` is the value of --columns."""
    requested = [name.strip().casefold() for name in columns.split(",")] if columns else []
    if columns and (len(requested) != 2 or requested[0] == requested[1]):
        raise UserError(f"--columns takes two columns, such as en,pt or 3,4, not {columns}")
    if header_index is None:
        header_index = find_header(head, [name for name in requested if not name.isdecimal()])
    if header_index is None:  # leading single-cell rows are a title
        header, first_data_row = None, next((i for i, row in enumerate(head) if len(row) > 1), 0)
    else:
        header, first_data_row = head[header_index], header_index + 1
    column_count = max(map(len, head))
    names = [cell.strip().casefold() for cell in header or []]
    if requested:
        english, portuguese = (_resolve_column(name, names, column_count) for name in requested)
    else:
        english, portuguese = _detect_columns(header or [], head[first_data_row:], column_count)
    return TableLayout(english, portuguese, first_data_row, header)


def find_header(head: list[Row], requested_names: list[str]) -> int | None:
    """The index of the header row, if there is one."""
    for index, row in enumerate(head[: MAX_TITLE_ROWS + 1]):
        if requested_names and set(requested_names) <= {cell.strip().casefold() for cell in row}:
            return index
        for first, second in (_find_language_columns(row), _find_role_columns(row)):
            # A cell such as "eng" that repeats in the next row is data.
            next_rows = head[index + 1 : index + 2]
            if first and second and not any(row[first[0]] in other for other in next_rows):
                return index
    return None


def _find_language_columns(header: Row) -> list[list[int]]:
    """The indices of the English columns, and of the Portuguese columns."""
    codes = [_parse_header_language(cell.strip()) for cell in header]
    return [[i for i, code in enumerate(codes) if code == language] for language in LANGUAGES]


def _find_role_columns(header: Row) -> list[list[int]]:
    """The indices of the source columns, and of the target columns."""
    return [
        [i for i, cell in enumerate(header) if pattern.fullmatch(cell.strip())]
        for pattern in _ROLE_PATTERNS
    ]


def _parse_header_language(cell: str) -> str | None:
    """Matches "en", "question_en" and "English text", but not "I speak English"."""
    if len(cell) > MAX_HEADER_CELL_CHARS or not (language := parse_language_label(cell)):
        return None
    has_only_qualifiers = all(
        _QUALIFIER.fullmatch(word)
        or re.fullmatch(_TEXT_SUFFIX, word)
        or any(_find_role_columns([word]))
        for word in split_words(LANGUAGE_LABEL.sub(" ", cell))
    )
    return language if has_only_qualifiers or re.fullmatch(r"#?\w+([.-]\w+)*", cell) else None


def _resolve_column(name: str, header_names: list[str], column_count: int) -> int:
    if name in header_names:
        return header_names.index(name)
    if name.isdecimal() and 1 <= int(name) <= column_count:
        return int(name) - 1
    raise UserError(f"--columns requests {name}, but {_format_columns(header_names, column_count)}")


def _detect_columns(header: Row, rows: list[Row], column_count: int) -> tuple[int, int]:
    """By the header if it names both languages, else by the language of each column's text."""
    if column_count < 2:
        raise UserError(
            "the table has one column. Separate English and Portuguese with a tab, or pass two "
            "line-aligned files named like corpus.en and corpus.pt"
        )
    english, portuguese = _find_language_columns(header)
    if len(english) == len(portuguese) == 1:
        return english[0], portuguese[0]
    if not (english and portuguese):
        sources, targets = _find_role_columns(header)
        texts = {
            column: "\n".join(row[column][:300] for row in rows[:200] if column < len(row))
            for column in (sources + targets if sources and targets else range(column_count))
        }
        nonempty = [column for column, text in texts.items() if text.strip()]
        if len(nonempty) <= 2:
            first, second = nonempty if len(nonempty) == 2 else list(texts)[:2]
            is_reversed = detect_language(texts[first]) == "pt" != detect_language(texts[second])
            return (second, first) if is_reversed else (first, second)
        for candidates in (nonempty[:2], nonempty):  # a third column is often an English credit
            languages = [detect_language(texts[column]) for column in candidates]
            if languages.count("en") == languages.count("pt") == 1:
                return candidates[languages.index("en")], candidates[languages.index("pt")]
    raise UserError(
        "the English and Portuguese columns are ambiguous. Select them with --columns EN,PT: "
        + _format_columns(header, column_count)
    )


def _format_columns(names: list[str], column_count: int) -> str:
    if names:
        return f"the columns are {', '.join(names)[:1000]}"
    return f"the columns are 1 to {column_count}"
