"""Lasting changes that one rival makes to another's cost. Plain loops in the same process don't undo them."""

import math
from collections.abc import Sequence
from statistics import median
from typing import Literal

from truecycles import _core
from truecycles.results.records import Caveat
from truecycles.sampling.instrument import Reading, cost_of
from truecycles.sampling.track import Track
from truecycles.stats.intervals import quantile
from truecycles.validity.samples import SIBLING_POWER

Cause = Literal["lasting", "malloc"]
Batches = Sequence[tuple[int, Reading]]

_STEP = 1.25
"""The smallest lasting change that stands out from the machine's own."""
_SIBLING_CHANGED = 1.03
_STEP_WITH_FAULTS = 1.1
_FAULT_SECONDS = 0.25e-6
"""A page fault takes at least this long."""
_PAGE = 4096

_WORDS: dict[Cause, str] = {
    "lasting": "The cost of one target changed for good once the other had run in the same process",
    "malloc": "An earlier rival made malloc keep the memory that this may have to ask for when alone",
}


def interference_warning(cause: Cause) -> Caveat:
    """Return the warning that takes the place of a verdict."""
    remedy = "Give each its own process with `processes=` (`--processes`)."
    return Caveat("interference", f"{_WORDS[cause]}, so there is no verdict.", remedy)


def warm_up_and_watch(tracks: Sequence[Track], seconds: float) -> "InterferenceWatch":
    """Warm up each rival before the later ones have ever run, and then again after them."""
    thresholds, before, after = [], [], []
    for track in tracks:
        thresholds.append(_core.mmap_threshold())
        track.warm_up(seconds)
        before.append(track.warm_up_batches[1:])
    for track, earlier in zip(tracks, before, strict=True):
        track.warm_up(seconds / 2)
        after.append(track.warm_up_batches[1 + len(earlier) :])
    return InterferenceWatch(tracks, thresholds, before, after)


class InterferenceWatch:
    """Holds what each rival cost, and how malloc stood, before the others had run."""

    def __init__(
        self,
        tracks: Sequence[Track],
        thresholds: list[int],
        before: Sequence[Batches],
        after: Sequence[Batches],
    ) -> None:
        self._tracks, self._thresholds, self._before, self._after = tracks, thresholds, before, after

    def causes(self) -> list[Cause | None]:
        """Say what changed each rival's cost. Ask once sampling is over, before much else is allocated."""
        thresholds, causes = [*self._thresholds, _core.mmap_threshold()], list[Cause | None]()
        for side, track in enumerate(self._tracks):
            if track is not self._tracks[-1] and _stepped(track, self._before[side], self._after[side]):
                causes.append("lasting")
            else:
                causes.append(
                    "malloc" if _spared(track, thresholds[0], *thresholds[side : side + 2]) else None
                )
        return causes


def _stepped(track: Track, alone: Batches, after: Batches) -> bool:
    """Tell whether its cost jumped between its warm-up before the later rivals ran and the one after them."""
    if min(len(alone), len(after)) < 4:
        return False
    alone, after = alone[len(alone) // 2 :], after[len(after) // 2 :]
    run = [(sample.calls, sample.work) for sample in track.samples]

    def level(batches: Batches, rank: float = 0.5) -> float:
        return math.log(
            quantile([max(cost_of(r, track.instrument), 1) / calls for calls, r in batches], rank)
        )

    step = level(after) - level(alone)
    if step < 0 and track.target.is_jitted():
        return False
    trend = level(alone[len(alone) // 2 :]) - level(alone[: len(alone) // 2])
    faults = [median(r.faults / calls for calls, r in batches) for batches in (alone, after)]
    sign, seconds = math.copysign(1, step), math.exp(level(alone)) / track.instrument.tick_hz
    quicker, slower = ([r.wide for _, r in batches] for batches in (alone, after)[:: int(sign)])
    neighbour = quantile(slower, 0.75) / quantile(quicker, 0.25) if min(quicker) > 0 else 1
    # A neighbour on the core comes and goes, so without other evidence nearly all of the run must agree.
    least, rank = _STEP, 0.5 - 0.45 * sign
    if sign * (faults[1] - faults[0]) * _FAULT_SECONDS > (_STEP_WITH_FAULTS - 1) / 4 * seconds:
        least, rank = _STEP_WITH_FAULTS, 0.5
    elif neighbour > _SIBLING_CHANGED:
        least = max(neighbour, 2) ** SIBLING_POWER
    lasted = sign * (level(run, rank) - level(alone)) > math.log(least)
    return lasted and abs(step) > max(math.log(least), 3 * sign * trend)


def _spared(track: Track, at_start: int, before: int, after: int) -> bool:
    """Tell whether a later rival, which never ran in a process of its own, would be slower in one.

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
    return touched > 2 * at_start and not one_such_block and cold > _STEP * usual
