"""Which samples ran undisturbed, and so count towards a result's statistics."""

import math
from collections.abc import Sequence
from statistics import median

from truecycles.counters.clock.probe import limit_is_measured, shared_wide_cycles
from truecycles.cpu import identify
from truecycles.sampling.estimation import Conditions
from truecycles.stats.intervals import split

_QUIET = 0.002
"""A sample is undisturbed when all four of its chains ran this close to the best nearby."""

_FEWEST_KEPT = 30
_SMALLEST_SHARE_KEPT = 0.05
_PARTS = 20
_FEWEST_ALONE = 12
_ALONE_CYCLES = 6.6
"""The most that the wide chain takes on an idle core that is four or more wide."""
_NEAR_BEST = 1.15
_STEADY = 0.01
_ABOVE_IDLE = 1.07
"""The measured limits of Ice Lake and Zen 3 lie 4% to 7% above their idle levels."""


def quietest(conditions: Conditions) -> list[bool]:
    """Which samples to keep, going by the probes alone."""
    disturbance = _prefer_idle_sibling(conditions)
    usable = sorted(filter(math.isfinite, disturbance)) or [math.inf]
    fewest = min(len(usable), max(_FEWEST_KEPT, round(_SMALLEST_SHARE_KEPT * len(usable))))
    limit = max(_QUIET, usable[fewest - 1])
    if usable[-1] > _STEADY or len(usable) < _FEWEST_KEPT * 2:
        return [amount <= limit for amount in disturbance]
    # Quiet moments come in clusters, which would stand for only a few of the layouts that the code had.
    share, kept = sum(amount <= limit for amount in usable) / len(usable), []
    for part in split(disturbance, _PARTS):
        own = sorted(filter(math.isfinite, part)) or [0]
        kept += [amount <= own[math.ceil(share * len(own)) - 1] for amount in part]
    return kept


def _prefer_idle_sibling(conditions: Conditions) -> list[float]:
    """If the core was ours alone for enough samples, rule out the rest: only those repeat from run to run."""
    steady = steady_wide(conditions)
    # A wider core is faster than the limit even when shared, so go by its own best too.
    near_best = min(_ALONE_CYCLES, _NEAR_BEST * max(sorted(steady)[:_FEWEST_ALONE], default=math.inf))
    for limit in min(idle_limit(steady) or math.inf, near_best), near_best:
        pairs = zip(conditions.disturbance, conditions.wide, strict=True)
        alone = [amount if amount <= _STEADY and wide <= limit else math.inf for amount, wide in pairs]
        if sum(map(math.isfinite, alone)) >= _FEWEST_ALONE:
            return alone
    return conditions.disturbance


def steady_wide(conditions: Conditions) -> list[float]:
    """The wide chain's cycles, where the clock beside it was read well."""
    pairs = zip(conditions.disturbance, conditions.wide, strict=True)
    return [wide for amount, wide in pairs if amount <= _STEADY and wide > 0]


def idle_limit(steady: Sequence[float]) -> float | None:
    """The wide chain's cycles above which a sibling is running.

    Where the design has no measured limit, the best that this machine has shown is its idle level, or above
    it. That does not hold between kinds of core.
    """
    processor = identify()
    limit = shared_wide_cycles(processor)
    if limit_is_measured(processor) or len(processor.core_types) > 1 or len(steady) < _FEWEST_ALONE:
        return limit
    return min(limit or math.inf, _ABOVE_IDLE * sorted(steady)[_FEWEST_ALONE - 1])


def shared_core(conditions: Conditions, kept: Sequence[bool]) -> bool | None:
    """Whether an SMT sibling ran beside most kept samples.

    None on a core of unknown width that showed no better level: it may have been shared throughout.
    """
    wide = [cycles for cycles, keep in zip(conditions.wide, kept, strict=True) if keep and cycles > 0]
    if not (wide and (limit := idle_limit(steady_wide(conditions)))):
        return None
    return median(wide) > limit or (False if shared_wide_cycles(identify()) else None)
