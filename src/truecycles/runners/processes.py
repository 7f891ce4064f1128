"""Statements measured in new processes, one for each. A set of such processes is one observation."""

import dataclasses
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from msgspec.structs import replace

from truecycles.analysis.memory_trace import require_memray
from truecycles.errors import InputError
from truecycles.options import Options
from truecycles.results.records import Comparison, Result
from truecycles.runners.judging import compared
from truecycles.runners.session import target_names
from truecycles.runners.workers.jobs import Done, Failed, Job
from truecycles.runners.workers.pacing import take_turns
from truecycles.runners.workers.protocol import TurnReport, last_output, pipes_for_workers, python_command
from truecycles.sampling.sampler import Sampled
from truecycles.stats.memory_change import pool_memory, with_memory_changes
from truecycles.stats.pooling import pool_results
from truecycles.stats.ratios import block
from truecycles.stats.stopping import Schedule
from truecycles.validity.checks import RESULTS_DIFFER
from truecycles.validity.interference import Cause
from truecycles.validity.transfer import always_differ

_WORKER = "truecycles.runners.workers.statements"


def bench_in_processes(statement: object, options: Options, names: Sequence[str] | None) -> Result:
    names = target_names(names, _checked([statement], options))
    parts = [_run_set([statement], options)[1][0].result for _ in range(options.processes)]
    return _pooled(parts, names[0])


def compare_in_processes(
    statements: Sequence[object], options: Options, names: Sequence[str] | None, margin: float
) -> Comparison:
    names = target_names(names, _checked(statements, options))
    sets = [
        _run_set(
            statements,
            options,
        )
        for _ in range(options.processes)
    ]
    outcomes = [outcome for outcome, _ in sets if outcome]
    results = [_pooled([done[index].result for _, done in sets], name) for index, name in enumerate(names)]
    values = [[done[index].value for _, done in sets] for index in range(len(names))]
    for index, result in enumerate(results):
        if RESULTS_DIFFER.code not in options.ignore and always_differ(values[0], values[index]):
            results[index] = replace(result, warnings=[RESULTS_DIFFER, *result.warnings])
    observed = [
        [block(outcome.series[0], outcome.series[index]).per_call() for outcome in outcomes]
        for index in range(1, len(statements))
    ]
    disturbed = 2 * sum(outcome.disturbed for outcome in outcomes) > len(outcomes)
    cause: Cause | None = "turns" if disturbed else None
    comparison = compared(
        results, observed, margin, pairs=len(sets), interference=[cause] * len(results), ignore=options.ignore
    )
    return with_memory_changes(comparison)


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


def _run_set(statements: Sequence[object], options: Options) -> tuple[Sampled | None, list[Done]]:
    schedule = Schedule.for_rivals(options.budget, margin=None)
    budget = options.budget if len(statements) == 1 else schedule.looks[0]
    fields = json.dumps(dataclasses.asdict(options) | {"processes": 1, "budget": budget}, default=float)
    path = [os.fspath(entry) for entry in sys.path]
    with ExitStack() as stack:
        workers, reports = [], []
        for index in range(len(statements)):  # one after the other, as a setup may not run twice at once
            workers.append(worker := _StatementWorker(stack))
            worker.send(Job(json.dumps(statements), index, fields, path))
            reports.append(worker.receive())
        return take_turns(workers, reports, schedule)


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
