"""Statements measured in new processes, one for each. A set of such processes is one observation."""

import dataclasses
import json
import math
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from truecycles.analysis.memory_trace import require_memray
from truecycles.errors import InputError
from truecycles.options import Options
from truecycles.results.records import Comparison, Result
from truecycles.runners.judging import compared
from truecycles.runners.session import target_names
from truecycles.runners.workers import statements as statement_worker
from truecycles.stats.memory_change import with_memory_changes
from truecycles.stats.pooling import pool_sides
from truecycles.stats.trials import Trial, observed, trusted, typical_ratio, usual_method
from truecycles.trials.loop import Need, repeat_trial
from truecycles.trials.pairing import LONGEST_LOOP_SECONDS, Pairing
from truecycles.validity.checks import RESULTS_DIFFER
from truecycles.validity.transfer import always_differ
from truecycles.workers.protocol import Done, python_command
from truecycles.workers.scratch import Scratch
from truecycles.workers.worker import Worker, end_workers, start_workers

_DEFAULT_SECONDS = 0.8
"""For each set of rivals."""

_Conductor = Callable[[Sequence[Worker], Sequence[Any]], tuple[Trial | None, list[Any]]]
_Take = Callable[[_Conductor | None], tuple[Trial | None, list[Done]]]


def bench_in_processes(statement: object, options: Options, names: Sequence[str] | None) -> Result:
    names = target_names(names, _checked([statement], options))
    return _pooled(_sets([statement], options, lambda take: take(None)[1]), names)[0]


def compare_in_processes(
    statements: Sequence[object], options: Options, names: Sequence[str] | None, margin: float
) -> Comparison:
    names = target_names(names, _checked(statements, options))
    trials: list[Trial] = []
    seconds = (options.budget or _DEFAULT_SECONDS) / len(statements)
    longest = seconds if options.budget else LONGEST_LOOP_SECONDS
    pairing = Pairing(trials, seconds / 2, together=options.together, longest=longest)

    def paired(take: _Take) -> list[Done] | None:
        nonlocal pairing
        try:
            trial, done = take(partial(pairing.run, seconds=seconds))
        except InputError:
            if not pairing.overlapped:
                raise
            # Rivals that run at once can collide on a fixed file or port.
            pairing = Pairing(trials, seconds / 2, together=False, longest=longest)
            return None
        assert trial
        trials.append(trial)
        return done

    sets = _sets(statements, options, paired)
    results = _pooled(sets, names)
    values = [[done[index].value for done in sets] for index in range(len(names))]
    for index, result in enumerate(results):
        if RESULTS_DIFFER.code not in options.ignore and always_differ(values[0], values[index]):
            results[index] = replace(result, warnings=[RESULTS_DIFFER, *result.warnings])
    counted = {side: list(filter(None, trusted(trials, side))) for side in range(1, len(statements))}
    observations = [
        [observed(trial.costs.seconds[0], trial.costs.seconds[side]) for trial in own]
        for side, own in counted.items()
    ]
    comparison = compared(results, observations, margin, pairs=len(sets), ignore=options.ignore)
    changes = [
        replace(change, pairing=usual_method(own), typical_ratio=change.ratio and typical_ratio(own, side))
        for change, (side, own) in zip(comparison.changes, counted.items(), strict=True)
    ]
    return with_memory_changes(replace(comparison, changes=changes))


def _checked(statements: Sequence[Any], options: Options) -> list[str]:
    code = [*statements, options.setup or "", options.fresh or "", options.wait or ""]
    if options.globals is not None or not all(isinstance(item, str) for item in code):
        raise InputError(
            "with processes, the targets, setup, fresh and wait must be strings, and globals does not apply"
        )
    if options.memory:
        require_memray()
    return [statement.strip() for statement in statements]


def _pooled(sets: Sequence[Sequence[Done]], names: Sequence[str]) -> list[Result]:
    sides = [[replace(done[side].result, name=name) for done in sets] for side, name in enumerate(names)]
    return pool_sides(sides)


def _sets(
    statements: Sequence[object], options: Options, trial: Callable[[_Take], list[Done] | None]
) -> list[list[Done]]:
    """What each set of workers reported at its end. `trial` conducts one, and may discard it."""
    sets: list[list[Done]] = []
    with Scratch() as scratch:
        take = partial(_run_set, scratch, statements, options)
        repeat_trial(
            lambda: Need(owed=len(sets) < options.processes), lambda: sets.extend(filter(None, [trial(take)]))
        )
    return sets


def _run_set(
    scratch: Scratch, statements: Sequence[object], options: Options, run: _Conductor | None
) -> tuple[Trial | None, list[Done]]:
    """A lone statement's worker measures it by itself."""
    budget = options.budget or (_DEFAULT_SECONDS if run else None)
    fields = json.dumps(dataclasses.asdict(options) | {"processes": 1, "budget": budget}, default=float)
    workers: list[Worker] = []
    try:
        reports = []
        for side, statement in enumerate(
            statements
        ):  # one after the other, as a setup may not run twice at once
            (log := scratch.folder / f"{side}.log").write_bytes(b"")
            workers += start_workers(
                scratch, python_command(statement_worker.__name__), Done, [log], stdout=None
            )
            workers[-1].name = "a measuring process"
            job = statement_worker.Job(
                json.dumps(statement), fields, list(map(os.fspath, sys.path)), bool(run)
            )
            workers[-1].send(job)
            reports.append(workers[-1].receive())
        outcome = run(workers, reports) if run else (None, reports)
        for worker in workers:
            worker.join(math.inf)
        return outcome
    finally:
        end_workers(scratch, workers)
