"""Which rounds and samples count towards the figures. Only the probes choose, never the target's cost."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from truecycles.counters.clock.probe import limit_is_measured, shared_wide_cycles
from truecycles.cpu import identify
from truecycles.sampling.estimation import STEADY
from truecycles.sampling.samples import Sibling
from truecycles.stats.intervals import BLOCKS, ENOUGH, split

_QUIET = 0.002
"""A sample is undisturbed when all four of its chains ran this close to the best nearby."""
_HARDLY_SHARED = 0.03
_ABOVE_IDLE = 1.07
"""The measured limits of Ice Lake and Zen 3 lie 4% to 7% above their idle levels."""


class Rounds(NamedTuple):
    idle: list[bool] | None = None
    """Those that give the figures, or None if all do."""
    shared: bool | None = None
    """Whether that includes a shared core. None where it may have been shared throughout, unseen."""


def choose_rounds(targets: Sequence[Sequence[Sibling]]) -> Rounds:
    """For targets that took turns: the rounds in which all had the core alone, if there are enough."""
    every = [each for own in targets for each in own if each.wide > 0]
    if not (every and (limit := idle_limit(every))):
        return Rounds()
    alone = False if shared_wide_cycles(identify()) else None
    # An interrupt in the probe looks like a sibling.
    if sum(each.wide > limit for each in every) <= min(1 + _HARDLY_SHARED * len(every), len(every) / 3):
        return Rounds(None, alone)
    rounds = list(zip(*targets, strict=True))
    # A sibling that comes and goes between rounds does so between the probes too.
    calm = [True, *(all(each.wide <= limit for each in own) for own in rounds), True]
    idle = [
        calm[at] and calm[at + 2] and all(is_idle(each, limit) for each in own)
        for at, own in enumerate(rounds)
    ]
    enough = sum(idle) >= min(2 * ENOUGH, max(BLOCKS, len(idle) / 2))
    return Rounds(idle, alone) if enough else Rounds(None, True)


def is_idle(sibling: Sibling, limit: float) -> bool:
    return sibling.steady and 0 < sibling.wide <= limit


def idle_limit(siblings: Sequence[Sibling]) -> float | None:
    """The wide chain's cycles above which a sibling is running.

    Where the design has no measured limit, the best that this machine has shown is its idle level, or above
    it. That does not hold between kinds of core.
    """
    processor, steady = identify(), [each.wide for each in siblings if each.steady and each.wide > 0]
    limit = shared_wide_cycles(processor)
    if limit_is_measured(processor) or len(processor.core_types) > 1 or len(steady) < BLOCKS:
        return limit
    return min(limit or math.inf, _ABOVE_IDLE * sorted(steady)[BLOCKS - 1])


def quietest(disturbance: Sequence[float], rounds: Sequence[bool] | None) -> list[bool]:
    """Which samples of those rounds give the median."""
    if rounds:
        own = [amount if idle else math.inf for amount, idle in zip(disturbance, rounds, strict=True)]
        disturbance = own if any(map(math.isfinite, own)) else disturbance
    usable = sorted(filter(math.isfinite, disturbance)) or [math.inf]
    fewest = min(len(usable), max(ENOUGH, len(usable) // (2 * BLOCKS)))
    limit = max(_QUIET, usable[fewest - 1])
    if limit > STEADY or len(usable) < ENOUGH * 2:
        return [amount <= limit for amount in disturbance]
    # Quiet moments come in clusters, which would stand for only a few of the layouts that the code had.
    share, kept = sum(amount <= limit for amount in usable) / len(usable), []
    for part in split(disturbance, 2 * BLOCKS):
        ranked = sorted((amount, at) for at, amount in enumerate(part) if math.isfinite(amount))
        chosen = {at for _, at in ranked[: math.ceil(share * len(ranked))]}
        kept += [at in chosen for at in range(len(part))]
    return kept
