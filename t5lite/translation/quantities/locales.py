"""A language's conventions for quantities: CLDR's data from Babel, and the language's lexicon."""

__lazy_modules__ = ["babel", "babel.dates", "babel.numbers", "babel.units"]

import re
from collections.abc import Iterable, Mapping
from datetime import time
from decimal import Decimal
from functools import cache

import babel
from babel.dates import format_time
from babel.numbers import get_currency_name, get_decimal_symbol, get_group_symbol
from babel.units import UnknownUnitError, format_unit

from t5lite.translation.quantities.languages import LEXICONS, Lexicon
from t5lite.translation.quantities.units import NO_UNIT, SYMBOLS, UNITS, Unit

_TASK_PREFIX = re.compile(r"translate (.+?) to (.+?):", re.IGNORECASE)
_SCALES = (10**3, 10**6, 10**9, 10**12)


class Locale:
    """The tables map lowercase spellings to their meanings."""

    def __init__(self, language: str, source: "Locale | None" = None) -> None:
        """A translation can copy the number, magnitude and unit words of its `source` locale."""
        self._cldr = cldr = babel.Locale.parse(language)
        self.has_lexicon = language in LEXICONS
        self.lexicon = lexicon = LEXICONS.get(language, Lexicon())
        self.decimal_symbol, self.group_symbol = get_decimal_symbol(cldr), get_group_symbol(cldr)
        fields = re.findall("[dMy]", cldr.date_formats["short"].pattern)
        self.date_order = "".join(dict.fromkeys(fields))  # such as "Mdy"
        self.has_12_hour_clock = "h" in cldr.time_formats["short"].pattern
        months = cldr.months["format"]["wide"].items()
        self.months = {name.lower(): month for month, name in months if name.isalpha()}
        self.named_hours = _invert_spellings(lexicon.named_hours)
        self.cardinals = _invert_spellings(lexicon.cardinals)
        self.number_words: dict[str, float] = dict(source.cardinals) if source else {}
        self.number_words |= _invert_spellings(lexicon.optional_numbers) | self.cardinals

        self.magnitudes: dict[str, int] = dict(source.magnitudes) if source else {}
        for scale in _SCALES:
            names = (self.get_magnitude_name(scale, Decimal(count)) for count in (1, 2))
            self.magnitudes |= {name.lower(): scale for name in names if name}
        self.magnitudes |= _invert_spellings(lexicon.magnitudes)

        words: dict[str, list[Unit]] = {}
        for unit in UNITS.values():
            names = (self.get_unit_name(unit, Decimal(count)) for count in (1, 2))
            extra_names = lexicon.units.get(unit.name, "").split("|")
            for word in {name.lower() for name in (*names, *extra_names) if name}:
                words.setdefault(word, []).append(unit)
        self.unit_words: dict[str, list[Unit]] = (source.unit_words if source else {}) | words
        self.units = dict(SYMBOLS)
        for word, units in self.unit_words.items():
            self.units[word] = [*SYMBOLS.get(word, []), *units]
        for symbol, scale in _invert_spellings(lexicon.magnitude_symbols).items():
            self.units[symbol] = [
                *self.units.get(symbol, []),
                Unit(NO_UNIT.dimension, Decimal(scale)),
            ]
        adjectives = _invert_spellings(lexicon.unit_adjectives)
        self.unit_mentions = self.unit_words | {
            word: [UNITS[name]] for word, name in adjectives.items()
        }

    def get_magnitude_name(self, scale: int, count: Decimal) -> str:
        """Returns the word for `scale` after the number `count`, or "" if there is none."""
        formats = self._cldr.compact_decimal_formats.get("long", {})
        patterns = formats.get(self._cldr.plural_form(count)) or formats.get("other", {})
        pattern = patterns.get(str(scale))
        name = re.fullmatch(r"0\s(\D+)", pattern.pattern) if pattern else None
        return name[1] if name else ""

    def get_unit_name(self, unit: Unit, count: Decimal) -> str:
        """Returns the word for `unit` after the number `count`, or "" if there is none."""
        if unit.is_currency:
            return get_currency_name(unit.name, count, self._cldr)
        try:  # Babel completes "-meter" to "length-meter"
            formatted = format_unit(count, f"-{unit.name}", "long", "0", self._cldr)
        except UnknownUnitError:
            return ""
        return " ".join(re.sub(r"\d", "", formatted).split())

    def format_time(self, minutes: int) -> str:
        formatted = format_time(time(*divmod(minutes, 60)), "short", locale=self._cldr)
        return " ".join(formatted.split())


@cache
def load_locales(direction: str, prefix: str = "") -> tuple[Locale, Locale]:
    """Returns the source and target locales. The languages that `prefix` names take precedence."""
    languages = direction.split("-")
    if task := _TASK_PREFIX.match(prefix):
        names = babel.Locale("en").languages
        codes = {name.lower(): code for code, name in names.items() if len(code) == 2}
        named = [codes.get(name.lower(), "") for name in task.groups()]
        if all(code and babel.localedata.exists(code) for code in named):
            languages = named
    source = Locale(languages[0])
    return source, Locale(languages[1], source)


def build_alternation(spellings: Iterable[str]) -> str:
    """Returns a regex for the longest of `spellings` that matches."""
    return "|".join(map(re.escape, sorted(spellings, key=len, reverse=True))) or "(?!)"


def _invert_spellings[T](table: Mapping[T, str]) -> dict[str, T]:
    return {word: meaning for meaning, words in table.items() for word in words.split("|")}
