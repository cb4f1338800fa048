"""ICU MessageFormat's plural and select arguments, whose branches are translated separately."""

import re

_SELECTOR = r"\s*(?:=\d+|[\w-]+)\s*\{"
_ARGUMENT_START = (
    rf"\{{\s*[\w.]+\s*,\s*(?:plural|selectordinal|select)\s*,\s*(?:offset:\s*\d+)?{_SELECTOR}"
)
_SYNTAX = re.compile(
    rf"(?P<start>{_ARGUMENT_START})|(?P<selector>\}}{_SELECTOR})|(?P<end>\}}\s*\}})"
    r"|''|'[{}][^']*'|\{[^{}]*\}"  # quoted text and simple arguments belong to the branch
)
_QUOTING_APOSTROPHE = re.compile("(?<!')'(?=[{}#])")


def split_icu_message(text: str) -> list[str]:
    """Returns text at even indices and syntax at odd ones, or [text] if there is no syntax."""
    if "{" not in text or not re.search(_ARGUMENT_START, text):
        return [text]
    parts, position, depth = [], 0, 0
    for match in _SYNTAX.finditer(text):
        if match["start"] or depth and match.lastgroup:
            depth += bool(match["start"]) - bool(match["end"])
            parts += [text[position : match.start()], match[0]]
            position = match.end()
    return [*parts, text[position:]]


def escape_icu_apostrophes(source: str, translation: str) -> str:
    """An apostrophe before a brace starts quoted text, so one that the model added is replaced."""
    if len(split_icu_message(source)) == 1 or _QUOTING_APOSTROPHE.search(source):
        return translation
    return _QUOTING_APOSTROPHE.sub("’", translation)
