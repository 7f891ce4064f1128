"""Lasting changes that one rival makes to another's cost, which no length of turn undoes."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from statistics import median
from typing import Literal

from truecycles import _core
from truecycles.results.records import Caveat
from truecycles.sampling.instrument import Reading, cost_of
from truecycles.sampling.track import Track
from truecycles.stats.intervals import quantile
from truecycles.validity.samples import SIBLING_POWER

Cause = Literal["turns", "garbage", "lasting", "malloc"]

STEP = 1.25
"""The smallest lasting change that stands out from the machine's own."""
_SIBLING_CHANGED = 1.03
_STEP_WITH_FAULTS = 1.1
_FAULT_SECONDS = 0.25e-6
"""A page fault takes at least this long."""
_PAGE = 4096

_APART = "Give each its own process with `processes=` (`--processes`)."
_WORDS: dict[Cause, tuple[str, str]] = {
    "turns": (
        "Taking turns with a rival changes the cost, even in the longest turns that there was time for",
        "Give a larger budget and no `batch`, or measure each alone.",
    ),
    "garbage": (
        "Full garbage collections fall on whichever rival is running, whoever made the garbage",
        _APART,
    ),
    "lasting": ("The cost of one target changed for good once the other had run in the same process", _APART),
    "malloc": (
        "An earlier rival made malloc keep the memory that this may have to ask for when alone",
        _APART,
    ),
}


def interference_warning(cause: Cause) -> Caveat:
    message, remedy = _WORDS[cause]
    return Caveat("interference", f"{message}, so there is no verdict.", remedy)


class InterferenceWatch:
    def __init__(self) -> None:
        self._thresholds: dict[Track, int] = {}

    @contextmanager
    def first_call(self, track: Track) -> Iterator[None]:
        self._thresholds[track] = _core.mmap_threshold()
        yield

    def causes(self, tracks: Sequence[Track]) -> list[Cause | None]:
        """Once sampling is over, and before anything else allocates much."""
        thresholds = [*(self._thresholds[track] for track in tracks), _core.mmap_threshold()]
        return [
            "lasting"
            if _stepped(track)
            else "malloc"
            if _spared(track, thresholds[0], before, after)
            else None
            for track, before, after in zip(tracks, thresholds, thresholds[1:], strict=False)
        ]


def _stepped(track: Track) -> bool:
    """Whether its cost jumped between its stretch before the later rivals ever ran and the one after them."""
    if len(track.stretches) < 2 or min(map(len, track.stretches[:2])) < 4:
        return False
    alone, after = (stretch[len(stretch) // 2 :] for stretch in track.stretches[:2])
    run = [(sample.calls, sample.work) for sample in track.samples]

    def level(batches: Sequence[tuple[int, Reading]], rank: float = 0.5) -> float:
        return math.log(
            quantile([max(cost_of(r, track.instrument), 1) / calls for calls, r in batches], rank)
        )

    step = level(after) - level(alone)
    if step < 0 and track.compiled_late:
        return False
    trend = level(alone[len(alone) // 2 :]) - level(alone[: len(alone) // 2])
    faults = [median(r.faults / calls for calls, r in batches) for batches in (alone, after)]
    sign, seconds = math.copysign(1, step), math.exp(level(alone)) / track.instrument.tick_hz
    quicker, slower = ([r.wide for _, r in batches] for batches in (alone, after)[:: int(sign)])
    neighbour = quantile(slower, 0.75) / quantile(quicker, 0.25) if min(quicker) > 0 else 1
    # A neighbour on the core comes and goes, so without other evidence nearly all of the run must agree.
    least, rank = STEP, 0.5 - 0.45 * sign
    if sign * (faults[1] - faults[0]) * _FAULT_SECONDS > (_STEP_WITH_FAULTS - 1) / 4 * seconds:
        least, rank = _STEP_WITH_FAULTS, 0.5
    elif neighbour > _SIBLING_CHANGED:
        least = max(neighbour, 2) ** SIBLING_POWER
    lasted = sign * (level(run, rank) - level(alone)) > math.log(least)
    return lasted and abs(step) > max(math.log(least), 3 * sign * trend)


def _spared(track: Track, at_start: int, before: int, after: int) -> bool:
    """Whether a later rival, which never ran in a process of its own, would be slower in one.

    glibc hands freed memory back once it is twice the largest block yet freed. So a rival with large
    temporaries spares one with smaller ones its page faults.
    """
    if not at_start < before >= after:
        return False
    tries = []
    for _ in range(3):
        _core.mmap_threshold()  # which hands the memory back
        tries.append(track.time_once()[1])
    touched = min(reading.faults for reading in tries) * _PAGE
    cold = min(cost_of(reading, track.instrument) for reading in tries)
    usual = median(cost_of(sample.work, track.instrument) / sample.calls for sample in track.samples)
    one_such_block = abs(touched / before - 1) < 0.1
    return touched > 2 * at_start and not one_such_block and cold > STEP * usual
