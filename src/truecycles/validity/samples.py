"""Validity checks on the samples. Each returns its warning, or None."""

import math
import os
import sys
import tracemalloc
from itertools import combinations
from statistics import median

from truecycles.results.records import Caveat, Result
from truecycles.sampling.estimation import Conditions
from truecycles.sampling.track import Track
from truecycles.stats.figures import NEIGHBOURS_POWER
from truecycles.stats.floors import floor_seconds
from truecycles.stats.intervals import BLOCKS, quantile, split
from truecycles.units import format_seconds

_MOSTLY = 0.5
_PREEMPTED = 0.2
_OTHER_THREADS = 0.15
_CLOCK_NOISE_SECONDS = 30e-6
_LONGEST_STALL_SECONDS = 0.02
"""A host can stall its guest for about this long, and the guest books it as its own work."""
_UNSIZED = 0.1
"""Past this standard error, a cost counts as seen but not as measured."""
_STEADY_DRIFT = 1.5
_SUDDEN_DRIFT = 2.5
_IN_ORDER = 0.85
SIBLING_POWER = 1.5
"""A sibling that halves the wide probe's speed can slow the interpreter by 2.8 times."""

UNEVEN = Caveat(
    "uneven",
    "A large cost came too seldom to be sized, so the mean is rough.",
    "Give it a larger budget, or more rounds.",
)


def check_samples(track: Track, result: Result, conditions: Conditions) -> list[Caveat]:
    found = [
        _below_floor(track, result) or _drift(track, result),
        UNEVEN if _is_uneven(track) else None,
        _off_cpu(track, conditions),
        _other_threads(track, result.machine.tick_hz),
        few_samples(len(track.samples)),
        _tracing(),
    ]
    return [caveat for caveat in found if caveat]


def few_samples(count: int) -> Caveat | None:
    if count > 1:
        return None
    message = "One sample says nothing about spread, so the interval is only that sample."
    return Caveat("few-samples", message, "Take more rounds.")


def _is_uneven(track: Track) -> bool:
    """Whether a few turns, far slower than any shared core explains, leave the mean past sizing."""
    totals = [sample.totals for sample in track.samples]
    most = NEIGHBOURS_POWER * median(each.cost / each.calls for each in totals)
    excesses = [max(each.cost - most * each.calls, 0) for each in totals]
    noticeable = max(excesses) > _LONGEST_STALL_SECONDS * track.instrument.tick_hz
    return noticeable and math.hypot(*excesses) > _UNSIZED * sum(each.cost for each in totals) > 0


def _below_floor(track: Track, result: Result) -> Caveat | None:
    floor = floor_seconds(result)
    if track.target.does_nothing():
        message = "It only returns a constant, so what was measured is the cost of a call."
    elif result.seconds.mean <= floor or track.target.is_empty():
        message = (
            f"It costs less than the {format_seconds(floor)} that can be told from the harness's own loop."
        )
    else:
        return None
    remedy = "Do more work in each call and divide with `per=`. Python folds constants, so use variables."
    return Caveat("below-floor", message, remedy)


def _off_cpu(track: Track, conditions: Conditions) -> Caveat | None:
    work = [sample.work for sample in track.samples]
    away = median(
        1 - on / r.ticks if r.ticks > 0 else 0 for r, on in zip(work, conditions.on_cpu, strict=True)
    )
    waits = median(reading.waits for reading in work)  # negative where the OS doesn't count them
    if waits and away > _MOSTLY:
        return Caveat(
            "off-cpu",
            f"It spends {away:.0%} of its time off the CPU (sleeping, or waiting for I/O or a lock), "
            "which counts as time but not as cycles.",
            "Go by time, or take the waiting out of the target.",
        )
    if not waits and away > _PREEMPTED:
        return Caveat(
            "preempted",
            f"Other processes held its CPU for {away:.0%} of the time, which inflates the median time. "
            "The mean and the cycles leave it out.",
            "Go by those, or measure on a less busy machine.",
        )
    return None


def _other_threads(track: Track, tick_hz: float) -> Caveat | None:
    # Thread pools spin for a while after they start, so only the end of the run counts.
    totals = [sample.totals for sample in track.samples[len(track.samples) * 2 // 3 :]]
    elapsed, others = sum(each.cost for each in totals), sum(each.others for each in totals)
    # Reading both CPU clocks leaves a little noise, which a target that costs nothing must not magnify.
    if others < _OTHER_THREADS * max(elapsed, len(totals) * _CLOCK_NOISE_SECONDS * tick_hz):
        return None
    cpus = min(others / max(elapsed, 1), os.cpu_count() or 1)
    return Caveat(
        "other-threads",
        f"Other threads or child processes used {cpus:.1f} CPUs, which only `all_cycles` includes.",
        "Go by time or by `all_cycles`, or use one thread (OMP_NUM_THREADS=1).",
    )


def _drift(track: Track, result: Result) -> Caveat | None:
    """A trend across the run that the machine's own slowdown, seen by the wide probe, doesn't explain."""
    # With the loop's share left in, since subtracting it magnifies the noise of a tiny target.
    seconds = [sample.work.ticks / sample.calls / result.machine.tick_hz for sample in track.samples]
    wide = [sample.work.wide for sample in track.samples if sample.work.probed]
    if len(wide) < 6:
        return None
    parts = min(BLOCKS, len(wide))
    levels = [quantile(block, 0.25) for block in split(seconds, parts)]
    machine = [quantile(block, 0.25) for block in split(wide, parts)]
    first, last = (levels[0] + levels[1]) / 2, (levels[-1] + levels[-2]) / 2
    if min(first, last, *machine) <= 0:
        return None
    rising = last > first
    direction = 1 if rising else -1
    explained = max(
        1.0, ((machine[-1] + machine[-2]) / (machine[0] + machine[1])) ** (SIBLING_POWER * direction)
    )
    change = (last / first) ** direction / explained
    in_order = [(later > earlier) == rising for earlier, later in combinations(levels, 2)]
    if change < (_STEADY_DRIFT if sum(in_order) >= _IN_ORDER * len(in_order) else _SUDDEN_DRIFT):
        return None
    return Caveat(
        "unstable",
        f"It drifted from {format_seconds(first)} to {format_seconds(last)} a call during the run.",
        "Look for state that builds up between calls, and reset it with `fresh=`."
        if rising
        else "It may still be warming up: give it a larger budget.",
    )


def _tracing() -> Caveat | None:
    monitoring = getattr(sys, "monitoring", None)
    tools = [monitoring.get_tool(tool) for tool in range(6)] if monitoring else []
    causes = {
        "a debugger or coverage tracer": sys.gettrace(),
        "a profiler": sys.getprofile(),
        "tracemalloc": tracemalloc.is_tracing(),
    } | {str(tool): tool for tool in tools}
    active = [name for name, present in causes.items() if present]
    if not active:
        return None
    message = f"It ran under {' and '.join(active)}, which slows Python code unevenly."
    return Caveat("tracing", message, "Measure without it, for example with `--no-cov`.")
