"""Rules that detect noisy sentence pairs."""

import re
import unicodedata
from collections.abc import Callable

from t5lite.data.formats.reader import Pair
from t5lite.data.language import LANGUAGES, STOPWORDS, load_language_classifier, split_words

MAX_LENGTH_RATIO = 2.0
LENGTH_SMOOTHING_CHARS = 15  # added to both lengths, because the ratio of short pairs varies more
MIN_LANGUAGE_PROBABILITY = 0.02  # of a side's expected language, according to py3langid
MIN_CLASSIFIED_CHARS = 12

_TAG = "(?:a|b|i|u|p|em|strong|span|div|font|img|br|hr|li|ul|t[dr]|table|h[1-6]|script|html)"
_MARKUP = re.compile(
    rf"<(?:/{_TAG}>|{_TAG} [\w-]+=|(?:br|p|div) ?/?>)|&(?:[a-z]{{2,8}}|#x?[0-9a-f]+);",
    re.IGNORECASE,
)
# UTF-8 decoded as Windows-1252 ("aÃ§Ã£o"), replacement characters and control characters.
_MOJIBAKE = re.compile("[ÃÂ](?:[\x80-\xbf]|(?<=[a-zç].))|â€|[\ufffd\x00-\x08\x0e-\x1f]")
# Captures the first letters of a location name, which London and Londres share. Matches only in
# a heading, which has no final punctuation.
_EN_LOCATION, _PT_LOCATION = (
    re.compile(rf" {word} ([A-ZÀ-Ú][a-zà-ú]{{1,2}}).{{0,100}}+(?<![.?!:;,”\"])$")
    for word in ("in", "em")
)


def lacks_letters(pair: Pair) -> bool:
    return not all(any(map(str.isalpha, text)) for text in pair)


def is_untranslated(pair: Pair) -> bool:
    """Whether both sides have the same words, or the Portuguese side is mostly the English text."""
    english, portuguese = (text.lower().split() for text in pair)
    shared_words = set(english).intersection(portuguese)
    if len(shared_words & STOPWORDS["en"]) >= 2 and len(shared_words) >= 0.7 * len(set(portuguese)):
        return True
    return len(english) == len(portuguese) and split_words(pair[0]) == split_words(pair[1])


def exceeds_length_ratio(pair: Pair) -> bool:
    shorter, longer = sorted(map(len, pair))
    return longer + LENGTH_SMOOTHING_CHARS > MAX_LENGTH_RATIO * (shorter + LENGTH_SMOOTHING_CHARS)


def has_markup(pair: Pair) -> bool:
    """Matches HTML tags and entities, but not a placeholder such as <file>."""
    return any(("<" in text or "&" in text) and _MARKUP.search(text) for text in pair)


def has_mojibake(pair: Pair) -> bool:
    return any(map(_MOJIBAKE.search, pair))


def has_wrong_language(pair: Pair) -> bool:
    return any(map(_is_other_language, pair, reversed(pair), LANGUAGES))


def _is_other_language(text: str, other_side: str, language: str) -> bool:
    if not STOPWORDS[language].isdisjoint(text.lower().split()):  # skips the classifier
        return False
    # Names and code occur on both sides, and are no evidence of either side's language.
    shared_words = set(split_words(other_side))
    unshared_text = " ".join(word for word in split_words(text) if word not in shared_words)
    if len(unshared_text) < MIN_CLASSIFIED_CHARS:
        return False
    return dict(load_language_classifier().rank(unshared_text))[language] < MIN_LANGUAGE_PROBABILITY


def has_location_mismatch(pair: Pair) -> bool:
    """Crawlers misalign templated pages: "Hotels in Porto" with "Hotéis em Braga"."""
    english, portuguese = pair
    pt_match = _PT_LOCATION.search(portuguese)
    if not pt_match or not (en_match := _EN_LOCATION.search(english)):
        return False
    return not (_contains_folded(portuguese, en_match[1]) or _contains_folded(english, pt_match[1]))


def _contains_folded(text: str, substring: str) -> bool:
    return _fold_to_ascii(substring) in _fold_to_ascii(text)


def _fold_to_ascii(text: str) -> bytes:
    return unicodedata.normalize("NFKD", text.lower()).encode("ascii", "ignore")


# The keys are written to report.json.
CLEANING_RULES: dict[str, Callable[[Pair], bool]] = {
    "no letters": lacks_letters,
    "copied": is_untranslated,
    "length ratio": exceeds_length_ratio,
    "markup": has_markup,
    "garbled": has_mojibake,
    "wrong language": has_wrong_language,
    "other place": has_location_mismatch,
}


def find_violated_rule(pair: Pair) -> str | None:
    """The name of the first rule that `pair` violates."""
    return next((name for name, is_violated in CLEANING_RULES.items() if is_violated(pair)), None)
