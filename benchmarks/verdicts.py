"""How often a comparison is right, beside timeit on the same work."""

import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from statistics import median

import truecycles as tc
from benchmarks.figures import Figure, busy, counted

STEPS = 1000

# Nothing is allocated, so each step costs the same.
SOURCE = """
from itertools import repeat
def work():
    x = 1
    for _ in repeat(None, {steps}):
        x = x * 5 & 31
"""


def compile_work(extra: float) -> Callable[[], None]:
    namespace = {}
    exec(SOURCE.format(steps=round(STEPS * (1 + extra))), namespace)
    return namespace["work"]


def figures(repeats: int) -> Iterator[Figure]:
    for loaded in False, True:
        label, undecided = (", every CPU busy", 0.2) if loaded else ("", 0)
        with busy(1) if loaded else nullcontext():
            changes, seconds = _compare(0, repeats)
            same = sum(change.verdict == "same" for change in changes)
            wrong = sum(change.verdict in ("faster", "slower") for change in changes)
            share = 1 - max(0.1, undecided)
            value, target = f"{_verdicts(changes)}; {seconds:.1f} s each", f"{share:.0%} same, none wrong"
            met = not wrong and same >= share * repeats
            yield Figure(f"Identical code{label}", value, _timeit(0, repeats // 2 or 1), target, met)

            changes, seconds = _compare(0.02, repeats)
            share = 1 - max(0.05, undecided)
            value, target = f"{_verdicts(changes)}; {seconds:.1f} s each", f"{share:.0%} slower, none wrong"
            met = _mostly_slower(changes, share) and all(
                c.verdict in ("slower", "inconclusive") for c in changes
            )
            yield Figure(f"2% more work{label}", value, _timeit(0.02, repeats // 2 or 1), target, met)

    changes, _ = _compare(0.005, repeats)
    errors = [abs(change.ratio - 1.005) * 100 for change in changes]
    within = sum(error <= 0.1 for error in errors)
    value = (
        f"median error {median(errors):.3f} points, worst {max(errors):.3f}; {within} of {repeats} on target"
    )
    yield Figure("0.5% more work", value, "", "within 0.1 points", within == repeats)

    changes, seconds = _compare(0.02, repeats, budget=0.08)
    unchanged, _ = _compare(0, repeats, budget=0.08)
    wrong = sum(change.verdict in ("faster", "slower") for change in unchanged)
    value = f"{seconds:.2f} s each: {_verdicts(changes)}; identical code: {_verdicts(unchanged)}"
    yield Figure(
        "2% more work, budget 0.08 s", value, "", "aim: right in 0.1 s", _mostly_slower(changes) and not wrong
    )


def _compare(extra: float, repeats: int, **options: float) -> tuple[list, float]:
    started = time.perf_counter()
    changes = [tc.compare(compile_work(0), compile_work(extra), **options).changes[0] for _ in range(repeats)]
    return changes, (time.perf_counter() - started) / repeats


def _mostly_slower(changes: list, share: float = 0.95) -> bool:
    return sum(change.verdict == "slower" for change in changes) >= share * len(changes)


def _verdicts(changes: list) -> str:
    counts = counted(change.verdict for change in changes)
    return f"{counts} ({_range([change.ratio for change in changes if change.ratio])})"


def _timeit(extra: float, repeats: int) -> str:
    """Best of 5 for each side, in the same half second."""
    number = max(1, round(0.05 / (timeit.timeit(compile_work(0), number=200) / 200)))

    def best(work: Callable[[], None]) -> float:
        return min(timeit.repeat(work, number=number, repeat=5))

    return "timeit: " + _range([best(compile_work(extra)) / best(compile_work(0)) for _ in range(repeats)])


def _range(ratios: list[float]) -> str:
    return f"{min(ratios) - 1:+.2%} to {max(ratios) - 1:+.2%}"
