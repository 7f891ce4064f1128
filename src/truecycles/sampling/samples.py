"""A turn's readings, and how they add up to the cost of every call."""

import operator
from collections import deque

from msgspec import Struct

from truecycles.sampling.instrument import Reading

_RECENT_TURNS = 15


class Totals(Struct, gc=False):
    """Of all the calls that a sample stands for, less the loop. Times are ticks."""

    calls: int
    cost: float
    cpu: float
    others: float
    counts: tuple[float, ...]
    """The meter's words, with the loop's share left in."""

    def add(self, other: "Totals", weight: float = 1) -> None:
        self.calls += other.calls
        self.cost += weight * other.cost
        self.cpu += weight * other.cpu
        self.others += weight * other.others
        self.counts = tuple(map(operator.add, self.counts, [weight * word for word in other.counts]))


class Sample(Struct, gc=False):
    work: Reading
    empty: Reading
    calls: int
    batches: int
    """`work` may be several batches of one size. `empty` is the loop of one."""
    totals: Totals
    control: Reading | None = None
    """A chain of known length that ran as long as the batch, and so met as many interrupts."""

    def absorb(self, later: "Sample") -> None:
        self.totals.add(later.totals)


class Leads:
    """Counts the calls that lead into turns of one kind, without what starting cold adds to them.

    A lead is as long as the batch after it, so a rare cost is as likely to fall in either. A lead whose cost
    is as usual is valued like its batch. One that stands out, or whose batch does, counts for itself.
    """

    def __init__(self) -> None:
        self._excesses: deque[float] = deque(maxlen=_RECENT_TURNS)

    def join(self, lead: Totals, batch: Totals) -> Totals:
        like_batch = batch.cost * lead.calls / batch.calls
        excess, recent = lead.cost - like_batch, sorted(self._excesses)
        self._excesses.append(excess)
        # Zero unless most leads are dearer, which a cost in every other call can't feign.
        usual = max(recent[len(recent) // 4], 0) if recent else max(min(excess, like_batch), 0)
        whole = Totals(0, 0, 0, 0, (0,) * len(batch.counts))
        if lead.cost > 0 and abs(excess - usual) > max(min(lead.cost, like_batch), usual):
            whole.add(lead, max(1 - usual / lead.cost, 0))
            whole.add(batch)
        else:
            whole.add(batch, 1 + lead.calls / batch.calls)
            whole.calls += lead.calls
        return whole
