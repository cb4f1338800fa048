"""HTML. A segment is a run of text and inline elements. Attributes are not translated."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from html import unescape
from html.parser import HTMLParser
from itertools import groupby, pairwise
from typing import NamedTuple

from t5lite.translation.formats.segment import (
    Piece,
    Segment,
    Span,
    find_character_references,
    find_line_offsets,
)
from t5lite.translation.markers import BREAK, CLOSING, CONTENT, OPENING, STANDALONE

_INLINE_ELEMENTS = frozenset(
    "a abbr b bdi bdo big cite code data del dfn em font i img input ins kbd mark math nobr q s "
    "samp small span strike strong sub sup svg time tt u var wbr".split()
)
_PROTECTED_ELEMENTS = frozenset(
    "code iframe kbd listing math noembed noframes plaintext pre samp script style svg textarea tt "
    "var xmp".split()
)
_VOID_ELEMENTS = frozenset(
    "area base br col embed hr img input link meta param source track wbr".split()
)
# By element whose end tag is optional: the start tags that end it.
_IMPLIED_END_TAGS = {
    "p": "address article aside blockquote dd details div dl dt fieldset figure footer form h1 h2 "
    "h3 h4 h5 h6 header hr li main nav ol p pre section table td th tr ul".split(),
    "li": ["li"],
    "option": ["option", "optgroup"],
    "tr": ["tr", "tbody", "tfoot"],
    **dict.fromkeys(["dt", "dd"], ["dt", "dd"]),
    **dict.fromkeys(["td", "th"], ["td", "th", "tr", "tbody", "tfoot"]),
}
_WHITESPACE = " \t\n\r\f"
# A template tag, or a malformed tag that the parser does not report.
_SPAN_IN_TEXT = re.compile(r"(\{[{%][^{}]*[%}]\}|<[/A-Za-z][^>]*>?)")
_DECLARED_CHARSET = re.compile(
    r"""\b(?:charset|encoding)\s*=\s*["']?(?!utf-?8)([\w-]+)""", re.IGNORECASE
)
_ESCAPES = {ord("&"): "&amp;", ord("<"): "&lt;", ord(">"): "&gt;"}


class Token(NamedTuple):
    kind: str  # "text", "start", "end", "empty" (a self-closing tag) or "other"
    start: int
    end: int
    tag: str
    attributes: dict[str, str | None]


class ElementStack:
    """The open elements, which determine whether text is translated."""

    def __init__(self) -> None:
        self._elements: list[tuple[str, bool]] = []  # tag, is_protected
        self._tag_counts: Counter[str] = Counter()

    @property
    def is_protected(self) -> bool:
        return bool(self._elements) and self._elements[-1][1]

    def update(self, token: Token) -> str:
        """Applies a token that is not text, and returns the marker that represents it."""
        was_protected = self.is_protected
        marker = STANDALONE
        if token.kind == "start" and token.tag not in _VOID_ELEMENTS:
            self._push_element(token)
            marker = OPENING
        elif token.kind == "end" and self._tag_counts[token.tag]:
            while self._pop_element() != token.tag:
                pass
            marker = CLOSING
        if was_protected and self.is_protected:
            return CONTENT
        if token.tag and token.tag not in _INLINE_ELEMENTS:
            return BREAK
        return CONTENT if was_protected or self.is_protected else marker

    def _push_element(self, token: Token) -> None:
        while self._elements and token.tag in _IMPLIED_END_TAGS.get(self._elements[-1][0], ()):
            self._pop_element()
        translate = (token.attributes.get("translate") or "").lower()
        classes = (token.attributes.get("class") or "").split()
        is_protected = translate != "yes" and (
            self.is_protected
            or translate == "no"
            or "notranslate" in classes
            or token.tag in _PROTECTED_ELEMENTS
        )
        self._elements.append((token.tag, is_protected))
        self._tag_counts[token.tag] += 1

    def _pop_element(self) -> str:
        tag, _ = self._elements.pop()
        self._tag_counts[tag] -= 1
        return tag


