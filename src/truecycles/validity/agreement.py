"""Whether two sketches are known to differ, by more than rounding."""

import cmath
import gc
import math
import operator
import struct
import sys
import time
from itertools import compress
from typing import Any

from truecycles.targets.peeking import has, is_a, is_users
from truecycles.validity.sketches import UNKNOWN, Entries, Excerpt, Held, sketch, step_for

_SECONDS = 0.004
"""Parts that are not reached in this much CPU time count as agreeing."""
_TOLERANCE = 1e-5
_NEGLIGIBLE = 1e-12
_SINGLE_EPSILON = 2.0**-23
_SMALL_OBJECT = 64
_TEXT = (str, bytes, bytearray)
_SIZED = (*_TEXT, list, tuple, dict)


def differ(a: object, b: object) -> bool:
    try:
        return _differ(a, b, time.thread_time() + _SECONDS)
    except Exception:  # noqa: BLE001 (a library's operators may raise anything)
        return False


def _differ(a: Any, b: Any, deadline: float) -> bool:
    kinds = {type(a), type(b)}
    if a is b or a is UNKNOWN or b is UNKNOWN:
        return False
    if kinds <= {int, float, complex} and kinds != {int}:
        return a != b and _numbers_differ(a, b)
    if Held in kinds:
        return _held_differ(a, b, deadline)
    if kinds == {Excerpt}:
        return _series_differ(a, b, deadline)
    if kinds == {Entries}:
        whole = len(a.entries) == len(b.entries) == a.size
        if (a.size != b.size and None not in (a.size, b.size)) or (
            whole and a.entries.keys() != b.entries.keys()
        ):
            return True
        return _any_differ(
            [*a.entries.values()], [b.entries.get(key, UNKNOWN) for key in a.entries], deadline
        )
    for side, other in (a, b), (b, a):
        if type(side) is Entries:
            return side.size is not None
        if type(side) is Excerpt and is_a(side.items, _TEXT) and is_a(other, _TEXT):
            return side.shape != (len(other),)
        if type(side) is Excerpt and not side.shape and type(other) is not Entries:
            return type(side.items) is not list and _arrays_differ(side.items, [other])
    return bool(a != b)


def _any_differ(left: list[object], right: list[object], deadline: float) -> bool:
    for a, b in compress(zip(left, right, strict=True), map(operator.ne, left, right)):
        if _differ(a, b, deadline):
            return True
        if time.thread_time() > deadline:
            break
    return False


def _series_differ(a: Excerpt, b: Excerpt, deadline: float) -> bool:
    if a.shape != b.shape:
        # Nested lists may spell out an array.
        nested = len(a.shape) != len(b.shape) and list in (type(a.items), type(b.items))
        return not (nested and a.shape[:1] == b.shape[:1])
    step = max(a.step, b.step)
    left, right = a.items[:: step // a.step], b.items[:: step // b.step]
    if type(left) is list and type(right) is list:
        return _any_differ([a.last, *left], [b.last, *right], deadline)
    if is_a(left, _TEXT) or is_a(right, _TEXT):
        return (left, a.last) != (right, b.last)
    numpy = sys.modules["numpy"]
    if not len(left) or any(
        type(side) is list and not all(map(numpy.isscalar, side)) for side in (left, right)
    ):
        return False
    return _arrays_differ(numpy.append(left, a.last), numpy.append(right, b.last))


def _numbers_differ(a: complex, b: complex) -> bool:
    tolerance = _tolerance(_SINGLE_EPSILON if _was_single(a) or _was_single(b) else 0)
    return not (cmath.isclose(a, b, rel_tol=tolerance, abs_tol=_NEGLIGIBLE) or (a != a and b != b))


def _arrays_differ(left: Any, right: Any) -> bool:
    numpy = sys.modules["numpy"]
    a, b = numpy.asarray(left), numpy.asarray(right)
    epsilons = [float(numpy.finfo(side.dtype).eps) for side in (a, b) if side.dtype.kind in "fc"]
    if a.dtype == b.dtype and a.tobytes() == b.tobytes():
        return False
    with numpy.errstate(all="ignore"):
        if not epsilons:
            return bool(((a != b) & ((a == a) | (b == b))).any())
        # A sum that nearly cancels keeps the rounding errors of terms as large as the other sums'.
        scale = float(numpy.abs(a[numpy.isfinite(a)] + 0.0).max(initial=0))
        tolerance = _tolerance(max(epsilons))
        margin = max(scale * min(1000 * max(epsilons), tolerance), _NEGLIGIBLE)
        return not numpy.allclose(a, b, rtol=tolerance, atol=margin, equal_nan=True)


def _tolerance(epsilon: float) -> float:
    """Sums in another order lose up to about half of their digits."""
    return max(_TOLERANCE, 3 * math.sqrt(epsilon))


def _was_single(number: complex) -> bool:
    """Whether it fills the digits of single precision and no more, as `float(x)` of such a result does."""
    if type(number) is not float or not abs(number) < 1e38:
        return False
    exact = struct.unpack("f", struct.pack("f", number)) == (number,)
    return exact and abs(number.as_integer_ratio()[0]) > 2**19


def _held_differ(a: Any, b: Any, deadline: float) -> bool:
    if any(type(side) is Held and has(side.value, "__array__") for side in (a, b)):
        a, b = (_as_array(side.value, side.room) if type(side) is Held else side for side in (a, b))
        return _differ(a, b, deadline)
    x, y = (side.value if type(side) is Held else side for side in (a, b))
    return _is_simple(x) and _is_simple(y) and bool(x != y and (x == x or y == y))


def _is_simple(value: object) -> bool:
    """Whether comparing it is quick and stays in its library, as with a date, a fraction or a path."""
    parts: list[Any] = [value]
    for part in parts:
        if is_a(part, type):
            continue
        if is_a(part, (Excerpt, Entries)) or is_users(part) or len(parts) > _SMALL_OBJECT:
            return False
        if has(part, "__len__") and not (is_a(part, _SIZED) and len(part) < 4 * _SMALL_OBJECT):
            return False
        parts += gc.get_referents(part)
    return True


def _as_array(value: Any, room: int) -> object:
    """A frame, series or tensor, from a sample of its rows."""
    shape = tuple(value.shape)
    if math.prod(shape[1:]) > room // 4 + 1:
        return UNKNOWN
    rows = getattr(value, "iloc", value)[:: step_for(math.prod(shape), room)] if shape else value
    sample = sketch(sys.modules["numpy"].asarray(rows), room)
    return sample if tuple(rows.shape) == shape else Entries(None, {"length": shape[0], "rows": sample})
