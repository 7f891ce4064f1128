"""Plain loops in forks of this process, so that each rival has a heap and a collector of its own."""

import contextlib
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

from truecycles.sampling.instrument import Instrument
from truecycles.sampling.laps import Lap
from truecycles.sampling.loops import Loop, run_loop
from truecycles.sampling.track import Track
from truecycles.trials.sides import LocalSides
from truecycles.workers.baton import move_to

OpenInstrument = Callable[[], AbstractContextManager[Instrument]]


class ForkSafety:
    """Watches whether the targets keep to their own memory, so that a fork may make their calls."""

    def __init__(self) -> None:
        self._written = _bytes_written()

    def allows_forks(self) -> bool:
        """Tell whether this process has one thread, and has written to no file or pipe meanwhile."""
        in_event_loop = "asyncio" in sys.modules and sys.modules["asyncio"]._get_running_loop()
        quiet = self._written is not None and self._written == _bytes_written()
        return quiet and threading.active_count() == 1 and not in_event_loop


class ForkedSides(LocalSides):
    """Has each track's plain loops run by its fork. A fork that has died raises EOFError or OSError."""

    def __init__(self, tracks: Sequence[Track], forks: Sequence[Connection]) -> None:
        super().__init__(tracks)
        self._tracks, self._forks = tracks, forks

    def alone(self, side: int, loop: Loop) -> list[Lap]:
        """Run one side's loop in its fork."""
        self._forks[side].send(loop)
        laps: list[Lap] = self._forks[side].recv()
        return laps

    def gather(self) -> None:
        """Give each track the samples that its fork took."""
        for track, fork in zip(self._tracks, self._forks, strict=True):
            fork.send(None)
            track.samples[:], track.calls, track.controls.loops = fork.recv()


@contextlib.contextmanager
def forked(tracks: Sequence[Track], open_instrument: OpenInstrument) -> Iterator[ForkedSides]:
    """Make a fork for each track, which lasts as long as the block."""
    with contextlib.ExitStack() as stack:
        forks, cpu = list[Connection](), min(os.sched_getaffinity(0))
        for track in tracks:
            ours, theirs = Pipe()
            forks.append(stack.enter_context(ours))
            if not (child := os.fork()):
                try:
                    for fork in forks:
                        fork.close()
                    _serve(track, theirs, open_instrument, cpu)
                finally:
                    os._exit(0)
            theirs.close()
            stack.callback(_end, child)
        yield ForkedSides(tracks, forks)


def _serve(track: Track, parent: Connection, open_instrument: OpenInstrument, cpu: int) -> None:
    with open_instrument() as track.instrument:  # the parent's counts the parent
        track.forget()
        gc.collect()  # so that no rival's garbage is left, and the shared pages are copied
        track.warm_up(0)
        while loop := parent.recv():
            move_to(cpu)
            parent.send(list(run_loop(track, loop)))
        parent.send((track.samples, track.calls, track.controls.loops))


def _end(child: int) -> None:
    with contextlib.suppress(OSError):  # the program may reap its children by itself
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _bytes_written() -> bytes | None:
    """Return Linux's count, or None on another system."""
    with contextlib.suppress(OSError):
        return Path("/proc/self/io").read_bytes().split()[3] if sys.platform == "linux" else None
    return None
