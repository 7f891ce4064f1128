"""`simulate=True`: after the timing, one process under Callgrind counts the calls of all the targets."""

import math
import os
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from msgspec.structs import replace

from truecycles.analysis.callgrind import Callgrind, require_valgrind
from truecycles.analysis.simulation import Stretch, choose_stretches, take_stretch, with_counts
from truecycles.results.records import Comparison, Record, Result, Suite, results_of
from truecycles.results.simulation import PARTIAL
from truecycles.runners.compiled.counts import count_loop
from truecycles.runners.workers.shipping import packed_recipe
from truecycles.stats.simulated_change import with_simulated_changes
from truecycles.targets.base import Target
from truecycles.targets.recipes import Recipe, one_each
from truecycles.workers.protocol import (
    Countable,
    CountCalls,
    Ready,
    Shipment,
    Stop,
    python_command,
)
from truecycles.workers.scratch import Scratch
from truecycles.workers.worker import Worker, end_workers, start_workers

R = TypeVar("R", bound=Record)

_PYTHON_GRAIN = 24
"""Instructions in a call that may come or go with the state of Python's allocator."""


class Simulator:
    """Made before the timing, so that a refusal comes at once, and the targets travel as they were given."""

    def __init__(self, recipe: Recipe, *, functions: bool = False) -> None:
        require_valgrind()
        self._programs = [each.address() if isinstance(each, Target) else None for each in recipe.code]
        self._needs_python = recipe.make is not one_each or not all(self._programs)
        self._shipment = Shipment(pickle.dumps(list(map(os.fspath, sys.path))), packed_recipe(recipe))
        self._functions, self._ignore, self._folder = functions, recipe.options.ignore, os.getcwd()

    def complete(self, record: R) -> R:
        """Its results are the timings of the recipe's targets, in order."""
        results = results_of(record)
        if not self._needs_python:
            count = partial(count_loop, functions=self._functions, ignore=self._ignore)
            return cast(R, _with_results(record, map(count, filter(None, self._programs), results)))
        with under_callgrind("truecycles.runners.workers.simulated", Countable, self._folder) as (
            worker,
            callgrind,
        ):
            worker.send(self._shipment)
            counted = count_targets(
                worker, worker.receive(), callgrind, results, self._functions, self._ignore
            )
            worker.send(Stop())
        return cast(R, _with_results(record, iter(counted)))


def _with_results(record: Record, results: Iterator[Result]) -> Any:
    if isinstance(record, Result):
        return next(results)
    if isinstance(record, Suite):
        return replace(record, records=[_with_results(part, results) for part in record.records])
    own = [next(results) for _ in record.results]
    if isinstance(record, Comparison):
        return with_simulated_changes(replace(record, results=own))
    partial = [warning for result in own for warning in result.warnings if warning.code == PARTIAL]
    return replace(record, results=own, warnings=record.warnings + partial[:1])


def count_targets(
    worker: Worker,
    offer: Countable,
    callgrind: Callgrind,
    results: Sequence[Result],
    functions: bool = False,
    ignore: Sequence[str] = (),
) -> list[Result]:
    """For a worker that has just made this offer. Raises Withdrawn if a target fails."""

    def counter(target: int) -> Callable[[int], Stretch]:
        def count(calls: int) -> Stretch:
            worker.send(CountCalls(target, calls))
            if not isinstance(report := worker.receive(), Ready):
                raise Withdrawn(report)
            return take_stretch(callgrind, offer.process, calls, functions=functions)

        return count

    counted = []
    for target, (result, largest) in enumerate(zip(results, offer.largest, strict=True)):
        if address := offer.programs[target]:
            counted.append(count_loop(address, result, functions=functions, ignore=ignore))
            continue
        stretches = choose_stretches(counter(target), largest, offer.rounds)
        grain = _PYTHON_GRAIN * offer.interpreted[target]
        counted.append(with_counts(result, stretches, callgrind, offer.packages, ignore, grain))
    return counted


class Withdrawn(Exception):
    """Its argument is what the worker said in place of counts."""


@contextmanager
def under_callgrind(module: str, reports: Any, folder: str | Path) -> Iterator[tuple[Worker, Callgrind]]:
    """A worker that runs this module. Its output is shown only if it ends too soon."""
    with Scratch() as scratch:
        callgrind, logs = Callgrind(scratch.folder), [scratch.folder / "output"]
        # Without bytecode on disk, Valgrind would have to compile every module.
        variables = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
        with callgrind.running() as words:
            command = [*words, *python_command(module)]
            (worker,) = start_workers(scratch, command, reports, logs, cwd=folder, env=variables)
            worker.name = "Valgrind's process"
            try:
                yield worker, callgrind
                worker.join(math.inf)
            finally:
                end_workers(scratch, [worker])
