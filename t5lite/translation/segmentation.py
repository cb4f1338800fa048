"""Splits a masked line into sentences, and long sentences into shorter segments."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, pairwise

import sentencex

from t5lite.translation.masking import CONTENT_MARKER, MARKUP_MARKER

TextRange = tuple[int, int]

# A table cell boundary, or a sentence boundary with a missing space, as in "ends here.Then".
_HARD_BOUNDARY = re.compile(r"[\t\n|]|(?<=[a-z)]{3}[.!?])(?=[A-Z][a-z]+\s)|\Z")
_LETTER = re.compile(r"[^\W\d_]")
_SENTENCE_TERMINATOR = re.compile(
    rf"(?<![.!?…])[.!?…]++(?P<closers>(?:[\"”’»')\]*{MARKUP_MARKER}]|\[\d+\])*+)\s+"
)
_QUOTES_AND_BRACKETS = re.compile(rf"[\"“”«»()\[\]*{MARKUP_MARKER}]|(?<!\w)['‘’]|['‘’](?!\w)")
# Words that sentencex misclassifies as abbreviations.
_FALSE_ABBREVIATION = re.compile(
    r"\b(?i:me|may|no|ill|art|ark|fed|miss|id|ok|mm|vi|[ivx]{2,})(?=\.)"
)
# Abbreviations after which sentencex splits, in one language or both.
_ABBREVIATION = re.compile(
    r"(?<!\w)(?:p|pp|p\. ?ex|i\.e|e\.g|cf|vs|ap+rox|págs?|séc|profa|dra|srta|av|st[oa]?|exm[oa])$"
    r"|(?<!\w)(?P<before_number>figs?|tab|eq|ref|art|cap|vol|tel|n|no|nº)$",
    re.IGNORECASE,
)
_LINE_PREFIX = re.compile(
    rf"(?:[\s{MARKUP_MARKER}]|(?:[#>*+=–—-]++|\d{{1,3}}(?:\.\d+)*[.)]|[a-z]\)|\[[ xX]\])(?=\s))*+"
)
_LABEL = re.compile(r"(?P<label>[A-ZÀ-Ý][A-ZÀ-Ý ]{3,40}): +")  # RESULTS: in an abstract
_ENCLOSING_CHARACTERS = '"“”«»()[]*'
# Split points of a long sentence, in order of preference. Neither segment includes the match.
_SPLIT_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"[;:]\s+|\s[–—-]\s",
        r",\s+",
        r"\s(?=\(|(?:and|but|or|because|which|while|e|mas|ou|porque|que|enquanto)\s)",
        r"(?<![\d$])\s+(?![\d%])",  # not inside a quantity
        r"\s+",
        r"\b",
    )
]
# A word with a digit (Z1, H1N1, COVID-19) or a unit's character, or a sign.
_COPIED_TOKEN = re.compile(
    r"(?<!\w)(?:[A-Z]\w*-(?=\d))?\w*[\dµμ²³]\w*|\b[A-Z]+\$|°\w?"
    r"|[^\w\s.,;:!?'\"()/&‘’“”«»–—…-]"
)


def split_sentences(
    text: str, language: str, is_within_limit: Callable[[str], bool]
) -> Iterator[TextRange]:
    """Yields the ranges to translate, in order. The text between them contains no words."""
    offset = 0
    for boundary in _HARD_BOUNDARY.finditer(text):
        cell = text[offset : boundary.start()]
        for start, end in pairwise([0, *_find_sentence_ends(cell, language), len(cell)]):
            yield from _split_long_sentence(text, offset + start, offset + end, is_within_limit)
        offset = boundary.end()


def find_phrases(text: str, quantity_ranges: Iterable[TextRange]) -> Iterator[TextRange]:
    """Yields the ranges of words between quantities, placeholders and signs."""
    characters = list(text)
    for start, end in [*quantity_ranges, *(token.span() for token in _COPIED_TOKEN.finditer(text))]:
        characters[start:end] = "\n" * (end - start)
    return (phrase.span() for phrase in re.finditer(r"\w(?:.*\w)?", "".join(characters)))


def match_source_boundaries(source: str, translation: str) -> str:
    """Removes the initial capital and final period that the model adds to a sentence fragment."""
    ends_with_abbreviation = re.search(r"\b\w\.\w\.$", translation) and source[-2:-1] != "."
    if source[-1].isalnum() and not ends_with_abbreviation and not translation.endswith(".."):
        translation = translation.removesuffix(".")
    first_word = translation.partition(" ")[0]
    is_name = first_word in source or re.match(r"I\b", first_word) or not first_word.istitle()
    if source[0].islower() and not is_name:
        return translation[0].lower() + translation[1:]
    return translation


def _find_sentence_ends(text: str, language: str) -> list[int]:
    terminators = [
        terminator
        for terminator in _SENTENCE_TERMINATOR.finditer(text)
        if terminator.end() < len(text)
    ]
    if not terminators:
        return []
    # sentencex never splits inside a quotation, so replace quotation marks with spaces.
    simplified = _QUOTES_AND_BRACKETS.sub(" ", text).replace(CONTENT_MARKER, "9")
    simplified = _FALSE_ABBREVIATION.sub(lambda word: "9" * len(word[0]), simplified)
    candidate_ends = set(accumulate(map(len, sentencex.segment(language, simplified))))
    return [
        terminator.end()
        for terminator in terminators
        if not candidate_ends.isdisjoint(range(terminator.start(), terminator.end() + 3))
        and not _is_false_boundary(text, terminator)
    ]


def _is_false_boundary(text: str, terminator: re.Match[str]) -> bool:
    """Returns whether the sentence continues after a boundary that sentencex proposed."""
    preceding_text, next_character = (
        text[max(0, terminator.start() - 12) : terminator.start()],
        text[terminator.end()],
    )
    if not terminator[0].startswith("."):
        return next_character.islower() and bool(terminator["closers"])  # "Why?" she asked.
    if abbreviation := _ABBREVIATION.search(preceding_text):
        return (
            next_character.isdigit()
            or next_character.islower()
            or not abbreviation["before_number"]
        )
    return next_character.islower() and not re.search(
        r"\w{4}$", preceding_text
    )  # 5 mg. i.e. very little


def _split_long_sentence(
    text: str, start: int, end: int, is_within_limit: Callable[[str], bool]
) -> Iterator[TextRange]:
    start, end = _trim_range(text, start, end)
    if not _LETTER.search(text, start, end):
        return
    if label := _LABEL.match(text, start, end):
        yield label.span("label")
        start, end = _trim_range(text, label.end(), end)
        if not _LETTER.search(text, start, end):
            return
    split_point = None if is_within_limit(text[start:end]) else find_split_point(text, start, end)
    if split_point is None:
        yield start, end
    else:
        yield from _split_long_sentence(text, start, split_point.start(), is_within_limit)
        yield from _split_long_sentence(text, split_point.end(), end, is_within_limit)


def _trim_range(text: str, start: int, end: int) -> TextRange:
    """Trims whitespace, bullets, markup, and enclosing characters with no partner inside."""
    segment = text[start:end]
    prefix = _LINE_PREFIX.match(segment)
    first = prefix.end() if prefix else 0
    segment = segment[first:]
    last = len(segment)
    while last and (segment[last - 1].isspace() or segment[last - 1] == MARKUP_MARKER):
        last -= 1
    segment = segment[:last]
    stripped = segment.strip(_ENCLOSING_CHARACTERS + " ")
    if set(stripped).isdisjoint(_ENCLOSING_CHARACTERS):
        first, segment = first + segment.index(stripped), stripped
    return start + first, start + first + len(segment)


def find_split_point(text: str, start: int, end: int) -> re.Match[str] | None:
    """Returns the most central match of the most preferred pattern, ignoring the outer fifths."""
    margin, middle = (end - start) // 5 + 1, (start + end) // 2
    for pattern in _SPLIT_PATTERNS:
        if split_points := list(pattern.finditer(text, start + margin, end - margin)):
            return min(split_points, key=lambda split_point: abs(split_point.start() - middle))
    return None
