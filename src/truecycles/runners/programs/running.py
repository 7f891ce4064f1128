"""Whole programs, run in shuffled rounds."""

import random
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from truecycles.analysis.callgrind import SLOWDOWN, require_valgrind
from truecycles.counters.perf.counting import Counters
from truecycles.options import (
    MAX_ROUNDS,
    CycleChoice,
    check_count,
    check_margin,
    check_number,
)
from truecycles.results.provenance import with_commit
from truecycles.results.records import Comparison, Result, Settings
from truecycles.runners.judging import compared
from truecycles.runners.programs.commands import Command
from truecycles.runners.programs.launcher import (
    RESIDENT_GRAIN,
    Launcher,
    Outcome,
    Streams,
    can_measure_peak,
    open_launcher,
)
from truecycles.runners.programs.probing import Probed, open_counters
from truecycles.runners.programs.reduction import Run, reduce_runs
from truecycles.runners.programs.simulating import with_program_counts
from truecycles.runners.programs.together import WHEN_OVERRULED, Together
from truecycles.stats.memory_change import with_memory_changes
from truecycles.stats.ratios import Amounts, blocks
from truecycles.stats.simulated_change import with_simulated_changes

SETTLING_STARTS = 8
"""A program starts slower after a long `--prepare`. Where those differ, `true` runs this often first."""
_NOTHING = Command("true", ["true"])

Report = Callable[[str, float], None]
"""Told the stage and the share of it that is done. It is called only while no program runs."""


class Program(NamedTuple):
    name: str
    command: Command
    prepare: Command | None = None
    conclude: Command | None = None


@dataclass(frozen=True, kw_only=True)
class Plan:
    """See docs/programs.md for what each means."""

    runs: int | None = None
    budget: float = 3.0
    min_runs: int = 10
    max_runs: int = MAX_ROUNDS
    warmup: int = 1
    margin: float = 0.01
    timeout: float | None = None
    events: Sequence[str] = ()
    cycles: CycleChoice = "auto"
    ignore_failure: bool = False
    simulate: bool = False
    together: bool = False
    setup: Sequence[Command] = ()
    cleanup: Sequence[Command] = ()
    streams: Streams = field(default_factory=Streams)

    def __post_init__(self) -> None:
        if self.runs is not None:
            check_count("--runs", self.runs, 1, MAX_ROUNDS)
        check_number("--budget", self.budget, 1e-6, 1e7)
        check_count("--max-runs", self.max_runs, 1, MAX_ROUNDS)
        check_count("--min-runs", self.min_runs, 1, self.max_runs)
        check_count("--warmup", self.warmup, 0, MAX_ROUNDS)
        check_margin(self.margin)
        if self.simulate:
            require_valgrind()
        if self.timeout is not None:
            check_number("--timeout", self.timeout, 1e-3, 1e7)

    def progress(self, rounds: int, seconds: float) -> float:
        """1 or more when there are enough."""
        if self.runs is not None:
            return rounds / self.runs
        return max(min(rounds / self.min_runs, seconds / self.budget), rounds / self.max_runs)


def run_programs(programs: Sequence[Program], plan: Plan, report: Report) -> Result | Comparison:
    """Measure the programs, and judge each one's mean time against the first's."""
    with ExitStack() as stack:
        together = Together([p.command for p in programs], plan.timeout, stack) if plan.together else None
        launcher = stack.enter_context(open_launcher(plan.timeout))
        counters = open_counters(launcher, stack, plan.cycles, plan.events)
        # A launcher of their own keeps these commands, and any server they start, out of the counts.
        helped = plan.setup or plan.cleanup or any(p.prepare or p.conclude for p in programs)
        helper = stack.enter_context(open_launcher(plan.timeout)) if helped else launcher

        def untimed(command: Command | None) -> None:
            if command:
                helper.run(command, Streams(shown=plan.streams.shown))

        for command in plan.setup:
            report("setting up", 0)
            untimed(command)
        tracks = [_Track(program, plan, launcher, counters, untimed) for program in programs]
        for track in tracks:
            track.settles = len({p.prepare and p.prepare.text for p in programs}) > 1
        _take_rounds(tracks, plan, report, together, untimed)
        # That waits for every child of the launcher, and makes one run more than an exact count allows.
        if plan.runs is None and can_measure_peak() and not any(track.left_running for track in tracks):
            for track in tracks:
                track.measure_peak_if_small()
        results = [with_commit(track.result()) for track in tracks]
        if plan.simulate:
            slow = stack.enter_context(open_launcher(plan.timeout and plan.timeout * SLOWDOWN))
            for number, track in enumerate(tracks):
                report("simulating", number / len(tracks))
                results[number] = track.simulate(results[number], slow)
        for command in plan.cleanup:
            untimed(command)
    if len(results) == 1:
        return results[0]
    comparison = _compared(results, tracks, together, plan.margin)
    peaks = [t.peaks() if result.peak_memory else [] for t, result in zip(tracks, results, strict=True)]
    return with_simulated_changes(with_memory_changes(comparison, peaks, RESIDENT_GRAIN))


