"""Medians and means with intervals that hold when neighbouring samples are alike, as timings are."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple, TypeVar

from truecycles.results.records import Stat

T = TypeVar("T")

BLOCKS = 10
"""A run is cut into this many stretches, and each counts as one observation."""
FEWEST = 3
"""It takes this many values for a median to differ from the mean, and so to withstand an odd one."""
ENOUGH = FEWEST * BLOCKS
"""With this many values, each stretch has a median of its own."""


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def summarize(values: Sequence[float], mean: Estimate | None = None, largest: float = 0) -> Stat:
    """Describe values that are in time order and not negative. `mean` and `largest` may cover more calls."""
    middle, low, high = median_interval(values)
    centre, *ends = (max(each, 0.0) for each in mean or mean_interval(values, [1] * len(values)))
    return Stat(
        middle, max(low, 0.0), high, min(*values, centre), max(*values, centre, largest), centre, *ends
    )


def mean_interval(totals: Sequence[float], calls: Sequence[float]) -> Estimate:
    """The amount for each call, from totals in time order."""
    totals, calls = ([math.fsum(part) for part in blocks_of(column)] for column in (totals, calls))
    mean, shares = mean_shares(totals, calls)
    half = student_t(0.95, degrees_of(calls)) * standard_error(shares) if len(shares) > 1 else 0
    return Estimate(mean, mean - half, mean + half)


def mean_shares(totals: Sequence[float], calls: Sequence[float]) -> tuple[float, list[float]]:
    """The amount for each call, and each observation's share in its error, by the jackknife."""
    count, scale = math.fsum(calls), 1 - 1 / len(calls)
    mean = math.fsum(totals) / count
    pairs = zip(totals, calls, strict=True)
    return mean, [scale * (total - mean * made) / ((count - made) or 1) for total, made in pairs]


def degrees_of(weights: Sequence[float]) -> int:
    """Degrees of freedom, which are fewer where a few observations have most of the weight."""
    return max(1, round(math.fsum(weights) ** 2 / math.fsum(weight**2 for weight in weights)) - 1)


def standard_error(shares: Sequence[float]) -> float:
    """From the shares of two or more independent observations in an estimate's error."""
    return math.hypot(*shares) * math.sqrt(len(shares) / (len(shares) - 1))


def median_interval(values: Sequence[float], confidence: float = 0.95) -> Estimate:
    """The median of values in time order, with an interval from how much it varies between stretches."""
    middle = median(values)
    if len(values) < 2:
        return Estimate(middle, middle, middle)
    if len(values) >= ENOUGH:
        return spread_interval(middle, [median(block) for block in split(values, BLOCKS)], confidence)
    rank = sign_test_rank(len(values), confidence)
    if rank:
        ordered = sorted(values)
        return Estimate(middle, ordered[rank - 1], ordered[-rank])
    return spread_interval(middle, values, confidence)


def spread_interval(centre: float, observations: Sequence[float], confidence: float = 0.95) -> Estimate:
    """Student's interval for two or more independent observations, stretched to include `centre`."""
    count, mean = len(observations), fmean(observations)
    half = student_t(confidence, count - 1) * math.sqrt(_variance(observations) / count)
    return Estimate(centre, min(centre, mean) - half, max(centre, mean) + half)


def process_interval(centre: float, observations: Sequence[float]) -> Estimate:
    """For the figures of separate processes, which fall in clusters, by layout and by neighbour.

    Student's interval is too short for those, so it also reaches the sign test's, which assumes no shape.
    """
    _, low, high = spread_interval(centre, observations)
    ordered, rank = sorted(observations), max(sign_test_rank(len(observations), 0.95), 1)
    return Estimate(centre, min(low, ordered[rank - 1]), max(high, ordered[-rank]))


def blocks_of(values: Sequence[T]) -> list[Sequence[T]]:
    """Stretches that count as independent. Few values come from long turns, and each stands alone."""
    return split(values, BLOCKS if len(values) >= ENOUGH else len(values))


def split(values: Sequence[T], parts: int) -> list[Sequence[T]]:
    """Consecutive stretches of nearly equal length."""
    edges = [len(values) * part // parts for part in range(parts + 1)]
    return [values[start:end] for start, end in pairwise(edges)]


def quantile(values: Sequence[float], q: float) -> float:
    """Interpolates between neighbouring ranks."""
    ordered = sorted(values)
    rank, fraction = divmod(q * (len(ordered) - 1), 1)
    below = ordered[int(rank)]
    return below + fraction * (ordered[int(rank) + 1] - below) if fraction else below


@cache
def sign_test_rank(count: int, confidence: float) -> int:
    """The largest k for which the k-th smallest and k-th largest bound the median; 0 if none does."""
    allowed = (1 - confidence) / 2
    outcomes, rank = 0, 0
    while (outcomes := outcomes + math.comb(count, rank)) / 2**count <= allowed:
        rank += 1
    return rank


@cache
def student_t(confidence: float, degrees: int) -> float:
    """The t that a Student variable stays within, either way, with this probability."""
    low, high = 0.0, math.pi / 2
    for _ in range(52):
        angle = (low + high) / 2
        if _within(angle, degrees) < confidence:
            low = angle
        else:
            high = angle
    return math.sqrt(degrees) * math.tan(high)


def _variance(values: Sequence[float]) -> float:
    mean = fmean(values)
    return math.fsum([(value - mean) ** 2 for value in values]) / (len(values) - 1)


def _within(angle: float, degrees: int) -> float:
    """P(|t| < sqrt(degrees) × tan(angle)), which is a finite series for whole degrees of freedom."""
    odd, cosine = degrees % 2, math.cos(angle)
    term, total = cosine if odd else 1.0, 0.0
    for power in range(odd, degrees - 1, 2):
        total += term
        term *= cosine * cosine * (power + 1) / (power + 2)
    total *= math.sin(angle)
    return (angle + total) * 2 / math.pi if odd else total
