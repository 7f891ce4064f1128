"""Everything the sampler reads from the machine. Tests replace it with a scripted one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from truecycles import _core
from truecycles.counters.clock.probe import calibrated_probe, timer_step
from truecycles.counters.clock.tickrate import tick_hz
from truecycles.counters.perf.meter import Meter, open_meter
from truecycles.errors import InputError
from truecycles.options import CycleChoice
from truecycles.targets.base import Call


class Reading(NamedTuple):
    """One timed call, as `_core.sample` reports it. The probe's chains are in ticks."""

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
    waits: int = 0
    migrated: bool = False
    counts: tuple[int, ...] = ()

    @property
    def probed(self) -> bool:
        """Whether the fields from `adds_before` to `migrated` were read."""
        return bool(self.adds_before or self.multiplies_before)


class Instrument:
    def __init__(self, meter: Meter) -> None:
        self.meter = meter
        self.tick_hz = tick_hz()
        self.timer_step = timer_step()
        self.probe = calibrated_probe()
        self.ticks_per_cpu_unit = 1.0 if _core.THREAD_CPU_IN_TICKS else self.tick_hz / 1e9

    def now(self) -> float:
        return _core.ticks() / self.tick_hz

    def read(self, call: Call, *, probed: bool) -> tuple[object, Reading]:
        """Time one call. Returns its value too."""
        loops = self.probe.loops if probed else 0
        value, fields = _core.sample(call.function, call.arguments, loops, self.meter.capsule)
        return value, Reading._make(fields)

    def read_control(self, loops: int) -> Reading:
        """Time that many loops of the probe's own multiply chain, as if it were a target."""
        chain = Call(_core.call_repeatedly, (_core.MULTIPLY_CHAIN, (loops,), 0, False, 1))
        return self.read(chain, probed=True)[1]


@contextmanager
def open_instrument(events: Sequence[str] = (), cycles: CycleChoice = "auto") -> Iterator[Instrument]:
    """An instrument for the calling thread, counting cycles unless told not to."""
    wanted = list(events) if cycles == "estimated" else list(dict.fromkeys(["cycles", *events]))
    with open_meter(wanted) as meter:
        if cycles == "counted" and "cycles" not in meter.names:
            raise InputError(f"cycles cannot be counted here: {meter.reasons['cycles']}")
        yield Instrument(meter)
