"""Writes a source's quantities in the target locale."""

import re
from collections.abc import Mapping
from decimal import Decimal
from difflib import SequenceMatcher

from t5lite.translation.quantities.comparison import find_unmatched
from t5lite.translation.quantities.dates import format_date
from t5lite.translation.quantities.locales import Locale
from t5lite.translation.quantities.units import TIME_OF_DAY, TIME_UNITS
from t5lite.translation.quantities.values import Form, Quantity

MIN_MISCOPIED_DIGITS = 3  # a shorter number that differs is another number
MIN_DIGIT_SIMILARITY = 0.65  # SequenceMatcher ratio: two of three digits


def format_number(quantity: Quantity, locale: Locale) -> str:
    """Returns the number or date alone. An identifier is copied."""
    if quantity.date_fields:
        return format_date(quantity, locale.date_order)
    return _localize_separators(quantity.canonical_number, locale) or quantity.number


def localize_numbers(text: str, quantities: list[Quantity], locale: Locale) -> str:
    """Rewrites the numbers in digits among the `quantities` of `text`, and nothing else."""
    return replace_ranges(
        text,
        {
            (quantity.number_start, quantity.number_end): number
            for quantity in quantities
            if (number := format_number(quantity, locale)) != quantity.number
        },
    )


def format_quantities(
    text: str, quantities: list[Quantity], source: Locale, target: Locale
) -> dict[tuple[int, int], str]:
    """Maps the range of each number in `text` to it, with its magnitude, unit and day period."""
    replacements, position = {}, 0
    for quantity in quantities:
        if quantity.start < position or quantity.form in (Form.VAGUE, Form.OPTIONAL):
            continue
        formatted = _format_time(quantity, target) or _format_measurement(
            quantity, text, source, target
        )
        position = quantity.end
        if position == len(text) and text.endswith(".") and not formatted.endswith("."):
            formatted += "."  # the sentence ends with "p.m."
        replacements[quantity.start, quantity.end] = formatted
    return replacements


def _format_time(quantity: Quantity, locale: Locale) -> str:
    """Returns "" unless `quantity` can only be a time."""
    times = [int(value.amount) for value in quantity.values if value.unit is TIME_OF_DAY]
    if not times or {value.unit for value in quantity.values} - TIME_UNITS:
        return ""
    return (
        locale.format_time(times[0])
        if len(times) == 1
        else f"{min(times) // 60 or 12}:{times[0] % 60:02}"
    )


def _format_measurement(quantity: Quantity, text: str, source: Locale, target: Locale) -> str:
    prefix, amount = text[quantity.start : quantity.number_start], quantity.amount
    if amount is None:
        return prefix + format_number(quantity, target) + text[quantity.number_end : quantity.end]
    number = (
        format_number(quantity, target) if quantity.is_in_digits else _format_amount(amount, target)
    )
    if quantity.is_ordinal:
        suffix = target.lexicon.ordinal_suffix or text[quantity.number_end : quantity.end]
        return prefix + number + suffix
    count, preposition = abs(amount * quantity.scale), ""
    if magnitude := target.get_magnitude_name(quantity.scale, abs(amount)):
        number += f" {magnitude}"
        preposition = target.lexicon.unit_preposition if quantity.scale >= 10**6 else ""
    elif quantity.scale > 1:
        number = _format_amount(count, target)
    unit_text = text[quantity.end - len(quantity.unit_text) : quantity.end]
    if has_unit_words(quantity, source):
        units = [] if prefix.strip("-−") else quantity.units[:1]  # a currency's symbol is copied
        names = [target.get_unit_name(unit, count) for unit in units]
        rates = [target.get_unit_name(rate, Decimal(1)) for rate in quantity.rates]
        if all(names + rates):
            unit_text = "".join(f" {preposition} {name}".replace("  ", " ") for name in names)
            unit_text += "".join(f"/{rate}" for rate in rates)
    return prefix + number + unit_text


def _format_amount(amount: Decimal, locale: Locale) -> str:
    return _localize_separators(
        format(amount.normalize(), ",f" if amount >= 10**4 else "f"), locale
    )


def _localize_separators(canonical_number: str, locale: Locale) -> str:
    return canonical_number.translate(
        {ord(","): locale.group_symbol, ord("."): locale.decimal_symbol}
    )


def has_unit_words(quantity: Quantity, locale: Locale) -> bool:
    """Returns whether the unit or rates of `quantity` need translation, unlike symbols."""
    return any(
        word not in locale.units or word in locale.unit_words
        for word in re.findall(r"[^\W\d²³º]{2,}", quantity.unit_text)
    )


def localize_copied_numbers(
    translation: str, actual: list[Quantity], expected: list[Quantity], locale: Locale
) -> str:
    """Rewrites the numbers of `translation` if all are copies, in the source's order.

    A comparison of values would miss the copy of "1,500 mg, then 1.500 mg".
    """
    copies, originals = (
        [each for each in side if each.is_in_digits] for side in (actual, expected)
    )
    if [each.number for each in copies] != [each.number for each in originals]:
        return translation
    replacements = {
        (copy.number_start, copy.number_end): number
        for copy, original in zip(copies, originals, strict=True)
        if (number := format_number(original, locale)) != copy.number
    }
    return replace_ranges(translation, replacements)


def repair_numbers(
    translation: str, actual: list[Quantity], expected: list[Quantity], locale: Locale
) -> str:
    """Rewrites each unmatched number of `translation` that copies or miscopies a missing one."""
    missing = [quantity for quantity in find_unmatched(expected, actual) if quantity.is_in_digits]
    replacements = {}
    for quantity in find_unmatched(actual, expected):
        if quantity.is_in_digits and missing:
            original = max(missing, key=lambda other: _get_similarity(quantity, other))
            if _get_similarity(quantity, original) >= MIN_DIGIT_SIMILARITY:
                missing.remove(original)
                replacements[quantity.number_start, quantity.number_end] = format_number(
                    original, locale
                )
    return replace_ranges(translation, replacements)


def replace_ranges(text: str, replacements: Mapping[tuple[int, int], str]) -> str:
    parts, position = [], 0
    for (start, end), replacement in sorted(replacements.items()):
        parts += [text[position:start], replacement]
        position = end
    return "".join(parts) + text[position:]


def _get_similarity(first: Quantity, second: Quantity) -> float:
    """Returns 2 for the same text, and 1 for the same digits."""
    if first.number == second.number:
        return 2
    if not all(re.fullmatch(r"[\d., ]+", quantity.number) for quantity in (first, second)):
        return 0  # a time or a date
    shorter, longer = sorted((re.sub(r"\D", "", each.number) for each in (first, second)), key=len)
    if shorter != longer and (
        len(shorter) < MIN_MISCOPIED_DIGITS or len(longer) > len(shorter) + 1
    ):
        return 0
    return SequenceMatcher(None, shorter, longer).ratio()
