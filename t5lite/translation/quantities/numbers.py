"""Reads a number that is written in digits, in words or in Roman numerals."""

import re
from decimal import Decimal
from itertools import pairwise

from t5lite.translation.quantities.locales import Locale

# Digits with any separators; with spaces between groups; or with no integer part, as in "p < .05".
NUMBER_PATTERN = (
    r"(?:[1-9]\d{0,2}(?: \d{3}){1,6}(?!\d)|\d++|(?<![^\s(=<>≤≥$])(?=\.\d))(?:[.,]\d++)*+"
)
ROMAN_PATTERN = r"(?=[ivxl])(?:xl|l?x{0,3})(?:ix|iv|v?i{0,3})"
MAX_NUMBER_CHARACTERS = 24  # a longer number is an identifier

_CANONICAL_NUMBER = re.compile(r"(?:[1-9]\d{0,2}(?:(?:,\d{3})+|(?: \d{3})+)|\d*)(?:\.\d+)?")
_SWAP_SEPARATORS = str.maketrans(",.", ".,")
_ROMAN_DIGITS = {"i": 1, "v": 5, "x": 10, "l": 50}


def canonicalize_number(number: str, decimal_symbol: str) -> str:
    """Returns `number` with "," for groups and "." for decimals, or "" if it is malformed."""
    canonical = number.translate(_SWAP_SEPARATORS) if decimal_symbol == "," else number
    is_valid = len(number) <= MAX_NUMBER_CHARACTERS and _CANONICAL_NUMBER.fullmatch(canonical)
    return ("0" + canonical if canonical[0] == "." else canonical) if is_valid else ""


def parse_canonical_number(canonical: str) -> Decimal:
    return Decimal(re.sub("[, ]", "", canonical))


def parse_roman_numeral(numeral: str) -> Decimal:
    digits = [_ROMAN_DIGITS[char] for char in numeral]
    return Decimal(sum(-digit if digit < next else digit for digit, next in pairwise([*digits, 0])))


def parse_number_words(words: list[str], locale: Locale) -> tuple[Decimal, int]:
    """Returns the number that `words` start with, and its word count.

    Each addend must be smaller than the one before it, so "two and three" is the number 2.
    """
    total, group, word_count = Decimal(0), Decimal(0), 0
    limit: int | None = None  # the next addend must be below this
    for index, word in enumerate(words):
        if scale := locale.magnitudes.get(word):
            if scale < 1000:
                group = (group or Decimal(1)) * scale
            elif total < scale:
                total, group = (total + group or Decimal(1)) * scale, Decimal(0)
            else:
                total, group = total + (group or Decimal(1)) * scale, Decimal(0)
            limit = scale
        elif (addend := locale.number_words.get(word)) is not None:
            if limit is not None and not 1 <= addend < limit:
                break
            group += Decimal(addend)
            limit = 100 if addend >= 100 else 10 if addend % 10 == 0 else 0
        else:
            continue  # a joiner
        word_count = index + 1
    return total + group, word_count
