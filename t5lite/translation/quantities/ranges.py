"""Ranges and lists, whose numbers share a unit or a magnitude: "3 to 5%", "$3–5", "2019–20"."""

import re
from itertools import pairwise

from t5lite.translation.quantities.locales import Locale
from t5lite.translation.quantities.times import get_possible_times
from t5lite.translation.quantities.units import NO_UNIT, TIME_OF_DAY, TIME_UNITS
from t5lite.translation.quantities.values import Connector, Quantity


class RangeParser:
    def __init__(self, locale: Locale) -> None:
        self._connector = re.compile(
            rf"(?P<RANGE> ?[-–—±×x/] ?| (?:{locale.lexicon.range_pattern}) )"
            rf"|(?P<CONJUNCTION>,? (?:{locale.lexicon.list_pattern}) )|(?P<COMMA>[,;] )"
        )

    def connect_quantities(self, quantities: list[Quantity], lowercase: str) -> None:
        for first, second in pairwise(quantities):
            match = self._connector.fullmatch(lowercase[first.end : second.start])
            if match and match.lastgroup:
                first.connector = Connector[match.lastgroup]


def share_units(quantities: list[Quantity]) -> None:
    """Adds the values that each number has with its neighbor's unit and magnitude."""
    pairs = [
        (first, second)
        for first, second in pairwise(quantities)
        # "12, 5%" is no list, unlike "2, 5 or 10 mg".
        if first.connector and not (first.connector is Connector.COMMA and second.units)
    ]
    for first, second in reversed(pairs):
        _share_suffix(first, second)
    for first, second in pairs:
        _share_prefix(first, second)


def _share_suffix(first: Quantity, second: Quantity) -> None:
    if first.amount is None:
        return
    first.implied_units |= second.implied_units.union(second.rates)
    units = {value.unit for value in second.values}
    if TIME_OF_DAY in units and first.amount <= 24 and first.end == first.number_end:
        first.values |= get_possible_times(first.amount)
    if not first.units:
        first.add_values(first.amount * first.scale, units - TIME_UNITS)
    if first.scale == 1 and not first.unit_text:
        first.add_values(first.amount * second.scale, first.units or units - TIME_UNITS)


def _share_prefix(first: Quantity, second: Quantity) -> None:
    if first.amount is None or second.amount is None or second.units or first.unit_text:
        return
    units = {value.unit for value in first.values} - TIME_UNITS  # "$3–5", "aged 3–5"
    second.add_values(second.amount * second.scale, units)
    if first.number.isdigit() and len(first.number) == 4 and len(second.number) == 2:
        second.add_values(first.amount // 100 * 100 + second.amount, [NO_UNIT])
