"""A turn's readings, and how they add up to the cost of every call."""

import operator

from msgspec import Struct

from truecycles.sampling.instrument import Reading


class Sibling(Struct, frozen=True, gc=False):
    """Describes what the probes beside a batch saw of the core's other hardware thread."""

    wide: float = 0
    """Cycles for one loop of the wide chain, which about double while that runs. 0 if it was not read."""
    steady: bool = False
    """Whether the clock was read well, so that a low figure can be trusted."""


class Totals(Struct, gc=False):
    """Holds the ticks of all the calls that a sample stands for, less the loop around them."""

    calls: int
    cost: float
    cpu: float
    others: float
    counts: tuple[float, ...]
    """The meter's words, with the loop's share left in."""

    def add(self, other: "Totals") -> None:
        """Count the other's calls too."""
        self.calls += other.calls
        self.cost += other.cost
        self.cpu += other.cpu
        self.others += other.others
        self.counts = tuple(map(operator.add, self.counts, other.counts))


class Sample(Struct, gc=False):
    """Holds one batch that had the clock probed beside it, and the totals of the calls since the last."""

    work: Reading
    empty: Reading
    """The same loop with nothing in it."""
    calls: int
    totals: Totals
    sibling: Sibling
    control: Reading | None = None
    """A chain of known length that ran as long as the batch, and so met as many interrupts."""

    def absorb(self, later: "Sample") -> None:
        """Take in the totals of a sample that is not kept."""
        self.totals.add(later.totals)
