"""gettext PO. A segment is an empty msgstr, and its text is the entry's msgid or msgid_plural."""

import re
from collections.abc import Iterator, Sequence

from babel.messages import Catalog, Message, pofile

from t5lite.translation.formats.segment import (
    LINE_ENDING,
    FormatError,
    Segment,
    find_line_offsets,
    split_lines,
)

_STRING = r'"(?:[^"\\\r\n]|\\.)*+"'
_FIELD = re.compile(
    rf"\s*(?P<keyword>msgid(?:_plural)?|msgstr(?:\[(?P<index>\d+)\])?)\s*"
    rf"(?P<value>{_STRING}(?:\s*{_STRING})*+)"
)
_VALID_LINE = re.compile(rf"|#.*|(?:msg\S+ +)?{_STRING}")
_DECLARED_CHARSET = re.compile(r'"Content-Type:[^"]*charset=(?!utf-?8)([\w-]+)', re.IGNORECASE)
_FORMAT_DIRECTIVE = re.compile(r"%(?:[\w(%]|\.\d)?")


class _MessageList(Catalog):
    """Collects messages in order. Unlike Catalog, it does not interpret or reject header fields."""

    num_plurals = 6  # the maximum in any language

    def __init__(self) -> None:
        super().__init__()
        self.messages: list[tuple[int, Sequence[str]]] = []  # line number, singular and plural

    def __setitem__(self, key: object, message: Message) -> None:
        if message.id and message.lineno:
            forms = [message.id] if isinstance(message.id, str) else message.id
            self.messages.append((message.lineno, forms))


def read_po(text: str) -> Iterator[Segment]:
    lines = LINE_ENDING.split(text)
    for line_number, line in enumerate(lines, 1):
        if not _VALID_LINE.fullmatch(line.strip()):  # Babel does not check quotes
            raise FormatError(f"line {line_number}: expected a comment or a quoted string")
    catalog = _MessageList()
    try:
        pofile.PoFileParser(catalog, ignore_obsolete=True, abort_invalid=True).parse(lines)
    except pofile.PoFileError as error:
        raise FormatError(f"line {error.lineno + 1}: {str(error).rpartition(' on ')[0]}") from error
    except ValueError as error:
        raise FormatError(str(error)) from error
    line_offsets = find_line_offsets(text)
    header_end = line_offsets[catalog.messages[0][0] - 1] if catalog.messages else 0
    if charset := _DECLARED_CHARSET.search(text, 0, header_end):
        yield Segment(*charset.span(1), default="UTF-8")
    for line_number, forms in catalog.messages:
        fields = _find_msgstr_fields(text, line_offsets[line_number - 1])
        for field in fields:
            if not field["value"].replace('""', "").strip():
                # A language with one plural form uses it for every count.
                is_plural = int(field["index"] or 0) > 0 or len(fields) == 1
                source = forms[-1 if is_plural else 0]
                pieces, default = split_lines(source), pofile.escape(source)
                yield Segment(*field.span("value"), pieces, _serialize_string, default)


def _find_msgstr_fields(text: str, position: int) -> list[re.Match[str]]:
    """Returns the msgstr fields of the entry whose msgid starts at `position`."""
    fields: list[re.Match[str]] = []
    while (field := _FIELD.match(text, position)) and not (fields and field["keyword"] == "msgid"):
        if field["keyword"].startswith("msgstr"):
            fields.append(field)
        position = field.end()
    return fields


def _serialize_string(segment: Segment, translation: str) -> str | None:
    expected = sorted(_FORMAT_DIRECTIVE.findall(segment.text))
    if expected and sorted(_FORMAT_DIRECTIVE.findall(translation)) != expected:
        return None  # formatting the string would fail
    return pofile.escape(segment.restore_spans(translation))
