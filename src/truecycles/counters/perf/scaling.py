"""From the growth of a gauge's words to counts. Pure arithmetic."""

from collections.abc import Sequence
from typing import NamedTuple

ENABLED, RUNNING, FIRST_COUNT = 0, 1, 2
"""The layout of one channel's words."""

# The PMUs of a hybrid processor are read one after another, so their times never add up exactly.
_HYBRID_SLACK = 0.01


class Place(NamedTuple):
    """Where an event's words lie in a gauge's row."""

    slots: tuple[tuple[int, int], ...]
    """For each channel that counts it: the channel's first word, and the event's rank in the channel."""
    core_kinds: int = 1
    """How many PMUs take turns at it, as a thread moves between kinds of core."""


class EventTotal(NamedTuple):
    counted: int
    enabled: float
    running: int
    slack: float = 0.0

    def estimate(self) -> tuple[float | None, bool]:
        """The count, or None if the event never ran; and whether it was scaled up from part of the time."""
        if self.running >= self.enabled * (1 - self.slack):
            return self.counted, False
        if self.running == 0:
            return None, False
        return self.counted * self.enabled / self.running, True


def tally(place: Place, differences: Sequence[int]) -> EventTotal:
    """Add up an event's channels. Time on another kind of core is not time lost to multiplexing."""
    count = enabled = running = 0
    for first, rank in place.slots:
        count += differences[first + FIRST_COUNT + rank]
        enabled += differences[first + ENABLED]
        running += differences[first + RUNNING]
    if place.core_kinds == 1:
        return EventTotal(count, enabled, running)
    return EventTotal(count, enabled / place.core_kinds, running, _HYBRID_SLACK)
