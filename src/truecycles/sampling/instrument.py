"""Everything a track reads from the machine. Tests replace it with a scripted one."""

import operator
import os
import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from msgspec import Struct
from msgspec.structs import replace

from truecycles import _core
from truecycles.counters.clock.probe import calibrated_probe, timer_step
from truecycles.counters.clock.tickrate import tick_hz
from truecycles.counters.perf.groups import Subject
from truecycles.counters.perf.meter import Meter, open_meter
from truecycles.counters.perf.routes import THIS_THREAD
from truecycles.cpu import identify
from truecycles.errors import InputError
from truecycles.options import CycleChoice
from truecycles.sampling.children import LiveChildren
from truecycles.sampling.laps import TURN_SECONDS
from truecycles.targets.base import Call


class Reading(Struct, gc=False):
    """One timed call, as `_core.sample` reports it. The probe's chains are in ticks.

    The collector does not track readings, or thousands of them would change when it runs.
    """

    start: int
    ticks: int
    cpu: int
    """This thread's CPU time, a little more than `ticks` if it never left the CPU."""
    adds_before: int = 0
    multiplies_before: int = 0
    adds_after: int = 0
    multiplies_after: int = 0
    wide: int = 0
    one_loop: int = 0
    """A single loop of multiplies, which is mostly the cost of reading the timer."""
    others_ns: int = 0
    """CPU time of other threads and of child processes."""
    waits: int = 0
    """Times that this thread gave up the CPU by choice. Negative where the system doesn't say."""
    delay_ns: int = -1
    """Time that it was ready to run but had no CPU. Likewise."""
    faults: int = 0
    migrated: bool = False
    counts: tuple[int, ...] = ()

    @property
    def probed(self) -> bool:
        """Whether the fields from `adds_before` to `one_loop` were read."""
        return bool(self.adds_before or self.multiplies_before)

    def then(self, later: "Reading") -> "Reading":
        """Both batches as one."""
        return replace(
            self,
            ticks=self.ticks + later.ticks,
            cpu=self.cpu + later.cpu,
            others_ns=self.others_ns + later.others_ns,
            waits=self.waits + later.waits,
            delay_ns=self.delay_ns + later.delay_ns,
            faults=self.faults + later.faults,
            adds_after=later.adds_after or self.adds_after,
            multiplies_after=later.multiplies_after or self.multiplies_after,
            migrated=self.migrated or later.migrated,
            counts=tuple(map(operator.add, self.counts, later.counts)),
        )


class Instrument:
    elsewhere = False
    """Whether the calls that it times are made by another process."""

    def __init__(self, meter: Meter, schedstat: int) -> None:
        self.meter = meter
        self.tick_hz = tick_hz()
        self.timer_step = timer_step()
        self.probe = calibrated_probe()
        self.ticks_per_cpu_unit = 1.0 if _core.THREAD_CPU_IN_TICKS else self.tick_hz / 1e9
        self.children = LiveChildren()
        self._schedstat = schedstat
        self._untried: list[int] = []

    def now(self) -> float:
        return _core.ticks() / self.tick_hz

    def try_another_cpu(self) -> None:
        """Move this thread to the next CPU that it is allowed, unless that may be another kind of core.

        Its affinity is restored at once: the scheduler leaves it there, and the target never sees a change.
        """
        if hasattr(os, "sched_setaffinity") and len(identify().core_types) <= 1:
            with suppress(OSError):  # a sandbox may forbid it
                allowed = os.sched_getaffinity(0)
                self._untried = self._untried or random.Random().sample(sorted(allowed), len(allowed))
                try:
                    os.sched_setaffinity(0, {self._untried.pop()} & allowed)
                finally:
                    os.sched_setaffinity(0, allowed)

    def read(self, call: Call, *, probed: bool, scheduled: bool = True) -> tuple[object, Reading]:
        """Time one call. Returns its value too. Without `scheduled`, waits and children are not read."""
        loops = self.probe.loops if probed else 0
        followed = scheduled and self.children.clocks
        before = self.children.nanoseconds() if followed else 0
        value, fields = _core.sample(*call, loops, self.meter.capsule, scheduled, self._schedstat)
        reading = Reading(*fields)
        if followed:
            reading.others_ns += max(0, self.children.nanoseconds() - before)
        return value, reading

    def read_control(self, loops: int) -> Reading:
        """Time that many loops of the probe's own multiply chain, as if it were a target."""
        chain = Call(_core.call_repeatedly, (_core.MULTIPLY_CHAIN, (loops,), 0, False, 1))
        return self.read(chain, probed=True)[1]


def cost_of(reading: Reading, instrument: Instrument) -> float:
    """Ticks, less those lost to other processes. Time spent behind our own threads and children stays."""
    if reading.delay_ns < 0:
        return max(reading.ticks, 0)
    away = reading.ticks - reading.cpu * instrument.ticks_per_cpu_unit
    per_ns = instrument.tick_hz / 1e9
    lost = min(away, reading.delay_ns * per_ns) if reading.waits else away
    return max(reading.ticks - max(lost - max(reading.others_ns, 0) * per_ns, 0), 0)


def is_helped(reading: Reading, instrument: Instrument) -> bool:
    """Tell whether other threads or child processes did notable work during a batch."""
    return reading.others_ns / 1e9 > max(reading.ticks / instrument.tick_hz / 10, TURN_SECONDS)


@contextmanager
def meter_for(events: Sequence[str], cycles: CycleChoice, subject: Subject = THIS_THREAD) -> Iterator[Meter]:
    wanted = list(events) if cycles == "estimated" else list(dict.fromkeys(["cycles", *events]))
    with open_meter(wanted, subject) as meter:
        if cycles == "counted" and "cycles" not in meter.names:
            raise InputError(f"cycles cannot be counted here: {meter.reasons['cycles']}")
        yield meter


@contextmanager
def open_instrument(events: Sequence[str] = (), cycles: CycleChoice = "auto") -> Iterator[Instrument]:
    """An instrument for the calling thread, counting cycles unless told not to."""
    with meter_for(events, cycles) as meter, ExitStack() as stack:
        schedstat = -1
        with suppress(OSError):
            schedstat = stack.enter_context(open("/proc/thread-self/schedstat", "rb", buffering=0)).fileno()
        yield Instrument(meter, schedstat)
