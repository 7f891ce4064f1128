"""A TC_BENCH block's counts, from a run of its program under Callgrind."""

import math
from collections.abc import Sequence

from truecycles.analysis.callgrind import Callgrind
from truecycles.analysis.simulation import Stretch, choose_stretches, take_stretch, with_counts
from truecycles.errors import InputError
from truecycles.results.records import Result
from truecycles.runners.compiled.process import BlockJob, Kind, started
from truecycles.targets.base import LoopAddress
from truecycles.workers.scratch import Scratch
from truecycles.workers.worker import Lost

_WARM_UP_ITERATIONS = 2


def count_loop(
    address: LoopAddress, timing: Result, *, functions: bool, ignore: Sequence[str] = ()
) -> Result:
    """The timing with its counts."""
    with Scratch() as scratch:
        callgrind, job = (
            Callgrind(scratch.folder),
            BlockJob(address, f"{address.name} under Valgrind", math.inf),
        )
        try:
            with started(job, scratch, quiet=True, under=callgrind.command()) as process:

                def count(calls: int) -> Stretch:
                    process.run(0, process.run(calls, kind=Kind.COUNT).pauses, Kind.COUNT)
                    return take_stretch(callgrind, process.pid, calls, functions=functions)

                if not (rounds := timing.settings.rounds):
                    process.run(_WARM_UP_ITERATIONS)
                stretches = choose_stretches(count, timing.samples.batch if rounds else 2**40, rounds)
        except Lost as lost:
            raise InputError(callgrind.complaint() or str(lost)) from None
        for stretch in stretches:  # it is what is measured, and no part of the conditions
            stretch.full.files.discard(address.program.decode(errors="replace"))
        return with_counts(timing, stretches, callgrind, {}, ignore)
