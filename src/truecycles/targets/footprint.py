"""Roughly how many bytes of data an input holds."""

import sys
from itertools import islice
from typing import Any

_SAMPLED_ITEMS = 32
_MAX_DEPTH = 3


def footprint(value: Any, depth: int = 0) -> int:
    try:
        return memoryview(value).nbytes
    except (TypeError, ValueError, BufferError):
        own = sys.getsizeof(value, 0)
    if depth == _MAX_DEPTH or isinstance(value, type):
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
