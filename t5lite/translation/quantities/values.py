"""A quantity as it is written in a text, and the values that it can denote."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from enum import Enum, auto
from typing import NamedTuple

from t5lite.translation.quantities.units import NO_UNIT, Unit


class Value(NamedTuple):
    amount: Decimal
    unit: Unit = NO_UNIT

    def to_base_unit(self) -> Decimal:
        return (self.amount + self.unit.offset) * self.unit.factor


class Form(Enum):
    DIGITS = auto()  # needs a counterpart of its own in the other text
    NAME = auto()  # the 19 of COVID-19; repetitions can share a counterpart
    WORDS = auto()  # needs a counterpart if it is in the source
    VAGUE = auto()  # "March" or "millions": can be paraphrased, but not replaced by another
    OPTIONAL = auto()  # "one" or "second", which may be no number at all


class Connector(Enum):
    RANGE = auto()
    CONJUNCTION = auto()
    COMMA = auto()


@dataclass(eq=False)
class Quantity:
    start: int  # the range includes the currency, sign, magnitude, unit and day period
    end: int
    number_start: int
    number: str  # as written; for each field of a date, the whole date
    form: Form = Form.DIGITS
    values: set[Value] = field(default_factory=set)  # several if it is ambiguous
    matches_text: bool = False  # it can be an identifier, which equals only the same `number`
    name_prefix: str = ""  # the B of B12, or the COVID of COVID-19

    amount: Decimal | None = None  # of `number` alone
    canonical_number: str = ""  # with "," for groups and "." for decimals; empty if it is copied
    date_fields: dict[str, str] = field(default_factory=dict)  # by "d", "M" and "y"
    is_ordinal: bool = False
    scale: int = 1  # the product of the magnitude words
    units: list[Unit] = field(default_factory=list)  # several if the spelling is ambiguous
    unit_text: str = ""  # as written, with the rates
    rates: list[Unit] = field(default_factory=list)  # the kg and day of mg/kg/day
    implied_units: set[Unit] = field(default_factory=set)  # named elsewhere in the sentence
    has_unknown_unit: bool = False  # a word follows, in a language with no lexicon
    connector: Connector | None = None  # to the next quantity

    def add_values(self, amount: Decimal, units: Iterable[Unit]) -> None:
        self.values |= {Value(amount, unit) for unit in units}

    @property
    def number_end(self) -> int:
        return self.number_start + len(self.number)

    @property
    def consumed_end(self) -> int:
        """The unit after a number in words is read again, as the "second" of "one second"."""
        return self.end if self.is_in_digits else self.number_end

    @property
    def is_bare(self) -> bool:
        return not self.units and self.scale == 1

    @property
    def is_in_digits(self) -> bool:
        return self.form in (Form.DIGITS, Form.NAME)
