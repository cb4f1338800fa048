"""Declares a setting once: as a dataclass field with its help text, range and choices.

    @dataclass(frozen=True)
    class Config:
        beam: int = option(4, "beam width; 1 is greedy", minimum=1, metavar="N")

        def __post_init__(self) -> None:
            validate_options(self)

`cli.flags.add_option_flags` derives the command-line flags from such a class.
"""

import copy
import math
from collections.abc import Collection, Iterator
from dataclasses import MISSING, Field, dataclass, field, fields
from typing import Any

from t5lite.errors import UserError

REQUIRED: Any = MISSING  # the `default` of a setting that has none


@dataclass(frozen=True)
class Option:
    help: str
    default_help: str | None = None  # shown in --help instead of the default value
    minimum: float = -math.inf
    maximum: float = math.inf
    choices: Collection[str] | None = None
    metavar: str | None = None
    group: str | None = None  # the heading in --help

    def get_violation(self, value: object) -> str | None:
        """The constraint that `value` violates, such as "must be at least 1, not 0"."""
        if self.choices is not None and value not in self.choices:
            return f"must be one of {', '.join(self.choices)}, not {value}"
        if not isinstance(value, int | float):
            return None
        if not self.minimum <= value <= self.maximum:
            if self.maximum < math.inf:
                return f"must be from {self.minimum} to {self.maximum}, not {value}"
            if self.minimum > -math.inf:
                return f"must be at least {self.minimum}, not {value}"
        if isinstance(value, float) and not math.isfinite(value):
            return f"must be finite, not {value}"
        return None


def option(default: Any, help: str, **attributes: Any) -> Any:
    """A dataclass field. `attributes` are the other fields of `Option`."""
    metadata = {"option": Option(help, **attributes)}
    if isinstance(default, list):
        return field(default_factory=lambda: copy.copy(default), metadata=metadata)
    return field(default=default, metadata=metadata)


def iter_options(config: Any) -> Iterator[tuple[Field[Any], Option]]:
    """The fields that `option` declared, of a dataclass or an instance of one."""
    for config_field in fields(config):
        if "option" in config_field.metadata:
            yield config_field, config_field.metadata["option"]


def format_flag(field_name: str) -> str:
    return f"--{field_name.replace('_', '-')}"


def validate_options(config: Any) -> None:
    """Raises UserError for a value outside its range or choices. None means unset."""
    for config_field, declaration in iter_options(config):
        value = getattr(config, config_field.name)
        if value is not None and (violation := declaration.get_violation(value)):
            raise UserError(f"{format_flag(config_field.name)} {violation}")
