"""The one estimator of ratios. It takes any amount that calls use up: time, cycles, bytes or instructions.

The ratio of totals is the truth but is noisy, and the ratio of typical calls is sharp but blind to rare
costs. The typical ratio stands in where the totals don't contradict it, and its interval then reaches as far
as the rare costs that they leave room for.
"""

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate, compress
from math import fsum
from statistics import fmean, median
from typing import NamedTuple

from truecycles.stats.intervals import (
    Estimate,
    blocks_of,
    degrees_of,
    mean_shares,
    split,
    standard_error,
    student_t,
    trimmed_interval,
    trimmed_shares,
)

MOST_HIDDEN = 0.02
"""The share of the whole cost that the typical ratio may leave out."""
STANDS_OUT = 3
"""A neighbour on the core slows a call by less than this factor."""
_NEARBY = 4
"""That many turns on either side show the speed that a turn met."""
_ALIKE_WHEN_SHARED = 0.005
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
        return fsum(self.totals) / fsum(self.calls)

    def excesses(self) -> list[float]:
        """The part of each total that no neighbour explains."""
        most = STANDS_OUT * median(self.typical)
        return [max(total - most * calls, 0) for total, calls in zip(self.totals, self.calls, strict=True)]

    def in_rounds(self, chosen: Sequence[bool] | None) -> "Amounts":
        """The whole cost at the speed of the chosen rounds, which share the rare costs of all."""
        if not (typical := list(compress(self.typical, chosen or ()))):
            return self
        levels = [
            median(self.typical[max(at - _NEARBY, 0) : at + _NEARBY + 1]) for at in range(len(self.calls))
        ]
        if min(*levels, usual := median(typical)) <= 0:
            return self
        sizes, ordinary, rare = sorted(self.calls), [], []
        shorter = list(accumulate(sizes))
        for total, calls, own, level in zip(*self, levels, strict=True):
            # A batch and a lead as long have an excess only once the batch is that much dearer.
            ordinary.append(
                min(own, level * (STANDS_OUT if own * calls < 1.01 * total else 2 * STANDS_OUT - 1))
            )
            excess = max(total / level - STANDS_OUT * calls, 0)
            # One of this size shows only in short enough turns, and stands for those in the rest.
            shown = shorter[bisect_right(sizes, calls + excess / (STANDS_OUT - 1)) - 1]
            rare.append(excess * usual * shorter[-1] / shown)
        each, kept = shorter[-1] / len(typical), compress(ordinary, chosen or ())
        totals = [own * each + fsum(more) for own, more in zip(kept, split(rare, len(typical)), strict=True)]
        return Amounts(totals, [each] * len(totals), typical)


def for_ratios(series: Sequence[Amounts], idle: Sequence[bool] | None) -> list[Amounts]:
    """The idle rounds, unless the rest have the same typical ratios: more rounds show a rare cost sooner."""
    kinds = [[own == kind for own in idle or ()] for kind in (True, False)]
    for candidate in series[1:] if all(map(any, kinds)) else ():
        alone, shared = (
            _typical_log(compress(series[0].typical, kind), compress(candidate.typical, kind))
            for kind in kinds
        )
        if alone is None or shared is None or abs(alone - shared) > _ALIKE_WHEN_SHARED:
            chosen = [each.in_rounds(idle) for each in series]
            # One that costs nothing keeps every round, and then so must its rivals.
            return chosen if len({len(each.calls) for each in chosen}) == 1 else list(series)
    return list(series)


class Block(NamedTuple):
    """One independent observation: a stretch of a run, or a pair of processes."""

    before: float
    before_calls: float
    after: float
    after_calls: float
    typical: float | None
    """The median of its pairs' log ratios, if they have any."""


class Ratio(NamedTuple):
    value: float
    low: float
    high: float
    typical: float | None
    error: float
    """The standard error of the logarithm."""


def blocks(before: Amounts, after: Amounts) -> list[Block]:
    columns = (blocks_of(column[: len(before.totals)]) for column in (*before, *after))
    return [
        Block(fsum(old), fsum(old_calls), fsum(new), fsum(new_calls), _typical_log(old_typical, new_typical))
        for old, old_calls, old_typical, new, new_calls, new_typical in zip(*columns, strict=True)
    ]


def _typical_log(before: Iterable[float], after: Iterable[float]) -> float | None:
    logs = [math.log(new / old) for old, new in zip(before, after, strict=True) if old > 0 and new > 0]
    return median(logs) if logs else None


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
        return _ratio(Estimate(whole, whole, whole), typical, math.inf)
    error = standard_error([n / new - o / old for o, n in zip(old_shares, new_shares, strict=True)])
    half = student_t(confidence, degrees_of(before_calls)) * error
    found = Estimate(whole, whole - half, whole + half)
    if len(logs) < len(observed) or min(*before, *after) <= 0:
        return _ratio(found, typical, error)
    totals = [math.log(each.after / each.after_calls / each.before * each.before_calls) for each in observed]
    sharp, sharp_error = trimmed_interval(logs, confidence), standard_error(trimmed_shares(logs))
    recurring = trimmed_interval(totals)  # without the odd stall of the machine
    gap = trimmed_interval([total - log for total, log in zip(totals, logs, strict=True)], confidence)
    hidden = max(abs(whole - sharp.value), 2 * abs(whole - recurring.value))
    agree = sharp_error < error and gap.low <= 0 <= gap.high
    if agree and hidden <= min(2 * margin, MOST_HIDDEN):
        found = Estimate(sharp.value, min(sharp.low, recurring.low), max(sharp.high, recurring.high))
        return _ratio(_signed(found, sharp, recurring.value), sharp.value, sharp_error)
    if abs(whole) > abs(sharp.value):
        found = _signed(found, sharp, whole)
    if agree and abs(whole - sharp.value) < min(half, UNSIZED / 2):  # stalls, most likely
        found = Estimate(sharp.value, min(found.low, sharp.low), max(found.high, sharp.high))
    return _ratio(found, typical, error)


def _signed(found: Estimate, sharp: Estimate, totals: float) -> Estimate:
    """Where the typical calls clearly differ and the totals agree, noise in those can't undo the change."""
    low, high = min(sharp.low, totals), max(sharp.high, totals)
    return Estimate(
        found.value,
        max(found.low, low) if low > 0 else found.low,
        min(found.high, high) if high < 0 else found.high,
    )


def difference(observed: Sequence[Block], confidence: float) -> Estimate:
    """After less before, for each call: for amounts too small to divide by. It takes two blocks or more."""
    gaps = [each.after / each.after_calls - each.before / each.before_calls for each in observed]
    centre = fmean(gaps)
    half = student_t(confidence, len(gaps) - 1) * standard_error([(g - centre) / len(gaps) for g in gaps])
    return Estimate(centre, centre - half, centre + half)


def bounded_exp(log: float) -> float:
    """Within what a saved file may hold."""
    return math.exp(max(-60.0, min(log, 60.0)))


def _ratio(logs: Estimate, typical: float | None, error: float) -> Ratio:
    value, low, high = map(bounded_exp, logs)
    return Ratio(value, low, high, None if typical is None else bounded_exp(typical), error)
