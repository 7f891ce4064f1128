"""A worker's side of taking turns."""

import contextlib
import os
from collections.abc import Callable
from typing import Any, cast

from msgspec import Struct

from truecycles.sampling.children import move_threads, threads_and_children
from truecycles.sampling.plain_loop import Loop, LoopTotals, run_loop
from truecycles.sampling.track import Track
from truecycles.workers.protocol import (
    BeginProfile,
    EndProfile,
    Forget,
    Pin,
    Pipes,
    Profiling,
    Ready,
    SampleGently,
    Stop,
    WarmUp,
)


class Parent:
    """A `Pacer` at the other end of the pipes."""

    def __init__(self, pipes: Pipes[Any], *, compares_values: bool = False) -> None:
        self._pipes, self.compares_values = pipes, compares_values
        self._pinned: tuple[set[int], set[int]] | None = None

    def ask(self, report: Struct) -> Any:
        return self._pipes.ask(report)

    def serve(self, contender: Any, loop: Callable[[Any, Loop], LoopTotals] = run_loop) -> None:
        """It is a `Contender`, or as much of one as the parent's pairing needs."""
        order = self.ask(Ready())
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(self._pin, None)
            while not isinstance(order, Stop):
                report: Struct = Ready()
                if isinstance(order, WarmUp):
                    report = contender.warm_up(order.seconds)
                elif isinstance(order, Loop):
                    report = loop(contender, order)
                elif isinstance(order, Forget):
                    contender.forget()
                elif isinstance(order, Pin):
                    self._pin(order.cpu)
                elif isinstance(order, BeginProfile):
                    from truecycles.analysis.profiler import profilers

                    track = cast("Track", contender)
                    if not track.exact:  # or no call may be added
                        (profiler,) = cleanup.enter_context(
                            profilers([track.target], track.options, order.seconds)
                        )
                        contender, report = profiler, Profiling(profiler.gentle)
                elif isinstance(order, SampleGently):
                    profiler.gentle = True
                elif isinstance(order, EndProfile):
                    report = profiler.own_times()
                else:
                    report = contender.take(order)
                order = self.ask(report)

    def _pin(self, cpu: int | None) -> None:
        if cpu is not None:
            self._pinned = {cpu}, os.sched_getaffinity(0)
            _move(*reversed(self._pinned))
        elif self._pinned:
            _move(*self._pinned)  # threads that started meanwhile have inherited the one CPU
            self._pinned = None


def _move(source: set[int], destination: set[int]) -> None:
    move_threads({0, *threads_and_children()}, source, destination)
