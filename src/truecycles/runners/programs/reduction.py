"""From a program's runs to its Result."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean, median
from typing import NamedTuple

from truecycles.counters.clock.probe import calibrated_probe
from truecycles.results.labels import encodable
from truecycles.results.records import Caveat, Result, Samples, Settings, Stat, WholeProgram, attach
from truecycles.runners.programs.commands import Command
from truecycles.runners.programs.launcher import Outcome, can_measure_peak, status_text
from truecycles.sampling.machine import this_machine
from truecycles.sampling.reduction import multiplexed, untrusted_estimate
from truecycles.stats.intervals import Estimate, mean_interval, split, summarize
from truecycles.units import format_bytes, format_seconds
from truecycles.validity.samples import few_samples

COUNTED_TIME = "task-clock"
"""Nanoseconds over the same span as counted cycles. CPU time is longer, by a process's creation and end."""

_MOSTLY = 0.5
_DRIFT = 1.5
_CLOCKS_MAY_DIFFER = 1.15

_LEFT_RUNNING = Caveat(
    "left-running",
    "It left processes running, whose later work is not in its time and can fall into other runs.",
    "Make it wait for its children, or start servers with `--setup`.",
)


class Run(NamedTuple):
    start: float
    outcome: Outcome
    probed_hz: tuple[float, float]
    """Before and after."""
    counts: dict[str, int | None]
    scaled: frozenset[str]


def reduce_runs(
    runs: Sequence[Run],
    *,
    name: str,
    command: Command,
    events: Sequence[str],
    may_count: bool,
    reasons: dict[str, str],
    includes_kernel: bool,
    calls: int,
    left_running: bool,
    peak_run: Outcome | None,
    settings: Settings,
) -> Result:
    """Every run counts: a program meets interrupts and cold caches in real use too."""
    machine = this_machine()
    counted = may_count and any(run.counts["cycles"] is not None for run in runs)
    hz: list[float | None] = [fmean(run.probed_hz) for run in runs]
    if counted:
        cycles = _column(runs, "cycles")
        if includes_kernel:
            pairs = zip(cycles, _column(runs, COUNTED_TIME), strict=True)
            hz = [count * 1e9 / span if count and span else None for count, span in pairs]
    else:
        cycles = [run.outcome.cpu * fmean(run.probed_hz) for run in runs]
    seconds = [run.outcome.seconds for run in runs]
    cost = mean_interval([run.outcome.cost for run in runs], [1] * len(runs))
    samples = Samples(
        batch=1,
        start=[round(run.start - runs[0].start, 7) for run in runs],
        ticks=[round(value * machine.tick_hz) for value in seconds],
        seconds=seconds,
        cycles=cycles,
        hz=hz,
        kept=[True] * len(runs),
        events={event: _column(runs, event) for event in events},
    )
    counts = {event: _summary(column) for event, column in samples.events.items()}
    reasons = {
        event: reason for event, reason in reasons.items() if all(run.counts[event] is None for run in runs)
    }
    memory = _peak_memory([peak_run] if peak_run else [run.outcome for run in runs], settings)
    clock = _summary(hz)
    scaled = sorted({event for run in runs for event in run.scaled})
    found = [
        _failures(runs),
        _LEFT_RUNNING if left_running else None,
        _off_cpu(runs),
        _drift(seconds),
        few_samples(len(runs)),
        None if counted else _doubtful_clock(runs),
        multiplexed(scaled) if scaled else None,
    ]
    result = Result(
        name=encodable(name),
        cycles=_summary(cycles),
        all_cycles=_summary(cycles),
        seconds=summarize(seconds, cost),
        ticks=summarize(
            [s * machine.tick_hz for s in seconds], Estimate(*(s * machine.tick_hz for s in cost))
        ),
        cycle_source="counted" if counted else "estimated",
        includes_kernel=includes_kernel if counted or any(counts.values()) else True,
        hz=clock.median if clock else None,
        on_cpu=fmean(run.outcome.cpu for run in runs) / cost.value if cost.value > 0 else None,
        calls=calls,
        events=counts,
        reasons=reasons | ({"peak_memory": memory} if isinstance(memory, str) else {}),
        peak_memory=None if isinstance(memory, str) else memory,
        warnings=[caveat for caveat in found if caveat],
        samples=samples,
        settings=settings,
        machine=machine,
    )
    return attach(
        result,
        WholeProgram(
            command=command.text,
            argv=command.argv,
            user_seconds=fmean(run.outcome.user for run in runs),
            system_seconds=fmean(run.outcome.system for run in runs),
            exit_codes=[run.outcome.status or 0 for run in runs],
        ),
    )


def _column(runs: Sequence[Run], event: str) -> list[float | None]:
    return [None if (count := run.counts[event]) is None else float(count) for run in runs]


def _summary(column: Sequence[float | None]) -> Stat | None:
    values = [value for value in column if value is not None]
    return summarize(values) if values else None


def _peak_memory(outcomes: Sequence[Outcome], settings: Settings) -> Stat | str:
    """The figure, or why there is none."""
    floor = max(outcome.floor_bytes for outcome in outcomes)
    peaks = [float(outcome.peak_bytes) for outcome in outcomes]
    if min(peaks) > floor:
        return summarize(peaks)
    remedy = " Without `--runs`, one more run measures it from a smaller process."
    return (
        f"a run took less than {format_bytes(math.ceil(floor / 2**20) * 2**20)}, "
        "and the system gives a program that small the size of the process that started it."
    ) + (remedy if settings.rounds and max(peaks) <= floor and can_measure_peak() else "")


def _failures(runs: Sequence[Run]) -> Caveat | None:
    statuses = Counter(status for run in runs if (status := run.outcome.status))
    if not statuses:
        return None
    listed = ", and ".join(
        f"{status_text(status)} in {count} of {len(runs)} runs" for status, count in statuses.most_common(3)
    )
    return Caveat("failed-runs", f"It {listed}.", "Check with `--show-output` that it still does its work.")


def _off_cpu(runs: Sequence[Run]) -> Caveat | None:
    away = median(1 - (run.outcome.cpu + run.outcome.lost) / run.outcome.seconds for run in runs)
    if away <= _MOSTLY:
        return None
    return Caveat(
        "off-cpu",
        f"It spends {away:.0%} of its time off the CPU (sleeping, or waiting for I/O, a server or a free "
        "CPU), which counts as time but not as cycles.",
        "Go by time.",
    )


def _drift(seconds: Sequence[float]) -> Caveat | None:
    if len(seconds) < 9:
        return None
    early, _, late = split(seconds, 3)
    first, last = median(early), median(late)
    apart = max(early) < min(late) or max(late) < min(early)
    if not apart or 1 / _DRIFT < last / first < _DRIFT:
        return None
    return Caveat(
        "unstable",
        f"It drifted from {format_seconds(first)} to {format_seconds(last)} a run.",
        "Reset what builds up between runs with `--prepare`, or fill caches first with `--warmup`.",
    )


def _doubtful_clock(runs: Sequence[Run]) -> Caveat | None:
    doubt = calibrated_probe().doubt
    gap = median(max(run.probed_hz) / max(min(run.probed_hz), 1) for run in runs)
    if not doubt and len(runs) > 2 and gap > _CLOCKS_MAY_DIFFER:
        doubt = f"the clock differed by {gap - 1:.0%} between the start and the end of a typical run"
    return untrusted_estimate(doubt) if doubt else None
