"""Samples in user mode show how much time went to the kernel, and the scheduler's few ticks show where."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from truecycles.results.profiles import FIXED_PLACES, TARGET, TurnTimes

_NOTABLE_SHARE = 0.05


def with_kernel_time(turns: Sequence[TurnTimes]) -> tuple[list[TurnTimes], float]:
    """Also gives the share that no tick placed. The weights of ticks come under each place's complement.

    A turn's time becomes that of its samples, so that the luck of the ticks shows in the intervals.
    """
    rests = [turn.busy - sum(w for place, w in turn.weights.items() if place >= 0) for turn in turns]
    ticks = sum(w for turn in turns for place, w in turn.weights.items() if place < 0)
    busy, kernel = sum(turn.busy for turn in turns), max(sum(rests), 0)
    if not ticks and kernel <= _NOTABLE_SHARE * busy:
        return list(turns), 0
    found = []
    for turn, rest in zip(turns, rests, strict=True):
        weights = defaultdict(float, {} if ticks else {FIXED_PLACES.index(TARGET): max(rest, 0)})
        for place, weight in turn.weights.items():
            weights[max(place, ~place)] += weight * kernel / ticks if place < 0 else weight
        kept = {place: weight for place, weight in weights.items() if weight}
        found.append(replace(turn, busy=sum(kept.values()), weights=kept))
    return found, 0 if ticks else kernel / busy
