"""Finds fenced code in plain text, which is streamed and so cannot be parsed as a document."""

import re
from collections.abc import Iterable, Iterator

MAX_BLOCK_CHARACTERS = 1_000_000  # buffered while the closing fence is awaited
# Longer runs of tildes are underlines more often than fences.
_OPENING_FENCE = re.compile(r"[\s>]*+(`{3,}+(?=[^`]*$)|~~~(?!~)|\$\$(?=\s*$))")


class Verbatim(str):
    """A line that is copied to the output unchanged."""


def mark_fenced_lines(lines: Iterable[str]) -> Iterator[str]:
    """Yields the lines of each closed block as Verbatim, and all other lines unchanged."""
    block: list[str] = []
    fence, character_count = "", 0
    for line in lines:
        if block:
            block.append(line)
            character_count += len(line) + 1
            content = line.lstrip("> \t").rstrip()
            is_closed = content.startswith(fence) and not content.strip(fence[0])
            if is_closed or character_count > MAX_BLOCK_CHARACTERS:
                yield from map(Verbatim if is_closed else str, block)
                block = []
        elif opening := _OPENING_FENCE.match(line):
            block, fence, character_count = [line], opening[1], 0
        else:
            yield line
    yield from block
