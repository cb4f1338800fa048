"""Checks a candidate translation against its source: quantities, signs, length and negation."""

import re
from typing import NamedTuple

from t5lite.tokenizer.tokenizer import Tokenizer
from t5lite.translation.casing import get_most_probable_case
from t5lite.translation.quantities.comparison import are_equivalent
from t5lite.translation.quantities.locales import Locale
from t5lite.translation.quantities.localization import (
    localize_copied_numbers,
    localize_numbers,
    repair_numbers,
)
from t5lite.translation.quantities.parsing import QuantityParser, SourceParser
from t5lite.translation.quantities.values import Form, Quantity

SIGNS = "+=<>≤≥±#*[]"
MIN_LENGTH_RATIO = 0.42  # of the candidate's characters to the source's
MIN_CHECKED_CHARACTERS = 12  # a shorter source can have a translation of any length
_REDUNDANT_PLUS = re.compile(r"\+(?=\d[\d.,]* ?[°º])")  # +30°C
_CLAUSE_BOUNDARY = re.compile(r"[,;:.!?]\s")


class ParsedSource(NamedTuple):
    text: str
    quantities: list[Quantity]
    negation_count: int  # of clauses, since some languages negate a clause twice


class CandidateChecker:
    def __init__(self, source: Locale, target: Locale, tokenizer: Tokenizer) -> None:
        self._source_parser = SourceParser(
            source, lambda word: get_most_probable_case(word, tokenizer).islower()
        )
        self._target, self._target_parser = target, QuantityParser(target)
        self._source_negation = _compile_words(source.lexicon.negation_pattern)
        self._target_negation = _compile_words(
            f"{target.lexicon.negation_pattern}|{target.lexicon.implicit_negation_pattern}"
        )

    def parse_source(self, text: str) -> ParsedSource:
        clauses = _CLAUSE_BOUNDARY.split(text) if self._target.has_lexicon else []
        negation_count = sum(map(self.has_negation, clauses))
        quantities = self._source_parser.parse_text(text)
        for quantity in quantities:
            if quantity.form is Form.WORDS and not self._target.has_lexicon:
                quantity.form = Form.OPTIONAL  # its translation could not be read
        return ParsedSource(text, quantities, negation_count)

    def has_negation(self, source_text: str) -> bool:
        return bool(self._source_negation.search(source_text))

    def localize_text(self, source_text: str) -> str:
        return localize_numbers(
            source_text, self._source_parser.parse_text(source_text), self._target
        )

    def check_candidate(self, source: ParsedSource, candidate: str) -> str | None:
        """Returns `candidate` if it is valid, its repair if that is valid, and otherwise None."""
        if is_too_short(source.text, candidate) or not self._has_signs(source.text, candidate):
            return None
        if _has_truncated_name(source, candidate):
            return None
        quantities = self._target_parser.parse_text(candidate)
        repaired = localize_copied_numbers(candidate, quantities, source.quantities, self._target)
        if repaired == candidate:
            if are_equivalent(source.quantities, quantities):
                return candidate
            repaired = repair_numbers(candidate, quantities, source.quantities, self._target)
        is_valid = repaired != candidate and are_equivalent(
            source.quantities, self._target_parser.parse_text(repaired)
        )
        return repaired if is_valid else None

    def count_lost_negations(self, source: ParsedSource, candidate: str) -> int:
        if not source.negation_count:
            return 0
        return max(0, source.negation_count - len(self._target_negation.findall(candidate)))

    def _has_signs(self, source_text: str, candidate: str) -> bool:
        """A sign can be translated in words, as in "less than 5" for "<5"."""
        source_text = _REDUNDANT_PLUS.sub("", source_text)
        has_new_sign = any(sign in candidate and sign not in source_text for sign in "<>≤≥")
        for sign in filter(source_text.__contains__, SIGNS):
            pattern = not has_new_sign and self._target.lexicon.sign_patterns.get(sign)
            word_count = len(_compile_words(pattern).findall(candidate)) if pattern else 0
            if candidate.count(sign) + word_count < source_text.count(sign):
                return False
        return True


def is_too_short(source_text: str, candidate: str) -> bool:
    length = len(source_text)
    return length >= MIN_CHECKED_CHARACTERS and len(candidate) < MIN_LENGTH_RATIO * length


def _has_truncated_name(source: ParsedSource, candidate: str) -> bool:
    """Detects SARS-CoV for SARS-CoV-2. A repeated name can be omitted, but only as a whole."""
    prefixes = {each.name_prefix for each in source.quantities if len(each.name_prefix) > 1}
    patterns = (_compile_words(rf"{prefix}(?![-‑– ]{{0,3}}\d)") for prefix in prefixes)
    return any(len(each.findall(candidate)) > len(each.findall(source.text)) for each in patterns)


def _compile_words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{pattern})\b", re.IGNORECASE)
