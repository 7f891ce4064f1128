"""One target's turns, one after another. With nothing between them they are a plain loop."""

import math
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from truecycles.sampling.laps import Contender, Lap, Turn, Use


class Loop(Struct):
    """Asks for turns until there have been `turns`, or until about `seconds` have passed."""

    turn: Turn
    seconds: float | None
    turns: int | None = None
    lead: float = 0
    """The length of a lead that comes first and does not count, as a share of the rest."""
    shortest: float = 0
    """A turn that takes fewer seconds than this is followed by one with twice the calls."""
    sampled: int = 1
    """Only one turn in this many is a sample, since probing the clock takes time."""

    def longest(self, turn: float) -> float:
        """Return the most seconds that may pass before the last turn starts, if none takes over `turn`."""
        earlier = 0 if self.turns == 1 else (self.turns or math.inf) * turn
        return min(earlier, (self.seconds or math.inf) + 2 * turn) * (1 + self.lead)


class Deadline:
    """Ends a loop by its time, leaving out the longest turn.

    A loop that a rare cost could end would have too few ordinary calls beside that cost.
    """

    def __init__(self, now: float, seconds: float) -> None:
        self._end, self._latest, self._longest = now + seconds, now, 0.0

    def has_passed(self, now: float) -> bool:
        """Tell whether to stop. It is asked after every turn."""
        self._latest, self._longest = now, max(self._longest, now - self._latest)
        return now - self._longest >= self._end


def run_loop(contender: Contender, loop: Loop) -> Iterator[Lap]:
    """Yield a lap for each turn. At least one counts, and the caller may do other things between them."""
    turn, started = loop.turn, contender.now()
    for share, use in (loop.lead, Use.NOTHING), (1, turn.use):
        turn = replace(turn, use=use)
        most = math.inf if loop.turns is None else round(share * loop.turns)
        deadline, taken = Deadline(contender.now(), share * (loop.seconds or math.inf)), 0
        while share and taken < most:
            skips = use is Use.SAMPLE and (taken + 1) % loop.sampled
            lap = contender.take(replace(turn, use=Use.MEAN) if skips else turn)
            taken += 1
            yield lap
            if deadline.has_passed(contender.now()):
                break
            if lap.cost + lap.untimed < loop.shortest > contender.now() - started:
                turn = replace(turn, calls=2 * turn.calls)
            started = contender.now()
