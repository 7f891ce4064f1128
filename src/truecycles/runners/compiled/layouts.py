"""Measures rivals in one layout of their code after another. Each layout is one observation."""

import math
import time
from collections.abc import Callable, Sequence
from statistics import fmean, median

from truecycles.runners.session import Measured
from truecycles.sampling.sampler import Sampled
from truecycles.stats.pooling import pool_sides
from truecycles.stats.ratios import Amounts, blocks
from truecycles.stats.stopping import Schedule
from truecycles.stats.verdicts import floor_seconds, judge
from truecycles.trials.loop import Need, repeat_trial

LAYOUTS = 8
"""By the first look: twice round the places that a function can have in a cache line."""
_FIRST_SLICES = 3
"""The first layout takes longer, and shows what turns the later ones need."""
_RARE_COSTS = 30
"""A slice lasts this many times as long as the largest rare cost, if there is time."""

OneLayout = Callable[[int, Schedule, Sampled | None], tuple[list[Measured], Sampled | None]]


def across_layouts(run: OneLayout, schedule: Schedule, count: int | None) -> tuple[list[Measured], Sampled]:
    """`run` gets a layout, its schedule and what the first found. With no count, verdicts may take more."""
    looks, started = schedule.looks, time.monotonic()
    counts = [count] if count else [LAYOUTS * round(seconds / looks[0]) for seconds in looks]
    slice_ = looks[0] / (counts[0] + _FIRST_SLICES - 1)
    parts: list[list[Measured]] = []
    outcomes: list[Sampled] = []
    seconds = slice_

    def take() -> None:
        nonlocal seconds
        first = outcomes[0] if outcomes else None
        seconds = max(min(_RARE_COSTS * first.rarest, schedule.room / counts[0]), slice_) if first else slice_
        own = Schedule(
            looks=[seconds if first else _FIRST_SLICES * slice_],
            room=schedule.room,
            rivals=schedule.rivals,
            checked=schedule.checked and not first,
            turn=first.turn_seconds if first else schedule.turn,
        )
        measured, outcome = run(len(parts), own, first)
        parts.append(measured)
        outcomes.extend(filter(None, [outcome]))

    def sampled() -> Sampled:
        series = [*map(_joined, zip(*(_observation(each.series) for each in outcomes), strict=True))]
        confidence = 0.95 if count else schedule.confidence(counts.index(len(parts)))
        return Sampled(series, confidence, bool(outcomes and outcomes[0].disturbed))

    def need() -> Need:
        if len(parts) not in counts:
            return Need(owed=True)
        if len(parts) == counts[-1] or not outcomes or (found := sampled()).disturbed:
            return Need()
        (baseline, *others), floors = found.series, [floor_seconds(each.result) for each in parts[0]]
        judgements = (
            judge(blocks(baseline, other), schedule.margin or 0.01, found.confidence, (floors[0], floor))
            for other, floor in zip(others, floors[1:], strict=True)
        )
        return Need(any(each.ratio and each.verdict == "inconclusive" for each in judgements), seconds)

    repeat_trial(need, take, lambda: started + 2 * schedule.room - time.monotonic())
    if len(parts) == 1:
        return parts[0], sampled()
    pooled = pool_sides([[part.result for part in side] for side in zip(*parts, strict=True)])
    return [first._replace(result=own) for first, own in zip(parts[0], pooled, strict=True)], sampled()


def _observation(series: Sequence[Amounts]) -> list[tuple[float, float]]:
    """Each target's mean and typical cost. The second leaves out what slowed a whole round."""
    rounds = [costs for costs in zip(*(each.typical for each in series), strict=True) if min(costs) > 0]
    if 2 * len(rounds) < len(series[0].typical):
        return [(each.mean, median(each.typical)) for each in series]
    levels = [math.exp(fmean(map(math.log, costs))) for costs in rounds]
    shares = [[cost / level for cost in costs] for costs, level in zip(rounds, levels, strict=True)]
    typical = [median(levels) * median(own) for own in zip(*shares, strict=True)]
    return [(each.mean, cost) for each, cost in zip(series, typical, strict=True)]


def _joined(observations: Sequence[tuple[float, float]]) -> Amounts:
    means, typical = zip(*observations, strict=True)
    return Amounts(means, [1] * len(means), typical)
