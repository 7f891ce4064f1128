"""The core clock without a counter: time chains of instructions whose cost in cycles is known.

Anything that disturbs a chain (an interrupt, an SMT sibling) lengthens it, so the faster of the two
kinds is the better reading, and the gap between them shows how disturbed the moment was.
"""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from statistics import median, median_low

from truecycles import _core
from truecycles.counters.clock.tickrate import tick_hz
from truecycles.cpu.processor import Processor

_SHORTEST_CHAIN_SECONDS = 5e-6
_LONGEST_CHAIN_SECONDS = 100e-6
_TIMER_STEPS_PER_CHAIN = 1000
_MULTIPLY_LATENCIES = (2, 3, 4, 5)
_CHAINS_MAY_DIFFER = 0.08
"""A busy SMT sibling slows the adds by a few percent. A wrong latency is off by at least 20%."""
_SLOWEST_REAL_FLOAT_ADD = 8
_PLAUSIBLE_HZ = (1e8, 7e9)

# The wide chain's 24 instructions take 24 / width cycles on an idle core, and up to twice that when shared.
# A sibling that often stalls adds only a little to them, and still costs interpreted code half as much again.
# So each limit is close: just above the idle figure where that was measured, and else a quarter above.
_SHARED_ABOVE = {
    6.6: (  # four wide; measured on Skylake: 6.0 to 6.4 idle
        "Haswell, Broadwell, Skylake, Cascade Lake, Cooper Lake, Kaby Lake, Whiskey Lake, Coffee Lake, "
        "Comet Lake, Cannon Lake"
    ),
    6.0: "Zen, Zen+, Zen 2, Dhyana",  # five wide
    5.25: "Ice Lake, Tiger Lake, Rocket Lake",  # measured on Ice Lake: 4.9 to 5.1 idle
    5.0: "Sapphire Rapids, Emerald Rapids, Granite Rapids, Bartlett Lake",  # six wide
    4.25: "Zen 3, Zen 3+",  # measured: 4.07 to 4.12 idle
    4.15: "Zen 5",  # measured: one thread gets six of its eight slots, and takes 3.96 to 4.05 idle
    3.0: "Zen 4",  # measured: it pairs no-ops, and takes 2.2 idle and 3.5 or more shared
}
_MEASURED = ("Skylake", "Ice Lake", "Zen 3", "Zen 4", "Zen 5")


@dataclass(frozen=True)
class Probe:
    """The chains as sized for this machine's timer."""

    loops: int
    overhead: float
    """Ticks that reading the timer adds to a chain."""
    multiply_latency: int
    doubt: str | None
    """Why estimates from this probe can't be trusted, or None."""

    def add_hz(self, ticks: int) -> float:
        return self._hz(_core.ADDS_PER_LOOP, ticks)

    def multiply_hz(self, ticks: int) -> float:
        return self._hz(self.cycles_per_multiply_loop, ticks)

    def wide_cycles(self, ticks: int, hz: float) -> float:
        """Cycles for one loop of the wide chain, from the ticks of both its runs beside a sample."""
        return (ticks - 2 * self.overhead) * hz / tick_hz() / (4 * self.loops)

    @property
    def cycles_per_multiply_loop(self) -> int:
        return _core.MULTIPLIES_PER_LOOP * self.multiply_latency

    def _hz(self, cycles_per_loop: int, ticks: int) -> float:
        """0 for a reading that makes no sense, as when the thread moved to a CPU whose timer lags."""
        net = ticks - self.overhead
        return cycles_per_loop * self.loops * tick_hz() / net if net > 0 else 0.0


@dataclass(frozen=True)
class ClockEstimate:
    """The median clock over a short span, and the range that held 95% of its readings."""

    hz: float
    low: float
    high: float
    doubt: str | None


def estimate_clock(seconds: float = 0.02) -> ClockEstimate:
    """Keep the calling thread's CPU busy for that long, and report its clock."""
    probe = calibrated_probe()
    deadline = _core.ticks() + seconds * tick_hz()
    rates: list[float] = []
    while not rates or _core.ticks() < deadline:
        readings = [_core.time_chains(probe.loops) for _ in range(3)]
        rates.append(max(max(probe.add_hz(adds), probe.multiply_hz(muls)) for adds, muls, _ in readings))
    rates.sort()
    tail = len(rates) // 40
    return ClockEstimate(median(rates), rates[tail], rates[-1 - tail], probe.doubt)


