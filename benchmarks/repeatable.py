"""Whether a lone figure repeats from one process to the next, beside pyperf's."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import msgspec

from benchmarks.figures import Figure, covered_in_groups

WORKLOADS = {
    "generator": ("data = list(range(1000))", "sum(x * x for x in data)"),
    "dict": ("", "{n: n for n in range(300)}"),
    "recursion": ("def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)", "fib(11)"),
    "str": ("words = [str(n) for n in range(200)]", "[word.zfill(5).upper() for word in words]"),
    "deepcopy": ("import copy; data = {n: [n, str(n)] for n in range(20)}", "copy.deepcopy(data)"),
}
_PROCESSES = 5
_RUN = """
import json, sys, truecycles as tc
r = tc.bench(sys.argv[2], setup=sys.argv[1])
print(json.dumps([r.shared_core is False, r.cycles.median, r.cycles.mean, r.cycles.low, r.cycles.high]))
"""


def figures(repeats: int) -> Iterator[Figure]:
    began = time.monotonic()
    rounds = [[_run(*code) for code in WORKLOADS.values()] for _ in range(repeats)]
    yield Figure("Seconds for each process", f"{(time.monotonic() - began) / repeats / len(WORKLOADS):.2f}")
    single, pooled = [], []
    for (name, code), runs in zip(WORKLOADS.items(), zip(*rounds, strict=True), strict=True):
        idle = [run for run in runs if run[0]]
        medians, means = ([run[column] for run in idle] for column in (1, 2))
        yield Figure(
            name,
            f"{len(idle)} of {repeats} idle; medians: {_spread(medians)}; means: {_spread(means)}",
            f"pyperf's processes: {_spread(_pyperf(*code, repeats))}",
            "90% idle, and all but one of their medians within 3%",
            len(idle) >= 0.9 * repeats and _outside(medians) <= 1,
        )
        everyone = [run[1] for run in runs]
        truth = median(everyone)
        single += [low <= truth <= high for *_, low, high in runs]
        pooled += covered_in_groups(everyone, _PROCESSES)
    yield Figure(
        f"The interval of {_PROCESSES} processes covers the median of all",
        f"{sum(pooled)} of {len(pooled)}",
        f"of one process: {sum(single)} of {len(single)}",
        "95%",
        sum(pooled) >= 0.95 * len(pooled),
    )


def _run(setup: str, statement: str) -> list:
    return msgspec.json.decode(subprocess.check_output([sys.executable, "-c", _RUN, setup, statement]))


def _pyperf(setup: str, statement: str, processes: int) -> list[float]:
    """The median of each process, which takes about as long as one of our runs on an idle core."""
    import pyperf

    with tempfile.TemporaryDirectory() as folder:
        output = str(Path(folder, "result.json"))
        flags = ["-q", "-p", str(processes), "--min-time", "0.04", "-o", output, "-s", setup or "pass"]
        subprocess.check_output([sys.executable, "-m", "pyperf", "timeit", *flags, statement])
        return [median(run.values) for run in pyperf.Benchmark.load(output).get_runs() if run.values]


def _outside(values: list[float]) -> int:
    return sum(abs(value / median(values) - 1) > 0.03 for value in values)


def _spread(values: list[float]) -> str:
    if not values:
        return "none"
    low, high = (end / median(values) - 1 for end in (min(values), max(values)))
    return f"{_outside(values)} past 3%, {low:+.1%} to {high:+.1%}"
