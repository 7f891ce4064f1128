"""A cost that comes once in many calls, and adds a tenth in all, or just over the margin."""

import time
from collections.abc import Callable, Iterator
from itertools import cycle, repeat

import truecycles as tc
from benchmarks.figures import Figure

STEPS = 2000


def uneven_work(period: int, extra: float) -> Callable[[], None]:
    """Both sides run the same code, so the truth is the ratio of their steps."""
    lengths = cycle([STEPS] * (period - 1) + [round(STEPS * (1 + extra * period))])

    def work() -> None:
        x = 1
        for _ in repeat(None, next(lengths)):
            x = x * 5 & 31

    return work


def figures(repeats: int) -> Iterator[Figure]:
    changes = [tc.compare(uneven_work(100, 0), uneven_work(100, 0.015)).changes[0] for _ in range(repeats)]
    covered = sum(bool(change.ratio) and change.low <= 1.015 <= change.high for change in changes)
    same, slower = (sum(change.verdict == each for change in changes) for each in ("same", "slower"))
    value, met = (
        f"{covered} of {repeats} covered; {slower} slower, {same} same",
        covered >= 0.9 * repeats and not same,
    )
    yield Figure("Once in 100 calls", value, "truth: +1.5%", "90% covered, none the same", met)
    for period in 3, 30, 300:
        started = time.perf_counter()
        changes = [
            tc.compare(uneven_work(period, 0), uneven_work(period, 0.1)).changes[0] for _ in range(repeats)
        ]
        slower = sum(change.verdict == "slower" for change in changes)
        sized = [change for change in changes if change.ratio]
        covered = sum(change.low <= 1.1 <= change.high for change in sized)
        ratios = sorted(change.ratio - 1 for change in sized)
        yield Figure(
            f"Once in {period} calls",
            f"{slower} of {repeats} slower, {covered} covered ({ratios[0]:+.1%} to {ratios[-1]:+.1%}); "
            f"{(time.perf_counter() - started) / repeats:.1f} s each",
            "truth: +10%",
            "95% slower, 90% covered",
            slower >= 0.95 * repeats and covered >= 0.9 * repeats,
        )
