"""The decision rule's two promises, on seeded observations, up to the most pairs that a gate can take."""

import math
import random
from collections.abc import Callable, Iterator
from statistics import fmean

from benchmarks.figures import Figure
from truecycles.gate.evidence import GATE_RULE
from truecycles.stats.decision import Company, Decision, decide
from truecycles.stats.ratios import Observation, spread_of

THRESHOLD = 0.02
QUIET = 0.005
"""The standard deviation that the luck of its processes gives one pair's ratio, in most of a suite."""
INTERRUPTS = 0.013
"""The same for the interrupts that it meets."""

Source = Callable[[random.Random], Observation]


def source(
    change: float, spread: float = QUIET, *, odd: float = 0, rare: float = 0, turns: bool = True
) -> Source:
    """Make pairs whose true ratio is 1 + `change`.

    A share `odd` of the processes run 30% slower. A share `rare` of the baseline's time is added to the
    candidate by a cost that comes at random. A pair meets four of those; the engine aims at eight.
    Without `turns` the calls are long, so that a pair has no typical call and no quarters.
    """

    def pair(luck: random.Random) -> Observation:
        before, after = (
            math.exp(luck.gauss(0, spread / 2**0.5)) * (1.3 if luck.random() < odd else 1) for _ in "ab"
        )
        if not turns:
            return Observation(before, after * (1 + change))
        met = [sum(luck.random() < 1 / 12 for _ in range(12)) if rare else 0 for _ in range(4)]
        old = [before * stalled(luck) for _ in met]
        new = [after * (1 + change - rare + rare * count) * stalled(luck) for count in met]
        parts = [math.log(b / a) for a, b in zip(old, new, strict=True)]
        typical = math.log(after * (1 + change - rare) / before)
        return Observation(fmean(old), fmean(new), typical, parts=parts)

    def stalled(luck: random.Random) -> float:
        return 1 + luck.expovariate(1) * INTERRUPTS * 2**0.5

    return pair


def gate(
    sources: list[Source], luck: random.Random, company: Company | None = None
) -> list[tuple[Decision, int]]:
    """Decide each benchmark as the gate does, and count its pairs. `company` stands for a larger suite."""
    observed = [[pair(luck) for _ in range(GATE_RULE.fewest)] for pair in sources]
    if not company:
        spreads = [spread_of(own) or 0 for own in observed]
        company = Company.of(len(sources), spreads)
    decided = []
    for pair, own in zip(sources, observed, strict=True):
        while wanted := GATE_RULE.wanted(
            len(own), settled=(found := decide(own, THRESHOLD, GATE_RULE, company)).settled
        ):
            own += [pair(luck) for _ in range(wanted)]
        decided.append((found, len(own)))
    return decided


SUITE = Company(100, 0.9 * QUIET)  # the median of a few pairs' spreads reads a little low
AT_THRESHOLD = {
    "alone": (source(THRESHOLD), None),
    "alone, and noisy": (source(THRESHOLD, 0.05), None),
    "as quiet as its suite": (source(THRESHOLD), SUITE),
    "with one odd process in ten": (source(THRESHOLD, odd=0.1), SUITE),
    "mostly from a rare cost": (source(THRESHOLD, rare=0.015), SUITE),
    "all from a rare cost": (source(THRESHOLD, rare=THRESHOLD), SUITE),
    "with long calls": (source(THRESHOLD, turns=False), SUITE),
    "with long calls, twice as noisy as its suite": (source(THRESHOLD, 2 * QUIET, turns=False), SUITE),
    **{f"{n} times as noisy as its suite": (source(THRESHOLD, n * QUIET), SUITE) for n in (2, 3, 5, 10)},
}
UNCHANGED = {
    "One noisy benchmark": [source(0, 0.15)],
    "20 noisy benchmarks": [source(0, 0.08)] * 20,
    "One noisy among 19 quiet": [source(0, 0.1), *[source(0)] * 19],
    "20 with one odd process in ten": [source(0, odd=0.1)] * 20,
    "20 with a rare cost on one side and a saving in every call": [source(0, rare=0.05)] * 20,
}


def passes(name: str, runs: int) -> float:
    """Return the share of runs in which a slowdown of just the threshold passes."""
    (pair, company), luck = AT_THRESHOLD[name], random.Random(name)
    return fmean(gate([pair], luck, company)[0][0].verdict == "pass" for _ in range(runs))


def false_alarms(name: str, runs: int) -> float:
    """Return the share of runs in which unchanged code gets any regression."""
    luck = random.Random(name)
    return fmean(
        any(found.verdict == "regression" for found, _ in gate(UNCHANGED[name], luck)) for _ in range(runs)
    )


def figures(repeats: int) -> Iterator[Figure]:
    for name in AT_THRESHOLD:
        share = passes(name, runs := 200 * repeats)
        yield Figure(
            f"A slowdown at the threshold passes, {name}",
            f"{share:.2%} of {runs}",
            "",
            "2.5%",
            share <= 0.025,
        )
    for name in UNCHANGED:
        share = false_alarms(name, runs := 50 * repeats)
        # Time, first calls and memory each have a third of the 5%.
        yield Figure(f"{name}: any false alarm", f"{share:.2%} of {runs}", "", "1.67%", share <= 0.05 / 3)
