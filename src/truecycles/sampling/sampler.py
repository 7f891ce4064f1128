"""The one sampler: rounds in which every target takes a turn, in shuffled order.

Turns start as short as they can be, since noise then falls on all targets alike. Between them come checks,
in which each target has a long stretch to itself. Where the two disagree, the turns grow.

Two kinds of rare cost would go astray in any short turn: a full garbage collection, which pays for many
turns of any target, and work that falls due by the clock. The turns of a target that has one are aligned:
each runs from one such cost to the next.
"""

import math
import operator
import random
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from truecycles.sampling.plan import CHECK_SECONDS, LONGER, TurnPlan
from truecycles.sampling.selection import choose_rounds
from truecycles.sampling.side import Side
from truecycles.sampling.track import ALONE_SHARE
from truecycles.sampling.turns import Alignment, Contender, Lap, Pace, Turn
from truecycles.stats.intervals import BLOCKS
from truecycles.stats.ratios import UNSIZED, Amounts, for_ratios
from truecycles.stats.stopping import (
    FEWEST_CHECKS,
    LOOKS,
    TURNS_MAY_COST,
    Schedule,
    checks_differ,
    is_settled,
)

WARM_UP_SHARE = 0.08
_MAX_RESTARTS = 4
LAYOUTS = 2 * BLOCKS
EXACT_TURNS = 100
CALLS_BETWEEN_COLLECTIONS = 8


@dataclass
class Sampled:
    series: list[Amounts]
    confidence: float = 0.95
    """What each interval needs, after the looks that could have ended the run."""
    disturbed: bool = False
    """Whether the longest turns that there was time for still differed from a target's own stretches."""
    mixed_garbage: bool = False
    """Whether full collections fell on targets that may not have caused them."""
    rarest: float = 0
    """The most seconds by which a turn was slower than usual."""
    round_seconds: float = 0
    turn_seconds: float = 0
    """The length that the turns had to grow to, if they did."""
    aligned: dict[int, Alignment] = field(default_factory=dict)
    """By target, the rare cost that its turns had to end on."""


