"""Bounded copies of what targets return, made without running any of the user's code."""

import math
import sys
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from types import FunctionType
from typing import Any

from truecycles.targets.peeking import MISSING, attribute, defined, has, is_a, is_users
from truecycles.validity.memory import is_buffer

BRIEF, FULL = 256, 4096
"""About how many items a sketch holds. A brief one makes no large block, and so is fit to take in a run."""

UNKNOWN = object()

_NESTED_COST = 16
"""What an item takes of the room if it is more than a number or a short string."""
_MAX_DEPTH = 8
_NUMBERS = {id(kind) for kind in (int, float, complex, bool, type(None))}


@dataclass(frozen=True, eq=False)
class Excerpt:
    """Every `step`th item of a sequence, an array or a long text, and its last."""

    shape: tuple[int, ...]
    step: int
    items: Any
    last: Any


@dataclass(frozen=True, eq=False)
class Entries:
    """Part of a dict or set, or the fields that an object compares."""

    size: int | None
    """None if it is no container, and so may equal a value of another kind."""
    entries: dict[object, object]


@dataclass(frozen=True, eq=False)
class Held:
    """A library's object, which is asked nothing until the run is over."""

    value: Any
    room: int


def sketch(value: Any, room: int, depth: int = 0) -> object:
    """What a value holds now, as plain data that later calls cannot overwrite."""
    try:
        return _sketch(value, room, depth + 1) if room and depth < _MAX_DEPTH else UNKNOWN
    except Exception:  # noqa: BLE001 (a closed buffer, or a container that another thread changed)
        return UNKNOWN


def is_telling(sketched: object) -> bool:
    """Whether a difference from it could be seen."""
    return sketched is not None and sketched is not UNKNOWN


def is_empty(sketched: object) -> bool:
    if isinstance(sketched, Excerpt):
        return not math.prod(sketched.shape)
    return sketched.size == 0 if isinstance(sketched, Entries) else not sketched


def step_for(length: int, room: int) -> int:
    """A power of two, so that any two samples of one length have items in common."""
    return 1 << (max(length - 1, 0) // max(room, 1)).bit_length()


def _sketch(value: Any, room: int, depth: int) -> object:
    kind, numpy = type(value), sys.modules.get("numpy")
    if id(kind) in _NUMBERS:
        return value
    if base := _base(kind, str, bytes, bytearray):
        step = step_for(length := base.__len__(value), 32 * max(room, 8))
        part, last = (base.__getitem__(value, each) for each in (slice(None, None, step), slice(-1, None)))
        return part if step == 1 else Excerpt((length,), step, part, last)
    if base := _base(kind, list, tuple):
        return _series((base.__len__(value),), lambda part: base.__getitem__(value, part), room, depth)
    if issubclass(kind, dict):
        items = list(islice(dict.values(value), room // 4 + 1))
        items = items if _are_small(items) else items[: room // _NESTED_COST + 4]
        pairs = zip(dict.keys(value), _sketch_all(items, room, depth), strict=False)
        return Entries(dict.__len__(value), {key: item for key, item in pairs if _is_key(key)})
    if base := _base(kind, set, frozenset):
        return Entries(
            base.__len__(value), dict.fromkeys(filter(_is_key, islice(base.__iter__(value), room)))
        )
    if kind is deque:
        head = sketch(list(islice(value, room)), room, depth)
        return head if len(value) <= room else Entries(None, {"length": len(value), "head": head})
    if numpy and is_a(value, numpy.ndarray) and not has(value, "mask"):
        return _array(numpy.ndarray.view(value, numpy.ndarray), room, depth)
    if is_users(value):
        return _record(value, room, depth)
    if numpy and is_a(value, numpy.generic):
        return _array(numpy.asarray(value), room, depth)
    if has(value, "tolist") and not has(value, "__array__") and is_buffer(value):
        with memoryview(value) as view:
            return (
                _series((len(view),), lambda part: view[part].tolist(), room, depth)
                if view.ndim == 1
                else UNKNOWN
            )
    return UNKNOWN if defined(kind, "__eq__") is object.__eq__ else Held(value, room)


def _base(kind: type, *bases: type) -> Any:
    return next((base for base in bases if issubclass(kind, base)), None)


def _series(shape: tuple[int, ...], take: Callable[[slice], Any], room: int, depth: int) -> Excerpt:
    for affordable in room, room // _NESTED_COST + 4:
        step = step_for(math.prod(shape), min(affordable, room))
        items = [*take(slice(None, None, step)), *take(slice(-1, None))]
        if _are_small(items):
            break
    repeated = len(items) > 1 and items[-1] is items[-2]
    items = _sketch_all(items[: len(items) - repeated], room, depth)
    return Excerpt(shape, step, items[: len(items) - (not repeated)], items[-1] if items else None)


def _array(array: Any, room: int, depth: int) -> object:
    if array.dtype.hasobject:
        return _series(array.shape, array.flat.__getitem__, room, depth)
    # Arrays are compared in bulk, so a full sketch can afford far more of one.
    affordable = room * max(room, 256) // 16 // max(array.itemsize, 8)
    step = step_for(array.size, affordable)
    return Excerpt(array.shape, step, array.flat[::step], array.flat[-1:]) if affordable else UNKNOWN


def _record(value: Any, room: int, depth: int) -> object:
    """The attributes that its `__eq__` names."""
    if is_a(value, (int, float)):
        return int.__index__(value) if is_a(value, int) else float.__float__(value)
    equals = defined(type(value), "__eq__")
    names = equals.__code__.co_names[: room + 8] if type(equals) is FunctionType else ()
    fields = {name: field for name in names if (field := attribute(value, name)) is not MISSING}
    items = _sketch_all(list(fields.values()), room, depth)
    return Entries(None, dict(zip(fields, items, strict=True))) if fields else UNKNOWN


def _are_small(items: list[Any]) -> bool:
    kinds = set(map(id, map(type, items)))
    return kinds <= _NUMBERS or (kinds == {id(str)} and max(map(len, items)) < 256)


def _sketch_all(items: list[Any], room: int, depth: int) -> list[Any]:
    if _are_small(items):
        return items
    share = room // len(items)
    return [item if id(type(item)) in _NUMBERS else sketch(item, share, depth) for item in items]


def _is_key(key: Any, nested: bool = False) -> bool:
    kind = type(key)
    if kind is tuple:
        return not nested and len(key) < 8 and all(_is_key(part, True) for part in key)
    return kind is str or kind is bytes or (id(kind) in _NUMBERS and key == key)
