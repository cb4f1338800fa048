"""Masks text that must not be translated, and validates that a translation preserves it.

A protected *span* (a URL, an emoji, a word in another script) is replaced by a *placeholder* such
as Z1. Each placeholder must occur exactly once in the output.
"""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping

from t5lite.tokenizer.tokenizer import Tokenizer
from t5lite.translation.glossary import Glossary, Term
from t5lite.translation.markers import CLOSING, CONTENT_RANGE, OPENING, STANDALONE

# A marker replaces each span until the line is segmented. Content is part of the sentence's
# grammar. Markup (an HTML tag, an emoji) is not, so it is trimmed from sentence boundaries.
CONTENT_MARKER, MARKUP_MARKER = "\ue000", "\ue001"
MARKER = re.compile(f"[{CONTENT_MARKER}{MARKUP_MARKER}]")

INVISIBLE_CHARACTERS = "\u00ad\u200b\u2060\ufeff"
BASIC_CHARACTERS = string.ascii_letters + ".,;:!?'\"()-/&‘’“”«»–—…"
PORTUGUESE_LETTERS = "áàâãçéêíóôõúüÁÀÂÃÇÉÊÍÓÔÕÚÜºª"
ACCENTED_LETTERS = "".join(filter(str.isalpha, map(chr, range(ord("À"), ord("ÿ") + 1))))
SIGNS = "$€£%°+=<>#*[]"
MIN_CHARACTER_COUNT = 20  # in the training text; a rarer character is masked

_ADDRESS_PATTERN = (
    r"""(?: [^\s<>"`()\[\]\ue002-\ue004] | \([^\s()]*\) | \[[^\s\[\]]*\] )+ (?<![.,;:!?'”’»*…])"""
)
_TOKEN = re.compile(
    rf"""
    (?P<markup>
        (?!<(?:code|kbd)>[^<>]*</)
        </?[A-Za-z][\w:.-]* (?:
            (?:\ [\w:-]+)*? \ [\w:-]+=(?:"[^"<>]*"|'[^'<>]*'|[\w.-]+) (?:\ [\w:-]++(?!=))*+
        )*+ \ ?/?>                                                    # a tag
      | <!--.{{0,1000}}?--> | &\#?\w+; | \\[nrt]                      # a comment, entity or escape
      | \[\^[\w-]+\]:? | \[![A-Z]+\] | (?<!\S):[a-z][\w+-]*:(?!\w)    # a footnote, alert or :emoji:
    ) | (?P<content>
        [{CONTENT_RANGE}]                                             # a document's span
      | ``[^\n]+?```? | `[^`\n]+`                                     # code
      | <code>[^<>]*</code> | <kbd>[^<>]*</kbd>
      | (?<![\w$]) \$\$? [^\s\d$] [^$\n]{{0,200}} (?<!\s) \$\$? (?![\w{{])            # a formula
      | (?<=\]\[) [A-Za-z][^\[\]\n]{{0,99}} (?=\])                    # a link label
      | (?<!\w) [A-Z]{{2,}}\d{{5,}} (?!\w)                            # an article id
      | (?: [A-Za-z][\w+]{{1,15}}:// | www\. | mailto: | (?<=\]\() ) {_ADDRESS_PATTERN}      # a URL
      | [\w.+%-]{{1,64}} @ [\w-]+ (?:\.[\w-]+)+                       # an e-mail address
      | (?:[\w-]{{1,63}}[./]){{1,8}} (?<=\w\w\.)[a-z]{{2}}\w* (?:\.\w+)*    # a file or host
        (?:\(\)|/{_ADDRESS_PATTERN})?                                         # or a dotted name
      | (?<![^\s("]) (?: [~.]{{0,2}}/ | [A-Z]:\\ ) (?=[\w.]) {_ADDRESS_PATTERN}      # a path
      | \$?\{{\{{ [^{{}}\n]* \}}\}} | [$%\#]?\{{ [^{{}}\n]* \}} | \$[A-Za-z_]\w* | %[A-Z_]+%
      | %(?:\(\w+\)|\d+\$)? [-+\#]?\d*(?:\.\d+)? (?:ll?|[hz])?[cdefgiprsuxX@] (?!\w)
      | %% | (?<![\w%])%L?[1-9n](?!\w)                                # format fields
      | (?<!\w) (?:@|\#|--)[A-Za-z][\w-]*                             # @name, #topic, --flag
      | [^\W_]+ (?: _+[^\W_]+ )+ (?:\(\))? | \w+\(\)                  # an identifier
    ) | (?P<word>
        (?: [^\W_] | [\u0300-\u036f{INVISIBLE_CHARACTERS}°€£±×≤≥−] | \$(?![{{A-Za-z_])
          | (?<=\d)% | [<>~](?=\d) | (?<=\d)[.,](?=\d) )+
    ) | _+ | \S
    """,
    re.VERBOSE,
)
MAX_WORD_CHARACTERS = 40

