"""Measures rivals in one layout of their code after another. Each layout is one observation."""

import math
import time
from collections.abc import Callable, Sequence
from statistics import fmean, median

from msgspec.structs import replace

from truecycles.runners.session import Measured
from truecycles.sampling.sampler import Sampled
from truecycles.stats.memory_change import pool_memory
from truecycles.stats.pooling import pool_results
from truecycles.stats.ratios import Amounts, blocks
from truecycles.stats.stopping import Schedule
from truecycles.stats.verdicts import floor_seconds, judge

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
    for look, wanted in enumerate(counts):
        while len(parts) < wanted:
            first = outcomes[0] if outcomes else None
            seconds = min(max(slice_, _RARE_COSTS * first.rarest), schedule.room / counts[0]) if first else 0
            own = Schedule(
                looks=[max(seconds, slice_) if first else _FIRST_SLICES * slice_],
                room=schedule.room,
                rivals=schedule.rivals,
                checked=schedule.checked and not first,
                turn=first.turn_seconds if first else schedule.turn,
            )
            measured, outcome = run(len(parts), own, first)
            parts.append(measured)
            outcomes += [outcome] if outcome else []
        series = [*map(_joined, zip(*(_observation(each.series) for each in outcomes), strict=True))]
        confidence = 0.95 if count else schedule.confidence(look)
        floors = [floor_seconds(each.result) for each in parts[0]]
        judgements = (
            judge(blocks(series[0], other), schedule.margin or 0.01, confidence, (floors[0], floor))
            for other, floor in zip(series[1:], floors[1:], strict=True)
        )
        undecided = any(each.ratio and each.verdict == "inconclusive" for each in judgements)
        if not undecided or outcomes[0].disturbed or time.monotonic() - started > 2 * schedule.room:
            break
    disturbed = bool(outcomes and outcomes[0].disturbed)
    return [*map(_pooled, zip(*parts, strict=True))], Sampled(series, confidence, disturbed)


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


def _pooled(parts: Sequence[Measured]) -> Measured:
    results = [part.result for part in parts]
    if len(results) == 1:
        return parts[0]
    memory = pool_memory([result.memory for result in results])
    return parts[0]._replace(result=replace(pool_results(results), memory=memory))
