"""Statements measured in new processes, one for each. A set of such processes is one observation."""

import dataclasses
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from msgspec.structs import replace

from truecycles.analysis.memory_trace import require_memray
from truecycles.errors import InputError
from truecycles.options import Options
from truecycles.results.records import Comparison, Result
from truecycles.runners.judging import compared
from truecycles.runners.session import target_names
from truecycles.runners.workers.jobs import Done, Failed, Job
from truecycles.stats.memory_change import pool_memory, with_memory_changes
from truecycles.stats.pooling import pool_results
from truecycles.stats.trials import Trial, observed, trusted, typical_ratio, usual_method
from truecycles.trials.pacing import Worker
from truecycles.trials.pairing import LONGEST_LOOP_SECONDS, Pairing
from truecycles.validity.checks import RESULTS_DIFFER
from truecycles.validity.transfer import always_differ
from truecycles.workers.protocol import TurnReport, last_output, pipes_for_workers, python_command

_WORKER = "truecycles.runners.workers.statements"
_DEFAULT_SECONDS = 0.8
"""For each set of rivals."""

_Conductor = Callable[[Sequence[Worker], Sequence[Any]], tuple[Trial | None, list[Any]]]


def bench_in_processes(statement: object, options: Options, names: Sequence[str] | None) -> Result:
    names = target_names(names, _checked([statement], options))
    parts = [_run_set([statement], options)[1][0].result for _ in range(options.processes)]
    return _pooled(parts, names[0])


def compare_in_processes(
    statements: Sequence[object], options: Options, names: Sequence[str] | None, margin: float
) -> Comparison:
    names = target_names(names, _checked(statements, options))
    trials: list[Trial] = []
    seconds = (options.budget or _DEFAULT_SECONDS) / len(statements)
    longest = seconds if options.budget else LONGEST_LOOP_SECONDS
    pairing = Pairing(trials, seconds / 2, together=options.together, longest=longest)
    sets: list[list[Done]] = []
    while len(sets) < options.processes:
        try:
            trial, done = _run_set(statements, options, partial(pairing.run, seconds=seconds))
        except InputError:
            if not pairing.overlapped:
                raise
            # Rivals that run at once can collide on a fixed file or port.
            pairing = Pairing(trials, seconds / 2, together=False, longest=longest)
            continue
        assert trial
        trials.append(trial)
        sets.append(done)
    results = [_pooled([done[index].result for done in sets], name) for index, name in enumerate(names)]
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


def _pooled(parts: Sequence[Result], name: str) -> Result:
    pooled = pool_results([replace(part, name=name) for part in parts])
    return replace(pooled, memory=pool_memory([part.memory for part in parts]))


def _run_set(
    statements: Sequence[object], options: Options, run: _Conductor | None = None
) -> tuple[Trial | None, list[Done]]:
    """A lone statement's worker measures it by itself."""
    budget = options.budget or (_DEFAULT_SECONDS if run else None)
    fields = json.dumps(dataclasses.asdict(options) | {"processes": 1, "budget": budget}, default=float)
    path = [os.fspath(entry) for entry in sys.path]
    with ExitStack() as stack:
        workers, reports = [], []
        for index in range(len(statements)):  # one after the other, as a setup may not run twice at once
            workers.append(worker := _StatementWorker(stack))
            worker.send(Job(json.dumps(statements), index, fields, path))
            reports.append(worker.receive())
        return run(workers, reports) if run else (None, reports)


class _StatementWorker:
    def __init__(self, stack: ExitStack) -> None:
        self._errors = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        with pipes_for_workers(1, TurnReport | Done | Failed) as ((self._pipes,), arguments, options):
            stack.callback(self._pipes.close)
            command = [*python_command(_WORKER), *arguments]
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stderr=self._errors, **options
            )
        stack.push(self._end)
        self.send = self._pipes.send

    def receive(self) -> Any:
        report = self._pipes.receive()
        if isinstance(report, Failed):
            raise InputError(f"a measuring process ended with status 2:\n{report.message.strip()}")
        if report is None:
            status = self._process.wait()
            message = last_output(self._errors)
            raise InputError(f"a measuring process ended with status {status}:\n{message}")
        return report

    def _end(self, error: type[BaseException] | None, *_: object) -> None:
        if error:
            self._process.kill()
        self._process.wait()
