"""What a target is asked to do in a turn, and what it reports, in one process or between two."""

from enum import IntEnum
from typing import Generic, Protocol, Self, TypeVar

from msgspec import Struct

TURN_SECONDS = 200e-6
"""A turn is this short so that rivals meet the same noise, and most batches miss every interrupt."""
MAX_KEPT_TURNS = 8192
NOTABLE = 0.01
"""Waits, helpers and rare costs matter once they take this share of the time."""
COST_TOLERANCE = 0.15
"""Two readings of one target's cost that are further apart than this show a real change."""


class Pace(Struct, tag=True):
    """Describes what a target's warm-up showed."""

    seconds: float
    """For one call, with the making of its input."""
    first: float = 0
    """The seconds of the first call."""
    batch: int = 1
    """The fewest calls that are worth timing."""
    gap: float = 0
    """The seconds that the harness itself takes in each turn."""
    floor: float = 0
    """The least cost that can be told from the loop, divided by `per`."""
    per: float = 1
    rounds: int | None = None
    """In exact-count mode, how many batches there are to be, with the discarded ones."""
    queues: bool = False
    """Whether it gives work to a device, or keeps its own time, so that its CPU time says little."""
    elsewhere: bool = False
    """Whether its calls are made by another process than the one that takes its turns."""
    restarts: bool = False
    """Whether each turn is a new process. Its cost may depend on its calls, so rivals make as many."""


class Use(IntEnum):
    """Says what a turn's calls count towards."""

    NOTHING = 0
    MEAN = 1
    SAMPLE = 2
    """The mean, and also one sample with the clock probed beside it."""


class Turn(Struct, gc=False):
    """Asks for about that many calls in a row."""

    calls: int
    use: Use = Use.SAMPLE
    together: bool = False
    """Whether a rival runs on the same CPU meanwhile."""
    seconds: float = 0
    """About how long the calls should take, for a program that can be given a time but not a count."""


class Lap(Struct, array_like=True, gc=False):
    """Holds the seconds that a turn took, without the loop around its calls."""

    calls: int
    cost: float
    """The elapsed time, less `lost`."""
    typical: float
    """For one call of the turn's last batch, which any earlier ones have warmed the caches for."""
    cpu: float
    """The part of the cost for which the calling thread ran."""
    helpers: float = 0
    """The CPU time of other threads and of child processes."""
    lost: float = 0
    """The time for which other processes kept the calling thread from a CPU."""
    untimed: float = 0
    """The time that went to making inputs, or to the parts of a program that are not timed."""
    counts: bool = True
    """False for calls that only lead up to those that are measured."""


class Contender(Protocol):
    """Is a target as the engine sees it."""

    def warm_up(self, seconds: float) -> Pace:
        """Make the first call if it has not been made, and then run alone for about that long."""

    def take(self, turn: Turn) -> Lap:
        """Make and time the calls of one turn."""

    def now(self) -> float:
        """Return the seconds on the clock that times the calls."""


class Pacer(Protocol):
    """Gives a target its turns on behalf of another process."""

    compares_values: bool

    @property
    def inspects(self) -> bool:
        """Tell whether to watch what the target does to its inputs, which takes longer than a short trial."""

    def serve(self, contender: Contender) -> None:
        """Have the target do as that process says, until it has seen enough."""


class _Absorbing(Protocol):
    def absorb(self, later: Self) -> None: ...


T = TypeVar("T", bound=_Absorbing)


class Thinned(Generic[T]):
    """Is a bounded list that spans the whole run. An entry absorbs the totals of those dropped after it."""

    def __init__(self) -> None:
        self.entries: list[T] = []
        self._offered, self._stride = 0, 1

    def add(self, entry: T) -> None:
        """Keep the entry, or only its totals."""
        if self._offered % self._stride:
            self.entries[-1].absorb(entry)
        else:
            if len(self.entries) == MAX_KEPT_TURNS:
                for kept, dropped in zip(self.entries[::2], self.entries[1::2], strict=True):
                    kept.absorb(dropped)
                del self.entries[1::2]
                self._stride *= 2
            self.entries.append(entry)
        self._offered += 1
