"""The effective clock of every CPU that this process may use."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from truecycles.counters.clock.aperf import ClockPair, open_pair
from truecycles.counters.clock.frequency import (
    ClockSource,
    Mark,
    busy_spans,
    frequency,
    mark,
    mperf_hz,
    rate,
    span,
)
from truecycles.counters.clock.tickrate import tick_hz

_SPIN_SECONDS = 0.02
_SHORTEST_SPIN = 0.002


@dataclass(frozen=True)
class CpuClock:
    cpu: int | None
    """None where the system has no way to choose a CPU."""
    hz: float
    low: float | None
    """With `high`, the range of the readings; None for one reading over the whole interval."""
    high: float | None
    source: ClockSource
    busy: float | None
    """The share of the interval in which the CPU was not idle, where the counters give it."""
    doubt: str | None = None


class Survey:
    """Watches each CPU's APERF and MPERF where it can, and otherwise visits each CPU and spins there."""

    def __init__(self) -> None:
        self._cpus: list[int | None] = (
            [*sorted(os.sched_getaffinity(0))] if sys.platform == "linux" else [None]
        )
        self._pairs: dict[int | None, ClockPair] = {}
        self._mperf_hz = 0.0
        for cpu in self._visit():
            pair = open_pair(whole_cpu=True)
            if cpu is None or not isinstance(pair, ClockPair):
                break
            self._pairs[cpu] = pair
            self._mperf_hz = self._mperf_hz or mperf_hz(busy_spans(pair.read, _SPIN_SECONDS))

    def measure(self, interval: float) -> list[CpuClock]:
        """Watching takes the whole interval; spinning takes a small part of it."""
        first = self._marks()
        if first:
            time.sleep(interval)
        last = self._marks()
        watched = {cpu: self._watched(cpu, first[cpu], last[cpu]) for cpu in first.keys() & last.keys()}
        seconds = max(_SHORTEST_SPIN, min(_SPIN_SECONDS, interval / 2 / len(self._cpus)))
        return [watched.get(cpu) or _spun(cpu, seconds) for cpu in self._visit()]

    def close(self) -> None:
        while self._pairs:
            self._pairs.popitem()[1].close()

    def _marks(self) -> dict[int | None, Mark]:
        if not self._pairs:
            return {}
        return {cpu: mark(self._pairs[cpu].read) for cpu in self._visit() if cpu in self._pairs}

    def _watched(self, cpu: int | None, first: Mark, last: Mark) -> CpuClock | None:
        found = span(first, last)
        if not found or not (hz := rate(found, self._mperf_hz)):
            return None
        busy = found.reference / self._mperf_hz / (found.ticks / tick_hz())
        return CpuClock(cpu, hz, None, None, "aperf/mperf", min(busy, 1.0))

    def _visit(self) -> Iterator[int | None]:
        """Each CPU in turn, with the thread on it. One that has been taken away is passed over."""
        for cpu in self._cpus:
            with _pinned(cpu) as arrived:
                if arrived:
                    yield cpu


@contextmanager
def _pinned(cpu: int | None) -> Iterator[bool]:
    if sys.platform != "linux" or cpu is None or (allowed := os.sched_getaffinity(0)) == {cpu}:
        yield True
        return
    try:
        os.sched_setaffinity(0, {cpu})
    except OSError:
        yield False
        return
    try:
        yield True
    finally:
        os.sched_setaffinity(0, allowed)


def _spun(cpu: int | None, seconds: float) -> CpuClock:
    clock = frequency(seconds)
    return CpuClock(cpu, clock.hz, clock.low, clock.high, clock.source, None, clock.doubt)
