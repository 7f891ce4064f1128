"""A plain loop: calls back to back, of which every one counts. It is what a figure is meant to predict."""

import itertools
from statistics import median

from msgspec import Struct
from msgspec.structs import astuple

from truecycles.sampling.samples import Totals
from truecycles.sampling.track import Track
from truecycles.stats.ratios import STANDS_OUT


class Loop(Struct, tag=True):
    """It ends at whichever limit comes first, and makes at least one call."""

    seconds: float
    calls: int | None = None
    lead: float = 0
    """The seconds of calls that come first and are not counted, if a call is shorter than that."""
    batch: float = 0.5e-3
    """About the seconds in a batch."""
    together: bool = False
    """Whether a rival runs on the same CPU meanwhile."""


class LoopTotals(Struct, tag=True):
    """What one loop or several took, in seconds that are not divided by `per`."""

    calls: int = 0
    cost: float = 0
    """Elapsed in the calls, less what other processes took."""
    own: float = 0
    """The part of that for which the calling thread ran."""
    others: float = 0
    """CPU time of other threads and of child processes."""
    elapsed: float = 0
    """With all that came between the calls."""
    making: float = 0
    """The part of that which went to making their inputs."""
    rare: float = 0
    """By how much the batches that stood out were slower than usual. Those of a lead are included."""
    rarest: float = 0
    typical: float = 0
    """For one call of the median batch, in the latest loop."""

    @property
    def cpu(self) -> float:
        return self.own + max(self.others, 0)

    def __add__(self, later: "LoopTotals") -> "LoopTotals":
        names = "calls", "cost", "own", "others", "elapsed", "making", "rare"
        sums = {name: getattr(self, name) + getattr(later, name) for name in names}
        return LoopTotals(**sums, rarest=max(self.rarest, later.rarest), typical=later.typical)


def run_loop(track: Track, loop: Loop) -> LoopTotals:
    now, tick_hz = track.instrument.now, track.instrument.tick_hz
    size = track.calls_in(loop.batch)
    batches, leads, counted = track.back_to_back(size, together=loop.together), [], list[Totals]()
    started = now()
    while size * track.call_seconds < loop.lead > now() - started:
        leads.append(next(batches).totals)
    started, most = now(), loop.calls and max(1, round(loop.calls / size))
    for sample in itertools.islice(batches, most):
        track.keep(sample)
        _, cost, cpu, others, _ = astuple(sample.totals)
        counted.append(Totals(size, cost, min(cost, cpu) if sample.work.waits else cost, others, ()))
        if now() - started >= loop.seconds:
            break
    usual = median(each.cost for each in leads + counted)
    least = STANDS_OUT * max(usual, loop.batch * tick_hz)
    rare = [each.cost - usual for each in leads + counted if each.cost > least]
    return LoopTotals(
        calls=size * len(counted),
        cost=sum(each.cost for each in counted) / tick_hz,
        own=sum(each.cpu for each in counted) / tick_hz,
        others=sum(each.others for each in counted) / tick_hz,
        elapsed=now() - started,
        making=size * len(counted) * track.making_seconds,
        rare=sum(rare) / tick_hz,
        rarest=max(rare, default=0) / tick_hz,
        typical=usual / size / tick_hz,
    )
