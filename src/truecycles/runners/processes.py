"""Statements measured in new processes, one for each. A set of such processes is one observation."""

import contextlib
import dataclasses
import json
import math
import os
import sys
from collections.abc import Iterator, Sequence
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
from truecycles.trials.local import Sampled
from truecycles.trials.loop import repeat_trial
from truecycles.trials.pairing import Pairing
from truecycles.trials.remote import RemoteSides, conduct
from truecycles.trials.taking import take_trial
from truecycles.validity.checks import RESULTS_DIFFER
from truecycles.validity.transfer import always_differ
from truecycles.workers.protocol import Done, python_command
from truecycles.workers.scratch import Scratch
from truecycles.workers.worker import Worker, end_workers, start_workers

_DEFAULT_SECONDS = 0.8
"""For each set of rivals."""


def bench_in_processes(statement: object, options: Options, names: Sequence[str] | None) -> Result:
    """Measure a statement in one new process after another, each of which does so by itself."""
    names, sets = target_names(names, _checked([statement], options)), list[list[Done]]()

    def take() -> None:
        with _workers(scratch, [statement], options) as (_, reports):
            sets.append(reports)

    with Scratch() as scratch:
        repeat_trial(lambda: len(sets) < options.processes, take)
    return _pooled(sets, names)[0]


def compare_in_processes(
    statements: Sequence[object], options: Options, names: Sequence[str] | None, margin: float
) -> Comparison:
    """Take one trial in each set of new processes, and judge the later statements against the first."""
    names = target_names(names, _checked(statements, options))
    seconds = (options.budget or _DEFAULT_SECONDS) / len(statements)
    longest = seconds if options.budget else 4 * seconds
    pairing = Pairing(
        seconds=seconds, look=seconds, longest=longest, separate=True, together=options.together
    )
    sets: list[list[Done]] = []

    def take() -> None:
        with _workers(scratch, statements, options) as (workers, reports):
            sides = RemoteSides(workers, reports)
            try:
                trial = conduct(sides, lambda: take_trial(sides, sides.warm_up() or [], pairing.plan()))
            except InputError:
                if not sides.overlapped:
                    raise
                pairing.may_overlap = False  # rivals that run at once can collide on a fixed file or port
                raise _Collided from None
        assert trial
        pairing.add(trial)
        sets[:] = [*sets, sides.reports] if pairing.trials else []

    def take_or_part() -> None:
        with contextlib.suppress(_Collided):
            take()

    with Scratch() as scratch:
        repeat_trial(lambda: len(sets) < options.processes, take_or_part)
    results = _pooled(sets, names)
    values = [[done[index].value for done in sets] for index in range(len(names))]
    for index, result in enumerate(results):
        if RESULTS_DIFFER.code not in options.ignore and always_differ(values[0], values[index]):
            results[index] = replace(result, warnings=[RESULTS_DIFFER, *result.warnings])
    comparison = compared(results, Sampled(pairing), margin, pairs=len(sets), ignore=options.ignore)
    changes = [replace(change, pairing=pairing.usual_method()) for change in comparison.changes]
    return with_memory_changes(replace(comparison, changes=changes))


class _Collided(Exception):
    """A rival failed while another ran."""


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


@contextlib.contextmanager
def _workers(
    scratch: Scratch, statements: Sequence[object], options: Options
) -> Iterator[tuple[list[Worker], list[Any]]]:
    """Start a worker for each statement, and give the block their first reports.

    On Linux, rivals are forked from one new parent, so that they share its addresses and its hash seed.
    """
    rivals = len(statements) > 1
    budget = options.budget or (_DEFAULT_SECONDS if rivals else None)
    fields = json.dumps(dataclasses.asdict(options) | {"processes": 1, "budget": budget}, default=float)
    logs = [scratch.folder / f"{side}.log" for side in range(len(statements))]
    for log in logs:
        log.write_bytes(b"")
    twins, command = rivals and sys.platform == "linux", python_command(statement_worker.__name__)
    workers: list[Worker] = []
    try:
        for group in [logs] if twins else [[log] for log in logs]:
            workers += start_workers(
                scratch, command, Done, group, preload=["truecycles"] * twins, stdout=None
            )
        reports, path = [], list(map(os.fspath, sys.path))
        for worker, statement in zip(workers, statements, strict=True):  # a setup may not run twice at once
            worker.name = "a measuring process"
            worker.send(
                statement_worker.Job(json.dumps(statement), fields, path, rivals, os.fsencode(worker.log))
            )
            reports.append(worker.receive())
        yield workers, reports
        for worker in workers:
            worker.join(math.inf)
    finally:
        end_workers(scratch, workers)
