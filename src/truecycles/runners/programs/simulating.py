"""A whole program's counts under Callgrind, with those of every process that it starts."""

from collections import Counter
from collections.abc import Callable

from truecycles.analysis.callgrind import HASH_SEED, Callgrind, Dump
from truecycles.analysis.simulation import Stretch, with_counts
from truecycles.errors import InputError
from truecycles.results.records import Result
from truecycles.runners.programs.commands import Command
from truecycles.workers.scratch import Scratch

_RUNS = 3
"""To show whether the counts repeat."""


def with_program_counts(result: Result, command: Command, run: Callable[[Command], object]) -> Result:
    with Scratch() as scratch:
        callgrind, stretches = Callgrind(scratch.folder), []
        seed = [f"{name}={value}" for name, value in HASH_SEED.items()]
        wrapped = command._replace(argv=["env", *seed, *callgrind.command(whole=True), "--", *command.argv])
        for _ in range(_RUNS):
            try:
                run(wrapped._replace(role="simulated command"))
            finally:
                if complaint := callgrind.complaint():
                    raise InputError(complaint)
            if not (dumps := callgrind.take_dumps()):
                raise InputError(f"Valgrind wrote no counts for {command}")
            counts = Counter[str]()
            for dump in dumps:
                counts.update(dump.counts)
            stretches.append(Stretch(1, Dump(counts, {f for dump in dumps for f in dump.files}, Counter())))
        return with_counts(result, stretches, callgrind, {})
