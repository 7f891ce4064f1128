"""The three ways in which sides can run their loops, and how targets in this process do that."""

import math
import random
from collections.abc import Sequence
from typing import Protocol

from truecycles.sampling.laps import Contender, Lap
from truecycles.sampling.loops import Deadline, Loop, run_loop

shuffler = random.Random()
"""The engine's own generator, since a target may use the shared one."""


class Sides(Protocol):
    """Stands for the targets of one trial, wherever they run. The first is the baseline."""

    def alone(self, side: int, loop: Loop) -> list[Lap]:
        """Run one side's loop while the others rest. It may use any CPU."""

    def in_turns(self, loops: Sequence[Loop], *, helped: bool) -> list[list[Lap]]:
        """Run the loops on one CPU, a turn of each in every round. Helpers, if any, may use the others."""

    def at_once(self, loops: Sequence[Loop]) -> list[list[Lap]]:
        """Run the loops at the same time on one CPU, so that the kernel alternates them."""


class LocalSides:
    """Runs targets from this thread."""

    def __init__(self, contenders: Sequence[Contender]) -> None:
        self._contenders = contenders

    def alone(self, side: int, loop: Loop) -> list[Lap]:
        """Run one target's loop."""
        return list(run_loop(self._contenders[side], loop))

    def in_turns(self, loops: Sequence[Loop], *, helped: bool = False) -> list[list[Lap]]:
        """Run rounds in which every target takes a turn, in shuffled order, until time or turns run out."""
        laps: list[list[Lap]] = [[] for _ in loops]
        now = self._contenders[0].now
        deadline = Deadline(now(), loops[0].seconds or math.inf)
        for _ in range(loops[0].turns or 1):
            for side in shuffler.sample(range(len(loops)), len(loops)):
                laps[side].append(self._contenders[side].take(loops[side].turn))
            if deadline.has_passed(now()):
                break
        return laps

    def at_once(self, loops: Sequence[Loop]) -> list[list[Lap]]:
        """Refuse, since one thread runs one target at a time."""
        raise NotImplementedError