_PLACEHOLDER = r"Z\d+"
# A span that keeps its order: a document's markup, or a format field that is filled by position.
_ORDERED_SPAN = re.compile(rf"[{OPENING}{CLOSING}{STANDALONE}]|^%[-+#\d.]*[A-Za-z@]|\{{\}}")
_SYNTAX_CHARACTERS = "{}#"  # of format strings
# Position-dependent markup: a tag around words, a link target, asterisks adjacent to a word.
_MARKUP = re.compile(
    r"(?P<tag_before_text><\w++)[^<>]*>(?=[^\w<]*\w)|(?P<tag></?\w++)[^<>]*>|(?P<link>\][(\[])(?=\S)"
    r"|(?P<opening>(?<![\w*])\*++)(?=\w)|(?<=\S)(?P<closing>\*++)"
)


class SpanMasker:
    """Finds a line's protected spans, including words with characters that the model lacks."""

    def __init__(
        self, tokenizer: Tokenizer, character_counts: Mapping[str, int], language: str
    ) -> None:
        """`character_counts` describes the model's training text, and is empty if unknown."""
        self.supported_characters = {*BASIC_CHARACTERS, *string.digits, *INVISIBLE_CHARACTERS, "|"}
        if language == "pt":  # masking would leave common words untranslated
            self.supported_characters.update(PORTUGUESE_LETTERS)
        for char in ACCENTED_LETTERS + SIGNS:
            if tokenizer.can_round_trip(char) and (
                not character_counts or character_counts.get(char, 0) >= MIN_CHARACTER_COUNT
            ):
                self.supported_characters.add(char)

    def mask_line(
        self, line: str, glossary: Glossary | None = None, is_icu_message: bool = False
    ) -> tuple[str, list[str]]:
        """Returns `line` with each span replaced by a marker, and the spans in order."""
        masked: list[str] = []
        span_groups: list[list[str]] = []
        position = 0
        for start, end, span, is_content in self._find_spans(line, glossary, is_icu_message):
            gap, position = line[position:start], end
            if span_groups and gap in ("", " ", "/"):  # merge adjacent spans
                span_groups[-1] += [gap, span]
                is_content |= masked.pop() == CONTENT_MARKER
            else:
                span_groups.append([span])
                masked.append(gap)
            masked.append(CONTENT_MARKER if is_content else MARKUP_MARKER)
        spans = ["".join(group) if group[1:] else group[0] for group in span_groups]
        return "".join(masked) + line[position:], spans

    def _find_spans(
        self, line: str, glossary: Glossary | None, is_icu_message: bool
    ) -> Iterator[tuple[int, int, str, bool]]:
        """Yields each span's start, end and output text, and whether it is content."""
        position = 0
        while token := _TOKEN.search(line, position):
            start, position = token.span()
            # A term may contain a token, such as Node.js, but may not be part of one.
            if glossary and (term := glossary.match_term(line, start)) and term[1] >= position:
                position = term[1]
                yield start, position, term[0], True
            elif is_icu_message and token[0] == "#":  # the count
                yield start, position, "#", True
            elif token.lastgroup not in ("word", None) or not self._is_translatable(token[0]):
                yield start, position, token[0], token.lastgroup in ("content", "word")

    def _is_translatable(self, text: str) -> bool:
        resembles_placeholder = "Z" in text and re.search(_PLACEHOLDER, _remove_invisible(text))
        if len(text) > MAX_WORD_CHARACTERS or resembles_placeholder:
            return False
        return self.supported_characters.issuperset(
            unicodedata.normalize("NFC", text) if text[1:] else text
        )


