"""`Counters`: event counts for a block of code."""

import sys
from collections.abc import Iterator
from typing import Literal, NoReturn, get_args

from truecycles import _core
from truecycles.counters.perf import obstacles
from truecycles.counters.perf.channels import Opened
from truecycles.counters.perf.events import resolve_all
from truecycles.counters.perf.groups import Subject, threads
from truecycles.counters.perf.obstacles import Obstacle
from truecycles.counters.perf.routes import open_events
from truecycles.counters.perf.scaling import tally
from truecycles.errors import InputError

Scope = Literal["thread", "inherit", "process", "programs"]

_DEFAULT_EVENTS = ("cycles", "instructions", "task-clock", "page-faults", "context-switches")
_FORKED = Obstacle(
    "Counting began in the process that this one was forked from.", "Enter the with block again in this one."
)
_NO_PROGRAM = Obstacle("No program ran during the block.", "Start it from this thread, inside the block.")
_NO_THREAD_LIST = Obstacle(
    "/proc/self/task cannot be read, so the process's threads cannot be found.",
    'Mount /proc, or use scope="inherit" and start the threads afterwards.',
)


class Counters(_core.Gauge):
    """Counts events over a with block: `c["page-faults"]` is a count, or None with `c.reasons` saying why.

    The scope says whom to count:

    - "thread": the calling thread.
    - "inherit": that, and the threads and child processes that it starts from now on.
    - "process": every thread of this process, and whatever they start from now on.
    - "programs": only the programs that the calling thread starts from now on, from their exec.

    The events stay open, for one block after another, until `close()` or until the object is dropped.
    """

    def __init__(self, *events: str, scope: Scope = "thread") -> None:
        if scope not in get_args(Scope):
            raise InputError(f"unknown scope {scope!r}; choose from {', '.join(get_args(Scope))}")
        self._events = resolve_all(events or _DEFAULT_EVENTS)
        self._scope = scope
        self._opened = Opened()
        self._reopen()

    def _reopen(self) -> None:
        """Also called on entering a block in a forked child, whose descriptors still count the parent."""
        self._opened.close()
        self._opened = self._open()
        self._attach(tuple(self._opened.channels))

    def _open(self) -> Opened:
        subject = Subject(inherit=self._scope != "thread", on_exec=self._scope == "programs")
        if self._scope == "process" and sys.platform == "linux":
            try:
                subject = subject._replace(tasks=threads())
            except OSError:
                nothing = Opened()
                nothing.obstacles = {event.name: _NO_THREAD_LIST for event in self._events}
                return nothing
        return open_events(self._events, subject)

    def close(self) -> None:
        """Release the events. Any thread may call this, any number of times."""
        self._shut()
        self._opened.close()

    def __getitem__(self, name: str) -> int | None:
        return self.to_dict()[name]

    def __iter__(self) -> Iterator[str]:
        return (event.name for event in self._events)

    def to_dict(self) -> dict[str, int | None]:
        """Every event's count, from one reading."""
        return {name: None if isinstance(o, Obstacle) else o[0] for name, o in self._outcomes().items()}

    @property
    def reasons(self) -> dict[str, str]:
        """For each event whose count is None, why, and what to do about it."""
        return {name: str(o) for name, o in self._outcomes().items() if isinstance(o, Obstacle)}

    @property
    def scaled(self) -> frozenset[str]:
        """The events that shared the PMU, whose counts are estimates from part of the time."""
        return frozenset(name for name, o in self._outcomes().items() if not isinstance(o, Obstacle) and o[1])

    @property
    def routes(self) -> dict[str, str]:
        """How each event that opened is read."""
        return dict(self._opened.routes)

    @property
    def includes_kernel(self) -> bool:
        """Whether work done in the kernel is counted, as it is wherever this user may count it."""
        return self._opened.includes_kernel

    def _outcomes(self) -> dict[str, tuple[int, bool] | Obstacle]:
        differences = self._differences()
        return {name: self._outcome(name, differences) for name in self}

    def _outcome(self, name: str, differences: tuple[int, ...] | None) -> tuple[int, bool] | Obstacle:
        if name in self._opened.obstacles:
            return self._opened.obstacles[name]
        if differences is None:
            return _FORKED
        total = tally(self._opened.places[name], differences)
        if self._scope == "programs" and not total.enabled:
            return _NO_PROGRAM
        count, scaled = total.estimate()
        return obstacles.NEVER_RAN if count is None else (round(count), scaled)

    def __reduce__(self) -> NoReturn:
        raise TypeError("Counters cannot be copied or pickled; to_dict() gives the counts")

    def __repr__(self) -> str:
        try:
            counts = ", ".join(f"{name}={count}" for name, count in self.to_dict().items())
        except (ValueError, RuntimeError, OSError):
            counts = "closed" if self.closed else "counting in another thread"
        return f"<Counters {counts}>"
