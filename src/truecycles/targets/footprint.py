"""Roughly how many bytes of data an input holds."""

import sys
from collections.abc import Mapping, Sized
from itertools import islice
from types import FunctionType, ModuleType
from typing import Any

from truecycles.targets.peeking import MISSING, attribute, is_a

_SAMPLED_ITEMS = 32
_MAX_DEPTH = 3
_WORD = 8


def footprint(value: Any, depth: int = 0) -> int:
    if is_a(value, (type, ModuleType, FunctionType)):
        return 0
    if str(type(value).__module__).startswith("numba."):
        return _of_numba(value, depth)
    if depth < _MAX_DEPTH and (array := attribute(value, "_arr")) is not MISSING:
        return footprint(array, depth + 1)  # what NumPy's `a.ctypes` and its pointers point to
    try:
        return memoryview(value).nbytes
    except (TypeError, ValueError, BufferError):
        own = sys.getsizeof(value, 0)
    if depth == _MAX_DEPTH:
        return own
    if isinstance(value, dict):
        return own + _contents(value.keys(), depth) + _contents(value.values(), depth)
    if isinstance(value, list | tuple | set | frozenset):
        return own + _contents(value, depth)
    return own + (_contents(vars(value).values(), depth) if hasattr(value, "__dict__") else 0)


def _contents(items: Any, depth: int) -> int:
    """From a sample, in which an object that appears twice counts once."""
    sample = list(islice(items, 0, None, 1 + len(items) // _SAMPLED_ITEMS))
    distinct = {id(item): item for item in sample}
    if len(distinct) == 1:
        return footprint(sample[0], depth + 1)
    return sum(footprint(item, depth + 1) for item in distinct.values()) * len(items) // max(len(sample), 1)


def _of_numba(value: Any, depth: int) -> int:
    """Its containers keep their items unboxed, out of Python's sight. Its functions are no data."""
    if callable(value) or depth == _MAX_DEPTH:
        return 0
    if not isinstance(value, Sized):  # an instance of a jitclass
        fields = getattr(getattr(value, "_numba_type_", None), "struct", ())
        return sum(footprint(getattr(value, field), depth + 1) for field in fields)
    rows: Any = value.items() if isinstance(value, Mapping) else zip(value)  # type: ignore[call-overload]
    first = next(iter(rows), ()) if len(value) else ()
    return len(value) * sum(_WORD if is_a(x, (int, float)) else footprint(x, depth + 1) for x in first)
