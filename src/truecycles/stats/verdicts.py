"""From paired samples to a change and its verdict."""

import math
from statistics import median

from truecycles.results.records import Change, Result, Verdict
from truecycles.stats.intervals import Estimate, median_interval

_COLD_START_SECONDS = 0.5e-6


def verdict(ratio: float, low: float, high: float, margin: float) -> Verdict:
    if low > 1 and ratio > 1 + margin:
        return "slower"
    if high < 1 and ratio < 1 - margin:
        return "faster"
    if low >= 1 - margin and high <= 1 + margin:
        return "same"
    return "inconclusive"


def judge(baseline: Result, candidate: Result, margin: float) -> Change:
    """Compare results whose samples were taken in turns, so that sample i of each is a pair.

    Every pair counts, disturbed or not: a disturbance is as likely to fall on either side.
    """
    pairs = list(zip(baseline.samples.seconds, candidate.samples.seconds, strict=True))
    logs = [math.log(after / before) for before, after in pairs if before > 0 and after > 0]
    if _unmeasurable(baseline) or _unmeasurable(candidate) or not logs:
        return Change(
            baseline=baseline.name,
            candidate=candidate.name,
            ratio=None,
            low=None,
            high=None,
            verdict=_verdict_near_floor(baseline, candidate, pairs),
            pairs=len(pairs),
        )
    return change_from_logs(baseline.name, candidate.name, median_interval(logs), len(logs), margin)


def change_from_logs(baseline: str, candidate: str, logs: Estimate, pairs: int, margin: float) -> Change:
    ratio, low, high = (math.exp(max(-60.0, min(value, 60.0))) for value in logs)
    return Change(
        baseline=baseline,
        candidate=candidate,
        ratio=ratio,
        low=low,
        high=high,
        verdict=verdict(ratio, low, high, margin) if pairs > 1 else "inconclusive",
        pairs=pairs,
    )


def _loop_seconds(result: Result) -> float:
    """What the harness's loop cost per call: the raw time less the net."""
    samples = result.samples
    scale = result.machine.tick_hz * samples.batch * result.settings.per
    return median(ticks / scale - net for ticks, net in zip(samples.ticks, samples.seconds, strict=True))


def floor_seconds(result: Result) -> float:
    """The smallest cost that stands out from the loop around it, with which it can overlap."""
    # Exact-count mode makes no untimed calls to warm the caches, so each batch starts cold.
    cold = _COLD_START_SECONDS / result.samples.batch / result.settings.per if result.settings.rounds else 0
    return _loop_seconds(result) / 4 + cold


def _unmeasurable(result: Result) -> bool:
    return result.seconds.median <= floor_seconds(result)


def _verdict_near_floor(baseline: Result, candidate: Result, pairs: list[tuple[float, float]]) -> Verdict:
    floor = max(floor_seconds(baseline), floor_seconds(candidate))
    _, low, high = median_interval([after - before for before, after in pairs])
    if len(pairs) > 1 and low > floor:
        return "slower"
    if len(pairs) > 1 and high < -floor:
        return "faster"
    return "inconclusive"
