"""A whole program's counts under Callgrind, with those of every process that it starts."""

from collections import Counter
from collections.abc import Callable, Sequence

from truecycles.analysis.callgrind import Callgrind, Dump
from truecycles.analysis.simulation import Stretch, with_counts
from truecycles.errors import InputError
from truecycles.results.records import Result
from truecycles.runners.programs.commands import Command
from truecycles.workers.scratch import Scratch

_RUNS = 3
"""To show whether the counts repeat."""


def with_program_counts(result: Result, command: Command, run: Callable[[Command], object]) -> Result:
    with Scratch() as scratch:
        callgrind = Callgrind(scratch.folder)
        stretches = [Stretch(1, count_run(callgrind, command, run)) for _ in range(_RUNS)]
        return with_counts(result, stretches, callgrind, {})


def count_run(
    callgrind: Callgrind, command: Command, run: Callable[[Command], object], *, functions: bool = False
) -> Dump:
    run_simulated(callgrind, command, run)
    if not (dumps := callgrind.take_dumps(functions=functions)):
        raise InputError(f"Valgrind wrote no counts for {command}")
    total = Dump(Counter(), set(), Counter())
    for dump in dumps:
        total.counts.update(dump.counts)
        total.files.update(dump.files)
        total.functions.update(dump.functions)
    return total


def run_simulated(
    callgrind: Callgrind, command: Command, run: Callable[[Command], object], options: Sequence[str] = ()
) -> None:
    with callgrind.running(whole=True) as words:
        run(command._replace(argv=[*words, *options, "--", *command.argv], role="simulated command"))
