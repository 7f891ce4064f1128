"""What one set of worker processes showed, and which of its two readings to go by.

Sides that are paired closely meet the same noise, but may change each other's cost. Alone they don't, but
each meets noise of its own. So the paired reading stands unless the one taken alone contradicts it.
"""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean, geometric_mean, median, median_low, stdev
from typing import NamedTuple

from truecycles.results.records import PairingMethod
from truecycles.stats.intervals import spread_interval
from truecycles.stats.ratios import Block, bounded_exp
from truecycles.stats.stopping import TURNS_MAY_COST, allowed_skew

NOTABLE = 0.01
"""The share of the time from which waits and helpers decide the method. Rare costs do from half of it."""


class Costs(NamedTuple):
    """Of the mean call on each side, the baseline first, divided by `per`."""

    seconds: Sequence[float]
    cpu: Sequence[float]
    """Seconds of all threads and child processes."""

    def log_ratio(self, side: int) -> float | None:
        before, after = self.seconds[0], self.seconds[side]
        return math.log(after / before) if min(before, after) > 0 else None


class Trial(NamedTuple):
    method: PairingMethod
    costs: Costs
    typical: Sequence[float]
    """Seconds of the median call."""
    alone: Costs | None = None
    """From long turns in the same processes, if it had any."""


def steadied(alone: Costs, together: Costs) -> Costs:
    """Elapsed time in long turns, less the luck that each side's work had there.

    Together, the sides' work had one luck. That matters as far as the time was work, and not waiting.
    """
    if min(*alone.seconds, *alone.cpu, *together.cpu) <= 0:
        return alone
    luck = [shared / own for shared, own in zip(together.cpu, alone.cpu, strict=True)]
    common = geometric_mean(luck)
    working = working_share(alone)
    seconds = [own * (factor / common) ** working for own, factor in zip(alone.seconds, luck, strict=True)]
    return Costs(seconds, [cpu / common for cpu in together.cpu])


def is_all_work(alone: Sequence[Costs]) -> bool:
    """Whether every side's elapsed time is its CPU time, but for the odd stall."""
    gaps = (
        [abs(seconds - cpu) - NOTABLE * seconds for seconds, cpu in zip(*own, strict=True)] for own in alone
    )
    return all(median_low(side) <= 0 for side in zip(*gaps, strict=True))


def working_share(costs: Costs) -> float:
    """Of the time, on the side that waits most."""
    return min(min(cpu / seconds, 1) if seconds > 0 else 0 for seconds, cpu in zip(*costs, strict=True))


def observed(before: float, after: float) -> Block:
    """A pair of processes as one observation of the whole cost."""
    return Block(before, 1, after, 1, math.log(after / before) if min(before, after) > 0 else None)


def usual_method(trials: Sequence[Trial]) -> PairingMethod:
    return Counter(trial.method for trial in reversed(trials)).most_common(1)[0][0]


def typical_ratio(trials: Sequence[Trial], side: int) -> float | None:
    pairs = [(trial.typical[0], trial.typical[side]) for trial in trials]
    logs = [math.log(after / before) for before, after in pairs if min(before, after) > 0]
    return bounded_exp(median(logs)) if logs else None


def skews(trials: Sequence[Trial], side: int) -> list[float]:
    """For each trial that has both readings, the logarithm of the paired ratio over that of long turns."""
    return [paired - alone for paired, alone in _both_logs(trials, side)]


def _both_logs(trials: Sequence[Trial], side: int) -> list[tuple[float, float]]:
    both = ((trial.costs, trial.alone) for trial in trials if trial.alone and trial.method != "long turns")
    logs = ((paired.log_ratio(side), alone.log_ratio(side)) for paired, alone in both)
    return [(paired, alone) for paired, alone in logs if paired is not None and alone is not None]


def log_ratio(trials: Sequence[Trial], side: int) -> float:
    logs = [log for trial in trials if (log := trial.costs.log_ratio(side)) is not None]
    return fmean(logs) if logs else 0


def is_skewed(trials: Sequence[Trial], side: int, confidence: float = 0.95) -> bool:
    """Whether pairing has moved the ratio, or has scattered it where it was to steady it."""
    if len(gaps := skews(trials, side)) < 3:
        return False
    paired, alone = zip(*_both_logs(trials, side), strict=True)
    # Where both readings show a large change only its size is at stake, so less proof will do.
    large = min(abs(fmean(paired)), abs(fmean(alone))) > 2 * TURNS_MAY_COST
    gap, low, high = spread_interval(fmean(gaps), gaps, 0.7 if large else confidence)
    allowed = allowed_skew(log_ratio(trials, side))
    return (abs(gap) > allowed and not low <= 0 <= high) or stdev(paired) > 2 * max(stdev(alone), allowed)


def trusted(trials: Sequence[Trial], side: int = 1, confidence: float = 0.95) -> list[Trial | None]:
    """Each trial as it counts for that side against the baseline, or None if it doesn't."""
    if is_skewed(trials, side, confidence):
        return [trial.alone and trial._replace(method="long turns", costs=trial.alone) for trial in trials]
    return [*trials]
