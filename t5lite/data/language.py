"""Identifies English and Portuguese, in text and in column or file names."""

import functools
import re
import unicodedata
from typing import Any

LANGUAGES = ("en", "pt")
LANGUAGE_NAMES = {"en": "English", "pt": "Portuguese"}

# A language name or code, with an optional region, that is not part of a longer word.
LANGUAGE_LABEL = re.compile(
    r"(?<![^\W_])(?:"
    r"(?P<en>(?:english|ingl[eê]s|eng|en)(?:[-_](?:us|gb|uk|ca|au|xx|latn))?)|"
    r"(?P<pt>(?:portuguese|portugu[eê]s|por|pt)(?:[-_]?(?:br|pt|xx|latn))?)"
    r")(?![^\W_])",
    re.IGNORECASE,
)

# Frequent words that occur neither in the other language nor in Spanish, French or German.
STOPWORDS = {
    "en": frozenset(
        "the and of to is you that with it this are were from not have has which be "
        "they she we my your what his by can at".split()
    ),
    "pt": frozenset(
        "não é uma um em ao aos às à são você também com os foi pelo pela seu muito isso "
        "ele ela eu meu minha estão já até há tem pode".split()
    ),
}
_WORD = re.compile(r"\w+")


def split_words(text: str) -> list[str]:
    """The words of `text`, in lowercase and NFC."""
    return _WORD.findall(unicodedata.normalize("NFC", text).lower())


def parse_language_label(name: str) -> str | None:
    """The language in a name such as "PT-br" or "question_en", if there is exactly one."""
    matches = LANGUAGE_LABEL.finditer(unicodedata.normalize("NFC", name))
    languages = {match.lastgroup for match in matches}
    return languages.pop() if len(languages) == 1 else None


def detect_language(text: str) -> str | None:
    """The language of a column of text, or None unless it is clearly English or Portuguese."""
    words = split_words(text)
    en_count, pt_count = (sum(word in STOPWORDS[code] for word in words) for code in LANGUAGES)
    if abs(en_count - pt_count) > max(len(words) / 25, min(en_count, pt_count)):
        return "en" if en_count > pt_count else "pt"
    if len(text.split()) < len(words) / 2 or not any(map(str.isalpha, words)):
        return None  # URLs, identifiers or numbers
    language, probability = load_language_classifier().classify(text)  # a glossary has no stopwords
    return language if language in LANGUAGES and probability > 0.5 else None


@functools.cache
def load_language_classifier() -> Any:
    """py3langid's model. It is slow to load, so callers try STOPWORDS first."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    classifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    # The languages that commonly contaminate these corpora. Adding more causes false positives.
    classifier.set_languages("en pt es fr it de nl ro pl cs sv tr id ru el ar zh ja ko".split())
    return classifier
