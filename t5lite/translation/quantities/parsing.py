"""Finds the quantities of a text."""

import re
from collections.abc import Callable
from decimal import Decimal

from t5lite.translation.quantities import numbers
from t5lite.translation.quantities.dates import DATE_PATTERN, infer_date_order, parse_date
from t5lite.translation.quantities.identifiers import IdentifierClassifier
from t5lite.translation.quantities.locales import Locale, build_alternation
from t5lite.translation.quantities.measurements import MeasurementParser
from t5lite.translation.quantities.ranges import RangeParser, share_units
from t5lite.translation.quantities.times import TIME_PATTERN, TimeParser
from t5lite.translation.quantities.units import (
    CURRENCY_SYMBOLS,
    MONTH_OF_YEAR,
    TIME_OF_DAY,
)
from t5lite.translation.quantities.values import Form, Quantity, Value

MAX_NUMBER_WORDS = 16
# Not a hyphen, nor the dash of a range. A placeholder's digit starts no range.
_MINUS_PATTERN = r"(?<![^\s(\[=:<>≤≥~*|\"“\ue000-\ue004])(?:(?<![\d%] )|(?<=z\d ))[-−]"
_CODE = re.compile(r"0\d\d|802\.\d+[a-z]")  # a zero-padded number, or an IEEE standard: 802.11g
# Letters that make a number part of a name: H1N1, v2.1, COVID-19, but not 2x500 or mid-1990s.
_NAME_PREFIX = re.compile(r"(?<![^\W\d])(?!(?<=\d)[xX]$)(?:[^\W\d_]+|[A-Z][A-Za-z]*-|covid-)$")


