"""Callers' labels, which may be any objects, as values that JSON can hold."""

import math
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

T = TypeVar("T", bound=msgspec.Struct)

MAX_DEPTH = 32


def plain(value: object, inside: tuple[int, ...] = ()) -> object:
    """Anything that JSON lacks becomes its repr. `inside` holds the ids of the containers around it."""
    if isinstance(value, str):
        return encodable(value)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return int(value) if value.bit_length() <= 1024 else hex(value)
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    if not isinstance(value, dict | list | tuple):
        return encodable(repr(value))
    if len(inside) >= MAX_DEPTH or id(value) in inside:
        return "..."
    inside += (id(value),)
    if isinstance(value, dict):
        return {encodable(str(key)): plain(item, inside) for key, item in value.items()}
    return [plain(item, inside) for item in value]


def typed(kind: type[T], labels: dict[str, Any]) -> T | None:
    """The labels that are fields of `kind`, less those of the wrong type. None if that leaves none."""
    found = {}
    for name in labels.keys() & kind.__struct_fields__:
        with suppress(msgspec.ValidationError):
            found[name] = getattr(msgspec.convert(plain({name: labels[name]}), kind), name)
    return kind(**found) if found else None


def too_deep(value: object, room: int = MAX_DEPTH) -> bool:
    """Whether decoded JSON is nested further than `plain` would leave it."""
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return room == 0 or any(too_deep(item, room - 1) for item in items)


def encodable(text: str) -> str:
    """The text with lone surrogates, which come from file names and arguments, written as escapes."""
    return text.encode(errors="backslashreplace").decode()
