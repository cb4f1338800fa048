"""The interface between a document format and the translator."""

import re
from collections.abc import Callable, Iterable
from html import unescape
from itertools import count
from typing import NamedTuple

from t5lite.errors import UserError
from t5lite.translation.markers import (
    BREAK,
    CONTENT,
    FIRST_CONTENT_CODE_POINT,
    INLINE_MARKER,
    ORDERED_MARKERS,
)

LINE_ENDING = re.compile(r"\r\n?|\n")


class Span(NamedTuple):
    """Source text within a segment that is copied, such as a tag or a code span."""

    source: str
    marker: str = CONTENT  # a constant of the `markers` module


Piece = str | Span  # a str is decoded text


class FormatError(UserError):
    """The text is not valid in its format. The message omits the file's name."""


class Segment:
    """A translatable range of a document. In `text`, one marker character replaces each span."""

    def __init__(
        self,
        start: int,
        end: int,
        pieces: Iterable[Piece] = (),
        serialize: Callable[["Segment", str], str | None] = lambda *_: None,
        default: str | None = None,
    ) -> None:
        """`serialize` returns the source text for a translation, or None if it has no valid one.

        In that case, or if the translation equals `text`, the range is replaced with `default`, if
        there is one.
        """
        self.start, self.end, self.default, self._serialize = start, end, default, serialize
        self._ordered_spans: list[Span] = []
        self._content_spans: dict[str, str] = {}
        self._code_points = count(FIRST_CONTENT_CODE_POINT)
        self.text = "".join(map(self._add_piece, pieces))

    @property
    def has_text(self) -> bool:
        return any(map(str.isalnum, self.text))

    def serialize(self, translation: str) -> str | None:
        markers = INLINE_MARKER.findall(translation)
        ordered = [marker for marker in markers if marker in ORDERED_MARKERS]
        content = sorted(marker for marker in markers if marker not in ORDERED_MARKERS)
        expected = [span.marker for span in self._ordered_spans], list(self._content_spans)
        return self._serialize(self, translation) if (ordered, content) == expected else None

    def restore_spans(self, translation: str, template: str = "{}") -> str:
        """Replaces each marker with its span's source, formatted by `template`."""
        ordered = (span.source for span in self._ordered_spans)
        content = self._content_spans
        return INLINE_MARKER.sub(
            lambda match: template.format(
                content[match[0]] if match[0] in content else next(ordered)
            ),
            translation,
        )

    def _add_piece(self, piece: Piece) -> str:
        if isinstance(piece, str):  # a line feed, or a character that is used as a marker
            return INLINE_MARKER.sub(
                lambda match: self._add_piece(
                    Span(match[0], BREAK if match[0] == BREAK else CONTENT)
                ),
                piece,
            )
        if piece.marker != CONTENT:
            self._ordered_spans.append(piece)
            return piece.marker
        if (code_point := next(self._code_points)) > 0x10FFFF:
            raise FormatError("a paragraph has too many inline elements")
        self._content_spans[chr(code_point)] = piece.source
        return chr(code_point)


def find_line_offsets(text: str, line_ending: re.Pattern[str] = LINE_ENDING) -> list[int]:
    """Returns the offset at which each line starts, followed by the length of `text`."""
    return [0, *(match.end() for match in line_ending.finditer(text)), len(text)]


def find_character_references(source: str) -> dict[int, str]:
    """Returns a `str.translate` table that spells characters as `source` does, such as &copy;."""
    return {
        ord(character): reference
        for reference in re.findall(r"&#?\w+;", source)
        if len(character := unescape(reference)) == 1
        and (not character.isascii() or character in "<>&\"'")
        and not INLINE_MARKER.match(character)
    }


def split_lines(text: str) -> list[Piece]:
    """Returns the lines of `text`, with a break span for each line ending."""
    parts = re.split(f"({LINE_ENDING.pattern})", text)
    return [Span(part, BREAK) if index % 2 else part for index, part in enumerate(parts)]
