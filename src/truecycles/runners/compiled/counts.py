"""A TC_BENCH block's counts, from a run of its program under Callgrind."""

import math
from collections.abc import Sequence

from truecycles.analysis.callgrind import Callgrind
from truecycles.analysis.simulation import Stretch, choose_stretches, take_stretch, with_counts
from truecycles.results.records import Result
from truecycles.runners.compiled.process import BlockJob, Kind, started
from truecycles.targets.base import LoopAddress
from truecycles.workers.scratch import Scratch

_WARM_UP_ITERATIONS = 2


def count_loop(
    address: LoopAddress, timing: Result, *, functions: bool, ignore: Sequence[str] = ()
) -> Result:
    """The timing with its counts."""
    with Scratch() as scratch:
        callgrind = Callgrind(scratch.folder)
        job = BlockJob(address, f"{address.name} under Valgrind", math.inf)
        with callgrind.running() as words, started(job, scratch, quiet=True, under=words) as process:

            def count(calls: int) -> Stretch:
                process.run(0, process.run(calls, kind=Kind.COUNT).pauses, Kind.COUNT)
                return take_stretch(callgrind, process.pid, calls, functions=functions)

            if not (rounds := timing.settings.rounds):
                process.run(_WARM_UP_ITERATIONS)
            stretches = choose_stretches(count, timing.samples.batch if rounds else 2**40, rounds)
        for stretch in stretches:  # it is what is measured, and no part of the conditions
            stretch.full.files.discard(address.program.decode(errors="replace"))
        return with_counts(timing, stretches, callgrind, {}, ignore)
