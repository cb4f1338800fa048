"""Link text and emphasized text, which a model trained on software manuals tends to copy."""

import re
from collections.abc import Mapping

from t5lite.tokenizer.tokenizer import Tokenizer
from t5lite.translation.casing import is_common_word

# In a document, markup is a placeholder such as Z1, and is trimmed from a sentence's start.
_MARKED_UP_PHRASE = re.compile(
    r"(?P<opening>(?<![\w*])\*++|\[|\bZ\d++ |^(?=\w+: ?Z\d))"
    r"(?P<words>[^\W\d_]++(?:,? (?!Z\d)[^\W\d_]++)*+)"
    r"(?=:?\*|:? ?Z\d|\]\(|\]\[(?!\]))"  # in [this][], the text is also the link label
)
MIN_PHRASE_CHARACTERS = 4  # a shorter phrase is a symbol, such as *n* or *pH*


def find_copied_phrases(source: str, translation: str, tokenizer: Tokenizer) -> list[str]:
    """Returns the untranslated marked-up phrases, except names and rare words."""
    source_phrases = {match["words"] for match in _MARKED_UP_PHRASE.finditer(source)}
    return [
        phrase
        for match in _MARKED_UP_PHRASE.finditer(translation)
        if (phrase := match["words"]) in source_phrases
        and len(phrase) >= MIN_PHRASE_CHARACTERS
        and phrase[1:].islower()
        and all(is_common_word(word, tokenizer) for word in re.findall(r"\w+", phrase))
    ]


def replace_phrases(translation: str, replacements: Mapping[str, str]) -> str:
    return _MARKED_UP_PHRASE.sub(
        lambda match: match["opening"] + replacements.get(match["words"], match["words"]),
        translation,
    )
