"""`simulate=True`: after the timing, one process under Callgrind counts the calls of all the targets."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

from msgspec.structs import replace

from truecycles.analysis.callgrind import HASH_SEED, Callgrind, require_valgrind
from truecycles.analysis.simulation import Stretch, count_stretches, rare_cost, with_counts
from truecycles.errors import InputError
from truecycles.results.records import Comparison, Record, Result, Suite, results_of
from truecycles.results.simulation import PARTIAL
from truecycles.runners.workers.shipping import packed_recipe
from truecycles.stats.simulated_change import with_simulated_changes
from truecycles.targets.recipes import Recipe
from truecycles.trials.pacing import Worker
from truecycles.workers.protocol import (
    Countable,
    CountCalls,
    Failed,
    Ready,
    Shipment,
    Stop,
    TurnReport,
    last_output,
    pipes_for_workers,
    python_command,
)

R = TypeVar("R", bound=Record)

_MOST_ROUNDS = 8
_PYTHON_GRAIN = 24
"""Instructions in a call that may come or go with the state of Python's allocator."""
_ERROR_BYTES = 2000


class Simulator:
    """Made before the timing, so that a refusal comes at once, and the targets travel as they were given."""

    def __init__(self, recipe: Recipe, *, functions: bool = False) -> None:
        require_valgrind()
        self._shipment = Shipment(pickle.dumps(list(map(os.fspath, sys.path))), packed_recipe(recipe))
        self._functions, self._ignore, self._folder = functions, recipe.options.ignore, os.getcwd()

    def complete(self, record: R) -> R:
        """Its results are the timings of the recipe's targets, in order."""
        results = results_of(record)
        with SimulatedWorker.started(
            "truecycles.runners.workers.simulated", TurnReport | Failed, self._folder
        ) as worker:
            worker.send(self._shipment)
            counted = count_targets(
                worker, worker.receive(), worker.callgrind, results, self._functions, self._ignore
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
            if len(dumps := callgrind.take_dumps(offer.process, functions=functions)) != 2:
                raise InputError("Valgrind wrote no counts: it may not support this processor or interpreter")
            return Stretch(calls, *dumps)

        return count

    counted = []
    for target, (result, largest) in enumerate(zip(results, offer.largest, strict=True)):
        if offer.rounds:
            stretches = list(map(counter(target), [largest] * min(offer.rounds, _MOST_ROUNDS)))
        else:
            stretches = count_stretches(counter(target), largest, rare_cost(result)[1])
        grain = _PYTHON_GRAIN * offer.interpreted[target]
        counted.append(with_counts(result, stretches, callgrind, offer.packages, ignore, grain))
    return counted


class Withdrawn(Exception):
    """Its argument is what the worker said in place of counts."""


class SimulatedWorker:
    """A Python module that runs under Callgrind. Its output is shown only if it ends too soon."""

    def __init__(
        self, process: "subprocess.Popen[bytes]", pipes: Any, callgrind: Callgrind, log: Path
    ) -> None:
        self._process, self._pipes, self.callgrind, self.log = process, pipes, callgrind, log
        self.send = pipes.send

    @classmethod
    @contextmanager
    def started(cls, module: str, reports: Any, folder: str | Path) -> Iterator["SimulatedWorker"]:
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="truecycles-")))
            callgrind, log = Callgrind(scratch), scratch / "output"
            # Without bytecode on disk, Valgrind would have to compile every module.
            variables = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"} | HASH_SEED
            with open(log, "ab") as file, pipes_for_workers(1, reports) as ((pipes,), arguments, options):
                stack.callback(pipes.close)
                options |= {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file, "env": variables}
                command = [*callgrind.command(), *python_command(module), *arguments]
                process = subprocess.Popen(command, cwd=folder, **options)
            try:
                yield cls(process, pipes, callgrind, log)
                while pipes.receive():  # it is tidying up
                    pass
            finally:
                process.kill()
                process.wait()

    def receive(self) -> Any:
        report = self._pipes.receive()
        if isinstance(report, Failed):
            raise InputError(f"the code failed in Valgrind's process:\n{report.message.strip()}")
        if report is None:
            status = self._process.wait()
            with open(self.log, "rb") as file:
                output = last_output(file, _ERROR_BYTES)
            raise InputError(
                self.callgrind.complaint() or f"Valgrind's process ended with status {status}:\n{output}"
            )
        return report