class Sampler:
    def __init__(
        self,
        contenders: Sequence[Contender],
        schedule: Schedule,
        now: Callable[[], float] = time.monotonic,
        pause: Callable[[float], None] = time.sleep,
        *,
        one_process: bool = True,
        aligned: Mapping[int, Alignment] | None = None,
        goes_on: Callable[[float], bool] | None = None,
        paces: Sequence[Pace] = (),
    ) -> None:
        """`aligned` is what an earlier run of the same targets found.

        `goes_on` may keep the run going past its last look, and is given the seconds so far.
        `paces` are from a warm-up that is already over.
        """
        self._goes_on = goes_on
        self.paces, self._started = list(paces), now()
        self._contenders, self._schedule, self._now, self._pause = contenders, schedule, now, pause
        self._one_process, self._one_heap = one_process, one_process and schedule.rivals
        self._shuffler = random.Random()  # our own, since a target may use the shared one
        self._sides: list[Side] = []
        self._aligned = dict(aligned or {})
        self._tried_clock: set[int] = set()
        self._tried_garbage = self._disturbed = False
        self._rounds = self._since_move = self._collections = self._next_check = self._latest = 0
        self._order: list[int] = []
        self._compiling = 0.0
        """The seconds that the last move of rivals took under a JIT."""

    def warm_up(self) -> None:
        """Each target runs before the later ones ever have. In one process, it then runs after them too."""
        again, contenders = self._one_heap and not self.paces, self._contenders
        seconds = self._schedule.looks[0] * WARM_UP_SHARE / len(contenders)
        paces = [contender.warm_up(seconds) for contender in contenders]
        self._started = self._now() - sum(pace.warm_up for pace in paces)
        for index, first in enumerate(paces[:-1] if again else ()):
            if first.quickest <= ALONE_SHARE * self._schedule.looks[0]:
                paces[index] = contenders[index].warm_up(seconds)
                paces[index].surprise = max(paces[index].surprise, first.surprise)
        self.paces = paces

    def take_rounds(self) -> Sampled:
        if (total := self.paces[0].rounds) is not None:
            self._sides = [Side(pace) for pace in self.paces]
            # Between processes a turn is several batches, or each would start cold.
            step = 1 if self._one_process else math.ceil(total / EXACT_TURNS)
            for done in range(0, total, step):
                self._round([Turn(pace.batch, rounds=min(step, total - done)) for pace in self.paces])
            return self._sampled(0.95)
        restarts = 0
        self._start()
        while (confidence := self._sample(may_restart=restarts < _MAX_RESTARTS)) is None:
            restarts += 1
            self.warm_up()
            self._start()
        sampled = self._sampled(confidence)
        sampled.round_seconds = (self._now() - self._began) / self._rounds
        sampled.turn_seconds = min(self._plan.seconds()) if self._lengthened else 0
        return sampled

    def _start(self, longer: TurnPlan | None = None) -> None:
        """Sample by this plan from now on, or by the shortest, and drop what came before."""
        schedule, aligned = self._schedule, bool(self._aligned)
        seconds = max(schedule.turn, LONGER * CHECK_SECONDS * aligned)
        plan = longer or TurnPlan.shortest(self.paces, schedule.room, rivals=schedule.rivals, seconds=seconds)
        self._plan, self._lengthened, self._leads = (
            plan,
            bool(longer),
            (plan.leads or aligned) and not schedule.bare,
        )
        self._moves = None if aligned or schedule.bare else plan.moves()
        self._checks = plan.checks() if schedule.checked and not aligned else None
        self._rounds = self._since_move = self._layouts = 0
        self._began = self._moved = self._now()
        self._plan_check()
        self._sides = [Side(pace) for pace in self.paces]
        for contender in self._contenders:
            contender.forget()

    def _sample(self, *, may_restart: bool) -> float | None:
        """The confidence that the intervals need. None if a target has sped up so much as to start again."""
        schedule, look = self._schedule, 0
        while True:
            laps = self._round(self._turns())
            if may_restart and any(lap.outpaced for lap in laps):
                return None
            self._rounds += 1
            self._since_move += 1
            if self._realigned(laps):
                self._start()
            if self._moves and self._move_is_due(self._moves):
                self._move(self._moves)
            due = self._rounds >= self._next_check
            if self._checks and due and self._plan.fits(self._checks, 1, room=self._left()):
                self._check(self._checks)
            elapsed = self._now() - self._started
            if elapsed < schedule.looks[look] or not self._rounds:
                continue
            look = max(index for index, seconds in enumerate(schedule.looks) if seconds <= elapsed)
            if look + 1 < len(schedule.looks):
                if self._is_settled(schedule.confidence(look), late=look + 2 == len(schedule.looks) > 2):
                    return schedule.confidence(look)
                look += 1
            elif schedule.has_fewest(self._rounds, elapsed) and not self._waits(elapsed):
                return schedule.confidence(look)

    def _waits(self, elapsed: float) -> bool:
        """A target's own threads may be what shares its core."""
        return bool(self._goes_on and not self.paces[0].threaded and self._goes_on(elapsed))

    def _move(self, moves: Sequence[int]) -> None:
        began, sizes = self._now(), zip(moves, self._plan.spare_calls(), strict=True)
        self._round([Turn(calls, lead=True, aside=True, move=True, spare=spare) for calls, spare in sizes])
        self._since_move, self._moved, self._layouts = 0, self._now(), self._layouts + 1
        self._compiling = (self._moved - began) * (self.paces[0].jitted and self._schedule.rivals)

    def _move_is_due(self, moves: Sequence[int]) -> bool:
        """So that each block sees more than one layout, with at most half of the calls spent on moving."""
        if self.paces[0].jitted and not self._layouts:
            return True  # the warm-ups may have left only some compiled
        stay = max(min(self._schedule.looks[0], LOOKS[0]) / LAYOUTS, self._compiling)
        stayed = self._since_move >= sum(moves) / sum(self._plan.calls)
        return self._now() - self._moved > stay and stayed

    def _turns(self) -> list[Turn]:
        turns = [Turn(calls, self._leads) for calls in self._plan.calls]
        # A turn that follows a full collection starts clean, but for the garbage of the rival's last call.
        clean = self._rounds and [until.spike for until in self._aligned.values()] == [0] * len(turns)
        for index, until in self._aligned.items():
            pace, seconds = self.paces[index], min(2 * until.spike or math.inf, CHECK_SECONDS) / LONGER
            calls = max(pace.batch, round(seconds / pace.mean))  # few, so as to stop soon after it
            lead = not clean or self._sides[index].laps.entries[-1].calls < CALLS_BETWEEN_COLLECTIONS
            turns[index] = Turn(calls, lead, until=until)
        return turns

    def _round(self, turns: Sequence[Turn], order: Sequence[int] = ()) -> list[Lap]:
        laps, uneven = {}, turns[0].aside and any(side.spikes_matter for side in self._sides)
        for index in order or self._shuffled():
            turns[index].after_rival, self._latest = index != self._latest, index
            turns[index].uneven = uneven
            laps[index] = self._contenders[index].take(turns[index])
        for index, lap in laps.items():
            if lap.calls:  # or exact-count mode has discarded the round
                self._sides[index].add(lap, aside=turns[index].aside)
                self._collections += lap.collected
        return [laps[index] for index in range(len(turns))]

    def _shuffled(self) -> list[int]:
        return self._shuffler.sample(range(len(self._sides)), len(self._sides))

    def _plan_check(self) -> None:
        """After as many calls in turns, or twice as many with no rival.

        By the clock, or at even steps, checks would keep in step with a rare cost.
        """
        rounds = max(map(operator.truediv, self._checks or self._plan.calls, self._plan.calls))
        rounds *= self._shuffler.uniform(0.75, 1.25) * (1 if self._schedule.rivals else 2)
        self._next_check = self._rounds + round(rounds)

    def _check(self, calls: list[int]) -> None:
        # Every second check is the one before in reverse, so that a drift over these long turns cancels.
        self._order = self._order[::-1] if len(self._sides[0].checks) % 2 else self._shuffled()
        laps = self._round([Turn(count, lead=True, aside=True, check=True) for count in calls], self._order)
        for side, lap, count in zip(self._sides, laps, calls, strict=True):
            side.check(lap, count)
        self._plan_check()
        excess = self._checks_differ(0.995)
        longer = self._plan.lengthened(calls, excess or math.inf)
        in_time = longer.fits(longer.calls, room=self._left()) and self._has_time()
        if in_time and not any(pace.fixed for pace in self.paces):
            if excess:
                self._start(longer)
        elif self._checks_differ(0.995, least=TURNS_MAY_COST, ratios_only=True):
            self._disturbed, self._checks = True, None

    def _checks_differ(self, confidence: float, least: float = 0, *, ratios_only: bool = False) -> float:
        costs = [side.quickest for side in self._sides]
        if any(cost <= pace.floor for cost, pace in zip(costs, self.paces, strict=True)):
            return 0
        return checks_differ([side.checks for side in self._sides], costs, confidence, least, ratios_only)

    def _realigned(self, laps: Sequence[Lap]) -> bool:
        """Whether the set of targets whose turns are aligned has changed."""
        if missed := [index for index in self._aligned if not laps[index].aligned]:
            self._aligned = {index: until for index, until in self._aligned.items() if index not in missed}
            return True
        free = [index for index, pace in enumerate(self.paces) if not (pace.fixed or index in self._aligned)]
        # One full collection may be the setup's, or ours. Whichever target it falls on, any may share in it.
        garbage = self._one_heap and self._collections > 1 and not self._tried_garbage
        if garbage and any(side.collections_matter for side in self._sides) and self._has_time():
            self._tried_garbage = True
            self._aligned |= dict.fromkeys(free, Alignment(0, self._plan.room / len(laps) / 3))
            return True
        for index in free:
            if index not in self._tried_clock and (spike := self._sides[index].usual_spike()):
                self._tried_clock.add(index)
                spikes = sum(each > spike / 2 for each in self._sides[index].spikes)
                rest = 1.25 * (self._now() - self._began) / spikes
                if self._falls_due(index, spike, rest):
                    self._disturbed |= not self._has_time() or rest > self._plan.room / len(laps) / 3
                    if not self._disturbed:
                        self._aligned[index] = Alignment(spike / 2, 2 * rest)
                        return True
        return False

    def _falls_due(self, index: int, spike: float, rest: float) -> bool:
        """Whether a rest brings the rare cost on at once, as when a cache expires."""
        for _ in range(2):
            if not self._schedule.checked or rest > self._left():
                return False
            self._pause(rest)
            self._started += rest * (len(self._schedule.looks) > 1)  # only a budget has to hold the rest too
            laps = (self._contenders[index].take(Turn(self._plan.calls[index], aside=True)) for _ in range(2))
            first, second = map(self._sides[index].excess, laps)
            if not first > spike / 2 > 2 * second:
                return False
        return True

    def _left(self) -> float:
        return self._plan.room - (self._now() - self._started)

    def _has_time(self) -> bool:
        """To start again with longer turns."""
        return self._left() > self._plan.room / 4 and self._plan.fits([1] * len(self._sides), 1)

    def _is_settled(self, confidence: float, *, late: bool) -> bool:
        """The look before the last asks for less, since the next is far off."""
        sides = self._sides
        if self._disturbed:
            return True
        if self._moves and self.paces[0].jitted and self._schedule.rivals and self._layouts < BLOCKS:
            return False  # moves are slow, and blocks that share a layout share its luck
        unchecked = len(sides[0].checks) < FEWEST_CHECKS
        if self._checks and (unchecked or self._checks_differ(0.8, TURNS_MAY_COST / 2, ratios_only=late)):
            return False
        return is_settled(
            self._series(),
            self._schedule,
            confidence,
            sized=UNSIZED / (2.5 if late else 4),
            floors=[pace.floor for pace in self.paces],
            doubts=[side.doubtful_share for side in sides],
            headroom=self._left() / (self._now() - self._began),
        )

    def _series(self) -> list[Amounts]:
        """Bare turns are too few to choose from."""
        siblings = [[lap.sibling for lap in side.laps.entries] for side in self._sides]
        idle = None if self._schedule.bare else choose_rounds(siblings).idle
        return for_ratios([side.amounts() for side in self._sides], idle)

    def _sampled(self, confidence: float) -> Sampled:
        sides = self._sides
        # Where nearly every turn has a full collection of its own, little is left for a rival's.
        mixed = any(
            1 < len(side.collections) < 0.8 * len(side.laps.entries) and side.collections_matter
            for index, side in enumerate(sides)
            if index not in self._aligned
        )
        return Sampled(
            self._series(),
            confidence,
            disturbed=self._disturbed,
            mixed_garbage=self._one_heap and mixed,
            rarest=max(side.rarest for side in sides),
            aligned=self._aligned,
        )
