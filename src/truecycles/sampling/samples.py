"""A turn's readings, and how they add up to the cost of every call."""

import operator
from collections import deque

from msgspec import Struct

from truecycles.sampling.instrument import Reading
from truecycles.sampling.turns import Sibling
from truecycles.stats.intervals import sign_test_rank

_RECENT_TURNS = 63
_FEWEST_TURNS = 4
_COLDEST = 5


class Totals(Struct, gc=False):
    """Of all the calls that a sample stands for, less the loop. Times are ticks."""

    calls: int
    cost: float
    cpu: float
    others: float
    counts: tuple[float, ...]
    """The meter's words, with the loop's share left in."""

    def for_calls(self, calls: int) -> "Totals":
        """That many more like these."""
        like = Totals(0, 0, 0, 0, (0,) * len(self.counts))
        like.add(self, calls / self.calls)
        like.calls = calls
        return like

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
    sibling: Sibling
    control: Reading | None = None
    """A chain of known length that ran as long as the batch, and so met as many interrupts."""

    def absorb(self, later: "Sample") -> None:
        self.totals.add(later.totals)


class Leads:
    """Counts the calls that lead into turns of one kind, less what starting cold usually adds to them.

    A lead is as long as the batch after it, so a rare cost is as likely to fall in either. Only the rival
    makes most leads differ, and what is taken off is the least that the median difference may be.
    """

    def __init__(self) -> None:
        self._excesses: deque[float] = deque(maxlen=_RECENT_TURNS)

    def join(self, lead: Totals, batch: Totals, uneven: bool) -> Totals:
        excess = lead.cost - batch.cost * lead.calls / batch.calls
        if lead.calls == batch.calls:
            self._excesses.append(excess)
        recent = sorted(self._excesses)
        if len(recent) < _FEWEST_TURNS:  # too few to tell a rare cost from a cold start, unless it is large
            usual = excess if abs(excess) < _COLDEST * abs(min(lead.cost, batch.cost)) else 0
        else:
            rank = max(sign_test_rank(len(recent), 0.99), 1)
            usual = min(max(recent[rank - 1], 0), recent[-rank])
        # Where nothing stands out, the batch speaks for both, and no error in `usual` can add up.
        if (
            not uneven
            and lead.calls == batch.calls
            and abs(excess - usual) < min(lead.cost - usual, batch.cost)
        ):
            return batch.for_calls(2 * batch.calls)
        whole = batch.for_calls(batch.calls)
        whole.add(lead, 1 - usual / lead.cost if lead.cost > abs(usual) else 1)
        return whole
