"""Configures markdown-it, and converts its inline tokens to text and spans."""

import re
from collections import ChainMap
from collections.abc import Callable, Iterator
from functools import cache, partial

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.front_matter import front_matter_plugin

from t5lite.translation.formats.html import ElementStack, tokenize_html
from t5lite.translation.formats.segment import Piece, Span
from t5lite.translation.markers import BREAK, CLOSING, CONTENT, OPENING, STANDALONE

# Syntax that CommonMark reads as text: a task list's checkbox, and a line that is an alert, a
# container fence or a template tag.
_DIRECTIVE = re.compile(
    r"\A\[[ xX]\] |\n?^ *(?:\[!\w+\]|(?::::|!!!).*|\{[%{].*[%}]\}) *(?:\n *|\Z)", re.MULTILINE
)
_MARKERS_BY_TYPE = {"hardbreak": BREAK, "directive": BREAK, "footnote_ref": STANDALONE}
_DECODED_ESCAPES = frozenset("_.-+$%!")  # these occur within words and numbers


def parse_markdown(text: str, link_references: dict) -> tuple[list[Token], dict]:
    """Returns the block tokens, and the link references that `text` adds to `link_references`."""
    added: dict = {}
    return _build_parser().parse(text, {"references": ChainMap(added, link_references)}), added


def split_inline_tokens(parent: Token) -> Iterator[Piece]:
    """Yields the text and spans of `parent`. A soft line break becomes a space."""
    stack = ElementStack()
    for token in parent.children or []:
        source = token.meta.get("source", token.markup or token.content)
        if token.type == "html_inline":
            yield Span(source, stack.update(next(tokenize_html(source))))
            continue
        for piece in _split_token(token, source):
            if stack.is_protected and isinstance(piece, str):
                yield Span(source or piece)
            else:
                yield piece


def _split_token(token: Token, source: str) -> Iterator[Piece]:
    if token.type == "text":
        if token.content:
            yield token.content
    elif token.type == "softbreak":
        yield " "
    elif token.type == "text_special":
        is_decoded = token.info == "entity" and token.content != "\n"
        is_decoded |= token.content in _DECODED_ESCAPES
        yield token.content if is_decoded else Span(token.markup, STANDALONE)
    elif token.type == "image":
        yield Span("![", OPENING)
        yield from split_inline_tokens(token)
        yield _get_link_end(token.content, source[2 + len(token.content) :])
    elif token.type == "link_open":
        yield Span("[", OPENING)
    elif token.type == "link_close":
        label_length = token.meta["label_length"]
        yield _get_link_end(source[1 : 1 + label_length], source[1 + label_length :])
    elif token.nesting:
        yield Span(token.markup, OPENING if token.nesting > 0 else CLOSING)
    else:
        yield Span(source or "  \n", _MARKERS_BY_TYPE.get(token.type, CONTENT))


def _get_link_end(link_text: str, source: str) -> Span:
    """In [text] and [text][], the text is also the label, so the label becomes explicit."""
    return Span(f"][{link_text}]" if source in ("]", "][]") else source, CLOSING)


@cache
def _build_parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"maxNesting": 100}).enable(["table", "strikethrough"])
    parser.disable("text_join")  # keeps escapes and entities as separate tokens
    parser.use(front_matter_plugin)
    parser.use(footnote_plugin, inline=False, move_to_end=False, always_match_refs=True)
    parser.use(dollarmath_plugin, allow_space=False, allow_digits=False, double_inline=True)
    ruler = parser.inline.ruler
    ruler.before("text", "directive", _parse_directive)
    for name, rule in zip(ruler.get_active_rules(), ruler.getRules(""), strict=True):
        if name not in ("text", "newline", "emphasis", "strikethrough"):
            ruler.at(name, partial(_record_source, name, rule))
    ruler.getRules("")  # compiles the rules before threads share the parser
    return parser


def _parse_directive(state: StateInline, silent: bool) -> bool:
    if not (match := _DIRECTIVE.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.push("directive", "", 0)
    state.pos = match.end()
    return True


def _record_source(
    name: str, rule: Callable[[StateInline, bool], bool], state: StateInline, silent: bool
) -> bool:
    """Runs an inline rule, and stores the text that it consumed in its last token's `meta`."""
    start, token_count = state.pos, len(state.tokens)
    if not rule(state, silent):
        return False
    if len(state.tokens) > token_count:
        if name == "autolink":  # one token instead of link_open, text and link_close
            del state.tokens[-2:], state.tokens_meta[-2:]
            state.tokens[-1] = Token("autolink", "", 0)
        meta = state.tokens[-1].meta
        meta["source"] = state.src[start : state.pos]
        if name == "link":
            meta["label_length"] = state.md.helpers.parseLinkLabel(state, start) - start - 1
    return True
