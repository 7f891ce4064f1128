"""The one loop over trials: it repeats them while a benchmark wants more and there is time."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Need(NamedTuple):
    """What it takes to settle one benchmark."""

    trials: float = 0
    """With luck, that many more. 0 if it is settled."""
    seconds: float = 0
    """For each."""
    owed: bool = False
    """Whether it gets the next whatever the time."""
    urgent: bool = False
    """Whether the others wait for it."""


def repeat_trials(
    needs: Callable[[], Mapping[T, Need]],
    take: Callable[[list[T]], object],
    left: Callable[[], float] = lambda: math.inf,
    jobs: int = 1,
) -> None:
    """`take` gives a trial to each benchmark that is chosen, and `left` tells the seconds that remain."""
    while chosen := next_round(needs(), left(), jobs):
        take(chosen)


def repeat_trial(
    need: Callable[[], Need], take: Callable[[], object], left: Callable[[], float] = lambda: math.inf
) -> None:
    """For one benchmark."""
    repeat_trials(lambda: {None: need()}, lambda _: take(), left)


def next_round(needs: Mapping[T, Need], left: float, jobs: int) -> list[T]:
    """In their order. One is left out once its trials no longer fit, even with all of the time to itself."""
    chosen = {each for each, need in needs.items() if need.owed}
    if not (chosen and all(needs[each].urgent for each in chosen)):
        room = left - sum(needs[each].seconds for each in chosen)
        costs = {each: n.trials * n.seconds / jobs for each, n in needs.items() if n.trials and not n.owed}
        for each in sorted(costs, key=costs.__getitem__):
            if costs[each] <= left and needs[each].seconds <= room:
                chosen.add(each)
                room -= needs[each].seconds
    return [each for each in needs if each in chosen]
