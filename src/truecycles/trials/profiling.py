"""Turns in which the sides' stacks are sampled."""

import time
from collections.abc import Callable, Sequence

from truecycles.results.profiles import OwnTimes
from truecycles.sampling.laps import Pace, Turn
from truecycles.sampling.loops import Loop
from truecycles.stats.intervals import FEWEST
from truecycles.trials.loop import repeat_trial
from truecycles.trials.remote import RemoteSides
from truecycles.trials.sides import Sides
from truecycles.workers.protocol import BeginProfile, EndProfile, Profiling, Ready, SampleGently


def take_profiled_turns(sides: Sides, paces: Sequence[Pace], seconds: float, *, helped: bool = False) -> None:
    """Give profilers their turns for about that long, and for at least the few that an interval needs."""
    deadline, rounds = time.monotonic() + seconds, 0
    each = sum(pace.batch * pace.seconds for pace in paces)

    def take() -> None:
        nonlocal rounds
        left = max(deadline - time.monotonic(), FEWEST * each)
        turns = max(round(min(left, seconds / 4) / each / 2), 1)
        rounds += len(sides.in_turns([Loop(Turn(p.batch), left, turns) for p in paces], helped=helped)[0])

    repeat_trial(lambda: time.monotonic() < deadline or rounds < FEWEST, take)


def profile_workers(
    sides: RemoteSides, seconds: float, is_clear: Callable[[list[OwnTimes]], bool]
) -> list[OwnTimes]:
    """Sample the stacks of workers, and stop after a fifth of the time if the answer `is_clear` by then."""
    answers = sides.ask(BeginProfile(seconds), Profiling)
    if any(answer.waits for answer in answers):
        sides.ask(SampleGently(), Ready)
    paces, helped = sides.warm_up() or [], any(answer.helped for answer in answers)
    for share in 1 / 5, 4 / 5:
        take_profiled_turns(sides, paces, share * seconds, helped=helped)
        if is_clear(found := sides.ask(EndProfile(), OwnTimes)):
            break
    return found
