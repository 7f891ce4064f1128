"""From a ratio to a verdict."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from truecycles.results.records import Change, Result, Verdict
from truecycles.stats.ratios import Block, Ratio, difference, estimate_ratio

_COLD_START_SECONDS = 0.5e-6


class Judgement(NamedTuple):
    ratio: Ratio | None
    """None if either side is too small to measure, so that a ratio would mean nothing."""
    verdict: Verdict

    def change(self, baseline: str, candidate: str, pairs: int) -> Change:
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
    if low > 1 and ratio > 1 + margin:
        return "slower"
    if high < 1 and ratio < 1 - margin:
        return "faster"
    if low >= 1 - margin and high <= 1 + margin:
        return "same"
    return "inconclusive"


def judge(
    observed: Sequence[Block], margin: float, confidence: float = 0.95, floors: Sequence[float] = (0, 0)
) -> Judgement:
    """`floors` are the smallest amounts for a call that can be measured, before and after."""
    old, old_calls, new, new_calls = (sum(each[column] or 0 for each in observed) for column in range(4))
    measurable = old / old_calls > floors[0] and new / new_calls > floors[1]
    ratio = estimate_ratio(observed, confidence, margin) if measurable else None
    if len(observed) < 2:
        return Judgement(ratio, "inconclusive")
    if not ratio:
        _, low, high = difference(observed, confidence)
        floor = max(floors)
        return Judgement(None, "slower" if low > floor else "faster" if high < -floor else "inconclusive")
    return Judgement(ratio, verdict(ratio.value, ratio.low, ratio.high, margin))


def floor_seconds(result: Result) -> float:
    """The smallest cost that stands out from the loop around it, with which it can overlap."""
    samples, per = result.samples, result.settings.per
    scale = result.machine.tick_hz * per
    columns = samples.ticks, samples.calls or [samples.batch] * len(samples), samples.seconds
    loop = median(ticks / scale / max(calls, 1) - net for ticks, calls, net in zip(*columns, strict=True))
    # Exact-count mode makes no untimed calls to warm the caches, so each batch starts cold.
    cold = _COLD_START_SECONDS / samples.batch / per if result.settings.rounds else 0
    return floor_beside(loop) + cold


def floor_beside(loop: float) -> float:
    return max(loop, 0) / 4
