"""The one sampler: rounds in which every target takes a turn, in shuffled order.

Turns start as short as they can be, since noise then falls on all targets alike. Between them come checks,
in which each target has a long stretch to itself. Where the two disagree, the turns grow.
"""

import math
import random
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from truecycles.sampling.plan import CHECK_SECONDS, LONGER, TurnPlan
from truecycles.sampling.track import ALONE_SHARE
from truecycles.sampling.turns import Clock, Contender, Lap, Pace, Thinned, Turn
from truecycles.stats.ratios import Amounts
from truecycles.stats.stopping import FEWEST_CHECKS, Schedule, checks_differ, is_settled

_WARM_UP_SHARE = 0.08
_MAX_RESTARTS = 4
_ALWAYS_PROBED = 30
PROBED_ROUNDS = 3
"""A comparison probes one round in this many, and spends the time saved on more pairs."""
MOVE_SHARE = 1 / 8
COLLECTIONS_MATTER = 0.03
STANDS_OUT = 0.5
_EXACT_TURNS = 100


@dataclass
class Sampled:
    series: list[Amounts]
    confidence: float = 0.95
    """What each interval needs, after the looks that could have ended the run."""
    disturbed: bool = False
    """Whether the longest turns that there was time for still differed from a target's own stretches."""
    mixed_garbage: bool = False
    """Whether full collections fell on targets that may not have caused them."""
    turn_seconds: float = 0
    """The length that the turns had to grow to, if they did."""
    rarest: float = 0
    """The most seconds by which a turn was slower than usual."""
    round_seconds: float = 0


@dataclass
class _Side:
    contender: Contender
    laps: Thinned[Lap] = field(default_factory=Thinned)
    recent: deque[Lap] = field(default_factory=lambda: deque(maxlen=512))
    checks: list[float] = field(default_factory=list)
    """For each check, the log of the cost in turns over the cost in a stretch."""
    collects: bool | None = None
    """Whether its turns end on a full collection. False once that has been tried in vain."""
    spent: float = 0
    rarest: float = 0
    quickest: float = math.inf
    collections: int = 0
    collecting: float = 0
    """The extra seconds of the turns in which those fell."""

    def check(self, stretch: Lap, calls: int) -> None:
        latest = Lap(0, 0, 0)
        while self.recent and latest.calls < calls:
            latest.absorb(self.recent.pop())
        measurable = min(latest.cost, stretch.typical) > 0
        self.checks.append(math.log(latest.cost / latest.calls / stretch.typical) if measurable else 0)
        while self.recent:
            latest.absorb(self.recent.pop())
        # A long turn has no close partner to cancel its noise. Unless it or the turns before it stand out,
        # it is valued like them.
        like_turns = latest.cost / latest.calls * stretch.calls
        if abs(like_turns - stretch.cost) < STANDS_OUT * min(like_turns, stretch.cost):
            self.laps.entries[-1].cost += like_turns - stretch.cost

    def series(self) -> Amounts:
        laps = self.laps.entries
        return Amounts([x.cost for x in laps], [x.calls for x in laps], [x.typical for x in laps])


