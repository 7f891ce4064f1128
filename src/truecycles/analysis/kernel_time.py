"""Samples in user mode show how much time went to the kernel, and the scheduler's few ticks show where."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from msgspec.structs import replace

from truecycles.results.profiles import FIXED_PLACES, TARGET, TurnTimes

_NOTABLE_SHARE = 0.05
_LONGEST_TICK = 0.01


def with_kernel_time(turns: Sequence[TurnTimes]) -> tuple[list[TurnTimes], float]:
    """Also gives the share that no tick placed. The weights of ticks come under each place's complement.

    A turn's time becomes that of its samples, so that the luck of the ticks shows in the intervals.
    """
    in_ticks = [sum(w for place, w in turn.weights.items() if place < 0) for turn in turns]
    in_user = [sum(w for place, w in turn.weights.items() if place >= 0) for turn in turns]
    rests = _without_stalls([turn.busy - own for turn, own in zip(turns, in_user, strict=True)], in_ticks)
    ticks, kernel = sum(in_ticks), max(sum(rests), 0)
    share = kernel and kernel / (kernel + sum(in_user))
    unplaced = 0 if ticks or share <= _NOTABLE_SHARE else share
    found = []
    for turn, rest in zip(turns, rests, strict=True):
        weights = defaultdict(float, {FIXED_PLACES.index(TARGET): max(rest, 0)} if unplaced else {})
        for place, weight in turn.weights.items():
            weights[max(place, ~place)] += weight * kernel / ticks if place < 0 else weight
        kept = {place: weight for place, weight in weights.items() if weight}
        found.append(replace(turn, busy=sum(kept.values()), weights=kept))
    return found, unplaced


def _without_stalls(rests: Sequence[float], in_ticks: Sequence[float]) -> list[float]:
    """A virtual machine that stands still gives no samples either, but much time in the kernel has ticks."""
    usual = max(median(rests or [0]), 0)
    return [
        rest if rest <= 2 * ticks + 3 * usual + _LONGEST_TICK else ticks + usual
        for rest, ticks in zip(rests, in_ticks, strict=True)
    ]
