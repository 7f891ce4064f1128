"""Validity checks on what a target returns."""

import cmath
import inspect
import sys
from typing import Any

from truecycles.results.records import Caveat

_LAZY = (map, filter, zip, enumerate)
_MAX_DEPTH = 8
_TOLERANCE = 1e-5
"""Floating-point results may differ by this much, as sums in another order do in single precision."""


def check_value(value: object) -> list[Caveat]:
    """Warn of work that was only set up. A coroutine is closed, so that Python doesn't warn of it too."""
    if _is_pending(value):
        if inspect.iscoroutine(value):
            value.close()
        message = "It returns an awaitable that nothing awaits, so only its creation was measured."
        return [
            Caveat(
                "unawaited", message, "Pass the coroutine function itself, or put `await` in the statement."
            )
        ]
    if _is_unconsumed(value):
        message = (
            f"It returns a {type(value).__name__} that nothing consumes, so only its creation was measured."
        )
        remedy = (
            "Consume it in the target, for example with `list(...)` or `collections.deque(..., maxlen=0)`."
        )
        return [Caveat("unconsumed-generator", message, remedy)]
    return []


def differ(baseline: object, candidate: object) -> bool:
    """Whether two results are known to differ. None, and values that can't be compared, never do."""
    if any(value is None or _is_pending(value) or _is_unconsumed(value) for value in (baseline, candidate)):
        return False
    try:
        return not _equal(baseline, candidate, 0)
    except Exception:  # noqa: BLE001 (the comparison runs users' operators, which may raise anything)
        return False


def results_differ() -> Caveat:
    return Caveat(
        "results-differ",
        "It returns a different value from the baseline, so the two may not do the same job.",
        "Check that the difference is intended.",
    )


def _is_pending(value: Any) -> bool:
    awaitable = bool(inspect.isawaitable(value))
    return awaitable and not (hasattr(type(value), "done") and value.done())


def _is_unconsumed(value: object) -> bool:
    if inspect.isgenerator(value):
        return inspect.getgeneratorstate(value) == inspect.GEN_CREATED
    return inspect.isasyncgen(value) or isinstance(value, _LAZY) or type(value).__module__ == "itertools"


def _equal(a: Any, b: Any, depth: int) -> bool:
    if a is b:
        return True
    if hasattr(type(a), "__array__") or hasattr(type(b), "__array__"):
        return _arrays_equal(a, b) if hasattr(type(a), "__array__") else _arrays_equal(b, a)
    if isinstance(a, int | float | complex) and isinstance(b, int | float | complex):
        exact = isinstance(a, int) and isinstance(b, int)
        return a == b or (not exact and ((a != a and b != b) or cmath.isclose(a, b, rel_tol=_TOLERANCE)))
    if depth < _MAX_DEPTH and isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(_equal(x, y, depth + 1) for x, y in zip(a, b, strict=True))
    if depth < _MAX_DEPTH and isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_equal(a[key], b[key], depth + 1) for key in a)
    if type(a) is type(b) and inspect.getattr_static(a, "__eq__") is object.__eq__:
        return True  # equal only to itself, so there is no telling
    return bool(a == b)


def _arrays_equal(array: Any, other: Any) -> bool:
    numpy = sys.modules["numpy"]  # whoever made the array has imported it
    a, b = numpy.asarray(array), numpy.asarray(other)
    if a.shape != b.shape:
        return False
    if {a.dtype.kind, b.dtype.kind} & set("fc"):
        return bool(numpy.allclose(a, b, rtol=_TOLERANCE, atol=0, equal_nan=True))
    return bool(numpy.array_equal(a, b))
