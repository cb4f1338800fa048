"""Derives command-line flags from dataclasses, and defines the flags that subcommands share."""

import argparse
import math
from collections.abc import Callable
from dataclasses import MISSING
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from t5lite.directions import PREFIXES
from t5lite.options import Option, format_flag, iter_options


def add_option_flags(parser: argparse.ArgumentParser, config_class: type) -> None:
    """Adds a flag for each field of `config_class` that `options.option` declared.

    A `list` field takes one or more values, and its flag may be repeated. A `bool` field is a
    switch, named `--no-NAME` if its default is True. An omitted flag parses to None, so that
    `get_overrides` can tell it from an explicit default.
    """
    annotations = get_type_hints(config_class)
    groups: dict[str | None, Any] = {None: parser}
    for field, declaration in iter_options(config_class):
        if declaration.group not in groups:
            groups[declaration.group] = parser.add_argument_group(declaration.group)
        default = field.default if field.default_factory is MISSING else field.default_factory()
        value_type = _strip_optional(annotations[field.name])
        flag = format_flag(field.name)
        keywords: dict[str, Any] = {"required": default is MISSING}
        if value_type is bool:
            flag = format_flag(f"no_{field.name}") if default else flag
            keywords |= {"action": "store_const", "const": not default}
        else:
            if get_origin(value_type) is list:
                (value_type,) = get_args(value_type)
                keywords |= {"nargs": "+", "action": "extend"}
            keywords |= {"choices": declaration.choices, "metavar": declaration.metavar}
            if value_type in (int, float):
                value_type = in_range(value_type, declaration.minimum, declaration.maximum)
            keywords["type"] = value_type
        groups[declaration.group].add_argument(
            flag, dest=field.name, help=_format_help(declaration, default), **keywords
        )


def get_overrides(args: argparse.Namespace, config_class: type) -> dict[str, Any]:
    """The fields of `config_class` whose flags are on the command line."""
    values = {field.name: getattr(args, field.name) for field, _ in iter_options(config_class)}
    return {name: value for name, value in values.items() if value is not None}


def in_range(number_type: type, minimum: float, maximum: float = math.inf) -> Callable[[str], Any]:
    """An argparse type for a finite number from `minimum` to `maximum`."""

    def parse_number(text: str) -> Any:
        value = number_type(text)
        if violation := Option("", minimum=minimum, maximum=maximum).get_violation(value):
            raise argparse.ArgumentTypeError(violation)
        return value

    parse_number.__name__ = number_type.__name__  # argparse prints it: "invalid int value"
    return parse_number


def add_checkpoint_flags(add_argument: Callable[..., object]) -> None:
    add_argument(
        "--checkpoint",
        help="a run directory, model directory or Hub name (default: the newest finished run "
        "under checkpoints/, else the paper's published model)",
    )
    add_argument(
        "--direction",
        choices=PREFIXES,
        help="source and target language (default: the checkpoint's direction, else en-pt)",
    )
    add_argument(
        "--prefix",
        help='the task prefix, such as "translate English to German: " (default: by direction)',
    )


def _strip_optional(annotation: Any) -> Any:
    if get_origin(annotation) not in (Union, UnionType):
        return annotation
    return next(member for member in get_args(annotation) if member is not NoneType)


def _format_help(declaration: Option, default: Any) -> str:
    default_help = declaration.default_help
    if default_help is None and isinstance(default, list):
        default_help = " ".join(map(str, default))
    elif default_help is None and default not in (None, MISSING) and not isinstance(default, bool):
        default_help = str(default)
    text = f"{declaration.help} (default: {default_help})" if default_help else declaration.help
    return text.replace("%", "%%")
