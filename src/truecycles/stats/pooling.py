"""Joins the results of several processes. Each counts as one observation, however many samples it took."""

import math
from collections.abc import Sequence
from statistics import fmean, median

from msgspec.structs import asdict, replace

from truecycles.results.records import Result, Samples, Stat
from truecycles.stats.intervals import process_interval


def pool_results(parts: Sequence[Result]) -> Result:
    first = parts[0]
    samples = Samples(
        batch=1,
        start=[float(number) for number in range(len(parts))],
        ticks=[round(median(part.samples.ticks) / part.samples.batch) for part in parts],
        seconds=[part.seconds.median for part in parts],
        cycles=[part.cycles.median if part.cycles else None for part in parts],
        hz=[part.hz for part in parts],
        kept=[True] * len(parts),
    )
    clocks = [part.hz for part in parts if part.hz]
    return replace(
        first,
        cycles=_pool_present([part.cycles for part in parts if part.cycle_source == first.cycle_source]),
        all_cycles=_pool_present([part.all_cycles for part in parts]),
        first_call=median(firsts) if (firsts := [p.first_call for p in parts if p.first_call]) else None,
        seconds=_pool([part.seconds for part in parts]),
        ticks=_pool([part.ticks for part in parts]),
        hz=median(clocks) if clocks else None,
        shared_core=any(part.shared_core for part in parts) or first.shared_core,
        calls=sum(part.calls for part in parts),
        events={name: _pool_present([part.events[name] for part in parts]) for name in first.events},
        warnings=list({warning.code: warning for part in parts for warning in part.warnings}.values()),
        samples=samples,
        settings=replace(first.settings, processes=len(parts)),
        parts=list(parts),
    )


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
