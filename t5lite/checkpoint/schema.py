"""Explicit schemas for stored JSON objects, so that renaming an attribute changes no format."""

import reprlib
from collections.abc import Sequence
from typing import Any, NamedTuple, get_args, get_origin


class SchemaField(NamedTuple):
    key: str  # in the file; part of the released format
    attribute: str  # of the Python object
    value_type: Any  # a class, a union of classes, list[...] or dict[str, ...]
    required: bool = True


def serialize_fields(instance: object, schema: Sequence[SchemaField]) -> dict[str, Any]:
    """Returns the attributes of `instance` by their stored keys."""
    return {field.key: getattr(instance, field.attribute) for field in schema}


def deserialize_fields(stored: object, schema: Sequence[SchemaField]) -> dict[str, Any]:
    """Returns the values of `stored` by attribute name, ignoring unknown keys.

    Raises ValueError for a missing required key or a value of the wrong type.
    """
    if not isinstance(stored, dict):
        raise ValueError(f"expected a JSON object, got {reprlib.repr(stored)}")
    values = {}
    for field in schema:
        if field.key in stored:
            value = values[field.attribute] = stored[field.key]
            if not _matches_type(value, field.value_type):
                raise ValueError(f'"{field.key}" has the invalid value {reprlib.repr(value)}')
        elif field.required:
            raise ValueError(f'"{field.key}" is missing')
    return values


def _matches_type(value: Any, expected_type: Any) -> bool:
    container_type = get_origin(expected_type)
    if container_type not in (list, dict):
        return isinstance(value, expected_type)
    if not isinstance(value, container_type):
        return False
    item_type = get_args(expected_type)[-1]
    items = value.values() if container_type is dict else value
    return all(_matches_type(item, item_type) for item in items)