def distinct_commands(commands: Sequence[Command | None]) -> list[Command]:
    return list({command.text: command for command in commands if command}.values())


def _compared(
    results: Sequence[Result], tracks: Sequence["_Track"], together: Together | None, margin: float
) -> Comparison:
    if not together:
        baseline, *candidates = (Amounts.of_calls([run.outcome.cost for run in t.runs]) for t in tracks)
        observed = [blocks(baseline, candidate) for candidate in candidates]
        return compared(results, observed, margin, pairs=len(baseline.totals))
    found = list(map(together.observations, range(1, len(tracks))))
    confidence = 0.95 if all(counts for _, counts in found) else WHEN_OVERRULED
    observed = [own for own, _ in found]
    comparison = compared(results, observed, margin, pairs=len(together.rounds), confidence=confidence)
    changes = [
        replace(change, typical_ratio=None, pairs=len(own), pairing="together" if counts else "long turns")
        for change, (own, counts) in zip(comparison.changes, found, strict=True)
    ]
    return replace(comparison, changes=changes)


class _Track:
    def __init__(
        self,
        program: Program,
        plan: Plan,
        launcher: Launcher,
        counters: Counters | None,
        untimed: Callable[[Command | None], None],
    ) -> None:
        self.program, self._plan, self._launcher = program, plan, launcher
        self._counters, self._untimed = counters, untimed
        self._probed = Probed(launcher, counters)
        self.calls = 0
        self._peak_run: Outcome | None = None
        self.left_running = self.settles = False
        self.runs: list[Run] = []

    def sample(self) -> None:
        self._untimed(self.program.prepare)
        for _ in range(SETTLING_STARTS if self.settles else 0):
            self._launcher.run(_NOTHING, Streams())
        run = self._probed.run(self.program.command, self._plan.streams, may_fail=self._plan.ignore_failure)
        self.calls += 1
        self.left_running |= run.outcome.left_running
        self.runs.append(run)
        self._untimed(self.program.conclude)

    def peaks(self) -> list[int]:
        return (
            [self._peak_run.peak_bytes] if self._peak_run else [run.outcome.peak_bytes for run in self.runs]
        )

    def measure_peak_if_small(self) -> None:
        if any(run.outcome.peak_bytes > run.outcome.floor_bytes for run in self.runs):
            return
        self._untimed(self.program.prepare)
        outcome = self._launcher.measure_peak(self.program.command, self._plan.streams)
        self.calls += 1
        if outcome.peak_bytes and outcome.status == self.runs[-1].outcome.status:
            self._peak_run = outcome
        self._untimed(self.program.conclude)

    def simulate(self, result: Result, launcher: Launcher) -> Result:
        def run(command: Command) -> None:
            self._untimed(self.program.prepare)
            # One that fails only under Valgrind has done other work than was timed.
            launcher.run(command, self._plan.streams, may_fail=any(each.outcome.status for each in self.runs))
            self._untimed(self.program.conclude)

        return with_program_counts(result, self.program.command, run)

    def result(self) -> Result:
        plan, counters = self._plan, self._counters
        return reduce_runs(
            self.runs,
            name=self.program.name,
            command=self.program.command,
            events=plan.events,
            may_count=plan.cycles != "estimated",
            reasons={} if counters is None else counters.reasons,
            includes_kernel=counters is None or counters.includes_kernel,
            calls=self.calls,
            left_running=self.left_running,
            peak_run=self._peak_run,
            settings=Settings(budget=None if plan.runs else plan.budget, rounds=plan.runs),
        )


def _take_rounds(
    tracks: Sequence[_Track],
    plan: Plan,
    report: Report,
    together: Together | None,
    untimed: Callable[[Command | None], None],
) -> None:
    def take_turns() -> None:
        for track in random.sample(tracks, len(tracks)):
            track.sample()

    def take_together(together: Together) -> None:
        for command in distinct_commands([track.program.prepare for track in tracks]):
            untimed(command)
        together.take_round(plan.streams, may_fail=plan.ignore_failure)
        for command in distinct_commands([track.program.conclude for track in tracks]):
            untimed(command)
        for track in tracks:
            track.calls += 1
        if plan.runs or together.wants_runs_alone:
            take_turns()
            together.add_runs_alone([track.runs[-1].outcome for track in tracks])

    for number in range(plan.warmup):
        report("warming up", number / plan.warmup)
        take_turns()
        for track in tracks:
            track.runs.clear()
    started, rounds = time.perf_counter(), 0
    while (done := plan.progress(rounds, time.perf_counter() - started)) < 1:
        report(f"round {rounds + 1:,}", done)
        take_together(together) if together else take_turns()
        rounds += 1
