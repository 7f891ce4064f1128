"""The instrument for a loop in another process, and the CPU that it shares with this one."""

import os
import random

from truecycles import _core
from truecycles.counters.perf.meter import Meter
from truecycles.cpu import identify
from truecycles.runners.compiled.process import Batch, Kind, LoopProcess
from truecycles.sampling.children import LiveChildren, move_threads, threads_and_children
from truecycles.sampling.instrument import Instrument, Reading, is_helped
from truecycles.sampling.timed_part import timed_part
from truecycles.targets.base import Call


class OneCpu:
    """Holds this thread and some programs to one CPU, so that it never idles and they meet one neighbour."""

    def __init__(self) -> None:
        self.programs: list[int] = []
        self._allowed = self._held = os.sched_getaffinity(0)

    def hold(self, cpu: int | None = None) -> None:
        self._move({_core.running_cpu() if cpu is None else cpu})

    def release(self) -> None:
        self._move(self._allowed)

    def try_another(self) -> None:
        if (others := sorted(self._allowed - self._held)) and len(identify().core_types) <= 1:
            self.hold(random.Random().choice(others))

    def _move(self, cpus: set[int]) -> None:
        if cpus != self._held:
            threads = [thread for program in self.programs for thread in threads_and_children(program)]
            move_threads([0, *threads], self._held, cpus)
            self._held = cpus


class ProgramInstrument(Instrument):
    """Its readings leave the untimed sections out."""

    elsewhere = True

    def __init__(self, process: LoopProcess, meter: Meter, cpu: OneCpu) -> None:
        super().__init__(meter, -1)
        self.children, self._process, self._cpu = LiveChildren(process.pid), process, cpu
        self.iterations = self.pauses = 0
        self.first: Reading | None = None
        cpu.programs.append(process.pid)
        process.give_counters(meter.descriptors())

    def try_another_cpu(self) -> None:
        self._cpu.try_another()

    def read(self, call: Call, *, probed: bool, scheduled: bool = True) -> tuple[object, Reading]:
        followed = scheduled and self.children.clocks
        before = self.children.nanoseconds() if followed else 0
        batch = call.function(*call.arguments, probe_loops=self.probe.loops * probed, scheduled=scheduled)
        assert isinstance(batch, Batch)
        if followed:
            batch.reading.others_ns += max(0, self.children.nanoseconds() - before)
        if is_helped(batch.reading, self):
            self._cpu.release()
        reading = self.timed_part(batch)
        if scheduled:  # and so not an empty one
            iterations = call.arguments[0]
            assert isinstance(iterations, int)
            self.iterations, self.pauses = self.iterations + iterations, self.pauses + batch.pauses
            self.first = self.first or reading
        return None, reading

    def read_control(self, loops: int) -> Reading:
        return self._process.run(loops, kind=Kind.CONTROL, probe_loops=self.probe.loops).reading

    def timed_part(self, batch: Batch) -> Reading:
        """Only the timer is read at each pause."""
        reading = batch.reading
        return timed_part(reading, reading.ticks - batch.untimed, self) if batch.pauses else reading
