"""When a run has seen enough."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from truecycles.stats.intervals import trimmed_interval
from truecycles.stats.ratios import Amounts, blocks
from truecycles.stats.verdicts import judge

LOOKS = (0.5, 0.8, 1.5, 3.0)
"""The seconds at which a comparison with no budget may stop."""
_EARLY_ERROR = 0.01
"""Each early look's part of the 5% chance that the interval misses. The last look has the rest."""
FEWEST_CHECKS = 4
TURNS_MAY_COST = 0.1
"""How far a target's cost in turns may lie from that in its own stretches."""
TURNS_MAY_SKEW = 0.02
"""Likewise for a ratio near 1. A large change may be off by a tenth of itself, up to 5%."""
WANTED_CALLS = 1000
"""A cost that comes once in this many calls is looked for, if there is time for a third of them."""
DOUBTFUL_SHARE = 0.1
FEWEST_ROUNDS = 6


@dataclass(frozen=True, kw_only=True)
class Schedule:
    looks: Sequence[float]
    """The seconds at which the run may stop, and at the last must."""
    room: float
    """The seconds for which turns are planned."""
    rivals: bool = False
    """Whether the targets are to be judged against the first."""
    checked: bool = False
    margin: float | None = None
    """With one, the run also goes on for want of a verdict."""
    turn: float = 0
    """The least seconds in a batch."""
    bare: bool = False
    """Whether a turn is one batch with no lead, and the code stays where it is. For runs in many processes,
    each of which has its own layout."""

    @classmethod
    def for_rivals(cls, budget: float | None, margin: float | None) -> "Schedule":
        looks = LOOKS if budget is None else (budget,)
        return cls(looks=looks, room=looks[-1], rivals=True, checked=True, margin=margin)

    def confidence(self, look: int) -> float:
        early = len(self.looks) - 1
        return 1 - _EARLY_ERROR if look < early else 0.95 + early * _EARLY_ERROR

    def has_fewest(self, rounds: int, elapsed: float) -> bool:
        """A slow target overruns its time for the few samples that an interval needs."""
        overrun = elapsed >= self.looks[-1] + self.looks[0]
        return rounds >= FEWEST_ROUNDS or (overrun and rounds >= (2 if elapsed >= 2 else 3))


def allowed_skew(log_ratio: float) -> float:
    return min(max(abs(log_ratio) / 10, TURNS_MAY_SKEW), TURNS_MAY_COST / 2)


def checks_differ(
    checks: Sequence[Sequence[float]],
    costs: Sequence[float],
    confidence: float,
    least: float,
    ratios_only: bool,
) -> float:
    """By how many times what is allowed, or 0 unless they differ by more than that, and than `least`.

    `checks` has, for each target, the logs of its cost in turns over its cost in a stretch of its own.
    """
    if len(checks[0]) < FEWEST_CHECKS:
        return 0
    limits = [] if ratios_only else [(logs, TURNS_MAY_COST) for logs in checks]
    for logs, cost in zip(checks[1:], costs[1:], strict=True):
        allowed = allowed_skew(math.log(cost / costs[0]))
        limits.append(([own - first for own, first in zip(logs, checks[0], strict=True)], allowed))
    worst = 0.0
    for logs, allowed in limits:
        value, low, high = trimmed_interval(logs, confidence)
        if abs(value) > max(allowed, least) and not low <= 0 <= high:
            worst = max(worst, abs(value) / allowed if allowed else math.inf)
    return worst


def is_settled(
    series: Sequence[Amounts],
    schedule: Schedule,
    confidence: float,
    *,
    sized: float,
    floors: Sequence[float],
    doubts: Sequence[float],
    headroom: float,
) -> bool:
    """Whether every ratio is sized and judged, and nothing hints at a cost that was missed.

    `sized` is the largest standard error that will do.
    `doubts` are the shares of each target's total that one rare cost more or less would make up.
    `headroom` is the time left, over the time that the samples took.
    """
    calls = min(sum(each.calls) for each in series)
    if (
        len(series[0].totals) < FEWEST_ROUNDS
        or WANTED_CALLS / 3 / (1 + headroom) <= calls < WANTED_CALLS
        or max(doubts, default=0) > DOUBTFUL_SHARE
    ):
        return False
    margin = 0.01 if schedule.margin is None else schedule.margin
    for candidate, floor in zip(series[1:], floors[1:], strict=True):
        ratio, verdict = judge(blocks(series[0], candidate), margin, confidence, (floors[0], floor))
        undecided = verdict == "inconclusive" and schedule.margin is not None
        if ratio and (undecided or ratio.error > sized):
            return False
    return True
