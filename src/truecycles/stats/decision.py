"""The one decision rule: when to look at the observations, and what they then allow us to say.

Every look is another chance to be wrong. So the looks come at counts that are fixed beforehand, and they
divide the chance of an error between them. That keeps two promises however long a run goes on:

- a slowdown of just the threshold passes at most once in 40 runs;
- unchanged code gets any false alarm in at most one run of 20, whatever the number of benchmarks.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from statistics import fmean, median
from typing import Literal, NamedTuple

from truecycles.results.records import Change, Verdict
from truecycles.stats.ratios import BORROWED_DEGREES, Observation, Ratio, difference, estimate_ratio

Outcome = Literal["regression", "pass", "inconclusive"]

MISS = 0.025
"""The chance that the truth lies beyond one end of an interval, over all the looks."""
_GROWTH = 1.3
"""Each look has about this many times as many observations as the one before."""


class Rule(NamedTuple):
    """Says at which counts of observations a run may stop. With equal counts there is just one look."""

    fewest: int
    most: int

    def chance(self, count: int) -> float:
        """Return this look's part of `MISS`. Most runs end at an early look, so those get the most."""
        looks = _looks(self)
        number = min(bisect_left(looks, count), len(looks) - 1) + 1
        return MISS / number / math.fsum(1 / each for each in range(1, len(looks) + 1))

    def wanted(self, count: int, *, settled: bool) -> int:
        """Return how many more observations lead to the next look, or 0 if the run is over."""
        if count >= self.most or (settled and count in _looks(self)):
            return 0
        return next(look for look in _looks(self) if look > count) - count


@cache
def _looks(rule: Rule) -> list[int]:
    """List the counts at which to look. The later ones are even, so that two jobs reach them together."""
    looks = [rule.fewest]
    while looks[-1] < rule.most:
        looks.append(min(2 * math.ceil(looks[-1] * _GROWTH / 2), rule.most))
    return looks


class Judgement(NamedTuple):
    """Says whether a candidate is slower, faster or the same."""

    ratio: Ratio | None
    """None if either side is too small to measure, so that a ratio would mean nothing."""
    verdict: Verdict

    def change(self, baseline: str, candidate: str, pairs: int) -> Change:
        """Return the record of this judgement."""
        value, low, high, typical = self.ratio[:4] if self.ratio else (None,) * 4
        return Change(
            baseline=baseline,
            candidate=candidate,
            ratio=value,
            low=low,
            high=high,
            typical_ratio=typical,
            verdict=self.verdict,
            pairs=pairs,
        )


def verdict(ratio: float, low: float, high: float, margin: float) -> Verdict:
    """Name what an interval shows. A change within the margin is never called slower or faster."""
    if low > 1 and ratio > 1 + margin:
        return "slower"
    if high < 1 and ratio < 1 - margin:
        return "faster"
    if low >= 1 - margin and high <= 1 + margin:
        return "same"
    return "inconclusive"


def gate_verdict(ratio: float, low: float, high: float, threshold: float) -> tuple[Outcome, bool]:
    """Name the side of a threshold on which an exact count lies, and tell whether it is an improvement."""
    change = verdict(ratio, low, high, threshold)
    if change == "slower":
        return "regression", False
    return "pass" if high < 1 + threshold else "inconclusive", change == "faster"


def judge(
    observed: Sequence[Observation],
    margin: float,
    chance: float = MISS,
    floors: Sequence[float] = (0, 0),
    usual_spread: float = 0,
) -> Judgement:
    """Estimate the ratio and name what it shows. `floors` are the least that each side can be measured at."""
    before, after = fmean(each.before for each in observed), fmean(each.after for each in observed)
    measurable = before > floors[0] and after > floors[1]
    ratio = estimate_ratio(observed, chance, usual_spread) if measurable else None
    if len(observed) < 2:
        return Judgement(ratio, "inconclusive")
    if ratio:
        return Judgement(ratio, verdict(ratio.value, ratio.low, ratio.high, margin))
    _, low, high = difference(observed, chance)
    if low > max(floors):
        return Judgement(None, "slower")
    return Judgement(None, "faster" if high < -max(floors) else "inconclusive")


class Company(NamedTuple):
    """Describes the suite in which a benchmark is judged."""

    benchmarks: int = 1
    usual_spread: float = 0
    """How far a process's luck moves one observation in the median benchmark, or 0 if that is not known."""

    @classmethod
    def of(cls, benchmarks: int, spreads: Sequence[float]) -> "Company":
        """Describe a suite from the spreads so far. A few benchmarks don't show what is usual."""
        return cls(benchmarks, median(spreads) if len(spreads) >= 2 * BORROWED_DEGREES else 0)


class Decision(NamedTuple):
    """Says on which side of a threshold a benchmark lies."""

    verdict: Outcome
    ratio: Ratio | None
    """With the interval that the verdict rests on."""
    narrow: Ratio | None
    """With the interval that does not allow for the other benchmarks, which is the one that a pass needs."""
    improved: bool
    settled: bool
    """Whether the narrow interval is on one side of the threshold, so that more observations won't help."""


def alarm_chance(rule: Rule, count: int, benchmarks: int) -> float:
    """Return the part of the chance of a false alarm that one look at one benchmark may have."""
    # The whole chance is twice `MISS`, and time, first calls and memory each get a third of it.
    return 2 * rule.chance(count) / 3 / benchmarks


def decide(
    observed: Sequence[Observation],
    threshold: float,
    rule: Rule,
    company: Company,
    floors: Sequence[float] = (0, 0),
) -> Decision:
    """Set a benchmark against a threshold.

    Each benchmark adds to the chance of a false alarm, so a regression needs a wider interval in a larger
    suite. A pass does not, since a run passes only if every benchmark does.
    """
    chance = alarm_chance(rule, len(observed), company.benchmarks)
    wide, change = judge(observed, threshold, chance, floors, company.usual_spread)
    narrow = judge(observed, threshold, rule.chance(len(observed)), floors, company.usual_spread).ratio
    if len(observed) < rule.fewest:
        return Decision("inconclusive", wide, narrow, improved=False, settled=False)
    if change == "slower":
        settled = not narrow or narrow.low > 1 + threshold
        return Decision("regression", wide, narrow, improved=False, settled=settled)
    if change == "faster":
        return Decision("pass", wide, narrow, improved=True, settled=True)
    if narrow and narrow.high < 1 + threshold:
        return Decision("pass", narrow, narrow, improved=False, settled=True)
    return Decision("inconclusive", wide, narrow, improved=False, settled=not narrow)


def observations_to_decide(ratio: Ratio, count: int, threshold: float, luck: float) -> float:
    """Guess how many more it takes, if the truth lies `luck` standard errors further from the threshold."""
    if not 0 < ratio.error < math.inf:
        return 1
    reach = math.log(ratio.value / ratio.low)
    distance = abs(math.log(ratio.value / (1 + threshold))) + luck * ratio.error
    return max(count * (min(reach, 3 * ratio.error) / distance) ** 2 - count, 1)
