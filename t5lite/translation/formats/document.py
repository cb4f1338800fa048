"""Splits a document into parts, whose concatenated output is the translated document."""

from bisect import bisect_right
from importlib import import_module
from typing import NamedTuple

from t5lite.errors import UserError
from t5lite.translation.formats import READERS
from t5lite.translation.formats.segment import FormatError, Segment, find_line_offsets
from t5lite.translation.lines import validate_length

MAX_DOCUMENT_CHARACTERS = 10_000_000


class DocumentPart(NamedTuple):
    text: str  # to translate
    line_number: int
    prefix: str  # the source text since the previous segment
    default: str  # the output for the segment if it is not translated
    segment: Segment

    def render(self, translation: str) -> tuple[str, bool]:
        """Returns the part's output, and whether `translation` could be written in the format."""
        output = self.default if translation == self.text else self.segment.serialize(translation)
        return self.prefix + (self.default if output is None else output), output is not None


def parse_document(source: str, format: str, description: str) -> list[DocumentPart]:
    """`description` names the document in error messages."""
    if format not in READERS:
        raise UserError(f"format must be one of {', '.join(READERS)}, not {format}")
    if len(source) > MAX_DOCUMENT_CHARACTERS:
        raise UserError(
            f"{description} has over {MAX_DOCUMENT_CHARACTERS:,} characters, the maximum for "
            f"{format}: split it into several files"
        )
    if "\0" in source:
        raise UserError(f"{description} contains NUL characters. If it is UTF-16, set --encoding")
    module_name, function_name = READERS[format]
    read_segments = getattr(import_module(f"{__package__}.{module_name}"), function_name)
    text = source.removeprefix("\ufeff")
    try:
        segments: list[Segment] = list(read_segments(text))
    except FormatError as error:
        raise UserError(f"{description} is not valid {format}: {error}") from error
    line_offsets = find_line_offsets(text)[:-1]
    parts = [DocumentPart("", 1, source[: len(source) - len(text)], "", Segment(0, 0))]  # the BOM
    for segment in [*segments, Segment(len(text), len(text))]:
        line_number = bisect_right(line_offsets, segment.start)
        validate_length(segment.text, f"the text at line {line_number} of {description}")
        prefix = text[parts[-1].segment.end : segment.start]
        default = text[segment.start : segment.end] if segment.default is None else segment.default
        parts.append(DocumentPart(segment.text, line_number, prefix, default, segment))
    return parts
