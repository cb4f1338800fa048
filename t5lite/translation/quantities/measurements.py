"""Reads what surrounds a number: its currency, magnitude, unit and rates."""

import re
from decimal import Decimal

from t5lite.translation.quantities.locales import Locale, build_alternation
from t5lite.translation.quantities.units import (
    NO_UNIT,
    SPEED_SYMBOLS,
    SYMBOLS,
    TIME_UNITS,
    UNITS,
    Unit,
)
from t5lite.translation.quantities.values import Quantity, Value

MAX_RATES = 3
MAX_WORDS_TO_UNIT = 3  # "2 or more days"
MAX_AGE_YEARS = 125
CONTEXT_CHARACTERS = 32


class MeasurementParser:
    """Parses lowercase text."""

    def __init__(self, locale: Locale) -> None:
        self._locale, lexicon = locale, locale.lexicon
        square, cubic = lexicon.square_pattern, lexicon.cubic_pattern
        self._ordinal = re.compile(rf"(?:{lexicon.ordinal_suffix_pattern})(?!\w| [cf]\b)")
        self._magnitude = re.compile(rf"[ -]?({build_alternation(locale.magnitudes)})\b")
        self._preposition = re.compile(rf" {lexicon.unit_preposition}(?= )")
        self._unit = re.compile(
            rf"[ -]?(?:(?P<square>{square}) |(?P<cubic>{cubic}) )?"
            r"(?![a-z][.'-][a-z])"  # not the d of "d.C." or the t of "T-cells"
            rf"(?P<unit>{build_alternation(locale.units)})"
            rf"(?:(?P<squared>[²2]| (?:{square}))|(?P<cubed>[³3]| (?:{cubic})))?(?:(?<=%)|(?!\w))"
        )
        self._per = re.compile(rf" ?/| (?:{lexicon.per_pattern})(?= )")
        self._mention = re.compile(rf"\b(?:{build_alternation(locale.unit_mentions)})(?!\w)")
        self._half = re.compile(rf"(?: \w+)? (?:{lexicon.half_pattern})\b")
        self._age_prefix = re.compile(rf"\b(?:{lexicon.age_prefix_pattern})[ -][<>≤≥]? ?$")

    def read_measurement(self, quantity: Quantity, text: str, currency: str | None) -> None:
        """Extends `quantity`, which ends with its number, and sets its values."""
        amount = quantity.amount
        if amount is None:
            return
        if amount == int(amount) and (ordinal := self._ordinal.match(text, quantity.end)):
            quantity.end, quantity.is_ordinal = ordinal.end(), ordinal[0] != "°"
            quantity.units = self._locale.units.get(ordinal[0], [])  # "º" and "°" are confused
            quantity.values = {Value(amount, unit) for unit in (NO_UNIT, *quantity.units)}
            return
        while (magnitude := self._magnitude.match(text, quantity.end)) and quantity.scale < 10**12:
            quantity.scale *= self._locale.magnitudes[magnitude[1]]
            quantity.end = magnitude.end()
        unit_start = quantity.end
        preposition = amount * quantity.scale >= 10**6 and self._preposition.match(text, unit_start)
        units, end = self._match_unit(text, preposition.end() if preposition else unit_start)
        if not currency:
            quantity.units, quantity.end = units, end if units else unit_start
        elif names := [unit for unit in units if unit.is_currency]:
            # "$5 reais" is in reais, but "R$ 5 dólares" equals nothing.
            is_consistent = currency == "$" or names == SYMBOLS[currency]
            quantity.units, quantity.end = names if is_consistent else [Unit("conflict")], end
        else:
            quantity.units = SYMBOLS[currency]
            if scales := [unit.factor for unit in units if not unit.dimension]:  # the m of £5m
                amount, quantity.end = amount * scales[0], end
        if text[unit_start : quantity.end].strip(" -") in SPEED_SYMBOLS:
            quantity.rates.append(UNITS["hour"])
        self._read_rates(quantity, text)
        quantity.unit_text = text[unit_start : quantity.end]
        quantity.add_values(amount * quantity.scale, quantity.units or [NO_UNIT])
        if quantity.unit_text == "s" and int(amount) % 10 == 0:  # the 1980s are the 80s
            decade = amount + 1900 if amount < 100 else amount - 1900 if amount < 2000 else amount
            quantity.values |= {Value(amount), Value(decade)}
        quantity.has_unknown_unit = (
            not self._locale.has_lexicon
            and not quantity.units
            and text[quantity.end : quantity.end + 3].strip(" -")[:1].isalpha()
        )

    def add_implied_units(self, quantities: list[Quantity], text: str) -> None:
        """Lets a number take a unit that is not adjacent to it: "2 more days", "she is 30"."""
        ends = [0, *(quantity.consumed_end for quantity in quantities)]
        starts = [*(quantity.start for quantity in quantities), len(text)]
        gaps = (text[end:start] for end, start in zip(ends, starts, strict=True))
        mentioned = self._find_mentions(" | ".join(gaps))
        for quantity in quantities:
            quantity.implied_units |= mentioned
            if quantity.amount is None or quantity.units:
                continue
            before = text[max(0, quantity.start - CONTEXT_CHARACTERS) : quantity.start]
            after = re.split(r"\d", text[quantity.end : quantity.end + CONTEXT_CHARACTERS])[0]
            units = self._find_mentions(" ".join(after.split()[:MAX_WORDS_TO_UNIT]))
            if quantity.amount <= MAX_AGE_YEARS and (
                self.follows_age_prefix(before) or before.endswith(", ") and after.startswith(", ")
            ):
                units.add(UNITS["year"])
            quantity.add_values(quantity.amount * quantity.scale, units)

    def follows_age_prefix(self, text: str) -> bool:
        return bool(self._age_prefix.search(text))

    def add_half(self, quantity: Quantity, text: str) -> None:
        """Adds the value that a number has in "two and a half" or "duas horas e meia"."""
        if self._half.match(text, quantity.number_end):
            for amount, unit in list(quantity.values):
                half = 30 if unit in TIME_UNITS else Decimal(quantity.scale) / 2
                quantity.add_values(amount + half, [unit])

    def _find_mentions(self, text: str) -> set[Unit]:
        words = self._mention.findall(text)
        return {unit for word in words for unit in self._locale.unit_mentions[word]}

    def _match_unit(self, text: str, position: int) -> tuple[list[Unit], int]:
        if not (match := self._unit.match(text, position)):
            return [], position
        units = self._locale.units[match["unit"]]
        for power, prefix, suffix in ((2, "square", "squared"), (3, "cubic", "cubed")):
            if match[prefix] or match[suffix]:
                units = [unit.raise_to_power(power) for unit in units]
        return units, match.end()

    def _read_rates(self, quantity: Quantity, text: str) -> None:
        for _ in range(MAX_RATES):
            per = self._per.match(text, quantity.end)
            units, end = self._match_unit(text, per.end()) if per else ([], 0)
            if not (units and units[0].dimension) or units[0].is_currency:  # 2002 por US$ 5
                return
            quantity.rates.append(units[0])
            quantity.end = end
