"""Joins the results of several processes. Each counts as one observation, however many samples it took."""

import math
from collections.abc import Sequence
from itertools import compress
from statistics import fmean, median

from msgspec.structs import asdict, replace

from truecycles.results.records import Result, Samples, Stat
from truecycles.stats.figures import with_allowance
from truecycles.stats.intervals import FEWEST, process_interval
from truecycles.stats.memory_change import pool_memory


def pool_results(parts: Sequence[Result], kept: Sequence[bool] | None = None) -> Result:
    """Its figures are those of the kept ones."""
    kept = kept or idle_trials([parts])
    own = list(compress(parts, kept))
    first = own[0]
    samples = Samples(
        batch=1,
        start=[float(number) for number in range(len(parts))],
        ticks=[round(median(part.samples.ticks) / part.samples.batch) for part in parts],
        seconds=[part.seconds.median for part in parts],
        cycles=[part.cycles.median if part.cycles else None for part in parts],
        hz=[part.hz for part in parts],
        kept=list(kept),
    )
    clocks, shares = [part.hz for part in own if part.hz], [p.on_cpu for p in own if p.on_cpu is not None]
    pooled = replace(
        parts[0],
        cycles=_pool_present([part.cycles for part in own if part.cycle_source == parts[0].cycle_source]),
        all_cycles=_pool_present([part.all_cycles for part in own]),
        first_call=median(firsts) if (firsts := [p.first_call for p in parts if p.first_call]) else None,
        seconds=_pool([part.seconds for part in own]),
        ticks=_pool([part.ticks for part in own]),
        hz=median(clocks) if clocks else None,
        shared_core=any(part.shared_core for part in own) or first.shared_core,
        on_cpu=fmean(shares) if shares else None,
        calls=sum(part.calls for part in parts),
        events={name: _pool_present([part.events[name] for part in own]) for name in parts[0].events},
        warnings=list({warning.code: warning for part in parts for warning in part.warnings}.values()),
        memory=pool_memory([part.memory for part in parts]),
        samples=samples,
        settings=replace(first.settings, processes=len(parts)),
        parts=list(parts),
    )
    return with_allowance(pooled) if shares else pooled


def idle_trials(sides: Sequence[Sequence[Result]]) -> list[bool]:
    """The trials in which every side had its core alone, or all of them if those are too few."""
    idle = [not any(part.shared_core for part in trial) for trial in zip(*sides, strict=True)]
    return idle if sum(idle) >= FEWEST else [True] * len(idle)


def pool_sides(sides: Sequence[Sequence[Result]]) -> list[Result]:
    """Of rivals, whose figures come from the same trials."""
    kept = idle_trials(sides)
    return [pool_results(parts, kept) for parts in sides]


def thinned(result: Result, most: int) -> Result:
    """With at most that many samples, spread evenly. Its figures remain those of all."""
    samples = result.samples
    if len(samples) <= most:
        return result
    step = math.ceil(len(samples) / most)
    part = slice(samples.kept.index(True) % step, None, step)
    columns = {name: own[part] for name, own in asdict(samples).items() if isinstance(own, list)}
    events = {name: own[part] for name, own in samples.events.items()}
    return replace(result, samples=replace(samples, **columns, events=events))


def _pool(stats: Sequence[Stat]) -> Stat:
    if len(stats) == 1:
        return stats[0]
    medians = [stat.median for stat in stats]
    middle, low, high = process_interval(median(medians), medians)
    smallest, largest = min(stat.min for stat in stats), max(stat.max for stat in stats)
    means = [stat.mean for stat in stats]
    mean, mean_low, mean_high = process_interval(fmean(means), means)
    interval = (max(mean_low, 0.0), mean_high) if stats[0].mean_low is not None else ()
    return Stat(middle, max(low, 0.0), high, smallest, largest, mean, *interval)


def _pool_present(stats: Sequence[Stat | None]) -> Stat | None:
    present = [stat for stat in stats if stat]
    return _pool(present) if present else None
