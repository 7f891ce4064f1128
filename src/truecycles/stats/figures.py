"""The means that are printed: intervals that allow for the next run, and quotients that equal the ratios.

One run can't show how another differs from it, so these allowances come from many runs on shared hosts.
"""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from truecycles.results.records import Result, Stat
from truecycles.stats.ratios import Ratio

NEIGHBOURS_POWER = 2.5
"""A busy neighbour on the core slows a call by up to this factor."""
_BETWEEN_PROCESSES = 0.04
"""Another process has other addresses and another hash seed."""
_BETWEEN_NEIGHBOURS = (0.5, 0.35)
"""How far down and up a figure from a shared core may move."""
_SHARE_OF_CHANGE = 0.2
"""Both move a ratio as far as its sides are unlike, which the size of the change stands for."""
ALIKE = 0.03
"""Shares of the time, or counted clocks, that are this close count as one."""


def with_allowance(result: Result) -> Result:
    """Its means' intervals allow for another process and another neighbour. Neither changes a wait."""
    lone = 0 if result.parts else _BETWEEN_PROCESSES
    if not any(allowances := _BETWEEN_NEIGHBOURS if result.shared_core else (lone, lone)):
        return result

    def widened(stat: Stat, working: float = 1) -> Stat:
        error = (stat.mean_high or stat.mean) - stat.mean if stat.mean_error is None else stat.mean_error
        down, up = (math.hypot(error, stat.mean * working * each) for each in allowances)
        return replace(stat, mean_low=max(stat.mean - down, 0), mean_high=stat.mean + up, mean_error=error)

    working = 1 if result.on_cpu is None else result.on_cpu
    return replace(
        result,
        seconds=widened(result.seconds, working),
        ticks=widened(result.ticks, working),
        cycles=result.cycles and widened(result.cycles),
        all_cycles=result.all_cycles and widened(result.all_cycles),
    )


def ratio_with_allowance(ratio: Ratio, results: Sequence[Result]) -> Ratio:
    """Likewise. It never brings 1 into the interval."""
    most = _BETWEEN_PROCESSES * (4 if any(result.shared_core for result in results) else 1)
    factor = math.exp(min(_SHARE_OF_CHANGE * abs(math.log(ratio.value)), most))
    return ratio._replace(
        low=min(ratio.low, ratio.value / factor), high=max(ratio.high, ratio.value * factor)
    )


def at_ratio(baseline: Result, candidate: Result, ratio: float | None) -> Result:
    """The candidate, with the baseline's mean times the ratio: paired samples know that best.

    Sides that wait alike have that ratio in cycles too, unless a counter saw them at different clocks.
    """
    if not (ratio and baseline.seconds.mean and candidate.seconds.mean):
        return candidate
    in_time = in_cycles = baseline.seconds.mean * ratio / candidate.seconds.mean
    if baseline.cycles and candidate.cycles and baseline.cycles.mean and candidate.cycles.mean:
        same = baseline.cycles.mean * ratio / candidate.cycles.mean
        before, after = baseline.on_cpu or 0, candidate.on_cpu or 0
        one_clock = candidate.cycle_source == "estimated" or abs(same / in_time - 1) < ALIKE
        in_cycles = same if one_clock and abs(before - after) < ALIKE * before else in_time
    scaled = replace(
        candidate,
        seconds=_scaled(candidate.seconds, in_time),
        ticks=_scaled(candidate.ticks, in_time),
        cycles=candidate.cycles and _scaled(candidate.cycles, in_cycles),
        all_cycles=candidate.all_cycles and _scaled(candidate.all_cycles, in_cycles),
    )
    return with_allowance(replace(scaled, shared_core=True)) if baseline.shared_core else scaled


def _scaled(stat: Stat, factor: float) -> Stat:
    mean = stat.mean * factor
    low, high, error = (each and each * factor for each in (stat.mean_low, stat.mean_high, stat.mean_error))
    return Stat(
        stat.median, stat.low, stat.high, min(stat.min, mean), max(stat.max, mean), mean, low, high, error
    )
