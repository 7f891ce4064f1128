"""Sets two separate runs against each other. They were not measured in turns, so each process is one
observation, and a run's own interval says little about the next run."""

import math
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from truecycles.results.hardware import hardware_of
from truecycles.results.naming import by_name
from truecycles.results.provenance import FROM_GOOGLE
from truecycles.results.records import Caveat, Record, Result, Stat, Verdict
from truecycles.results.simulation import SimulatedChange, Simulation
from truecycles.stats.decision import verdict
from truecycles.stats.figures import ALIKE, NEIGHBOURS_POWER
from truecycles.stats.floors import floor_seconds
from truecycles.stats.intervals import Estimate, spread_interval
from truecycles.stats.pooling import pool_results
from truecycles.stats.ratios import bounded_exp
from truecycles.stats.simulated_change import simulated_change
from truecycles.text import short_name
from truecycles.units import format_hz

ASSUMED_SPREAD = 1.96 * 0.06
"""The allowance for a ratio between two lone processes. Identical code differs between two processes
with a standard deviation of 1% to 6%, and one process can't show which: assume the worst."""

ASSUMED_DRIFT = 0.05
"""The allowance for what changed between two runs, which each run's processes all share."""

# How far a busy SMT sibling can move the ratio of time on the CPU.
_BOTH_SHARED = 1.6
_MAYBE_SHARED = 2.0

_TINY = 1e-30

_SETTINGS: dict[str, Callable[[Result], object]] = {
    "per": lambda result: f"{result.settings.per:g}",
    "gc": lambda result: "on" if result.settings.gc else "paused",
    "fresh": lambda result: "yes" if result.settings.fresh else "no",
    "setup": lambda result: result.settings.setup or "none",
    "budget": lambda result: result.settings.budget or "none",
    "rounds": lambda result: result.settings.rounds or "none",
    "cycles": lambda result: result.cycle_source + ("" if result.includes_kernel else " in user mode"),
}
_MACHINE: dict[str, Callable[[Result], object]] = {
    "processor": lambda result: result.machine.processor_name,
    "Python": lambda result: result.machine.python,
    "system": lambda result: result.machine.system,
}


class SavedRun(NamedTuple):
    label: str
    record: Record


class Match(Struct, frozen=True, kw_only=True):
    """One benchmark in both runs. The ratio is of elapsed time, and None near the measuring floor.

    `low` and `high` rest partly on assumed allowances, so they are a range with no stated confidence.
    `before` and `after` leave out processes that shared their core, where others did not.
    """

    name: str
    before: Result
    after: Result
    ratio: float | None
    low: float | None
    high: float | None
    typical_ratio: float | None = None
    verdict: Verdict
    simulated: SimulatedChange | None = None

    @property
    def spread_measured(self) -> bool:
        return _spans_processes(self.before) and _spans_processes(self.after)


class Contrast(Struct, frozen=True, kw_only=True):
    baseline: str
    candidate: str
    margin: float
    matches: list[Match]
    only_baseline: list[str]
    only_candidate: list[str]
    warnings: list[Caveat]


def contrast(baseline: SavedRun, candidate: SavedRun, margin: float = 0.01) -> Contrast:
    """Benchmarks are matched by name. Two runs of one statement each match whatever their names."""
    old, new = by_name(baseline.record), by_name(candidate.record)
    warnings = []
    tests = any(result.test for result in new.values())
    if len(old) == len(new) == 1 and old.keys() != new.keys() and not tests:
        message = "Each file holds one benchmark, so they are compared although their names differ."
        warnings.append(Caveat("names-differ", message, "Check that they do the same job."))
        both = " -> ".join(short_name(name, 40) for name in (*old, *new))
        old, new = ({both: next(iter(side.values()))} for side in (old, new))
    pairs = {name: (old[name], new[name]) for name in old if name in new}
    matches = [
        replace(match(name, *pair, margin), simulated=simulated_change(*pair, margin))
        for name, pair in pairs.items()
    ]
    return Contrast(
        baseline=baseline.label,
        candidate=candidate.label,
        margin=margin,
        matches=matches,
        only_baseline=[name for name in old if name not in new],
        only_candidate=[name for name in new if name not in old],
        warnings=[*warnings, *_differences(matches), *_simulation_differences(matches)],
    )