class MaskedSentence:
    """A sentence with placeholders in `text`, and the spans that they replace."""

    def __init__(self, masked: str, spans: Iterator[str]) -> None:
        """Consumes one of `spans` for each marker in `masked`."""
        # By placeholder: the span, and whether a space was inserted on its left and right.
        self._spans: dict[str, tuple[str, bool, bool]] = {}
        masked = _remove_invisible(masked)

        def insert_placeholder(match: re.Match[str]) -> str:
            placeholder = f"Z{len(self._spans) + 1}"
            span = next(spans)
            left, right = masked[: match.start()][-1:], masked[match.end() :][:1]
            # A closing or opening marker must stay adjacent to the text that it encloses.
            pad_left = left.isalnum() or span[0] == CLOSING and left != " "
            pad_right = right.isalnum() or span[-1] == OPENING and right != " "
            self._spans[placeholder] = span, pad_left, pad_right
            return " " * pad_left + placeholder + " " * pad_right

        self.text = " ".join(MARKER.sub(insert_placeholder, masked).split())

    def validate_translation(self, translation: str) -> bool:
        """Returns whether placeholders and markup are preserved, and none is added."""
        has_same_placeholders = _count_placeholders(translation) == _count_placeholders(self.text)
        has_duplicate_span = any(
            span in translation and span not in self.text
            for span, _, _ in self._spans.values()
            if span[0] != "Z" and not isinstance(span, Term)
        )
        adds_syntax = any(
            translation.count(character) > self.text.count(character)
            for character in _SYNTAX_CHARACTERS
        )
        if not has_same_placeholders or has_duplicate_span or adds_syntax:
            return False
        if self._spans and self._extract_order(translation) != self._extract_order(self.text):
            return False
        expected_markup = _extract_markup(self.restore_spans(self.text))
        return _extract_markup(self.restore_spans(translation)) == expected_markup

    def restore_spans(self, translation: str) -> str:
        def get_span(match: re.Match[str]) -> str:
            text, pad_left, pad_right = self._spans[match[2]]
            return ("" if pad_left else match[1]) + text + ("" if pad_right else match[3])

        return (
            re.sub(f"( ?)({_PLACEHOLDER})( ?)", get_span, translation)
            if self._spans
            else translation
        )

    def _extract_order(self, text: str) -> list[tuple[str, set[str], bool]]:
        """For each ordered placeholder: the others since the last, and whether it encloses text."""
        order: list[tuple[str, set[str], bool]] = []
        unordered: set[str] = set()
        position, is_open = 0, False
        for match in re.finditer(_PLACEHOLDER, text):
            span = self._spans[match[0]][0]
            if not _ORDERED_SPAN.search(span):
                unordered.add(match[0])
                continue
            has_words = any(map(str.isalnum, text[position : match.start()]))
            order.append((match[0], unordered, has_words and (is_open or span[0] == CLOSING)))
            unordered, position, is_open = set(), match.end(), span[-1] == OPENING
        return [*order, ("", unordered, is_open and any(map(str.isalnum, text[position:])))]


def normalize_placeholders(translation: str) -> str:
    """A model whose vocabulary has superscripts may write Z2 as Z²."""
    return re.sub(
        r"Z\d*[⁰¹²³⁴-⁹]+", lambda match: unicodedata.normalize("NFKC", match[0]), translation
    )


def _count_placeholders(text: str) -> Counter[str]:
    return Counter(re.findall(_PLACEHOLDER, text))


def _extract_markup(text: str) -> list[tuple[str, str]]:
    return [(kind, match[kind]) for match in _MARKUP.finditer(text) if (kind := match.lastgroup)]


def _remove_invisible(text: str) -> str:
    return re.sub(f"[{INVISIBLE_CHARACTERS}]", "", text)
