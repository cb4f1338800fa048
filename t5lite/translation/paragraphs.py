"""Joins hard-wrapped lines into paragraphs."""

import re
from collections.abc import Iterable, Iterator

from t5lite.translation.fences import Verbatim
from t5lite.translation.lines import validate_length

_LIST_ITEM = re.compile(r"\s*(?:[-*+•]|\d{1,3}[.)])\s")
# A blank line, rule, heading, table row, unclosed fence, footnote, alert or line of HTML.
_STANDALONE_LINE = re.compile(r"[\W_]*$|\s*(?:#+ |\||```|~~~|\[\^\w+\]:|> \[!\w+\]$|<.*>$)")


def join_paragraphs(lines: Iterable[str]) -> Iterator[str]:
    """Yields one line per paragraph. Blank lines, headings, list items and rows stay separate."""
    paragraph = ""
    for line in lines:
        is_standalone = isinstance(line, Verbatim) or _STANDALONE_LINE.match(line)
        starts_item = _LIST_ITEM.match(line) and (
            _LIST_ITEM.match(paragraph) or paragraph.endswith((":", "."))
        )
        if paragraph and (is_standalone or starts_item):
            yield paragraph
            paragraph = ""
        if is_standalone:
            yield line
        elif not paragraph:
            paragraph = line.rstrip()
        else:
            continuation = line.lstrip("> ") if paragraph.startswith(">") else line
            is_hyphenated = paragraph.endswith("-") and paragraph[-2:-1].isalnum()
            paragraph += ("" if is_hyphenated else " ") + continuation.strip()
            validate_length(paragraph, "a paragraph")
    if paragraph:
        yield paragraph
