"""Markdown. A segment is a paragraph, a heading, a table cell, or text in an HTML block."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

from markdown_it.token import Token

from t5lite.translation.formats.html import ElementStack, read_html
from t5lite.translation.formats.markdown_parser import parse_markdown, split_inline_tokens
from t5lite.translation.formats.segment import (
    Segment,
    find_character_references,
    find_line_offsets,
)
from t5lite.translation.markers import CLOSING, OPENING, STANDALONE

_TOML_FRONT_MATTER = re.compile(r"\+\+\+[\r\n].*?[\r\n]\+\+\+(?=[\r\n]|\Z)", re.DOTALL)
_SYNTAX_CHARACTER = re.compile(
    rf"""[\\`*\[\]<&~$^\#] | (?<![^\W_])_ | _(?![^\W_])
    | !(?={OPENING}) | (?<=[{CLOSING}{STANDALONE}])[(:]
    | ^[>+=:!|{{-] | (?<=\d)[.)](?=\s|$)""",
    re.VERBOSE | re.MULTILINE,
)
_CELL_TEMPLATE = "|{} |\n|-|"


def read_markdown(source: str) -> Iterator[Segment]:
    offset = front_matter.end() if (front_matter := _TOML_FRONT_MATTER.match(source)) else 0
    line_offsets = [offset + start for start in find_line_offsets(source[offset:])]
    tokens, references = parse_markdown(source[offset:], {})
    stack = ElementStack()  # HTML blocks can enclose Markdown blocks
    position = 0
    for parent, token in pairwise([Token("", "", 0), *tokens]):
        if token.type not in ("inline", "html_block") or not token.map or not token.content:
            continue
        line_ranges = list(pairwise(line_offsets[token.map[0] : token.map[1] + 1]))
        if token.type == "html_block":
            start = source.find(token.content.partition("\n")[0].strip(), line_ranges[0][0])
            html = source[start : line_ranges[-1][1]]
            if html.split() == token.content.split():  # else its lines have block quote prefixes
                yield from read_html(html, start, stack)
            continue
        if stack.is_protected:
            continue
        if parent.tag in ("th", "td"):
            template, content = _CELL_TEMPLATE, token.content.replace("|", r"\|")
            start = source.index(content, max(position, line_ranges[0][0]))
            ranges = [(start, start + len(content))]
        else:
            templates = {"": "{}", "=": "{}\n===", "-": "{}\n---"}
            template = templates.get(parent.markup, "# {}")
            ranges = list(_locate_lines(source, token.content, line_ranges))
        start, position = ranges[0][0], ranges[-1][1]
        # The line ending and container prefix, for the line breaks that remain.
        line_break = source[ranges[0][1] : ranges[1][0]].lstrip(" \t") if ranges[1:] else "\n"
        serialize = partial(
            _serialize_inline,
            template=template,
            line_break=line_break,
            link_references=references,
            character_references=find_character_references(token.content),
        )
        segment = Segment(start, position, split_inline_tokens(token), serialize)
        if segment.has_text:
            yield segment


def _locate_lines(
    source: str, content: str, line_ranges: list[tuple[int, int]]
) -> Iterator[tuple[int, int]]:
    """Yields the range of each line of `content`, which lacks the prefixes of its containers."""
    for line, line_range in zip(content.split("\n"), line_ranges, strict=False):
        start = source.rindex(line := line.strip(" \t"), *line_range)
        yield start, start + len(line)


def _serialize_inline(
    segment: Segment,
    translation: str,
    *,
    template: str,
    line_break: str,
    link_references: dict,
    character_references: dict[int, str],
) -> str | None:
    """Escapes `translation` only if necessary, and verifies the result by parsing it."""

    def escape_character(match: re.Match[str]) -> str:
        return match[0] if ord(match[0]) in character_references else "\\" + match[0]

    expected_types = [token.type for token in parse_markdown(template.format("a"), {})[0]]
    for text in (translation, _SYNTAX_CHARACTER.sub(escape_character, translation)):
        output = segment.restore_spans(text.translate(character_references))
        if template == _CELL_TEMPLATE:
            output = output.replace("|", r"\|")
        tokens, _ = parse_markdown(template.format(output), link_references)
        if [token.type for token in tokens] == expected_types:
            actual = Segment(0, 0, split_inline_tokens(tokens[expected_types.index("inline")]))
            if _normalize_text(actual, actual.text) == _normalize_text(segment, translation):
                return output.replace("\n", line_break)
    return None


def _normalize_text(segment: Segment, text: str) -> str:
    """Returns `text` without whitespace or escapes, and with NUL around each span's source."""
    return re.sub(r"\0\\(.)\0|\s", r"\1", segment.restore_spans(text, "\0{}\0"))