def match(name: str, before: Result, after: Result, margin: float) -> Match:
    """The range covers all that a change of process, clock or SMT sibling could explain.

    The ratio is of means, unless a file was saved with only its median to go by.
    """
    before, after = _undisturbed(before), _undisturbed(after)
    whole = None not in (before.seconds.mean_low, after.seconds.mean_low)
    floor = max(floor_seconds(before), floor_seconds(after), _TINY)
    old, new = (max(_cost(result.seconds, whole).value, floor) for result in (before, after))
    half = math.hypot(_half_width(before, floor, whole), _half_width(after, floor, whole), ASSUMED_DRIFT)
    old_excess, new_excess = _sibling_allowance(before, after)
    if whole:
        old_excess, new_excess = max(old_excess, _disturbance(before)), max(new_excess, _disturbance(after))
    speedup = max(after.hz, 1) / max(before.hz, 1) if before.hz and after.hz else 1
    lowest = _rescaled(after, min(speedup, 1) / new_excess, floor, whole) / old
    highest = _rescaled(after, max(speedup, 1), floor, whole) / _rescaled(
        before, 1 / old_excess, floor, whole
    )
    logs = math.log(new / old), math.log(lowest) - half, math.log(highest) + half
    ratio, low, high = map(bounded_exp, logs)
    typical = max(after.seconds.median, floor) / max(before.seconds.median, floor)
    comparable = before.settings.per == after.settings.per and all(map(_is_repeated, (before, after)))
    if min(old, new) <= floor:
        coarse: Verdict = "slower" if low > 2 else "faster" if high < 0.5 else "inconclusive"
        judged = coarse if comparable else "inconclusive"
        return Match(name=name, before=before, after=after, ratio=None, low=None, high=None, verdict=judged)
    judged = verdict(ratio, low, high, margin) if comparable else "inconclusive"
    return Match(
        name=name,
        before=before,
        after=after,
        ratio=ratio,
        low=low,
        high=high,
        typical_ratio=typical,
        verdict=judged,
    )


def _is_repeated(result: Result) -> bool:
    """One of Google Benchmark's repetitions is already the mean of a long loop."""
    return len(result.samples) > 1 or FROM_GOOGLE in result.extra


def _spans_processes(result: Result) -> bool:
    """Each sample of a whole program is a process of its own."""
    return len(result.parts) > 1 or (bool(result.program) and len(result.samples) > 1)


def _cost(stat: Stat, whole: bool) -> Estimate:
    if whole:
        return Estimate(stat.mean, stat.mean_low or 0, stat.mean_high or 0)
    return Estimate(stat.median, stat.low, stat.high)


def _half_width(result: Result, floor: float, whole: bool) -> float:
    """Of the 95% interval for the logarithm of the time that another process would see."""
    centre, *ends = _cost(result.seconds, whole)
    if whole and (error := result.seconds.mean_error) is not None:  # the allowances are made here
        ends = [centre - error, centre + error]
    centre = max(centre, floor)
    if len(result.parts) > 1:
        logs = [math.log(max(_cost(part.seconds, whole).value, floor)) for part in result.parts]
        middle, low, high = spread_interval(math.log(centre), logs)
        return max(middle - low, high - middle)
    # No cost lies below the smallest sample, although a symmetric interval may reach zero.
    within = max(abs(math.log(max(end, min(result.seconds.min, centre), floor) / centre)) for end in ends)
    return within if _spans_processes(result) else math.hypot(within, ASSUMED_SPREAD / math.sqrt(2))


def _disturbance(result: Result) -> float:
    """How much dearer all the samples were than the undisturbed ones, which `shared_core` is about."""
    factors = []
    for part in result.parts or [result]:
        most = max(NEIGHBOURS_POWER * part.seconds.median, _TINY)
        every, kept = ([min(s, most) for s in c] for c in (part.samples.seconds, part.samples.kept_seconds))
        factors.append(min(fmean(every) / max(fmean(kept), _TINY), NEIGHBOURS_POWER))
    return fmean(factors)


def _undisturbed(result: Result) -> Result:
    """Only the processes that had their core alone, if some did and some did not."""
    alone = [part for part in result.parts if part.shared_core is False]
    if not 0 < len(alone) < len(result.parts):
        return result
    figures = pool_results([replace(part, events={}) for part in alone]) if len(alone) > 1 else alone[0]
    kept = ("name", "extra", "test", "program", "simulated", "simulation")
    return replace(figures, **{field: getattr(result, field) for field in kept})


