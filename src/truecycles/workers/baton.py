"""How workers stay on one CPU, and hand it straight to each other."""

import contextlib
import os
import select
from collections.abc import Iterator

from truecycles.sampling.children import move_threads, threads_and_children
from truecycles.sampling.laps import Lap
from truecycles.workers.protocol import BatonOrder


@contextlib.contextmanager
def held_to(cpu: int | None) -> Iterator[None]:
    """Keep this process's threads and children on one CPU, with any that start meanwhile."""
    if cpu is None:
        yield
        return
    allowed = os.sched_getaffinity(0)
    move_threads({0, *threads_and_children()}, allowed, {cpu})
    try:
        yield
    finally:
        move_threads({0, *threads_and_children()}, {cpu}, allowed)


@contextlib.contextmanager
def waking_on(cpu: int | None) -> Iterator[None]:
    """Hold this thread to one CPU for the block.

    The kernel leaves it there afterwards. So calls that follow the block run on that CPU, and yet never see
    a narrower affinity, which could send them down another path, and which their threads would inherit.
    """
    allowed = os.sched_getaffinity(0) if cpu is not None else set()
    if cpu not in allowed:  # the benchmark has chosen other CPUs for itself
        yield
        return
    os.sched_setaffinity(0, {cpu})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def move_to(cpu: int | None) -> None:
    """Move this thread to a CPU, and leave it free to go elsewhere."""
    with waking_on(cpu):
        pass


def with_baton(laps: Iterator[Lap], order: BatonOrder, cpu: int | None) -> list[Lap]:
    """Take each of the laps only while holding the baton.

    The loop ends early if the worker before this one in the ring has ended its own, died or hung.
    """
    taken: list[Lap] = []
    with contextlib.ExitStack() as stack:
        # Opening a named pipe waits for its other end, so the leader opens them in the other order.
        ends = [(order.outgoing, os.O_WRONLY), (order.incoming, os.O_RDONLY)]
        pipes = {}
        for path, mode in ends if order.leads else reversed(ends):
            pipes[mode] = os.open(path, mode)
            stack.callback(os.close, pipes[mode])
        arrival = select.poll()
        arrival.register(pipes[os.O_RDONLY], select.POLLIN)

        def wait(*, passing: bool) -> bool:
            with waking_on(cpu), contextlib.suppress(BrokenPipeError):
                if passing:
                    os.write(pipes[os.O_WRONLY], b".")
                return bool(arrival.poll(1000 * order.patience) and os.read(pipes[os.O_RDONLY], 1))
            return False

        if not order.leads:
            wait(passing=False)
        for lap in laps:
            taken.append(lap)
            if not wait(passing=True) and lap.counts:
                break
    return taken
