"""Events as the sampler counts them: read from C, just before and after each batch."""

from collections.abc import Sequence
from typing import Self, cast

from truecycles import _core
from truecycles.counters.perf.events import resolve_all
from truecycles.counters.perf.groups import Subject
from truecycles.counters.perf.routes import THIS_THREAD, open_events
from truecycles.counters.perf.scaling import tally


class Meter:
    """The calling thread's counters for some events, or another's."""

    def __init__(self, events: Sequence[str], subject: Subject = THIS_THREAD) -> None:
        resolved = resolve_all(events)
        self._opened = opened = open_events(resolved, subject)
        self._gauge = opened.gauge()
        self.names = tuple(event.name for event in resolved if event.name in opened.places)
        """The events that did open, as the caller spelled them."""
        self.reasons = {name: str(obstacle) for name, obstacle in opened.obstacles.items()}
        """The reason and remedy for each that did not."""
        self.includes_kernel = opened.includes_kernel
        self.route = opened.routes[self.names[0]] if self.names else ""
        """How the first of `names` is read."""
        self.capsule = self._gauge._capsule() if self.names else None
        """What _native/meter.h describes."""

    def descriptors(self) -> list[int]:
        """On Linux, for a thread that reads its own groups."""
        return [cast("_core.PerfGroup", channel).fileno() for channel in self._opened.channels]

    def counts(self, differences: Sequence[int]) -> dict[str, tuple[float | None, bool]]:
        """One sample's count of each event, or None if it never ran; and whether it was scaled."""
        return {name: tally(self._opened.places[name], differences).estimate() for name in self.names}

    def close(self) -> None:
        self._gauge._shut()
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def open_meter(events: Sequence[str], subject: Subject = THIS_THREAD) -> Meter:
    """An unknown name raises InputError. An unavailable one gets an entry in `reasons`."""
    return Meter(events, subject)
