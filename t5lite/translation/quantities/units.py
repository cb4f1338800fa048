"""Units of measurement, with the symbols that all languages share."""

from decimal import Decimal
from typing import NamedTuple


class Unit(NamedTuple):
    dimension: str
    factor: Decimal = Decimal(1)  # to the dimension's base unit
    name: str = ""  # a CLDR unit or an ISO 4217 code, if Babel has names for it
    is_customary: bool = False  # a conversion to or from a metric unit is rounded
    offset: int = 0  # added before `factor` is applied

    @property
    def is_currency(self) -> bool:
        return self.name.isupper()

    def raise_to_power(self, power: int) -> "Unit":
        name = f"{'square' if power == 2 else 'cubic'}-{self.name}"
        return Unit(f"{self.dimension}{power}", self.factor**power, name, self.is_customary)


NO_UNIT = Unit("")
IDENTIFIER = Unit("identifier")
MONTH_OF_YEAR = Unit("month of year")
TIME_OF_DAY = Unit("time of day")  # minutes since midnight
CLOCK_READING = Unit("clock reading")  # hour * 60 + minute as written, with no day period
TIME_UNITS = {TIME_OF_DAY, CLOCK_READING}

# A dimension, then for each unit: its name, its factor (after "~" if customary) and its symbols.
_TABLE = """
length: meter 1 m, kilometer 1e3 km kms, centimeter 1e-2 cm, millimeter 1e-3 mm
length: micrometer 1e-6 µm μm, nanometer 1e-9 nm, nautical-mile ~1852 nmi
length: inch ~0.0254, foot ~0.3048 ft, yard ~0.9144 yd, mile ~1609.344 mi
length2: hectare 1e4 ha, acre ~4046.856
length3: liter 1e-3 l, deciliter 1e-4 dl, centiliter 1e-5 cl, milliliter 1e-6 ml cc
length3: microliter 1e-9 µl μl, gallon ~3.785412e-3 gal
mass: gram 1 g, kilogram 1e3 kg kgs, milligram 1e-3 mg, microgram 1e-6 mcg µg μg ug
mass: nanogram 1e-9 ng, tonne 1e6 t, ounce ~28.34952 oz, pound ~453.5924 lb lbs
duration: millisecond 1e-3 ms, second 1 s, minute 60 min mins, hour 3600 h, day 86400, week 604800
calendar: month 1, year 12
temperature: celsius 1 °c ºc ℃ c, fahrenheit ~0.5555556 °f ºf ℉ f
angle: degree 1 ° º
ratio: percent 1 %, permille 0.1 ‰
amount: mole 1 mol, millimole 1e-3 mmol, micromole 1e-6 µmol μmol, nanomole 1e-9 nmol
charge: milliequivalent 1 meq
activity: international-unit 1 iu
spoon: teaspoon 1 tsp, tablespoon 3 tbsp
drop: drop 1
pressure: millimeter-ofhg 133.322 mmhg, kilopascal 1e3 kpa, hectopascal 1e2 hpa
energy: kilocalorie 4184 kcal, kilojoule 1e3 kj, kilowatt-hour 3.6e6 kwh
power: watt 1, kilowatt 1e3 kw, megawatt 1e6 mw, gigawatt 1e9 gw
frequency: hertz 1 hz, kilohertz 1e3 khz, megahertz 1e6 mhz, gigahertz 1e9 ghz
information: kilobyte 1e3 kb, megabyte 1e6 mb, gigabyte 1e9 gb, terabyte 1e12 tb
USD: USD 1 $ us$ usd
BRL: BRL 1 r$ brl
EUR: EUR 1 € eur
GBP: GBP 1 £ gbp
JPY: JPY 1 ¥ jpy
"""
UNITS: dict[str, Unit] = {}  # by name
SYMBOLS: dict[str, list[Unit]] = {}  # in lowercase; an ambiguous symbol has several units
for _line in _TABLE.strip().splitlines():
    _dimension, _entries = _line.split(": ")
    for _name, _factor, *_symbols in map(str.split, _entries.split(", ")):
        _offset = -32 if _name == "fahrenheit" else 0
        UNITS[_name] = Unit(
            _dimension, Decimal(_factor.lstrip("~")), _name, _factor[0] == "~", _offset
        )
        SYMBOLS |= {symbol: [UNITS[_name]] for symbol in _symbols}

CURRENCY_SYMBOLS = [symbol for symbol, (unit,) in SYMBOLS.items() if unit.is_currency]
SPEED_SYMBOLS = {"mph": "mile", "kph": "kilometer", "kmh": "kilometer"}  # each is per hour
SYMBOLS |= {symbol: [UNITS[name]] for symbol, name in SPEED_SYMBOLS.items()}
SYMBOLS["x"] = [NO_UNIT]  # 2.5x
