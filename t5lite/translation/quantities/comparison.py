"""Compares the quantities of a source and its translation."""

from decimal import Decimal
from itertools import product

from t5lite.translation.quantities.units import MONTH_OF_YEAR
from t5lite.translation.quantities.values import Form, Quantity, Value

# A conversion between metric and customary units can be off by the first fraction, and by up to
# the second if it is rounded to its last digit.
CONVERSION_TOLERANCE, MAX_ROUNDING_ERROR = Decimal("0.01"), Decimal("0.05")


def are_equivalent(source: list[Quantity], translation: list[Quantity]) -> bool:
    """Returns whether no quantity is dropped, added or replaced."""
    missing, unexpected = find_unmatched(source, translation), find_unmatched(translation, source)
    if any(quantity.form is not Form.VAGUE for quantity in missing):
        return False
    if any(quantity.is_in_digits for quantity in unexpected):
        return False
    return set(map(_is_month, missing)).isdisjoint(map(_is_month, unexpected))


def find_unmatched(quantities: list[Quantity], others: list[Quantity]) -> list[Quantity]:
    """Returns the non-optional `quantities` that a maximum matching with `others` leaves out."""
    owners: dict[Quantity, Quantity] = {}  # by the member of `others`
    names = {quantity.name_prefix for quantity in quantities if quantity.form is Form.NAME}
    # The 19 of COVID-19 is no counterpart for "19 cases" too.
    available = [other for other in others if other.name_prefix not in names]

    def assign_counterpart(quantity: Quantity, visited: set[Quantity]) -> bool:
        for other in sorted(available, key=owners.__contains__):
            if other not in visited and _is_same_quantity(quantity, other):
                visited.add(other)
                if other not in owners or assign_counterpart(owners[other], visited):
                    owners[other] = quantity
                    return True
        return False

    def has_counterpart(quantity: Quantity) -> bool:
        if quantity.form is Form.NAME:
            return any(_is_same_quantity(quantity, other) for other in others)
        return assign_counterpart(quantity, set()) or _is_converted(quantity, others)

    return [
        quantity
        for form in (Form.DIGITS, Form.NAME, Form.WORDS, Form.VAGUE)
        for quantity in quantities
        if quantity.form is form and not has_counterpart(quantity)
    ]


def _is_same_quantity(first: Quantity, second: Quantity) -> bool:
    # B12 is not D12, but an acronym can be translated.
    if (
        len(first.name_prefix) == len(second.name_prefix) == 1
        and first.name_prefix != second.name_prefix
    ):
        return False
    if first.matches_text and second.matches_text and first.number == second.number:
        return True
    if first.has_unknown_unit or second.has_unknown_unit:
        amounts = {value.amount for value in first.values if not value.unit.dimension}
        amounts |= {value.amount for value in first.values if first.units}
        if any(value.amount in amounts for value in second.values):
            return True
    return _has_same_rates(first, second) and any(
        value.unit.dimension == other.unit.dimension
        and value.to_base_unit() == other.to_base_unit()
        for value in first.values
        for other in second.values
    )


def _is_converted(quantity: Quantity, others: list[Quantity]) -> bool:
    """Lets one value stand for both of "645 miles (1,040 km)", unless the other is misstated."""
    for other in others:
        is_misstated = any(
            value.unit == near.unit and 0 < abs(near.amount - value.amount) < abs(value.amount) / 10
            for value, near in product(quantity.values, other.values)
        )
        if is_misstated or not other.implied_units.isdisjoint(quantity.units):
            return False
    return any(
        _is_rounded_conversion(value, converted) or _is_rounded_conversion(converted, value)
        for other in others
        if _has_same_rates(quantity, other)
        for value, converted in product(quantity.values, other.values)
        if value.unit.dimension == converted.unit.dimension
        and value.unit.is_customary != converted.unit.is_customary
    )


def _is_rounded_conversion(exact: Value, rounded: Value) -> bool:
    expected = exact.to_base_unit() / rounded.unit.factor - rounded.unit.offset
    half_last_digit = Decimal("0.5").scaleb(int(rounded.amount.as_tuple().exponent))
    rounding_error = min(half_last_digit, MAX_ROUNDING_ERROR * abs(expected))
    return abs(rounded.amount - expected) <= max(
        CONVERSION_TOLERANCE * abs(expected), rounding_error
    )


def _has_same_rates(first: Quantity, second: Quantity) -> bool:
    return all(
        rate in other.rates or rate in other.implied_units
        for quantity, other in ((first, second), (second, first))
        for rate in quantity.rates
    )


def _is_month(quantity: Quantity) -> bool:
    return any(value.unit is MONTH_OF_YEAR for value in quantity.values)
