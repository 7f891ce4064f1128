"""From the growth of a gauge's words to counts. Pure arithmetic."""

from collections.abc import Sequence
from typing import NamedTuple

ENABLED, RUNNING, FIRST_COUNT = 0, 1, 2
"""The layout of one channel's words."""

# A thread that moves between kinds of core is on neither PMU for a moment.
_HYBRID_SLACK = 0.01


class Slot(NamedTuple):
    """Where one channel's count of an event lies in a gauge's row."""

    first: int
    """The channel's first word."""
    rank: int
    """The event's rank in the channel."""
    pmu: str = ""
    """The PMUs of a hybrid processor take turns at an event, as a thread moves between kinds of core."""


class EventTotal(NamedTuple):
    counted: int
    enabled: int
    running: int
    slack: float = 0.0

    def estimate(self) -> tuple[float | None, bool]:
        """The count, or None if the event never ran; and whether it was scaled up from part of the time."""
        if self.running >= self.enabled * (1 - self.slack):
            return self.counted, False
        if self.running == 0:
            return None, False
        return self.counted * self.enabled / self.running, True


def tally(slots: Sequence[Slot], differences: Sequence[int]) -> EventTotal:
    """Add up an event's channels. Time on another kind of core is not time lost to multiplexing."""
    count = running = 0
    enabled: dict[str, int] = {}
    for first, rank, pmu in slots:
        count += differences[first + FIRST_COUNT + rank]
        running += differences[first + RUNNING]
        enabled[pmu] = enabled.get(pmu, 0) + differences[first + ENABLED]
    # The PMUs are read one after another, so all but the narrowest span also hold the cost of other reads.
    return EventTotal(count, min(enabled.values()), running, _HYBRID_SLACK if len(enabled) > 1 else 0.0)