def _sibling_allowance(before: Result, after: Result) -> tuple[float, float]:
    """By what factor a busy SMT sibling may have slowed each side more than the other."""
    if before.shared_core and after.shared_core:
        return _BOTH_SHARED, _BOTH_SHARED
    return _sibling_excess(before), _sibling_excess(after)


def _sibling_excess(result: Result) -> float:
    if result.shared_core is not None:
        return NEIGHBOURS_POWER if result.shared_core else 1
    hardware = hardware_of(result.machine)  # in an x86 guest, the sibling may be another tenant's
    guest = hardware.hypervisor and hardware.architecture == "x86_64"
    return _MAYBE_SHARED if guest or FROM_GOOGLE in result.extra else 1


def _rescaled(result: Result, factor: float, floor: float, whole: bool) -> float:
    """The time, with the part spent on the CPU multiplied by `factor`."""
    seconds = on_cpu = _cost(result.seconds, whole).value
    if result.cycles and result.hz:
        on_cpu = min(_cost(result.all_cycles or result.cycles, whole).value / max(result.hz, 1), seconds)
    return max(seconds + on_cpu * (factor - 1), floor)


def _differences(matches: Sequence[Match]) -> Iterator[Caveat]:
    remedy = "Measure both on one machine, as `truecycles gate` does, unless this is the change to study."
    for fact, read in _MACHINE.items():
        if text := _first_difference(matches, read):
            yield Caveat(f"{fact.lower()}-differs", f"The {fact} differs: {text}.", remedy)
    settings = [
        f"{key} {text}" for key, read in _SETTINGS.items() if (text := _first_difference(matches, read))
    ]
    if settings:
        message = f"The settings differ: {'; '.join(settings)}."
        yield Caveat("settings-differ", message, "Measure both with the same options.")
    if (most := max((max(_sibling_allowance(m.before, m.after)) for m in matches), default=1)) > 1:
        seen = any(each.before.shared_core or each.after.shared_core for each in matches)
        yield Caveat(
            "shared-core",
            f"Another hardware thread {'was' if seen else 'may have been'} sharing the core, which can move "
            f"a ratio by {most:g} times. The ranges allow for that.",
            "Measure both in turns, as `truecycles gate` does, or on an idle machine.",
        )
    for each in matches:
        before, after = each.before.hz, each.after.hz
        if before and after and abs(after - before) > ALIKE * before:
            message = f"The core clock differs: {format_hz(before)} against {format_hz(after)}."
            yield Caveat("clock-differs", message, "The ranges allow for that; look at the cycles too.")
            return


def _simulation_differences(matches: Sequence[Match]) -> Iterator[Caveat]:
    """What changes counts although the code is the same."""
    both = [(m, m.before.simulation, m.after.simulation) for m in matches]
    found: dict[str, str] = {}
    for each, before, after in both:
        if before and after:
            old, new = _simulated_with(each.before, before), _simulated_with(each.after, after)
            for fact in old.keys() & new.keys():
                if old[fact] != new[fact]:
                    found.setdefault(
                        fact, " against ".join(short_name(side[fact], 120) for side in (old, new))
                    )
    if found:
        listed = "; ".join(f"{short_name(fact, 60)}, {text}" for fact, text in sorted(found.items()))
        yield Caveat(
            "simulation-differs",
            f"The simulated counts may differ for reasons beside the code. These differ: {listed}.",
            "Unless this is the change to study, count both in one container image.",
        )
    if any(bool(before) != bool(after) for _, before, after in both):
        message = "Only one of the runs has simulated counts for some benchmarks."
        yield Caveat("simulated-once", message, "Measure both with `--simulate`.")


def _simulated_with(result: Result, simulation: Simulation) -> dict[str, str]:
    return {
        **{f"the library {name}": mark for name, mark in simulation.libraries.items()},
        "Valgrind": simulation.valgrind,
        "the instruction set": simulation.instruction_set,
        **({} if result.program else {"the interpreter": result.machine.python}),
    }


def _first_difference(matches: Sequence[Match], read: Callable[[Result], object]) -> str | None:
    for each in matches:
        before, after = read(each.before), read(each.after)
        if before != after:
            return f"{short_name(str(before), 80)} against {short_name(str(after), 80)}"
    return None
