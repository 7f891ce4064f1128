"""Whole programs, run in shuffled rounds."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import chain

from msgspec.structs import replace

from truecycles.analysis.callgrind import SLOWDOWN
from truecycles.results.provenance import with_commit
from truecycles.results.records import Comparison, Result
from truecycles.runners.judging import compared
from truecycles.runners.programs.commands import Command
from truecycles.runners.programs.launcher import (
    RESIDENT_GRAIN,
    Streams,
    can_measure_peak,
    open_launcher,
)
from truecycles.runners.programs.probing import open_counters
from truecycles.runners.programs.sides import ProgramSides, check_together, lap_of
from truecycles.runners.programs.tracks import Plan, Program, ProgramTrack
from truecycles.sampling.laps import Pace
from truecycles.sampling.load import LoadWatch
from truecycles.stats.intervals import FEWEST
from truecycles.stats.memory_change import with_memory_changes
from truecycles.stats.simulated_change import with_simulated_changes
from truecycles.trials.local import Sampled
from truecycles.trials.loop import repeat_trial
from truecycles.trials.pairing import Pairing
from truecycles.trials.taking import Closeness, Habits, take_trial
from truecycles.trials.tallies import in_blocks

_ONE_RUN = 1e-9
"""The seconds that each side of a trial is given, so that it makes no more than its one run."""
Report = Callable[[str, float], None]
"""Told the stage and the share of it that is done. It is called only while no program runs."""


def run_programs(programs: Sequence[Program], plan: Plan, report: Report) -> Result | Comparison:
    """Measure the programs, and judge each one's mean time against the first's."""
    if plan.together:
        check_together(len(programs))
    with ExitStack() as stack:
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
        tracks = [ProgramTrack(program, plan, launcher, counters, untimed) for program in programs]
        for track in tracks:
            track.settles = len({p.prepare and p.prepare.text for p in programs}) > 1
        pairing = _take_rounds(tracks, ProgramSides(tracks, plan, untimed, stack), plan, report)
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
    comparison = _compared(results, pairing, plan)
    peaks = [t.peaks() if result.peak_memory else [] for t, result in zip(tracks, results, strict=True)]
    return with_simulated_changes(with_memory_changes(comparison, peaks, RESIDENT_GRAIN))


def _take_rounds(tracks: Sequence[ProgramTrack], sides: ProgramSides, plan: Plan, report: Report) -> Pairing:
    """Warm the programs up, and run them in rounds until the plan has enough."""
    for number in range(plan.warmup):
        report("warming up", number / plan.warmup)
        sides.in_turns()
        for track in tracks:
            track.runs.clear()
    pairing = Pairing(
        seconds=_ONE_RUN, look=_ONE_RUN, longest=_ONE_RUN, separate=True, together=plan.together
    )
    pairing.start_over(Closeness.AT_ONCE if plan.together else Closeness.PLAIN_LOOPS)
    paces, load = [Pace(1)] * len(tracks), LoadWatch()
    started, rounds = time.perf_counter(), 0

    def done() -> float:
        return plan.progress(rounds, time.perf_counter() - started)

    def take() -> None:
        nonlocal rounds
        report(f"round {rounds + 1:,}", done())
        if pairing.closeness is Closeness.PLAIN_LOOPS:
            sides.in_turns()
        else:
            # The table's figures come from runs alone, so those are made more often than the pairing needs.
            for_table = plan.runs or len(tracks[0].runs) < FEWEST + rounds // FEWEST
            own = pairing.plan()._replace(habits=Habits([1] * len(tracks)))  # at once, whatever they do
            pairing.add(take_trial(sides, paces, own._replace(look=_ONE_RUN) if for_table else own))
        rounds += 1

    repeat_trial(lambda: done() < 1, take)
    if pairing.closeness is Closeness.PLAIN_LOOPS:
        laps = [[lap_of(run.outcome) for run in track.runs] for track in tracks]
        pairing.trials = in_blocks(laps, paces, load.share(chain(*laps)))
    return pairing


def _compared(results: Sequence[Result], pairing: Pairing, plan: Plan) -> Comparison:
    at_once = pairing.closeness is Closeness.AT_ONCE
    pairs = len(pairing.trials) if at_once else len(results[0].samples)
    comparison = compared(results, Sampled(pairing), plan.margin, pairs=pairs)
    if not plan.together:
        return comparison
    method = pairing.usual_method() if at_once else "long turns"
    return replace(comparison, changes=[replace(change, pairing=method) for change in comparison.changes])