def read_html(text: str, offset: int = 0, stack: ElementStack | None = None) -> Iterator[Segment]:
    """`offset` and `stack` are the position and context of `text`, if it is part of a document."""
    stack = stack or ElementStack()
    run: list[tuple[Token, str | None]] = []  # each token's marker, or None for text
    for token in tokenize_html(text):
        if token.kind == "text":
            marker = CONTENT if stack.is_protected else None
        else:
            marker = stack.update(token)
        if marker == BREAK or marker == OPENING and _starts_menu_item(text, token, run):
            yield from _build_segments(text, offset, run)
            run = []
        if marker != BREAK:
            run.append((token, marker))
        if (
            token.tag == "meta" and marker == BREAK or token.start == 0 and text[:5] == "<?xml"
        ) and (charset := _DECLARED_CHARSET.search(text, token.start, token.end)):
            yield Segment(offset + charset.start(1), offset + charset.end(1), default="utf-8")
    yield from _build_segments(text, offset, run)


def tokenize_html(text: str) -> Iterator[Token]:
    """Yields tokens whose ranges cover `text`. Consecutive text is one token."""
    tokenizer = _Tokenizer(text)
    tokenizer.feed(text)
    tokenizer.close()
    tokens = [
        token
        for is_text, group in groupby(tokenizer.tokens, lambda token: token.kind == "text")
        for token in ([next(group)] if is_text else group)
    ]
    for token, following in pairwise([*tokens, None]):
        assert token
        yield token._replace(end=following.start if following else len(text))


def escape_text(text: str, references: dict[int, str]) -> str:
    return text.translate(_ESCAPES | references)


class _Tokenizer(HTMLParser):
    def __init__(self, text: str) -> None:
        super().__init__()
        self.tokens: list[Token] = []
        self._line_offsets = find_line_offsets(text, re.compile("\n"))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._add_token("start", tag, dict(attrs))

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._add_token("empty", tag)

    def handle_endtag(self, tag: str) -> None:
        self._add_token("end", tag)

    def handle_data(self, data: str) -> None:
        self._add_token("text")

    def handle_comment(self, data: str) -> None:
        self._add_token("other")

    def handle_decl(self, decl: str) -> None:
        self._add_token("other")

    handle_pi = unknown_decl = handle_comment

    def _add_token(
        self, kind: str, tag: str = "", attributes: dict[str, str | None] | None = None
    ) -> None:
        line_number, column = self.getpos()
        start = self._line_offsets[line_number - 1] + column
        self.tokens.append(Token(kind, start, start, tag, attributes or {}))


def _starts_menu_item(text: str, token: Token, run: list[tuple[Token, str | None]]) -> bool:
    """Whether `token` follows an element directly, and is a link or is on another line."""
    for previous, marker in reversed(run[-2:]):
        if marker == CLOSING:
            gap = text[previous.end : token.start]
            return not gap.strip() and (token.tag == "a" or "\n" in gap)
    return False


def _build_segments(
    text: str, offset: int, run: list[tuple[Token, str | None]]
) -> Iterator[Segment]:
    """Yields the segment of `run`, if it has text, without leading and trailing markup."""
    sources = [text[token.start : token.end] for token, _ in run]
    indices = [
        index
        for index, (_, marker) in enumerate(run)
        if marker in (None, CONTENT) and sources[index].strip(_WHITESPACE)
    ]
    if not indices:
        return
    first, last = indices[0], indices[-1]
    sources[first] = sources[first].lstrip(_WHITESPACE)
    start = run[first][0].end - len(sources[first])
    sources[last] = sources[last].rstrip(_WHITESPACE)
    source = "".join(sources[first : last + 1])
    pieces: list[Piece] = []
    for index in range(first, last + 1):
        marker = run[index][1]
        pieces += [Span(sources[index], marker)] if marker else _decode_text(sources[index])
    serialize = partial(_serialize_text, find_character_references(source))
    segment = Segment(offset + start, offset + start + len(source), pieces, serialize)
    if segment.has_text:
        yield segment


def _decode_text(source: str) -> list[Piece]:
    if not source.strip(_WHITESPACE) and source != " ":  # indentation between two tags
        return [Span(source, STANDALONE)]
    return [
        Span(part) if index % 2 else re.sub(f"[{_WHITESPACE}]+", " ", unescape(part))
        for index, part in enumerate(_SPAN_IN_TEXT.split(source))
    ]


def _serialize_text(references: dict[int, str], segment: Segment, translation: str) -> str:
    return segment.restore_spans(escape_text(translation, references))
