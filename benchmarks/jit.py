"""Verdicts under CPython's JIT, each from a new process."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext

from benchmarks.figures import Figure, bench_record, busy, counted

_SETUP = "data = list(range(100))\ndef fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)"
_LOOP = "total = 0\nfor i in range({}): total += i * i"
_STATEMENTS = [
    _LOOP.format(100),
    "[n * 2 for n in data]",
    "sum(n for n in data if n % 3)",
    "fib(10)",
    "len(data) + data[3]",
]


def figures(repeats: int) -> Iterator[Figure]:
    if not (hasattr(sys, "_jit") and sys._jit.is_available()):
        yield Figure("Under the JIT", "Not run: this Python has none")
        return
    for load in 0, 1:
        label = "a busy process per CPU" if load else "idle"
        with busy(load) if load else nullcontext():
            same = [_verdict(code, code) for code in (_STATEMENTS * repeats)[:repeats]]
        yield Figure(
            f"Identical code, {label}", counted(same), "", "90% same", same.count("same") >= 0.9 * repeats
        )
    slower = [_verdict(_LOOP.format(100), _LOOP.format(110)) for _ in range(repeats // 2)]
    yield Figure("A loop 10% longer", counted(slower), "", "all slower", set(slower) == {"slower"})
    codes = [warning["code"] for warning in _bench("pass")["warnings"]]
    yield Figure("An empty statement", ", ".join(codes), "", "below-floor", "below-floor" in codes)


def _bench(*statements: str) -> dict:
    return bench_record(_SETUP, *statements, PYTHON_JIT="1")


def _verdict(baseline: str, candidate: str) -> str:
    return _bench(baseline, candidate)["changes"][0]["verdict"]
