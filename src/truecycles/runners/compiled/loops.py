"""A TC_BENCH block as a target, and the measuring of such targets."""

import dataclasses
import platform
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from msgspec.structs import replace

from truecycles.counters.perf.groups import Subject
from truecycles.options import Options
from truecycles.results.records import MemoryUse, Result
from truecycles.runners.compiled.checks import with_warnings
from truecycles.runners.compiled.heap import trace_heap
from truecycles.runners.compiled.instrument import OneCpu, ProgramInstrument
from truecycles.runners.compiled.process import BlockJob, LoopProcess, started
from truecycles.runners.compiled.profiles import ProgramProfiler
from truecycles.runners.session import measure
from truecycles.sampling.driven import Driven
from truecycles.sampling.instrument import meter_for
from truecycles.sampling.laps import Pacer
from truecycles.targets.base import Call
from truecycles.targets.inputs import Watched
from truecycles.workers.scratch import Scratch

_BARE_LOOPS = {
    # dec, sub 1 or add -1; perhaps a test; and a jump back to the first
    "x86_64": rb"[HI](?:\xff[\xc8-\xcf](?:\x75\xfb|[HM]\x85.\x75\xf8)"
    rb"|\x83(?:[\xe8-\xef]\x01|[\xc0-\xc7]\xff)(?:\x75\xfa|[HM]\x85.\x75\xf7))",
    # subs 1 and b.ne, or sub 1 and cbnz
    "aarch64": rb".[\x04-\x07]\x00(?:\xf1\xe1\xff\xff\x54|\xd1[\xe0-\xff]\xff\xff\xb5)",
}
_BARE_LOOP_SECONDS, _NOISE_SECONDS = 3e-9, 20e-6


class TimedLoop(Driven):
    instrument: ProgramInstrument

    def __init__(
        self, job: BlockJob, options: Options, scratch: Scratch, cpu: OneCpu, stack: ExitStack
    ) -> None:
        """It runs the set-up. A sweep divides by its sizes itself, so there the items don't count."""
        self.name, self._scratch, began = job.name, scratch, time.monotonic()
        self._process: LoopProcess = stack.enter_context(started(job, scratch))
        self._set_up_seconds = time.monotonic() - began
        meter = stack.enter_context(meter_for(options.events, options.cycles, Subject((self._process.pid,))))
        self.instrument = ProgramInstrument(self._process, meter, cpu)
        items = 1 if job.address.size else self._process.items
        self.options = dataclasses.replace(options, per=options.per * items)
        pattern = _BARE_LOOPS.get(platform.machine())
        bare = pattern and any(re.match(pattern, code, re.DOTALL) for code in self._process.loops)
        self._is_bare = bool(bare) and self._runs_like_a_bare_loop()
        """Whether the compiler has left nothing in the loop but its counter."""

    def batch(self, calls: int, *, keep_value: bool = False) -> Call:
        return Call(self._process.run, (calls,))

    def empty_batch(self, calls: int) -> Call:
        """The counter runs beside real work, so its cost is taken off only where there is none."""
        if self._is_bare:
            return self.batch(calls)
        pauses = calls * self.instrument.pauses / max(self.instrument.iterations, 1)
        return Call(self._process.run, (0, round(pauses)))

    def watched(self) -> Watched:
        return Watched()

    def does_nothing(self) -> bool:
        return self._is_bare

    def memory(self) -> tuple[MemoryUse, int]:
        return trace_heap(self._process.job, self._scratch)

    def profiler(self, options: Options, seconds: float) -> ProgramProfiler:
        return ProgramProfiler(self, self._process, self.instrument, options, seconds)

    def end(self) -> None:
        self._process.end()

    def conclude(self, result: Result) -> Result:
        """End it, and give its result what is particular to such a loop."""
        self.end()
        job = self._process.job
        result = with_warnings(result, job, self.instrument, self._scratch, self._set_up_seconds)
        kept = [warning for warning in result.warnings if warning.code not in self.options.ignore]
        return replace(result, warnings=kept, extra=dict(job.labels))

    def _runs_like_a_bare_loop(self) -> bool:
        """The compiler may make several copies of a loop, and the bare one need not be the one that runs."""

        def seconds(count: int) -> float:
            return self._process.run(count).reading.cpu / 1e9

        hoisted = 2 * min(seconds(1) for _ in range(3)) + _NOISE_SECONDS
        counts = (10**power for power in range(1, 6))
        return all(any(seconds(n) < hoisted + n * _BARE_LOOP_SECONDS for _ in range(5)) for n in counts)


@contextmanager
def timed_loops(
    jobs: Sequence[BlockJob], options: Options, scratch: Scratch
) -> Iterator[tuple[list[TimedLoop], Callable[[], None]]]:
    """Their set-ups run one after the other. The function holds them to one CPU while none has threads."""
    with ExitStack() as stack:
        stack.callback((cpu := OneCpu()).release)
        yield [TimedLoop(job, options, scratch, cpu, stack) for job in jobs], cpu.hold


def measure_loop(job: BlockJob, options: Options, turns: Pacer | None) -> Result:
    """For a worker of the gate's, whose parent chooses its CPU."""
    with Scratch() as scratch, timed_loops([job], options, scratch) as ((loop,), _):
        return loop.conclude(measure([loop], options, turns=turns)[0].result)
