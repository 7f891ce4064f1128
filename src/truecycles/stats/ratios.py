"""The one estimator of ratios. It takes any amount that calls use up: time, cycles, bytes or instructions.

The ratio of totals is the truth but is noisy, and the ratio of typical calls is sharp but blind to rare
costs. The typical ratio stands in only where the totals show that it hides nothing.
"""

import math
from collections.abc import Sequence
from statistics import fmean, median
from typing import NamedTuple

from truecycles.stats.intervals import (
    Estimate,
    blocks_of,
    degrees_of,
    mean_shares,
    standard_error,
    student_t,
    trimmed_interval,
    trimmed_shares,
)

MOST_HIDDEN = 0.02
"""The share of the whole cost that the typical ratio may leave out."""
LUCKY_ERRORS = 6
"""On a shared core, luck in layout can favour one side for a whole run, by this many standard errors.
So a small gap between the ratios needs that much proof, and the interval leans towards the typical."""
UNSIZED = 0.1
"""A standard error past which a cost counts as seen, but not as measured."""


class Amounts(NamedTuple):
    """One side's turns in time order. Entry i of both sides is a pair."""

    totals: Sequence[float]
    calls: Sequence[float]
    typical: Sequence[float]
    """The amount for each call, in the part of the turn that ran warm."""

    @classmethod
    def of_calls(cls, amounts: Sequence[float]) -> "Amounts":
        return cls(amounts, [1] * len(amounts), amounts)

    @property
    def mean(self) -> float:
        return math.fsum(self.totals) / math.fsum(self.calls)


class Block(NamedTuple):
    """One independent observation: a stretch of a run, or a pair of processes."""

    before: float
    before_calls: float
    after: float
    after_calls: float
    typical: float | None
    """The median of its pairs' log ratios, if they have any."""

    def per_call(self) -> "Block":
        """So that it weighs as much as any other, however long it ran."""
        return Block(self.before / self.before_calls, 1, self.after / self.after_calls, 1, self.typical)


class Ratio(NamedTuple):
    value: float
    low: float
    high: float
    typical: float | None
    error: float
    """The standard error of the logarithm."""
    lumpy: bool
    """Whether rare costs cause most of that error."""


def block(before: Amounts, after: Amounts, pairs: Sequence[int] | None = None) -> Block:
    """Of these pairs, or of all."""
    pairs = pairs or range(len(before.totals))
    typical = ((before.typical[i], after.typical[i]) for i in pairs)
    logs = [math.log(new / old) for old, new in typical if old > 0 and new > 0]
    columns = before.totals, before.calls, after.totals, after.calls
    old, old_calls, new, new_calls = (math.fsum(column[i] for i in pairs) for column in columns)
    return Block(old, old_calls, new, new_calls, median(logs) if logs else None)


def blocks(before: Amounts, after: Amounts) -> list[Block]:
    return [block(before, after, pairs) for pairs in blocks_of(range(len(before.totals)))]


def estimate_ratio(observed: Sequence[Block], confidence: float, margin: float) -> Ratio | None:
    """After over before. None if a side used up nothing."""
    before, before_calls, after, after_calls, typicals = zip(*observed, strict=True)
    old, old_shares = mean_shares(before, before_calls)
    new, new_shares = mean_shares(after, after_calls)
    if min(old, new) <= 0:
        return None
    whole, logs = math.log(new / old), [log for log in typicals if log is not None]
    typical = median(logs) if logs else None
    if len(observed) < 2:
        return _ratio(Estimate(whole, whole, whole), typical, math.inf, lumpy=False)
    shares = [n / new - o / old for o, n in zip(old_shares, new_shares, strict=True)]
    error, t = standard_error(shares), student_t(confidence, degrees_of(before_calls))
    low, high, lumpy = whole - t * error, whole + t * error, True
    if len(logs) == len(observed):
        sharp, sharp_shares = trimmed_interval(logs, confidence), trimmed_shares(logs)
        gap, sharp_error = whole - sharp.value, standard_error(sharp_shares)
        gap_error = standard_error([a - b for a, b in zip(shares, sharp_shares, strict=True)])
        luck = max(t, LUCKY_ERRORS) * gap_error
        if sharp_error < error and abs(gap) <= min(luck, min(2 * margin, MOST_HIDDEN) - gap_error):
            return _ratio(sharp, sharp.value, sharp_error, lumpy=False)
        doubt = math.copysign(min(abs(gap), luck, MOST_HIDDEN / 2), gap)
        low, high, lumpy = min(low, low - doubt), max(high, high - doubt), error > 2 * sharp_error
    return _ratio(Estimate(whole, low, high), typical, error, lumpy=lumpy)


def difference(observed: Sequence[Block], confidence: float) -> Estimate:
    """After less before, for each call: for amounts too small to divide by. It takes two blocks or more."""
    gaps = [each.after / each.after_calls - each.before / each.before_calls for each in observed]
    centre = fmean(gaps)
    half = student_t(confidence, len(gaps) - 1) * standard_error([(g - centre) / len(gaps) for g in gaps])
    return Estimate(centre, centre - half, centre + half)


def bounded_exp(log: float) -> float:
    """Within what a saved file may hold."""
    return math.exp(max(-60.0, min(log, 60.0)))


def _ratio(logs: Estimate, typical: float | None, error: float, *, lumpy: bool) -> Ratio:
    value, low, high = map(bounded_exp, logs)
    return Ratio(value, low, high, None if typical is None else bounded_exp(typical), error, lumpy)
