"""The one loop over trials: it repeats them while a benchmark wants more and there is time."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Need(NamedTuple):
    """Says what it takes to settle one benchmark."""

    trials: int = 0
    """That many more lead to its next look. 0 if it is settled."""
    owed: bool = False
    """Whether it gets them whatever the time."""
    seconds: float = 0
    """For each trial."""
    outlook: float = 0
    """With luck, that many more trials settle it."""


def repeat_trials(
    needs: Callable[[], Mapping[T, Need]],
    take: Callable[[dict[T, int]], object],
    left: Callable[[], float] = lambda: math.inf,
    jobs: int = 1,
) -> None:
    """Have `take` give trials to the benchmarks that want them. `left` tells the seconds that remain."""
    while chosen := next_round(needs(), left(), jobs):
        take(chosen)


def repeat_trial(wanted: Callable[[], bool], take: Callable[[], object]) -> None:
    """Repeat the trial of one set of rivals for as long as it is wanted."""
    repeat_trials(lambda: {None: Need(int(wanted()), owed=True)}, lambda _: take())


def next_round(needs: Mapping[T, Need], left: float, jobs: int) -> dict[T, int]:
    """Choose how many trials each benchmark gets now, which is at most one for each job.

    The cheapest to settle come first. One is left out if it could not be settled even with all of the time.
    """

    def to_settle(each: T) -> float:
        return max(needs[each].outlook, 1) * needs[each].seconds / jobs

    chosen, room = {}, left * jobs
    for each in sorted(needs, key=lambda each: (not needs[each].owed, to_settle(each))):
        need = needs[each]
        count = min(need.trials, jobs)
        if count and (need.owed or (to_settle(each) < left and count * need.seconds < room)):
            chosen[each] = count
            room -= count * need.seconds
    return {each: chosen[each] for each in needs if each in chosen}
