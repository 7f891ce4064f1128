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
    parts: Sequence[float] = ()
    """The logarithm of the ratio in each of a few equal parts of the measuring, if it had enough calls."""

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


class _Error(NamedTuple):
    """Holds a standard error, with the degrees of freedom that it was estimated from."""

    size: float
    degrees: float

    def reach(self, chance: float) -> float:
        """Return half of Student's interval."""
        return student_t(1 - 2 * chance, max(round(self.degrees), 1)) * self.size


class _Summary(NamedTuple):
    """Holds what two observations or more show. Ratios are logarithms here."""

    whole: float
    error: _Error
    typical: float
    """The mean of the typical ratios, with odd ones pulled back. Without typical ratios it is the whole."""
    luck: _Error
    """The error of `typical`, which comes from the luck of each process."""
    noise: _Error | None
    """What interrupts and rare costs add to that, judging by the parts of each observation."""


def estimate_ratio(observed: Sequence[Observation], chance: float, usual_spread: float = 0) -> Ratio | None:
    """Estimate after over before, or return None if a side used up nothing.

    The truth lies beyond each end of the interval with the probability `chance`. `usual_spread` is what
    `spread_of` gives for the other benchmarks of a suite, if there are any.
    """
    if min(fmean(each.before for each in observed), fmean(each.after for each in observed)) <= 0:
        return None
    typical = bounded_exp(median(typicals)) if (typicals := _typicals(observed)) else None
    if len(observed) < 2:
        only = bounded_exp(math.log(observed[0].after / observed[0].before))
        return Ratio(only, only, only, typical, math.inf)
    if not (found := _summary(observed, usual_spread)):
        return None
    half, error = _half_width(found, chance, usual_spread / math.sqrt(len(observed))), found.error.size
    # Where the totals show no more than their own noise, the typical calls give the sharper estimate.
    agree = abs(found.typical - found.whole) < min(2 * error, half, _MOST_HIDDEN)
    value = found.typical if agree and found.luck.size < error else found.whole
    doubt = fmean(each.doubt for each in observed)
    low, high = found.whole - half + min(doubt, 0), found.whole + half + max(doubt, 0)
    return Ratio(bounded_exp(value), bounded_exp(low), bounded_exp(high), typical, error)


def spread_of(observed: Sequence[Observation]) -> float | None:
    """Return the standard deviation that luck gives one observation. Without `parts`, noise counts too."""
    if len(observed) < 2 or not (found := _summary(observed, 0)):
        return None
    return (found.luck if found.noise else found.error).size * math.sqrt(len(observed))


def difference(observed: Sequence[Observation], chance: float) -> Estimate:
    """Estimate after less before from two observations or more, for amounts too small to divide by."""
    gaps = [each.after - each.before for each in observed]
    centre, half = fmean(gaps), _Error(_error_of_mean(gaps), len(gaps) - 1).reach(chance)
    return Estimate(centre, centre - half, centre + half)


def bounded_exp(log: float) -> float:
    """Return the exponential, kept within what a saved file may hold."""
    return math.exp(max(-60.0, min(log, 60.0)))


def _summary(observed: Sequence[Observation], usual_spread: float) -> _Summary | None:
    """Pull odd processes back, and work out the ratio of totals and its errors."""
    count, weights, pulls = len(observed), [each.weight for each in observed], _pulls(observed, usual_spread)
    before, before_shares = mean_shares([each.before * each.weight for each in observed], weights)
    after, after_shares = mean_shares(
        [each.after * each.weight * math.exp(pull) for each, pull in zip(observed, pulls, strict=True)],
        weights,
    )
    if min(before, after) <= 0:
        return None
    shares = [new / after - old / before for old, new in zip(before_shares, after_shares, strict=True)]
    whole, error = math.log(after / before), _Error(standard_error(shares), degrees_of(weights))
    if not (typicals := _typicals(observed)):
        return _Summary(whole, error, whole, error, None)

    # Typical ratios that were pulled back look more alike than they are. Dixon and Tukey's rule undoes that.
    typical = fmean(ordinary := _winsorized(typicals, usual_spread))
    seen, widening = _error_of_mean(ordinary), (count - 1) / (pulls.count(0) - 1)
    luck = _Error(widening * seen, error.degrees / widening)
    size = math.sqrt(error.size**2 + luck.size**2 - seen**2)
    from_luck = min(luck.size / size, 1) ** 2 if size else 1
    error = _Error(size, error.degrees / (1 + (widening - 1) * from_luck))
    return _Summary(whole, error, typical, luck, _noise(observed))


def _noise(observed: Sequence[Observation]) -> _Error | None:
    """Return the error that the scatter within each observation gives their mean, if all have parts."""
    if not all(each.parts for each in observed):
        return None
    weights = [each.weight for each in observed]
    size = math.hypot(*(each.weight * _error_of_mean(each.parts) for each in observed)) / math.fsum(weights)
    return _Error(size, (degrees_of(weights) + 1) * (len(observed[0].parts) - 1))


def _half_width(found: _Summary, chance: float, usual_error: float) -> float:
    """Return half of the interval.

    A few observations say little about their spread, but their parts show the noise well. So where luck
    and noise explain the spread, each gets its own factor, as in Banerjee's interval.
    """
    if not found.noise:
        return _reach_in_suite(found.error, chance, usual_error)
    expected = math.hypot(found.noise.size, max(found.luck.size, usual_error))
    own = found.error._replace(size=max(found.error.size, expected / 2)).reach(chance)
    if found.error.size > expected * (1 + found.error.degrees**-0.5):
        return own
    return min(own, math.hypot(found.noise.reach(chance), _reach_in_suite(found.luck, chance, usual_error)))


def _reach_in_suite(error: _Error, chance: float, usual_error: float) -> float:
    """Return half of an interval that borrows from the suite only for a benchmark as quiet as the rest.

    A few observations can agree by luck, so the error is never taken to be far less than the usual one.
    """
    own = error._replace(size=max(error.size, usual_error / 2)).reach(chance)
    if not 0 < error.size < 1.5 * usual_error:
        return own
    return min(own, _Error(max(error.size, usual_error), error.degrees + BORROWED_DEGREES).reach(chance))


def _error_of_mean(values: Sequence[float]) -> float:
    centre = fmean(values)
    return standard_error([(value - centre) / len(values) for value in values])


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
