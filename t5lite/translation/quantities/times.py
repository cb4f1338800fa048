"""Reads times of day."""

import re
from decimal import Decimal

from t5lite.translation.quantities.languages import NO_MATCH
from t5lite.translation.quantities.locales import Locale
from t5lite.translation.quantities.units import CLOCK_READING, TIME_OF_DAY, UNITS
from t5lite.translation.quantities.values import Quantity, Value

# An hour with minutes. An hour alone is first read as a number.
TIME_PATTERN = (
    r"(?<![\d:])(?:2[0-4]|[01]?\d)(?::| ?h|\.(?=\d\d ?(?:[ap]\.?m|utc|gmt)\b))[0-5]\d"
    r"(?![.,:]?\d)"
    r"(?: ?(?:min|h|hs|hrs)\b|m\b)?"
)
_COMMON_PERIODS = {"am": r"a\. ?m\b\.?", "pm": r"p\. ?m\b\.?|pm"}
_PERIOD_NAMES = ("am", "pm", "night")
CONTEXT_CHARACTERS = 120  # on each side of a time, for a day period such as "tonight"
FIRST_EVENING_HOUR = 5  # an earlier hour "at night" is after midnight


class TimeParser:
    """Parses lowercase text."""

    def __init__(self, locale: Locale) -> None:
        self._locale, lexicon = locale, locale.lexicon
        patterns = (lexicon.day_periods, _COMMON_PERIODS)
        periods = "|".join(
            f"(?P<{name}>{'|'.join(table.get(name, NO_MATCH) for table in patterns)})"
            for name in _PERIOD_NAMES
        )
        self._suffix = re.compile(
            rf"(?P<suffix> ?(?:{lexicon.clock_suffix_pattern})\b|(?P<symbol> ?h\b))?"
            rf"(?: ?(?:{periods})(?!\w))?"
        )
        # Excludes "am" and the periods that follow their own hour.
        self._detached_period = re.compile(rf"(?<![\w.])(?<!\d )(?!am\b)(?:{periods})(?!\w)")
        self._prefix = re.compile(
            rf"\b(?:(?P<certain>{lexicon.time_prefix_pattern})"
            rf"|{lexicon.possible_time_prefix_pattern}) $"
        )

    def read_time(self, quantity: Quantity, text: str, is_source: bool) -> None:
        """Adds the values that `quantity` has as a time, and drops the others if it must be one."""
        has_minutes = quantity.amount is None
        if quantity.amount is None:
            hour, minute = map(int, re.findall(r"\d+", quantity.number))
            quantity.values.add(Value(Decimal(60 * hour + minute), UNITS["minute"]))
        elif (
            0 <= quantity.amount <= 24
            and quantity.amount == int(quantity.amount)
            and quantity.scale == 1
        ):
            hour, minute = int(quantity.amount), 0
        else:
            return
        suffix = self._suffix.match(text, quantity.number_end)
        if not suffix or suffix.end() < quantity.end or quantity.start < quantity.number_start:
            return  # it has another unit
        if suffix.lastgroup in _PERIOD_NAMES:
            quantity.values = {_make_time(hour, minute, suffix.lastgroup)}
            quantity.amount, quantity.end = None, suffix.end()
            return
        prefix = self._prefix.search(text[max(0, quantity.start - 20) : quantity.start])
        has_clock_word = suffix["suffix"] and not quantity.units
        is_possible = prefix or suffix["symbol"] or has_clock_word or has_minutes
        if self._locale.has_lexicon and not is_possible:
            return
        if has_clock_word or suffix["suffix"] and prefix and prefix["certain"]:
            quantity.values, quantity.amount, quantity.end = set(), None, suffix.end()
        context = text[
            max(0, quantity.start - CONTEXT_CHARACTERS) : quantity.end + CONTEXT_CHARACTERS
        ]
        periods = {match.lastgroup for match in self._detached_period.finditer(context)}
        is_24_hour = bool("h" in quantity.number or suffix["symbol"] or quantity.number[0] == "0")
        is_24_hour |= has_minutes and not self._locale.has_12_hour_clock
        if not periods:
            # A source's "8" can be 8 p.m., but a translation's "8" must not lose a "p.m."
            is_ambiguous = is_source and not is_24_hour or not self._locale.has_lexicon
            periods = {"am", "pm"} if is_ambiguous else {None}
        quantity.values |= {_make_time(hour, minute, period) for period in periods}
        quantity.values.add(Value(Decimal(60 * hour + minute), CLOCK_READING))


def get_possible_times(amount: Decimal) -> set[Value]:
    """Returns the values of the hour `amount` in both halves of the day."""
    return {_make_time(int(amount), 0, period) for period in ("am", "pm")}


def _make_time(hour: int, minute: int, period: str | None) -> Value:
    if period and 1 <= hour <= 12:
        is_after_noon = period == "pm" or period == "night" and hour % 12 >= FIRST_EVENING_HOUR
        hour = hour % 12 + 12 * is_after_noon
    return Value(Decimal(hour % 24 * 60 + minute), TIME_OF_DAY)
