"""Truecasing. The model treats ALL CAPS as identifiers and Title Case as names."""

import re
from collections.abc import Callable

from t5lite.tokenizer.tokenizer import Tokenizer

# Excludes H1N1, placeholders and the s of it's.
_WORD = re.compile(r"(?<!\w)(?<!\w['’])[^\W\d_]+(?!\w)")
_UPPERCASE_LETTERS = "[A-ZÀ-ÖØ-Þ]+(?:['’][A-Z]+)?"
_UPPERCASE_RUN = re.compile(
    rf"(?<![\w'’°/-]){_UPPERCASE_LETTERS}(?:[ ,-]+{_UPPERCASE_LETTERS})*(?!\w|-\d)"
)
_CLITIC = re.compile(r"(?<=\w['’])(?:S|T|RE|VE|LL|D|M)\b")
_UNIT_SYMBOL = re.compile(r"(?<=\d) ?[^\W\d]{1,4}(?:/[^\W\d]{1,4})*\b(?<![A-Z]{2})")
MIN_TITLE_WORD_CHARACTERS = 4  # Title Case may leave shorter words in lowercase
MIN_TITLE_WORDS = 4  # a shorter title-cased phrase is probably a name
MIN_EMPHASIS_CHARACTERS = 4  # a shorter word in capitals is probably an acronym: WHO, US, IT
MAX_ACRONYM_CHARACTERS = 6


def truecase(text: str, tokenizer: Tokenizer, is_negation: Callable[[str], bool]) -> str:
    """Gives the words of a headline, and words in capitals, their most probable case."""
    is_single_word = _is_single_title_word(text) or text.isalpha() and _is_all_caps(text)
    if is_single_word and is_common_word(text, tokenizer):
        return text.lower()  # the model would copy a capitalized word

    def recase_words(phrase: str, start: int, is_selected: Callable[[str], bool]) -> str:
        def recase_word(match: re.Match[str]) -> str:
            word = match[0]
            if not is_selected(word) or word == "I":
                return word
            recased = word.lower() if is_negation(word) else get_most_probable_case(word, tokenizer)
            return recased if start + match.start() else recased[0].upper() + recased[1:]

        return _CLITIC.sub(lambda clitic: clitic[0].lower(), _WORD.sub(recase_word, phrase))

    def is_emphasized(word: str) -> bool:
        if is_negation(word) or len(word) > 1 and not word.isascii():
            return True
        is_long = len(word) > MAX_ACRONYM_CHARACTERS
        return is_long or len(word) >= MIN_EMPHASIS_CHARACTERS and is_common_word(word, tokenizer)

    def recase_run(run: re.Match[str]) -> str:
        """A short word is recased only beside one that is clearly no acronym."""
        is_prose = any(map(is_emphasized, re.split("[ ,-]+", run[0])))
        return recase_words(run[0], run.start(), str.isupper) if is_prose else run[0]

    if _is_all_caps(text):
        return recase_words(text, 0, str.isupper)
    if _is_title_case(text, tokenizer):
        text = recase_words(text, 0, str.istitle)
    return _UPPERCASE_RUN.sub(recase_run, text)


def restore_case(source: str, model_input: str, translation: str) -> str:
    """Undoes `truecase`, which turned `source` into `model_input`, in `translation`."""
    if _is_all_caps(source):
        symbols = {word for word in re.findall(r"[^\W\d]+", source) if not word.isupper()}
        return re.sub(
            r"[^\W\d]+",
            lambda word: word[0] if word[0] in symbols else word[0].upper(),
            translation,
        )
    if _is_single_title_word(source):
        return translation[0].upper() + translation[1:]
    if source == model_input:
        return translation
    # A word that the model copied gets its capitals back. A short one may be a homograph.
    min_length = 1 if translation == model_input else MIN_EMPHASIS_CHARACTERS
    originals = {
        recased: word
        for word, recased in zip(_WORD.findall(source), _WORD.findall(model_input), strict=False)
        if word.isupper() and len(word) >= min_length
    }
    return _WORD.sub(lambda word: originals.get(word[0], word[0]), translation)


def is_common_word(word: str, tokenizer: Tokenizer) -> bool:
    """Returns whether `word` is a single piece whose most probable case is lowercase."""
    return (
        get_most_probable_case(word, tokenizer).islower()
        and len(tokenizer.encode(word.lower())[:-1]) == 1
    )


def get_most_probable_case(word: str, tokenizer: Tokenizer) -> str:
    return max(word, word.capitalize(), word.lower(), key=tokenizer.get_log_probability)


def _is_all_caps(text: str) -> bool:
    """Returns whether `text` is uppercase, apart from units, and is not just acronyms."""
    text = _UNIT_SYMBOL.sub("", text)
    lengths = [len(word) for word in _WORD.findall(text)] if text.isupper() else []
    return max(lengths, default=0) >= (5 if len(lengths) == 1 else 4)


def _is_title_case(text: str, tokenizer: Tokenizer) -> bool:
    """Returns False for a list of names."""
    long_words = [word for word in _WORD.findall(text) if len(word) >= MIN_TITLE_WORD_CHARACTERS]
    if len(long_words) < MIN_TITLE_WORDS or any(map(str.islower, long_words)):
        return False
    return 2 * sum(is_common_word(word, tokenizer) for word in long_words) > len(long_words)


def _is_single_title_word(text: str) -> bool:
    return text.isalpha() and text.istitle() and len(text) >= MIN_TITLE_WORD_CHARACTERS
