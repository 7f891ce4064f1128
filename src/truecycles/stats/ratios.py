"""The one estimator of ratios, for any amount that calls use up: time, cycles or bytes.

The ratio of totals is the truth, and two things disturb it. An odd process moves its typical call and its
mean together, so it is pulled back to the others. A rare cost moves only the mean, so it stays in.
"""

import math
from collections.abc import Sequence
from statistics import fmean, median
from typing import NamedTuple

from truecycles.stats.intervals import Estimate, degrees_of, mean_shares, standard_error, student_t

_ODD_SHARE = 0.2
"""This share of the observations, at each end, may come from odd processes."""
_FAR_OUT = 3
"""An odd process is at least this many median deviations from the rest."""
BORROWED_DEGREES = 3
"""The spread that is usual in a suite is worth this many more observations."""
_MOST_HIDDEN = 0.02
"""The typical ratio is given as the estimate only if it is this close to the ratio of totals."""


class Observation(NamedTuple):
    """Holds what the mean call used up on each side, in one pair of processes or one part of a run."""

    before: float
    after: float
    typical: float | None = None
    """The logarithm of the median call's ratio, if there were enough calls to tell it from the mean's."""
    weight: float = 1
    """How long it was measured for, in any unit that all observations share."""
    doubt: float = 0
    """The logarithm of a factor by which the true ratio may differ from what these figures show."""

    @classmethod
    def of_process(cls, before: float, after: float) -> "Observation":
        """Make an observation of something that happens once in a process, and so has no rare costs."""
        return cls(before, after, math.log(after / before) if min(before, after) > 0 else None)


class Ratio(NamedTuple):
    """Holds the candidate's amount over the baseline's, with an interval."""

    value: float
    low: float
    high: float
    typical: float | None
    """The ratio of the median calls, which leaves out rare costs."""
    error: float
    """The standard error of the ratio's logarithm."""


def estimate_ratio(observed: Sequence[Observation], chance: float, usual_spread: float = 0) -> Ratio | None:
    """Estimate after over before, or return None if a side used up nothing.

    The truth lies beyond each end of the interval with the probability `chance`. `usual_spread` is the
    standard deviation of one observation among the other benchmarks of a suite, if there are any.
    """
    weights, pulls = [each.weight for each in observed], _pulls(observed, usual_spread)
    before, before_shares = mean_shares([each.before * each.weight for each in observed], weights)
    after, after_shares = mean_shares(
        [each.after * each.weight * math.exp(pull) for each, pull in zip(observed, pulls, strict=True)],
        weights,
    )
    if min(before, after) <= 0:
        return None
    whole, typicals = math.log(after / before), _typicals(observed)
    typical = bounded_exp(median(typicals)) if typicals else None
    if len(observed) < 2:
        return Ratio(bounded_exp(whole), bounded_exp(whole), bounded_exp(whole), typical, math.inf)

    # Observations that were pulled back look more alike than they are. Dixon and Tukey's rule undoes that.
    count, kept = len(observed), pulls.count(0)
    shares = [new / after - old / before for old, new in zip(before_shares, after_shares, strict=True)]
    error = standard_error(shares) * (count - 1) / (kept - 1)
    degrees = max(round(degrees_of(weights) * (kept - 1) / (count - 1)), 1)
    half = _half_width(error, degrees, chance, usual_spread / math.sqrt(count))

    # Where the totals show no more than their own noise, the typical calls give the sharper estimate.
    value = whole
    if typicals:
        sharp = fmean(ordinary := _winsorized(typicals, usual_spread))
        sharp_error = standard_error([(each - sharp) / count for each in ordinary])
        if sharp_error < error and abs(sharp - whole) < min(2 * error, half, _MOST_HIDDEN):
            value = sharp
    doubt = fmean(each.doubt for each in observed)
    low, high = whole - half + min(doubt, 0), whole + half + max(doubt, 0)
    return Ratio(bounded_exp(value), bounded_exp(low), bounded_exp(high), typical, error)


def spread_of(observed: Sequence[Observation]) -> float | None:
    """Return the standard deviation of one observation's log ratio, or None if there is no ratio."""
    ratio = estimate_ratio(observed, 0.25) if len(observed) > 1 else None
    return ratio.error * math.sqrt(len(observed)) if ratio else None


def difference(observed: Sequence[Observation], chance: float) -> Estimate:
    """Estimate after less before from two observations or more, for amounts too small to divide by."""
    gaps = [each.after - each.before for each in observed]
    centre = fmean(gaps)
    error = standard_error([(gap - centre) / len(gaps) for gap in gaps])
    half = student_t(1 - 2 * chance, len(gaps) - 1) * error
    return Estimate(centre, centre - half, centre + half)


def bounded_exp(log: float) -> float:
    """Return the exponential, kept within what a saved file may hold."""
    return math.exp(max(-60.0, min(log, 60.0)))


def _half_width(error: float, degrees: int, chance: float, usual_error: float) -> float:
    """Return half of the interval, which borrows from the suite only for a benchmark as quiet as the rest.

    A few observations can agree by luck, so the error is never taken to be less than the suite's usual one.
    """
    own = student_t(1 - 2 * chance, degrees) * max(error, usual_error / 2)
    if not 0 < error < 1.5 * usual_error:
        return own
    return min(own, student_t(1 - 2 * chance, degrees + BORROWED_DEGREES) * max(error, usual_error))


def _pulls(observed: Sequence[Observation], usual_spread: float) -> list[float]:
    """Return, for each observation, the logarithm of the factor that pulls an odd process back.

    An observation is pulled only as far as both its typical ratio and its ratio of means stand out.
    """
    typicals = _typicals(observed)
    if not typicals or min(min(each.before, each.after) for each in observed) <= 0:
        return [0.0] * len(observed)
    wholes = [math.log(each.after / each.before) for each in observed]
    centre = median(wholes)
    return [
        median([0.0, inside - typical, centre - whole])
        for typical, inside, whole in zip(typicals, _winsorized(typicals, usual_spread), wholes, strict=True)
    ]


def _typicals(observed: Sequence[Observation]) -> list[float]:
    """Return every observation's typical ratio, or nothing if one of them lacks it."""
    typicals = [each.typical for each in observed if each.typical is not None]
    return typicals if len(typicals) == len(observed) else []


def _winsorized(values: Sequence[float], usual_spread: float) -> list[float]:
    """Return the values, with the few that lie far out moved in to where ordinary ones end."""
    ordered, cut, centre = sorted(values), int(_ODD_SHARE * len(values)), median(values)
    reach = _FAR_OUT * max(median(abs(value - centre) for value in values), usual_spread / 2)
    low, high = min(ordered[cut], centre - reach), max(ordered[-1 - cut], centre + reach)
    return [min(max(value, low), high) for value in values]
