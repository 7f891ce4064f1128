"""A machine whose clock moves only when a target says so."""

import operator
import random
from contextlib import nullcontext
from types import SimpleNamespace

from msgspec.structs import replace

from truecycles import _core
from truecycles.counters.clock.probe import Probe
from truecycles.sampling.instrument import Reading

TICK_HZ = 2e9
LOOP_CYCLES = 20
CALL_CYCLES = 300
PROBE_LOOPS = 1000
_DICE = random.SystemRandom()  # it has no state, which the checks on inputs would see change


class ScriptedMeter:
    """Counts cycles, and two instructions for each. `hides` picks when an event doesn't run."""

    route = "script"
    includes_kernel = True

    def __init__(self, names=(), reasons=None):
        self.names = tuple(names)
        self.reasons = reasons or {}
        self.hides = lambda name, cycles: False
        self.scaled = False

    def counts(self, differences):
        (cycles,) = differences
        values = {"cycles": cycles, "instructions": 2 * cycles}
        return {
            name: (None if self.hides(name, cycles) else values[name], self.scaled) for name in self.names
        }


class ScriptedMachine:
    """Stands in for the Instrument. Targets call `spend`, `sleep`, `lose` or `delegate`."""

    tick_hz = TICK_HZ
    timer_step = 1
    ticks_per_cpu_unit = 1.0
    elsewhere = False

    def __init__(self, noise=0.0):
        """With `noise`, this process and each of its batches run that much faster or slower, at most."""
        self._noise, self._luck = noise, 1 + noise * _DICE.uniform(-1, 1)
        self.meter = ScriptedMeter(reasons={"cycles": "no PMU in this script"})
        self.probe = Probe(loops=PROBE_LOOPS, overhead=0, multiply_latency=3, doubt=None)
        self.clock = lambda seconds: 3e9
        self.sibling = lambda seconds: 1.0
        """How much a busy SMT sibling slows everything but the multiply chain."""
        self.interrupt_share = 0.0
        """Added to anything longer than 100 µs."""
        self.coarse_cpu_clock = False
        self.moves = 0
        """To another CPU."""
        self._hz, self._slowdown, self._speed = 3e9, 1.0, 1.0
        self._ticks = self._cpu = self._cycles = self._others = self._waits = self._delay = self._faults = 0
        self.children = SimpleNamespace(follow=lambda: None)

    def install(self, monkeypatch):
        monkeypatch.setattr("truecycles.runners.session.open_instrument", lambda *_: nullcontext(self))
        monkeypatch.setattr("truecycles.sampling.machine.tick_hz", lambda: TICK_HZ)
        monkeypatch.setattr("truecycles.counters.clock.probe.tick_hz", lambda: TICK_HZ)
        monkeypatch.setattr("truecycles.sampling.selection.shared_wide_cycles", lambda _: 7.0)
        monkeypatch.setattr("truecycles.sampling.selection.limit_is_measured", lambda _: True)
        monkeypatch.setattr("truecycles.sampling.idle_wait.IdleWait.vain_waits", 0)
        monkeypatch.setattr("truecycles.trials.forks.ForkSafety.allows_forks", lambda _: False)
        monkeypatch.delattr("sys._jit", raising=False)
        # These tests are about the script, also when a coverage tracer watches them.
        monkeypatch.setattr("truecycles.validity.samples._tracing", lambda: None)
        return self

    def spend(self, cycles):
        cycles *= self._slowdown * self._speed
        ticks = cycles * TICK_HZ / self._hz
        self._cycles += cycles
        self._ticks += ticks
        self._cpu += ticks

    def sleep(self, seconds):
        self._waits += 1
        self._ticks += seconds * TICK_HZ

    def lose(self, seconds):
        self._ticks += seconds * TICK_HZ
        self._delay += seconds * 1e9

    def fault(self, pages):
        self._faults += pages
        self.spend(3000 * pages)

    def delegate(self, seconds):
        self._others += seconds * 1e9

    def try_another_cpu(self):
        self.moves += 1

    def now(self):
        return self._ticks / TICK_HZ

    def read(self, call, *, probed, scheduled=True):
        def run():
            self.spend(CALL_CYCLES + LOOP_CYCLES * operator.length_hint(call.arguments[-1]))
            return call.function(*call.arguments)

        return self._observe(run, probed)

    def read_control(self, loops):
        cycles = loops * self.probe.cycles_per_multiply_loop
        return self._observe(lambda: self.spend(cycles / self._slowdown), True)[1]

    def _observe(self, run, probed):
        self._hz, self._slowdown = self.clock(self.now()), self.sibling(self.now())
        if self._noise:
            self._speed = self._luck * (1 + self._noise * _DICE.uniform(-1, 1))
        start, cpu, cycles, others, waits = self._ticks, self._cpu, self._cycles, self._others, self._waits
        delay, faults = self._delay, self._faults
        value = run()
        if self._cpu - cpu > 100e-6 * TICK_HZ:
            interrupts = (self._cpu - cpu) * self.interrupt_share
            self._ticks += interrupts
            self._cpu += interrupts
        step = 0.0156 * TICK_HZ
        used = (self._cpu // step - cpu // step) * step if self.coarse_cpu_clock else self._cpu - cpu + 50
        reading = Reading(
            round(start),
            round(self._ticks - start),
            round(used),
            counts=(self._cycles - cycles,),
            others_ns=round(self._others - others),
            waits=self._waits - waits,
            faults=self._faults - faults,
            delay_ns=-1 if self.coarse_cpu_clock else round(self._delay - delay),
        )
        self.lose(10e-6)
        if not probed:
            return value, reading
        chain = PROBE_LOOPS * _core.ADDS_PER_LOOP * TICK_HZ / self._hz
        adds, multiplies = round(chain * self._slowdown), round(chain)
        return value, replace(
            reading,
            adds_before=adds,
            multiplies_before=multiplies,
            adds_after=adds,
            multiplies_after=multiplies,
            wide=round(4 * PROBE_LOOPS * 6 * self._slowdown * TICK_HZ / self._hz),
        )


def codes(record):
    return [warning.code for warning in record.warnings]
