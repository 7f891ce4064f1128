"""CPU time of child processes that are still running, such as a pool's. Linux lists them in /proc."""

import contextlib
import os
import sys
import time
from collections.abc import Iterable, Iterator


class LiveChildren:
    def __init__(self, parent: int | None = None) -> None:
        self._parent = parent or os.getpid()
        self.clocks: list[int] = []
        # What is busy before any target has run is not working for one.
        self._strangers = set(filter(_is_running, _descendants(self._parent)))

    def follow(self) -> None:
        """Take in those that have started since."""
        pids = set(_descendants(self._parent)) - self._strangers
        self.clocks = [~pid << 3 | 2 for pid in pids]  # as clock_getcpuclockid makes them

    def nanoseconds(self) -> int:
        total = 0
        for clock in self.clocks:
            with contextlib.suppress(OSError):  # it has ended, and the system adds it to its parent's count
                total += time.clock_gettime_ns(clock)
        return total


def move_threads(threads: Iterable[int], source: set[int], destination: set[int]) -> None:
    """From those CPUs to these. A thread that has chosen others for itself stays there."""
    for thread in threads:
        with contextlib.suppress(OSError):  # it has ended
            if os.sched_getaffinity(thread) == source:
                os.sched_setaffinity(thread, destination)


def threads_and_children(parent: int | None = None) -> Iterator[int]:
    """The id of every thread in that process, or this one, and below it."""
    parent = parent or os.getpid()
    for pid in parent, *_descendants(parent):
        with contextlib.suppress(OSError):
            yield from map(int, os.listdir(f"/proc/{pid}/task"))


def _descendants(pid: int) -> Iterator[int]:
    if sys.platform != "linux":  # Wine shows the host's /proc, in which our number is another process's
        return
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            for child in map(int, _read(f"/proc/{pid}/task/{thread}/children").split()):
                yield child
                yield from _descendants(child)


def _is_running(pid: int) -> bool:
    return _read(f"/proc/{pid}/stat").rpartition(b")")[2].startswith(b" R")


def _read(path: str) -> bytes:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read()
    return b""
