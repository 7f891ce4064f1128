"""Which samples ran undisturbed, and so count towards a result's statistics."""

import math
from collections.abc import Sequence
from statistics import median

from truecycles.counters.clock.probe import shared_wide_cycles
from truecycles.cpu import identify
from truecycles.sampling.estimation import Conditions

_QUIET = 0.002
"""A sample is undisturbed when all four of its chains ran this close to the best nearby."""

_FEWEST_KEPT = 30
_SMALLEST_SHARE_KEPT = 0.05
_FEWEST_ALONE = 12
_ALONE_CYCLES = 6.6
"""The most that the wide chain takes on an idle core that is four or more wide."""
_NEAR_BEST = 1.15
_STEADY = 0.01


def quietest(conditions: Conditions) -> list[bool]:
    """Which samples to keep, going by the probes alone."""
    disturbance = _prefer_idle_sibling(conditions)
    usable = sorted(filter(math.isfinite, disturbance)) or [math.inf]
    fewest = min(len(usable), max(_FEWEST_KEPT, round(_SMALLEST_SHARE_KEPT * len(usable))))
    limit = max(_QUIET, usable[fewest - 1])
    return [amount <= limit for amount in disturbance]


def _prefer_idle_sibling(conditions: Conditions) -> list[float]:
    """If the core was ours alone for enough samples, rule out the rest: only those repeat from run to run."""
    pairs = list(zip(conditions.disturbance, conditions.wide, strict=True))
    best = sorted(wide for amount, wide in pairs if amount <= _STEADY and wide > 0)[:_FEWEST_ALONE]
    # A wider core is faster than the limit even when shared, so go by its own best too.
    limit = min(_ALONE_CYCLES, _NEAR_BEST * max(best, default=math.inf))
    alone = [amount if amount <= _STEADY and wide <= limit else math.inf for amount, wide in pairs]
    return alone if sum(map(math.isfinite, alone)) >= _FEWEST_ALONE else conditions.disturbance


def shared_core(conditions: Conditions, kept: Sequence[bool]) -> bool | None:
    """Whether an SMT sibling ran beside most kept samples. None on a core that may simply be narrow."""
    wide = [cycles for cycles, keep in zip(conditions.wide, kept, strict=True) if keep and cycles > 0]
    limit = shared_wide_cycles(identify())
    return median(wide) > limit if wide and limit else None