class QuantityParser:
    """Parses translations, which must follow the conventions of `locale`."""

    is_source = False

    def __init__(self, locale: Locale) -> None:
        self.locale, lexicon = locale, locale.lexicon
        self._measurements, self._times = MeasurementParser(locale), TimeParser(locale)
        number_word = rf"(?:{build_alternation([*locale.number_words, *locale.magnitudes])})\b"
        currency = build_alternation(CURRENCY_SYMBOLS)
        joiner = rf"[ -](?:(?:{lexicon.number_joiner_pattern})[ -])?"
        self._token = re.compile(
            r"(?=[^ a-z]|(?<![a-z])[a-z])"  # fails fast inside a word
            rf"(?:(?P<date>{DATE_PATTERN})|(?P<time>(?<!\w){TIME_PATTERN})"
            rf"|(?P<minus>{_MINUS_PATTERN})?"
            rf"(?:(?:(?<![a-z])|(?=\W))(?P<currency>{currency}) ?(?P<debit>-)?)?"
            rf"(?P<digits>{numbers.NUMBER_PATTERN})"
            rf"|\b(?:z\d+|(?P<hour>{build_alternation(locale.named_hours)})"
            rf"|(?P<month>{build_alternation(locale.months)})"
            rf"|(?P<words>{number_word}(?:{joiner}{number_word}){{0,{MAX_NUMBER_WORDS}}})"
            rf"|(?P<roman>{numbers.ROMAN_PATTERN})(?<=\w))\b)"
        )
        self._minus_word = re.compile(rf"\b(?:{lexicon.minus_pattern}) $")
        self._ranges = RangeParser(locale)

    def parse_text(self, text: str) -> list[Quantity]:
        # The same length as `text`, so that the ranges apply to both.
        lowercase = re.sub(r"\s", " ", text).replace("İ", "I").replace("’", "'").lower()
        date_order = self._get_date_order(lowercase)
        quantities: list[Quantity] = []
        position = 0
        while token := self._token.search(lowercase, position):
            position = token.end()
            if token["date"]:
                quantities += parse_date(token[0], token.start(), date_order)
            elif quantity := self._read_token(token, text):
                quantities.append(quantity)
                position = quantity.consumed_end
        if quantities:
            self._ranges.connect_quantities(quantities, lowercase)
            self._mark_identifiers(quantities, text)
            self._measurements.add_implied_units(quantities, lowercase)
            for quantity in quantities:
                self._measurements.add_half(quantity, lowercase)
            share_units(quantities)
        return quantities

    def _get_date_order(self, text: str) -> str:
        return self.locale.date_order

    def _canonicalize_number(self, number: str) -> str:
        canonical = numbers.canonicalize_number(number, self.locale.decimal_symbol)
        # Elsewhere, digits with spaces can be a phone number, and keep their spaces.
        return canonical.replace(" ", ",") if self.locale.group_symbol.isspace() else canonical

    def _mark_identifiers(self, quantities: list[Quantity], text: str) -> None:
        """Any bare number of a translation can be the copy of an identifier."""
        for quantity in quantities:
            quantity.matches_text |= quantity.is_in_digits and quantity.is_bare

    def _read_token(self, token: re.Match[str], text: str) -> Quantity | None:
        kind, lowercase = token.lastgroup, token.string
        if kind is None or kind == "roman" and not text[token.start() : token.end()].isupper():
            return None  # a placeholder, or a word such as "vi"
        quantity = Quantity(token.start(), token.end(), token.start(kind), token[kind])
        if kind == "month":
            quantity.form = Form.VAGUE
            quantity.values = {Value(Decimal(self.locale.months[token[0]]), MONTH_OF_YEAR)}
        elif kind == "hour":
            quantity.form = Form.OPTIONAL
            quantity.values = {Value(Decimal(60 * self.locale.named_hours[token[0]]), TIME_OF_DAY)}
        elif kind == "roman":
            quantity.number = token[0].upper()
            is_certain = len(token[0]) > 1 and token[0] not in ("iv", "xl")  # intravenous; a size
            quantity.form = Form.WORDS if is_certain else Form.OPTIONAL
            quantity.values = {Value(numbers.parse_roman_numeral(token[0]))}
        elif kind == "time":
            self._times.read_time(quantity, lowercase, self.is_source)
        elif kind == "words":
            self._read_words(quantity, lowercase)
        else:
            self._read_digits(quantity, token, text)
        return quantity

    def _read_words(self, quantity: Quantity, text: str) -> None:
        words = re.split("[ -]", quantity.number)
        quantity.amount, word_count = numbers.parse_number_words(words, self.locale)
        words = words[:word_count]
        quantity.number = quantity.number[: len(" ".join(words))]
        quantity.end = quantity.number_end
        if words[-1] not in self.locale.cardinals and words[-1] not in self.locale.magnitudes:
            quantity.form = Form.OPTIONAL
        else:
            quantity.form = Form.VAGUE if quantity.number in self.locale.magnitudes else Form.WORDS
        self._measurements.read_measurement(quantity, text, None)
        self._times.read_time(quantity, text, self.is_source)
        if quantity.form is Form.WORDS and text.startswith("-", quantity.end):
            quantity.form = Form.VAGUE  # "two-dimensional" is one word in other languages
        if quantity.form is not Form.WORDS and quantity.amount is not None:
            quantity.values.add(Value(quantity.amount))  # "second day" is no duration

    def _read_digits(self, quantity: Quantity, token: re.Match[str], text: str) -> None:
        lowercase, context_start = token.string, max(0, quantity.start - 20)
        canonical = self._canonicalize_number(quantity.number)
        is_integer = quantity.number.isdigit()
        name_prefix = _NAME_PREFIX.search(text[context_start : quantity.start])
        is_measured = token["currency"] or text.startswith("%", quantity.end)  # CA$5, IC95%
        is_age = self._measurements.follows_age_prefix(lowercase[context_start : quantity.start])
        is_short = is_integer and len(canonical) <= 2
        if name_prefix and not (is_measured or is_age) and (name_prefix[0].isalpha() or is_short):
            quantity.form, quantity.name_prefix = Form.NAME, name_prefix[0].rstrip("-").lower()
            quantity.matches_text = True
            if is_integer and canonical:
                quantity.values = {Value(Decimal(canonical))}
            return
        if not canonical or _CODE.match(lowercase, quantity.number_start):
            quantity.matches_text = True
            return
        quantity.canonical_number = canonical
        quantity.amount = numbers.parse_canonical_number(canonical)
        if token["minus"] or token["debit"]:
            quantity.amount = -quantity.amount
        self._measurements.read_measurement(quantity, lowercase, token["currency"])
        if is_integer and not quantity.is_ordinal:
            self._times.read_time(quantity, lowercase, self.is_source)
        if self._minus_word.search(lowercase[context_start : quantity.start]):
            quantity.values |= {Value(-amount, unit) for amount, unit in quantity.values}


class SourceParser(QuantityParser):
    """Parses source texts, which can contain identifiers and another locale's conventions."""

    is_source = True

    def __init__(self, locale: Locale, is_common_word: Callable[[str], bool]) -> None:
        super().__init__(locale)
        self._classifier = IdentifierClassifier(locale, is_common_word)

    def _get_date_order(self, text: str) -> str:
        return infer_date_order(text, self.locale.date_order)

    def _canonicalize_number(self, number: str) -> str:
        other_symbol = "." if self.locale.decimal_symbol == "," else ","
        return super()._canonicalize_number(number) or numbers.canonicalize_number(
            number, other_symbol
        )

    def _mark_identifiers(self, quantities: list[Quantity], text: str) -> None:
        self._classifier.mark_identifiers(quantities, text)
