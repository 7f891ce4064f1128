"""Recognises values that stand for work which has not been done."""

from collections.abc import Iterator
from inspect import CO_ITERABLE_COROUTINE
from itertools import islice
from types import CoroutineType, GeneratorType
from typing import Any

from truecycles.targets.peeking import MISSING, attribute, has, is_a, is_users
from truecycles.validity.snapshot import is_spent

_ITEMS = 8
_RUNS_A_PLAN = ("collect", "agg", "__dask_graph__")
"""How libraries name the step that runs a query, as on a polars LazyFrame or a pandas GroupBy."""


def with_items(value: Any) -> Iterator[object]:
    """The value, and the first few items if it is a plain container."""
    yield value
    if type(value) is list or type(value) is tuple or type(value) is dict:
        yield from list(islice(value.values() if type(value) is dict else value, _ITEMS))


def is_pending(value: Any) -> bool:
    """Whether it is an awaitable that has not finished."""
    if type(value) is CoroutineType:
        return value.cr_frame is not None
    if type(value) is GeneratorType:
        return bool(value.gi_code.co_flags & CO_ITERABLE_COROUTINE)
    if not has(value, "__await__"):
        return False
    return not has(value, "done") or not (is_users(value) or value.done())


def is_unconsumed(value: Any) -> bool:
    if type(value) is GeneratorType:
        return not (value.gi_suspended or is_spent(value) or is_pending(value))
    if has(value, "__next__") or has(value, "__anext__"):
        if has(value, "fetchall"):  # a cursor has rows to give only after a query
            return attribute(value, "description") not in (None, MISSING)
        # Opening a file or a stream is work of its own.
        return not (has(value, "read") or is_a(value, type) or is_spent(value))
    plan = any(has(value, name) for name in _RUNS_A_PLAN) and not is_users(value)
    return plan and (has(value, "__dask_graph__") or not has(value, "__array__"))
