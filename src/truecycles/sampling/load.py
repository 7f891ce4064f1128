"""How busy the CPUs are that this process may use."""

import contextlib
import os
import time
from collections.abc import Iterable

from truecycles.sampling.laps import Lap


def usable_cpus() -> int:
    """Return how many CPUs this thread may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def idle_seconds() -> float | None:
    """Return how long those CPUs have been idle in all, or None where the system does not say."""
    with contextlib.suppress(OSError, AttributeError), open("/proc/stat", "rb") as file:
        names = {b"cpu%d" % cpu for cpu in os.sched_getaffinity(0)}
        rows = [words for line in file if line.startswith(b"cpu") and (words := line.split())[0] in names]
        return sum(int(row[4]) + int(row[5]) for row in rows) / os.sysconf("SC_CLK_TCK") if rows else None
    return None


class LoadWatch:
    """Finds what other programs take of the CPUs, from the moment that it is made."""

    def __init__(self) -> None:
        self._started, self._idle = time.monotonic(), idle_seconds()

    def share(self, laps: Iterable[Lap]) -> float:
        """Return the share of the CPUs' time that was neither idle nor spent on these laps."""
        idle, available = idle_seconds(), (time.monotonic() - self._started) * usable_cpus()
        if idle is None or self._idle is None or usable_cpus() == 1:
            return 0
        ours = sum(lap.cpu + lap.helpers + lap.untimed for lap in laps)
        return 1 - (idle - self._idle + ours) / available