def calibrated_probe() -> Probe:
    """The probe for this process. A doubtful calibration is repeated, in case a disturbance caused it."""
    probe = _calibrate(attempt=0)
    return _calibrate(attempt=1) if probe.doubt else probe


@cache
def _calibrate(attempt: int) -> Probe:
    trial_loops = 256
    ticks_per_loop = max(1, min(_core.time_chains(trial_loops)[0] for _ in range(8))) / trial_loops
    wanted = max(_SHORTEST_CHAIN_SECONDS * tick_hz(), _TIMER_STEPS_PER_CHAIN * timer_step())
    loops = max(64, round(min(wanted, _LONGEST_CHAIN_SECONDS * tick_hz()) / ticks_per_loop))
    readings = [_core.time_chains(loops) for _ in range(24 * (1 + 3 * attempt))]
    adds, multiplies, floats = (max(1, sorted(kind)[len(kind) // 8]) for kind in zip(*readings, strict=True))
    # A short chain costs the overhead plus its share of a long one.
    short_loops = 8
    short = median_low(_core.time_chains(short_loops)[1] for _ in range(31))
    overhead = max(0.0, (short * loops - multiplies * short_loops) / (loops - short_loops))
    tick_per_cycle = max(1.0, adds - overhead) / (loops * _core.ADDS_PER_LOOP)
    multiply = (multiplies - overhead) / (loops * _core.MULTIPLIES_PER_LOOP) / tick_per_cycle
    float_add = (floats - overhead) / (loops * _core.FLOAT_ADDS_PER_LOOP) / tick_per_cycle
    latency = min(_MULTIPLY_LATENCIES, key=lambda known: abs(multiply / known - 1))
    doubt = find_doubt(tick_hz() / tick_per_cycle, multiply, latency, float_add)
    return Probe(loops, overhead, latency, _emulator() or doubt)


def find_doubt(hz: float, multiply: float, latency: int, float_add: float) -> str | None:
    """Whether these latencies, in adds, are those of a real core."""
    if float_add > _SLOWEST_REAL_FLOAT_ADD:
        return f"a floating-point add takes as long as {float_add:.0f} integer adds, as under an emulator"
    if abs(multiply / latency - 1) > _CHAINS_MAY_DIFFER:
        return f"the probe's chains disagree: a multiply takes as long as {multiply:.2f} adds"
    if not _PLAUSIBLE_HZ[0] < hz < _PLAUSIBLE_HZ[1]:
        return f"the probe reads {hz / 1e9:.2f} GHz, which no real core runs at"
    return None


def shared_wide_cycles(processor: Processor) -> float | None:
    """The wide chain's cycles above which an SMT sibling is running.

    None on a core of unknown width, and in a build without assembly, which has no wide chain.
    """
    if not _core.kernels():
        return None
    limits = {design: limit for limit, designs in _SHARED_ABOVE.items() for design in designs.split(", ")}
    return limits.get(processor.microarchitecture or "")


def limit_is_measured(processor: Processor) -> bool:
    """Or else it only follows from the width of the design."""
    rows = (designs.split(", ") for designs in _SHARED_ABOVE.values())
    return any(processor.microarchitecture in row and set(row) & set(_MEASURED) for row in rows)


def _emulator() -> str | None:
    def text(registers: tuple[int, ...]) -> bytes:
        return b"".join(register.to_bytes(4, "little") for register in registers)

    if text(_core.cpuid(0x40000000)[1:]) == b"TCGTCGTCGTCG":
        return "this processor is emulated by QEMU"
    if text(_core.cpuid(0x80000002)).startswith(b"VirtualApple"):
        return "this processor is emulated by Rosetta"
    return None


@cache
def timer_step() -> int:
    """The smallest difference that the timer shows, in ticks: 2 on Intel, 20 or more on AMD."""
    for scale in (1, 8, 64):  # a very coarse timer does not move during the shortest chains
        passes = [[_core.time_chains(scale * loops)[0] for loops in range(1, 33)] for _ in range(5)]
        # An interrupt lengthens a reading, and its distance from the others would pass for a step.
        lengths = sorted(
            {ticks for same in zip(*passes, strict=True) for ticks in sorted(same)[:3] if ticks >= 0}
        )
        if any(lengths):
            break
    gaps = [later - earlier for earlier, later in pairwise(lengths)]
    step = min((gap for gap in gaps if gap > 1), default=1)
    # Some timers step by a fraction, such as 41.67, and so show neighbouring values too, but only a few.
    crowded = any(last - first == 3 for first, last in zip(lengths, lengths[3:], strict=False))
    return 1 if crowded or (step <= 3 and 1 in gaps) else step
