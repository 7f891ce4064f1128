"""Verdicts under CPython's JIT, each from a new process."""

import json
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

from benchmarks.figures import Figure, busy

_SETUP = "data = list(range(100))\ndef fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)"
_LOOP = "total = 0\nfor i in range({}): total += i * i"
_STATEMENTS = [
    _LOOP.format(100),
    "[n * 2 for n in data]",
    "sum(n for n in data if n % 3)",
    "fib(10)",
    "len(data) + data[3]",
]
_VARIABLES = os.environ | {"PYTHON_JIT": "1"}


def figures(repeats: int) -> Iterator[Figure]:
    if not (hasattr(sys, "_jit") and sys._jit.is_available()):
        yield Figure("Under the JIT", "Not run: this Python has none")
        return
    for load in 0, 1:
        label = "a busy process per CPU" if load else "idle"
        with busy(load) if load else nullcontext():
            same = Counter(_change(code, code)["verdict"] for code in (_STATEMENTS * repeats)[:repeats])
        yield Figure(f"Identical code, {label}", _tally(same), "", "90% same", same["same"] >= 0.9 * repeats)
    slower = Counter(_change(_LOOP.format(100), _LOOP.format(110))["verdict"] for _ in range(repeats // 2))
    yield Figure("A loop 10% longer", _tally(slower), "", "all slower", set(slower) == {"slower"})
    codes = [warning["code"] for warning in _bench("pass")["warnings"]]
    yield Figure("An empty statement", ", ".join(codes), "", "below-floor", "below-floor" in codes)


def _bench(*statements: str) -> Any:
    command = [sys.executable, "-m", "truecycles", "bench", "--json", "-s", _SETUP, *statements]
    return json.loads(subprocess.check_output(command, env=_VARIABLES))["record"]


def _change(baseline: str, candidate: str) -> Any:
    return _bench(baseline, candidate)["changes"][0]


def _tally(verdicts: Counter[str]) -> str:
    return ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
