"""What the sampler and a target say to each other, in one process or between two."""

from typing import Generic, Protocol, Self, TypeVar

from msgspec import Struct

MAX_KEPT_TURNS = 8192


class Pace(Struct, tag=True):
    """What a target's warm-up showed. Seconds are for one call."""

    batch: int
    """The calls in its shortest turn."""
    quickest: float = 0
    mean: float = 0
    floor: float = 0
    """The least that can be told from the loop, divided by `per`."""
    surprise: float = 0
    """The most seconds by which a batch, or the first call, was slower than the quickest."""
    warm_up: float = 0
    """The seconds that all this took, without the first call."""
    fixed: bool = False
    """Whether the user chose the batch, or a program does."""
    rounds: int | None = None
    """In exact-count mode, how many there are to be, with the discarded ones."""
    threaded: bool = False
    per: float = 1
    queues: bool = False
    """Whether it gives work to a device, and may spin while it waits for that."""
    jitted: bool = False
    """Whether a JIT must compile it again after each move."""


class Alignment(Struct, gc=False):
    """The lead and the batch each go on until a rare cost has come."""

    spike: float
    """The seconds by which that slows a batch, or 0 for a full garbage collection."""
    within: float
    """The seconds after which to give up."""


class Turn(Struct, tag=True, gc=False):
    calls: int
    lead: bool = False
    """Whether as many calls come first, to refill the caches."""
    aside: bool = False
    """Whether it counts towards the mean only, and gives no sample."""
    check: bool = False
    """Whether it is a long stretch, which has no close partner to cancel its noise."""
    move: bool = False
    """Whether the code moves to a new address first."""
    spare: int = 0
    """The calls that a JIT may then be given to compile it."""
    after_rival: bool = False
    uneven: bool = False
    """Whether rare costs have been seen, which a long lead could hide."""
    until: Alignment | None = None
    rounds: int = 1
    """In exact-count mode, a turn may be several batches."""
    together: bool = False
    """In exact-count mode, whether a rival runs on the same CPU meanwhile."""


class Sibling(Struct, frozen=True, gc=False):
    """What the probes beside a batch saw of the core's other hardware thread."""

    wide: float = 0
    """Cycles for one loop of the wide chain, which about double while that runs. 0 if it was not read."""
    steady: bool = False
    """Whether the clock was read well, so that a low figure can be trusted."""


class Lap(Struct, tag=True, gc=False):
    """What a turn cost, in seconds divided by `per`, and without the loop."""

    calls: int
    cost: float
    typical: float
    """For one call of the batch after the lead."""
    collected: bool = False
    """Whether a full garbage collection fell in it."""
    aligned: bool = False
    """Whether the rare cost that it waited for came."""
    outpaced: bool = False
    """Whether the target has become far faster than in its warm-up, as when a JIT has compiled it."""
    threaded: bool = False
    sibling: Sibling = Sibling()

    def absorb(self, later: "Lap") -> None:
        self.calls += later.calls
        self.cost += later.cost


class Contender(Protocol):
    """A target as the sampler sees it."""

    def warm_up(self, seconds: float) -> Pace:
        """Make the first call if it has not been made, then run alone for about that long."""

    def take(self, turn: Turn) -> Lap: ...

    def forget(self) -> None:
        """Drop the samples so far."""


class Pacer(Protocol):
    """A sampler in another process."""

    compares_values: bool

    def serve(self, contender: Contender) -> None:
        """Do as it says until it has enough."""


class _Absorbing(Protocol):
    def absorb(self, later: Self) -> None: ...


T = TypeVar("T", bound=_Absorbing)


class Thinned(Generic[T]):
    """A bounded list that spans the whole run. An entry absorbs the totals of those dropped after it."""

    def __init__(self) -> None:
        self.entries: list[T] = []
        self._offered, self._stride = 0, 1

    def add(self, entry: T, *, aside: bool = False) -> None:
        if aside or self._offered % self._stride:
            self.entries[-1].absorb(entry)
        else:
            if len(self.entries) == MAX_KEPT_TURNS:
                for kept, dropped in zip(self.entries[::2], self.entries[1::2], strict=True):
                    kept.absorb(dropped)
                del self.entries[1::2]
                self._stride *= 2
            self.entries.append(entry)
        self._offered += not aside
