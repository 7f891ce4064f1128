"""How many calls make up each target's turn."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from truecycles.sampling.turns import Pace
from truecycles.stats.stopping import FEWEST_ROUNDS

SIMILAR_BATCHES = 2.5
CHECK_SECONDS = 4e-3
LONGER = 4
"""A check is at least this many times as long as the turns that it checks."""
STEP = 8
"""Turns grow by at most this much at a time, since each step costs precision."""
SPECIALISED_CALLS = 10
"""The interpreter specialises moved code within this many calls."""
_COMPILING_SECONDS = 30e-3
_LONE_LEAD_SECONDS = 150e-6
"""With no rival, starting cold costs about 2 µs, which a longer batch absorbs."""


@dataclass(frozen=True)
class TurnPlan:
    """Each list has the calls in one batch, for each target."""

    paces: Sequence[Pace]
    calls: list[int]
    room: float
    """The seconds that the run may take."""

    @classmethod
    def shortest(cls, paces: Sequence[Pace], room: float, *, rivals: bool, seconds: float = 0) -> "TurnPlan":
        """Rivals get about equal time, so that a quick one beside a slow one shows its rare costs too."""
        if rivals:
            slowest = min(max(pace.batch * pace.quickest for pace in paces), room / 100 / len(paces))
            seconds = max(seconds, min(slowest, CHECK_SECONDS))
        calls = [p.batch if p.fixed else max(p.batch, int(seconds / p.mean)) for p in paces]
        return cls(paces, _alike(calls, paces) if rivals else calls, room)

    def seconds(self, calls: Sequence[int] | None = None) -> list[float]:
        return [count * pace.mean for count, pace in zip(calls or self.calls, self.paces, strict=True)]

    @property
    def leads(self) -> bool:
        if len(self.paces) == 1:
            return self.paces[0].batch * self.paces[0].quickest < _LONE_LEAD_SECONDS
        return self.fits(self.calls, 2 * FEWEST_ROUNDS) or max(self.seconds()) < _LONE_LEAD_SECONDS

    def fits(self, calls: Sequence[int], rounds: int = FEWEST_ROUNDS, room: float | None = None) -> bool:
        return 2 * rounds * sum(self.seconds(calls)) <= (self.room if room is None else room)

    def checks(self) -> list[int] | None:
        """Stretches long enough to shake a rival off. None if there is no time for longer ones."""
        longer = [
            max(LONGER * count, round(min(max(STEP * seconds, CHECK_SECONDS), LONGER * CHECK_SECONDS) / mean))
            if LONGER * seconds <= self.room / 2 / FEWEST_ROUNDS / len(self.paces)
            else count
            for count, seconds, mean in zip(
                self.calls, self.seconds(), (p.mean for p in self.paces), strict=True
            )
        ]
        return _alike(longer, self.paces) if longer != self.calls and self.fits(longer) else None

    def lengthened(self, checks: Sequence[int], excess: float) -> "TurnPlan":
        """A step towards the stretches that these turns differed from, by `excess` times what is allowed.

        A cold start's share falls as the turn grows, and the step is to leave half of what is allowed.
        """
        step = min(2 * excess, STEP)
        calls = [min(check, math.ceil(step * count)) for count, check in zip(self.calls, checks, strict=True)]
        return replace(self, calls=_alike(calls, self.paces))

    def moves(self) -> list[int] | None:
        """Turns whose lead leaves moved code specialised, if there is time for that many calls."""
        calls = [max(count, SPECIALISED_CALLS) for count in self.calls]
        return (calls if self.fits(calls, LONGER * FEWEST_ROUNDS) else self.calls) if self.leads else None

    def spare_calls(self) -> list[int]:
        """For a JIT to compile moved code. Like rivals get the same, or only one might be compiled."""
        return _alike(
            [math.ceil(_COMPILING_SECONDS / (p.quickest or p.mean)) for p in self.paces], self.paces
        )


def _alike(calls: list[int], paces: Sequence[Pace]) -> list[int]:
    """Batches of one size share their fixed costs, which then cancel in a ratio."""
    return [
        calls[0] if 1 / SIMILAR_BATCHES < count / calls[0] < SIMILAR_BATCHES and not pace.fixed else count
        for count, pace in zip(calls, paces, strict=True)
    ]