class Sampler:
    def __init__(
        self, contenders: Sequence[Contender], schedule: Schedule, now: Clock, *, one_process: bool = True
    ) -> None:
        self.paces: list[Pace] = []
        self._sides = [_Side(contender) for contender in contenders]
        self._schedule, self._now, self._one_process = schedule, now, one_process
        self._shuffler = random.Random()  # our own, since a target may use the shared one
        self._disturbed = False
        self._rounds = self._since_move = 0
        self._since_check, self._collections = 0.0, 0
        self._order: list[int] = []

    def warm_up(self) -> None:
        """Each target runs before the later ones ever have. In one process, it then runs after them too."""
        again = self._one_process and self._schedule.rivals and not self.paces
        sides = self._sides
        seconds = self._schedule.looks[0] * _WARM_UP_SHARE / len(sides)
        paces = [side.contender.warm_up(seconds) for side in sides]
        self._started = self._now() - sum(pace.warm_up for pace in paces)
        for index, first in enumerate(paces[:-1] if again else ()):
            if first.quickest <= ALONE_SHARE * self._schedule.looks[0]:
                paces[index] = sides[index].contender.warm_up(seconds)
                paces[index].surprise = max(paces[index].surprise, first.surprise)
        self.paces = paces

    def take_rounds(self) -> Sampled:
        schedule = self._schedule
        if self.paces[0].rounds is not None:
            return self._take_exact_rounds(self.paces[0].rounds)
        for restarts_left in range(_MAX_RESTARTS, -1, -1):
            self._start(
                TurnPlan.shortest(self.paces, schedule.room, rivals=schedule.rivals, seconds=schedule.turn)
            )
            if outcome := self._sample(may_restart=restarts_left > 0):
                return outcome
            self.warm_up()
        raise AssertionError("the last try cannot be outpaced")

    def _take_exact_rounds(self, total: int) -> Sampled:
        """Between processes a turn is several batches, or each would start cold."""
        step = 1 if self._one_process else math.ceil(total / _EXACT_TURNS)
        for done in range(0, total, step):
            self._round([Turn(pace.batch, rounds=min(step, total - done)) for pace in self.paces])
        return self._outcome(0.95)

    def _sample(self, *, may_restart: bool) -> Sampled | None:
        """None if a target has sped up so much that the run has to start again."""
        schedule, look = self._schedule, 0
        while True:
            laps = self._round(self._turns())
            if may_restart and any(lap.outpaced for lap in laps):
                return None
            if self._heed_collections(laps):
                continue
            self._rounds += 1
            self._since_move += 1
            self._since_check += sum(lap.elapsed for lap in laps)
            if self._moves and self._since_move * sum(self._plan.calls) * MOVE_SHARE >= sum(self._moves):
                self._round([Turn(calls, lead=True, aside=True, move=True) for calls in self._moves])
                self._since_move = 0
            if self._checks and self._since_check >= self._check_seconds:
                self._check(self._checks)
            elapsed = self._now() - self._started
            if elapsed < schedule.looks[look] or not self._rounds:
                continue
            look = max(index for index, seconds in enumerate(schedule.looks) if seconds <= elapsed)
            if look + 1 < len(schedule.looks):
                if self._is_settled(schedule.confidence(look), elapsed):
                    return self._outcome(schedule.confidence(look))
                look += 1
            elif schedule.has_fewest(self._rounds, elapsed):
                return self._outcome(schedule.confidence(look))

    def _start(self, plan: TurnPlan) -> None:
        """Sample by this plan from now on, and drop what came before."""
        aligned = any(side.collects for side in self._sides)
        self._plan, self._leads = plan, plan.leads or aligned
        self._moves = None if aligned else plan.moves()
        self._checks = plan.checks() if self._schedule.checked and not aligned else None
        self._check_seconds = 2 * sum(plan.seconds(self._checks))
        self._rounds = self._since_move = 0
        self._since_check, self._began = 0.0, self._now()
        for index, side in enumerate(self._sides):
            side.contender.forget()
            self._sides[index] = _Side(side.contender, collects=side.collects)

    def _turns(self) -> list[Turn]:
        rounds, room = self._rounds, self._plan.room / len(self._sides)
        probe = len(self._sides) == 1 or rounds < _ALWAYS_PROBED or rounds % PROBED_ROUNDS == 0
        turns = [Turn(calls, self._leads, probe) for calls in self._plan.calls]
        for turn, side, pace in zip(turns, self._sides, self.paces, strict=True):
            if side.collects:  # in short batches, to stop soon after the collection
                turn.calls = max(pace.batch, round(CHECK_SECONDS / LONGER / pace.mean))
                turn.collect_within = room / 3
        return turns

    def _round(self, turns: Sequence[Turn], order: Sequence[int] = ()) -> list[Lap]:
        order = order or self._shuffled()
        laps = {index: self._sides[index].contender.take(turns[index]) for index in order}
        for index, lap in laps.items():
            side = self._sides[index]
            if not lap.calls:  # a round that exact-count mode discards
                continue
            side.quickest = min(side.quickest, lap.typical)
            excess = (lap.cost - side.quickest * lap.calls) * self.paces[index].per
            side.spent += max(lap.cost, 0) * self.paces[index].per
            side.collections += lap.collected
            self._collections += lap.collected
            side.collecting += excess * lap.collected
            if not turns[index].aside:
                side.rarest = max(side.rarest, excess)
                side.recent.append(Lap(lap.calls, lap.cost, lap.typical))
            side.laps.add(lap, aside=turns[index].aside)
        return [laps[index] for index in range(len(turns))]

    def _shuffled(self) -> list[int]:
        return self._shuffler.sample(range(len(self._sides)), len(self._sides))

    def _check(self, calls: list[int]) -> None:
        """Set a stretch of each target's against as many of its latest calls in turns."""
        self._since_check = 0
        # Every second check is the one before in reverse, so that a drift over these long turns cancels.
        self._order = self._order[::-1] if len(self._sides[0].checks) % 2 else self._shuffled()
        laps = self._round([Turn(count, lead=True, aside=True) for count in calls], self._order)
        for side, lap, count in zip(self._sides, laps, calls, strict=True):
            side.check(lap, count)
        if self._checks_differ(0.995):
            left = self._plan.room - (self._now() - self._started)
            longer = self._plan.lengthened(calls)
            if any(pace.fixed for pace in self.paces) or not longer.fits(longer.calls, room=left):
                self._disturbed, self._checks = True, None
            else:
                self._start(longer)
                # Turns that still differed, and now can't be checked, may be no better.
                self._disturbed = not self._checks and min(longer.seconds()) > 2 * LONGER * CHECK_SECONDS

    def _heed_collections(self, laps: Sequence[Lap]) -> bool:
        """A full collection pays for many turns' garbage, so the turns of a target that has them must span
        from one to the next. Returns whether sampling starts again."""
        if not (self._one_process and self._schedule.rivals):
            return False
        # One full collection may be the setup's, or ours.
        changed, may_align = False, self._collections > 1 and self._plan.fits([1] * len(laps), 1)
        for side, lap, pace in zip(self._sides, laps, self.paces, strict=True):
            if side.collects and not lap.collected:
                side.collects, changed = False, True
            elif side.collects is None and self._collections_matter(side) and may_align and not pace.fixed:
                side.collects = changed = True
        if changed:
            seconds = LONGER * CHECK_SECONDS if any(side.collects for side in self._sides) else 0
            self._start(TurnPlan.shortest(self.paces, self._plan.room, rivals=True, seconds=seconds))
        return changed

    @staticmethod
    def _collections_matter(side: _Side) -> bool:
        return side.collecting > COLLECTIONS_MATTER * side.spent

    def _checks_differ(self, confidence: float) -> bool:
        costs = [side.quickest for side in self._sides]
        measurable = all(cost > pace.floor for cost, pace in zip(costs, self.paces, strict=True))
        return measurable and checks_differ([side.checks for side in self._sides], costs, confidence)

    def _is_settled(self, confidence: float, elapsed: float) -> bool:
        sides = self._sides
        if self._disturbed:
            return True
        if self._checks and (len(sides[0].checks) < FEWEST_CHECKS or self._checks_differ(0.8)):
            return False
        return is_settled(
            [side.series() for side in sides],
            self._schedule,
            confidence,
            floors=[pace.floor for pace in self.paces],
            unexplained=[
                pace.surprise / side.spent
                for side, pace in zip(sides, self.paces, strict=True)
                if pace.surprise > 2 * side.rarest and side.spent
            ],
            headroom=(self._schedule.room - elapsed) / (self._now() - self._began),
        )

    def _outcome(self, confidence: float) -> Sampled:
        sides, exact = self._sides, self.paces[0].rounds is not None
        rounds = len(sides[0].laps.entries)
        # Where nearly every turn has a full collection of its own, little is left for a rival's.
        mixed = [
            not s.collects and 1 < s.collections < 0.8 * rounds and self._collections_matter(s) for s in sides
        ]
        outcome = Sampled(
            [side.series() for side in sides],
            confidence,
            disturbed=self._disturbed,
            mixed_garbage=self._one_process and self._schedule.rivals and any(mixed),
            rarest=max(side.rarest for side in sides),
        )
        if not exact:
            shortest = TurnPlan.shortest(self.paces, self._plan.room, rivals=self._schedule.rivals)
            outcome.turn_seconds = min(self._plan.seconds()) if self._plan.calls != shortest.calls else 0
            outcome.round_seconds = (self._now() - self._began) / self._rounds
        return outcome
