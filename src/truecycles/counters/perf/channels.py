"""A set of opened events, and the channel through which macOS counts."""

import time
from collections.abc import Sequence
from typing import Protocol

from truecycles import _core
from truecycles.counters.perf.obstacles import Obstacle
from truecycles.counters.perf.scaling import FIRST_COUNT, Slot


class CountChannel(Protocol):
    """Running totals that a gauge reads: time enabled, time running, then one count for each event."""

    def read(self) -> tuple[int, ...]: ...
    def close(self) -> None: ...


class Opened:
    """The channels that count some events, where each event lies in them, and why the rest are missing."""

    def __init__(self) -> None:
        self.channels: list[CountChannel] = []
        self.ballast: list[CountChannel] = []
        """Kept open, but never read."""
        self.places: dict[str, list[Slot]] = {}
        self.routes: dict[str, str] = {}
        self.obstacles: dict[str, Obstacle] = {}
        self.includes_kernel = False
        self._words = 0

    def add(self, channel: CountChannel, names: Sequence[str], route: str, pmu: str = "") -> None:
        """Append a channel that counts these events, in this order."""
        for rank, name in enumerate(names):
            if name in self.obstacles:  # another of its channels failed, so its count would be partial
                continue
            self.places.setdefault(name, []).append(Slot(self._words, rank, pmu))
            self.routes.setdefault(name, route)
        self.channels.append(channel)
        self._words += FIRST_COUNT + len(names)

    def refuse(self, name: str, obstacle: Obstacle) -> None:
        self.places.pop(name, None)
        self.routes.pop(name, None)
        self.obstacles.setdefault(name, obstacle)

    def gauge(self) -> _core.Gauge:
        gauge = _core.Gauge()
        gauge._attach(tuple(self.channels))
        return gauge

    def close(self) -> None:
        for channel in (*self.channels, *self.ballast):
            channel.close()


class MacChannel:
    """The calling thread's instructions or cycles, as macOS counts them. They are never multiplexed."""

    KINDS = ("instructions", "cycles")

    def __init__(self, kinds: Sequence[str]) -> None:
        self._ranks = [self.KINDS.index(kind) for kind in kinds]

    def read(self) -> tuple[int, ...]:
        counts = _core.thread_counts()
        on_cpu = time.thread_time_ns()
        return (on_cpu, on_cpu, *[counts[rank] for rank in self._ranks])

    def close(self) -> None:
        pass


def spin(steps: int = 200) -> None:
    """Do enough work in user space for any working cycle counter to move."""
    sum(range(steps))
