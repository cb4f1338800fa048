"""SRT and WebVTT. A segment is the text of one cue."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from html import unescape

import srt
import webvtt

from t5lite.translation.formats.html import escape_text
from t5lite.translation.formats.segment import (
    LINE_ENDING,
    FormatError,
    Piece,
    Segment,
    Span,
    find_character_references,
)
from t5lite.translation.markers import BREAK, CLOSING, OPENING, STANDALONE

_TIMING_LINE = re.compile(r"\d[,.]?[ \t]*-[ -] *>[ \t]*\d+[:.,][^\r\n]*")
_TIMESTAMP = re.compile(r"\d:\d\d[,.]\d\d\d")
_TAG = re.compile(r"(</?[A-Za-z][^<>]*>|<[\d:.]+>|\{\\[^{}]*\})")
_SPEAKER_CHANGE = re.compile(r"(?:<[^<>]*>|\{[^{}]*\})*(?:[-–—♪]|&gt;&gt;|>>|<v[ .]|[A-Z]{2,}:)")
# SRT has no escapes, so characters that would form a tag or a timing line become guillemets.
_SRT_SYNTAX = re.compile(r"<(?=[/A-Za-z])|(?<=-)>|(?<=- )>")


def read_srt(text: str) -> Iterator[Segment]:
    try:
        cues = list(srt.parse(LINE_ENDING.sub("\n", text).strip()))
    except srt.SRTParseError as error:
        raise FormatError(f"expected a cue, got {error.unmatched_content[:60]!r}") from error
    for cue in cues:
        if "-->" in cue.content and (timing_line := _TIMING_LINE.search(cue.content)):
            raise FormatError(f"the cue after cue {cue.index} has invalid timing: {timing_line[0]}")
    return _read_cues(text, [cue.content.split("\n") for cue in cues], "srt")


def read_vtt(text: str) -> Iterator[Segment]:
    if not text.lstrip().startswith("WEBVTT"):
        raise FormatError("the first line must be WEBVTT")
    try:
        subtitles = webvtt.from_string(text.lstrip())
    except webvtt.WebVTTError as error:
        raise FormatError(str(error)) from error
    if subtitles.parse_issues:
        raise FormatError(str(subtitles.parse_issues[0]))
    return _read_cues(text, [cue.lines for cue in subtitles.captions], "vtt")


def _read_cues(text: str, payloads: list[list[str]], format: str) -> Iterator[Segment]:
    """The parsers report no offsets, so each cue's lines are located after its timing line."""
    position = 0
    for payload in payloads:
        timing_line = _TIMING_LINE.search(text, position)
        position = timing_line.end() if timing_line else position
        if not (lines := [line.strip() for line in payload if line.strip()]):
            continue
        start = position = text.index(lines[0], position)
        pieces: list[Piece] = []
        line_break = None  # set if the cue is one wrapped text
        for index, line in enumerate(lines):
            gap = text[position : (line_start := text.index(line, position))]
            position = line_start + len(line)
            if index and _SPEAKER_CHANGE.match(line):
                pieces.append(Span(gap, BREAK))
            elif index:
                pieces.append(" ")
                line_break = LINE_ENDING.findall(gap)[0]
            pieces += _split_tags(line, unescape if format == "vtt" else str)
        if format == "vtt":
            references = find_character_references(text[start:position])
            escape: Callable[[str], str] = partial(escape_text, references=references)
        else:
            escape = partial(_SRT_SYNTAX.sub, lambda match: "‹" if match[0] == "<" else "›")
        serialize = partial(_serialize_cue, escape, len(lines), line_break)
        if (segment := Segment(start, position, pieces, serialize)).has_text:
            yield segment


def _split_tags(line: str, decode: Callable[[str], str]) -> Iterator[Piece]:
    for index, part in enumerate(_TAG.split(line)):
        if index % 2 == 0:
            yield decode(part)
        else:
            yield Span(
                part, CLOSING if part[1] == "/" else OPENING if part[1].isalpha() else STANDALONE
            )


def _serialize_cue(
    escape: Callable[[str], str],
    line_count: int,
    line_break: str | None,
    segment: Segment,
    translation: str,
) -> str | None:
    """Splits the longest lines at their most central spaces, until there are `line_count`."""
    if _TIMESTAMP.search(translation) and not _TIMESTAMP.search(segment.text):
        return None  # some players would start a cue there
    characters = list(escape(translation))
    separators = BREAK + "\0"  # NUL is a new line break, which has no span
    for _ in range(line_count - 1 - translation.count(BREAK)):
        lines = re.finditer(f"[^{separators}]+", text := "".join(characters))
        start, end = max(lines, key=lambda line: len(line[0])).span()
        spaces = [
            start + space.start() for space in re.finditer(r"(?<=\S) (?=[^\s–—-])", text[start:end])
        ]
        if spaces:
            characters[min(spaces, key=lambda index: abs(2 * index - start - end))] = "\0"
    return segment.restore_spans("".join(characters)).replace("\0", line_break or "")
