"""Comparisons of ordinary programs, against plain long loops that each run alone in a new process."""

import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean
from subprocess import PIPE
from typing import NamedTuple

from benchmarks.figures import Figure
from benchmarks.ordinary import PAIRS, Pair

PROCESSES = 3
STRETCHES = 8
MARGIN = 0.01

_RATIOS: dict[Pair, list[float]] = defaultdict(list)

# A neighbour on the core can double a loop's time for seconds. So the two processes run their loops in
# alternate stretches of 60 ms, from the same CPU, and each rests while the other runs.
_PLAIN = """
def _plain(function, stretch):
    import itertools, os, sys, time
    def loop(calls):
        started = time.perf_counter()
        for _ in itertools.repeat(None, calls):
            function()
        return (time.perf_counter() - started) / calls
    function()
    calls = 1
    while (seconds := loop(calls)) * calls < 0.04:
        calls *= 2
    print(seconds, flush=True)
    for _ in sys.stdin:
        if hasattr(os, "sched_setaffinity"):
            allowed = os.sched_getaffinity(0)
            os.sched_setaffinity(0, {min(allowed)})
            os.sched_setaffinity(0, allowed)
        end = time.perf_counter() + (stretch - 0.06) / 2
        while time.perf_counter() < end:  # a queue that has drained fills up again
            calls = max(1, round(stretch / 8 / seconds))
            seconds = (seconds + loop(calls)) / 2
        print(loop(max(1, round(stretch / seconds))), flush=True)
"""
_COMPARE = """
import json, time, truecycles
started = time.perf_counter()
comparison = truecycles.compare({arguments})
change, codes = comparison.changes[0], [warning.code for warning in comparison.warnings]
reason = next((code for code in codes if code in ("uneven", "interference")), "")
print(json.dumps([change.ratio, change.verdict, reason, time.perf_counter() - started]))
"""
_TIMEIT = """
import timeit
def best(function):
    timer = timeit.Timer(function)
    number = max(1, timer.autorange()[0] // 4)
    return min(timer.repeat(5, number)) / number
old = best(before)
print(best(after) / old)
"""
_PYTEST = """
def test_before(benchmark):
    benchmark(before)
def test_after(benchmark):
    benchmark(after)
"""


class Truth(NamedTuple):
    ratio: float
    low: float
    high: float
    """The loops' own spread: the lowest and highest ratio of two processes."""

    def __str__(self) -> str:
        return f"{self.ratio:.3g} ({self.low:.3g} to {self.high:.3g})"

    def sizes(self, ratio: float) -> bool:
        return abs(ratio / self.ratio - 1) <= 0.1 or self.low <= ratio <= self.high

    def contradicts(self, verdict: str, margin: float) -> bool:
        """Only where all the loops agree."""
        return {
            "slower": self.high < 1,
            "regression": self.high < 1,
            "faster": self.low > 1,
            "same": self.low > 1 + 2 * margin or self.high < 1 - 2 * margin,
            "pass": self.low > 1 + 2 * margin,
        }.get(verdict, False)


class Answer(NamedTuple):
    ratio: float | None
    verdict: str
    reason: str
    seconds: float

    def __str__(self) -> str:
        ratio = f"{self.ratio:.3g} " if self.ratio else ""
        return f"{ratio}{self.verdict}{f' ({self.reason})' if self.reason else ''}, {self.seconds:.1f} s"


def figures(repeats: int) -> Iterator[Figure]:
    yield from judged("compare", compared, MARGIN)
    for pair in (pair for pair in PAIRS if "stacking" in pair.name):
        known, answer = truth(pair), compared_in_processes(pair)
        yield Figure(
            f"{pair.name}, with processes",
            str(answer),
            f"plain loops: {known}",
            "",
            known.sizes(answer.ratio or 0),
        )


def judged(tool: str, answer_for: Callable[[Pair], Answer], margin: float) -> Iterator[Figure]:
    """A row for each pair, then the totals."""
    wrong = undecided = missized = 0
    for pair in PAIRS:
        # The truth moves with the neighbours, so the loops run both before and after the answer.
        _RATIOS[pair] = _RATIOS[pair] or [_plain_ratio(pair)]
        answer = answer_for(pair)
        _RATIOS[pair].append(_plain_ratio(pair))
        known = truth(pair)
        decided = answer.verdict != "inconclusive"
        flaws = known.contradicts(answer.verdict, margin), decided and not known.sizes(answer.ratio or 0)
        wrong, missized, undecided = wrong + flaws[0], missized + flaws[1], undecided + (not decided)
        yield Figure(pair.name, str(answer), f"plain loops: {known}", "", not any(flaws) if decided else None)
    count = len(PAIRS)
    yield Figure(f"{tool}: wrong verdicts", f"{wrong} of {count}", "", "0", not wrong)
    yield Figure(f"{tool}: undecided", f"{undecided} of {count}", "", "1 in 10", undecided <= count / 10)
    yield Figure(f"{tool}: sizes off", f"{missized} of {count}", "", "0 past 10% or the spread", not missized)


def truth(pair: Pair) -> Truth:
    """From all the plain loops of this run."""
    ratios = _RATIOS[pair]
    ratios += [_plain_ratio(pair) for _ in range(PROCESSES - len(ratios))]
    return Truth(geometric_mean(ratios), min(ratios), max(ratios))


def _plain_ratio(pair: Pair) -> float:
    with ExitStack() as stack:
        loops, seconds = [], [0.0, 0.0]
        for side in "before", "after":
            command = [sys.executable, "-c", f"{pair.setup}{_PLAIN}_plain({side}, {pair.stretch})"]
            loops.append(stack.enter_context(subprocess.Popen(command, bufsize=0, stdin=PIPE, stdout=PIPE)))
            loops[-1].stdout.readline()
        for side in (0, 1, 1, 0) * (STRETCHES // 2):
            loops[side].stdin.write(b"\n")
            seconds[side] += float(loops[side].stdout.readline())
    return seconds[1] / seconds[0]


def compared(pair: Pair) -> Answer:
    return Answer(*python(pair.setup + _COMPARE.format(arguments="before, after")))


def compared_in_processes(pair: Pair) -> Answer:
    arguments = f"'before()', 'after()', setup={pair.setup!r}, processes=3, budget=0.5"
    return Answer(*python(_COMPARE.format(arguments=arguments)))


def by_timeit(pair: Pair) -> float:
    """The best of five, as its command line reports."""
    return python(pair.setup + _TIMEIT)


def by_pytest_benchmark(pair: Pair) -> dict[str, float]:
    """By its minimum, which it sorts by, and by its mean."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_pair.py").write_text(pair.setup + _PYTEST)
        command = [
            "-m",
            "pytest",
            "-p",
            "benchmark",
            "--benchmark-json=out.json",
            "--benchmark-max-time=0.25",
        ]
        environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        subprocess.run(
            [sys.executable, *command], cwd=folder, env=environment, capture_output=True, check=True
        )
        old, new = (test["stats"] for test in json.loads(Path(folder, "out.json").read_bytes())["benchmarks"])
    return {figure: new[figure] / old[figure] for figure in ("min", "mean")}


def python(code: str, *arguments: str):
    return json.loads(subprocess.check_output([sys.executable, "-c", code, *arguments]))
