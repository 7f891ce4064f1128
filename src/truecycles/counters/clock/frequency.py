"""The effective core clock, from APERF/MPERF, else counted cycles, else the probe."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from typing import Literal, NamedTuple

from truecycles import _core
from truecycles.counters.clock.aperf import ClockPair, open_pair
from truecycles.counters.clock.probe import estimate_clock
from truecycles.counters.clock.tickrate import tick_hz
from truecycles.counters.perf.channels import spin
from truecycles.counters.perf.events import resolve_all
from truecycles.counters.perf.routes import open_events
from truecycles.counters.perf.scaling import tally
from truecycles.errors import InputError

ClockSource = Literal["aperf/mperf", "pmu", "probe"]

_WINDOWS = 10
_FEWEST_WINDOWS = 3
_PLAUSIBLE_HZ = (1e7, 1e10)
_SECONDS = (0.001, 60)


@dataclass(frozen=True)
class Frequency:
    """The median clock over a short span, in Hz, and the range of its readings."""

    hz: float
    low: float
    high: float
    source: ClockSource
    doubt: str | None = None
    """Why the figure can't be trusted, or None."""


class Mark(NamedTuple):
    """A clock-rate counter and the reference that it is set against, at one instant."""

    cpu: int | None
    """None if the thread moved during the read."""
    ticks: int
    reference: int
    cycles: int


class Span(NamedTuple):
    """Their growth between two marks."""

    ticks: int
    reference: int
    cycles: int


def frequency(seconds: float = 0.02) -> Frequency:
    """Keep the calling thread's CPU busy for that long, and report its clock."""
    if not _SECONDS[0] <= seconds <= _SECONDS[1]:
        raise InputError(f"seconds must be between {_SECONDS[0]} and {_SECONDS[1]}, not {seconds}")
    if counted := _from_pair(seconds) or _from_cycles(seconds):
        return counted
    estimate = estimate_clock(seconds)
    return Frequency(estimate.hz, estimate.low, estimate.high, "probe", estimate.doubt)


def _from_pair(seconds: float) -> Frequency | None:
    pair = open_pair()
    if not isinstance(pair, ClockPair):
        return None
    try:
        spans = busy_spans(pair.read, seconds)
    finally:
        pair.close()
    return _summarise(spans, mperf_hz(spans), "aperf/mperf")


def _from_cycles(seconds: float) -> Frequency | None:
    opened = open_events(resolve_all(["cycles"]))

    def read() -> tuple[int, int]:
        total = tally(opened.places["cycles"], [w for channel in opened.channels for w in channel.read()])
        return total.running, total.counted

    try:
        return _summarise(busy_spans(read, seconds), 1e9, "pmu") if opened.places else None
    finally:
        opened.close()


def mark(read: Callable[[], tuple[int, int]]) -> Mark:
    cpu, ticks = _core.running_cpu(), _core.ticks()
    try:
        reference, cycles = read()
    except OSError:  # such as a CPU going offline
        return Mark(None, ticks, 0, 0)
    return Mark(cpu if cpu == _core.running_cpu() else None, ticks, reference, cycles)


def span(first: Mark, last: Mark) -> Span | None:
    """None if the thread migrated, or a counter wrapped, was cleared or stood still."""
    grown = Span(last.ticks - first.ticks, last.reference - first.reference, last.cycles - first.cycles)
    return grown if first.cpu is not None and first.cpu == last.cpu and min(grown) > 0 else None


def busy_spans(read: Callable[[], tuple[int, int]], seconds: float) -> list[Span]:
    """Spin through several windows, and keep those that make sense."""
    window = seconds / _WINDOWS * tick_hz()
    marks = [mark(read)]
    for _ in range(_WINDOWS):
        while 0 <= _core.ticks() - marks[-1].ticks < window:
            spin()
        marks.append(mark(read))
    return [found for found in map(span, marks, marks[1:]) if found]


def mperf_hz(busy: list[Span]) -> float:
    """MPERF's rate: the tick rate, or on some Intel parts the base clock, which is up to 1% away from it."""
    base = (_core.cpuid(0x16)[0] & 0xFFFF) * 1e6
    # A window in which the thread was preempted reads low, so the faster ones decide.
    rates = sorted(found.reference / found.ticks * tick_hz() for found in busy)
    measured = rates[len(rates) * 3 // 4] if rates else 0
    return base if abs(base - measured) < min(abs(tick_hz() - measured), 0.005 * base) else tick_hz()


def rate(found: Span, reference_hz: float) -> float | None:
    hz = reference_hz * found.cycles / found.reference
    return hz if _PLAUSIBLE_HZ[0] < hz < _PLAUSIBLE_HZ[1] else None


def _summarise(spans: list[Span], reference_hz: float, source: ClockSource) -> Frequency | None:
    rates = [hz for found in spans if (hz := rate(found, reference_hz))]
    return Frequency(median(rates), min(rates), max(rates), source) if len(rates) >= _FEWEST_WINDOWS else None
