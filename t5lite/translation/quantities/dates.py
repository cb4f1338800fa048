"""Reads and writes dates in digits. A date is three quantities, as is one with a month's name."""

import re
from decimal import Decimal

from t5lite.translation.quantities.units import MONTH_OF_YEAR
from t5lite.translation.quantities.values import Quantity, Value

# With dots, the year needs four digits, since 3.10.12 is a version.
DATE_PATTERN = (
    r"(?<![\w/.-])(?:\d\d?/\d\d?/(?:\d\d){1,2}|\d\d?[.-]\d\d?[.-][12]\d{3}|[12]\d{3}[/-]\d\d[/-]\d\d)"
    r"(?![/.-]?\d)"
)
_DATE = re.compile(DATE_PATTERN)
_FIELD = re.compile(r"\d+")


def infer_date_order(text: str, locale_order: str) -> str:
    """Returns `locale_order`, unless a date in `text` is valid only in the opposite order."""
    opposite_order = "Mdy" if locale_order == "dMy" else "dMy"
    for date in _DATE.findall(text):
        if not _split_date(date, locale_order) and _split_date(date, opposite_order):
            return opposite_order
    return locale_order


def parse_date(date: str, start: int, order: str) -> list[Quantity]:
    """Returns the day, month and year, or one identifier if `date` is invalid in `order`."""
    end = start + len(date)
    if not (fields := _split_date(date, order)):
        return [Quantity(start, end, start, date, matches_text=True)]
    day, month, year = (Decimal(fields[name]) for name in "dMy")
    years = {year} if year > 99 else {year, 1900 + year, 2000 + year}
    return [
        Quantity(start, end, start, date, values=values, date_fields=fields)
        for values in ({Value(day)}, {Value(month, MONTH_OF_YEAR)}, set(map(Value, years)))
    ]


def format_date(date: Quantity, order: str) -> str:
    """Reorders the fields and keeps the separators. A date that starts with its year is copied."""
    if next(iter(date.date_fields)) == "y":
        return date.number
    names = iter(order)
    return _FIELD.sub(lambda _: date.date_fields[next(names)], date.number)


def _split_date(date: str, order: str) -> dict[str, str]:
    numbers = _FIELD.findall(date)
    fields = dict(zip("yMd" if len(numbers[0]) == 4 else order, numbers, strict=True))
    return fields if 1 <= int(fields["M"]) <= 12 and 1 <= int(fields["d"]) <= 31 else {}
