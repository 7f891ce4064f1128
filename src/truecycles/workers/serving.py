"""A worker's side of a trial."""

import contextlib
from typing import Any

from msgspec import Struct

from truecycles import _core
from truecycles.sampling.laps import Contender
from truecycles.sampling.loops import run_loop
from truecycles.workers.baton import held_to, move_to, with_baton
from truecycles.workers.protocol import (
    BeginProfile,
    EndProfile,
    Laps,
    Pipes,
    Profiling,
    Ready,
    RunLoop,
    SampleGently,
    Stop,
    WarmUp,
)


class Parent:
    """Is the `Pacer` at the other end of the pipes."""

    inspects = True

    def __init__(self, pipes: Pipes[Any], *, compares_values: bool = False) -> None:
        self._pipes, self.compares_values = pipes, compares_values

    def ask(self, report: Struct) -> Any:
        """Send a report, and return the parent's next order."""
        return self._pipes.ask(report)

    def serve(self, contender: Any) -> None:
        """Have the contender follow the parent's orders, until it is told to stop."""
        order = self.ask(Ready())
        with contextlib.ExitStack() as cleanup:
            while not isinstance(order, Stop):
                report: Struct = Ready()
                if isinstance(order, WarmUp):
                    move_to(order.cpu)
                    report = order.known or contender.warm_up(order.seconds)
                elif isinstance(order, RunLoop):
                    report = _run(contender, order)
                elif isinstance(order, BeginProfile) and not contender.exact:  # which allows no more calls
                    from truecycles.analysis.profiler import profilers

                    (contender,) = cleanup.enter_context(
                        profilers([contender.target], contender.options, order.seconds)
                    )
                    report = Profiling(contender.gentle, contender.helped)
                elif isinstance(order, SampleGently):
                    contender.gentle = True
                elif isinstance(order, EndProfile):
                    report = contender.own_times()
                order = self.ask(report)


def _run(contender: Contender, order: RunLoop) -> Laps:
    move_to(order.cpu)
    # The holes that each side's past has left in malloc's heap would make twins differ by about 1%.
    _filling = order.baton and _core.fill_heap(False)
    with held_to(order.cpu if order.held else None):
        laps = run_loop(contender, order.loop)
        return Laps(with_baton(laps, order.baton, order.cpu) if order.baton else list(laps))
