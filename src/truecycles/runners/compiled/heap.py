"""What one iteration does to memory, from a run of the program with heap_tracer.c preloaded."""

import functools
import os
import shutil
import time
from pathlib import Path
from statistics import median_high

from truecycles.analysis.memory import STRETCH_CALLS, STRETCH_SECONDS, STRETCHES, steady_growth
from truecycles.analysis.memory_trace import Untraceable
from truecycles.analysis.symbols import SymbolTable
from truecycles.results.records import MemoryUse
from truecycles.runners.compiled.process import BlockJob, Kind, started
from truecycles.workers.protocol import last_output
from truecycles.workers.scratch import Scratch
from truecycles.workers.worker import Lost

_OWN_MALLOC = (
    "the program has a malloc of its own, or is linked statically, so its allocations can't be traced."
)
_SECONDS = 0.4


def trace_heap(job: BlockJob, scratch: Scratch) -> tuple[MemoryUse, int]:
    """Also says how many iterations it made."""
    if not (tracer := scratch.folder / "heap_tracer.so").exists():
        tracer.write_bytes(_tracer())
    preloaded = f"{tracer} {os.environ.get('LD_PRELOAD', '')}"
    variables = {"LD_PRELOAD": preloaded, "TRUECYCLES_HEAP": "0" * 16}
    peaks, counts, growths, made = list[int](), [], [], 1
    try:
        with started(job, scratch, quiet=True, variables=variables) as process:
            if not process.run(0, kind=Kind.TRACE_HEAP).more[1]:
                raise Untraceable(_OWN_MALLOC)
            live, began = process.run(1, kind=Kind.TRACE_HEAP).more[2], time.monotonic()
            while len(peaks) < STRETCHES[time.monotonic() - began < _SECONDS]:
                one = process.run(1, kind=Kind.TRACE_HEAP)
                more = min(int(STRETCH_SECONDS * 1e9 / max(one.reading.cpu, 1)), STRETCH_CALLS - 1)
                last = process.run(more, kind=Kind.TRACE_HEAP) if more else one
                peaks.append(one.more[0])
                counts.append(one.more[1])
                growths.append((last.more[2] - live) / (1 + more))
                live, made = last.more[2], made + 1 + more
    except Lost as lost:
        raise Untraceable(f"with its allocations traced, {str(lost).splitlines()[0]}.") from None
    own_new = SymbolTable(os.fsdecode(job.address.program)).defines(b"_Znwm")
    use = MemoryUse(
        peak=median_high(peaks),
        retained=steady_growth(sorted(growths[1:])),
        allocations=median_high(counts),
        peaks=peaks,
        unseen=["the program's `operator new`"] * own_new,
    )
    return use, made


@functools.cache
def _tracer() -> bytes:
    if not (compiler := next(filter(None, map(shutil.which, ("cc", "gcc", "clang"))), None)):
        raise Untraceable("tracing a program's allocations needs a C compiler on the path.")
    with Scratch() as scratch:
        library, log = scratch.folder / "tracer.so", scratch.folder / "log"
        flags = ["-O2", "-w", "-fPIC", "-shared", "-fexceptions", "-fno-builtin"]
        command = [compiler, *flags, Path(__file__).with_name("heap_tracer.c"), "-o", library, "-ldl"]
        if scratch.run(command, log, env=os.environ | {"TMPDIR": str(scratch.folder)}):
            raise Untraceable(f"its tracer could not be built: {last_output(log)[-300:]}")
        return library.read_bytes()
