"""One trial: a look at each side alone if the plan asks for it, and then the sides paired."""

import math
import operator
from collections.abc import Sequence
from enum import IntEnum
from itertools import chain
from statistics import median, median_low
from typing import NamedTuple

from msgspec.structs import replace

from truecycles.results.records import PairingMethod
from truecycles.sampling.laps import TURN_SECONDS, Lap, Pace, Turn, Use
from truecycles.sampling.load import LoadWatch
from truecycles.sampling.loops import Loop
from truecycles.stats.figures import NEIGHBOURS_POWER
from truecycles.stats.intervals import FEWEST
from truecycles.trials.sides import Sides, shuffler
from truecycles.trials.tallies import SideCost, Trial, is_all_work, tally

LONG_TURN_SECONDS = 3e-3
"""The kernel alternates two busy processes about this often, so longer turns may as well run at once."""
PLAIN_LOOP_SECONDS = 0.02
"""A side that runs this long has shaken off what its rival did to the caches."""
_CPUS_TOGETHER = (0.5, 1.25)
"""With fewer CPUs in use the time is mostly waiting. More threads on one CPU get in each other's way."""
_ALIKE = 1.5
"""Sides within this factor make equal numbers of calls, and so meet the same collections and resizes."""
_EXACT_TURNS = 100


class Closeness(IntEnum):
    """Says how closely the sides are paired. Closer sides share more noise, and distort more."""

    TURNS = 0
    AT_ONCE = 1
    PLAIN_LOOPS = 2


class Habits(NamedTuple):
    """Describes what the sides' calls are like when they are free to use any CPU."""

    seconds: Sequence[float]
    """For one call of each side, with all that is not timed."""
    all_work: bool = True
    """Whether every side's time is one thread's work."""
    cpus: float = 1
    """How many CPUs the side that is furthest from one keeps busy."""

    @classmethod
    def of(cls, seen: Sequence[Sequence[SideCost]]) -> "Habits":
        """Go by most of these readings, so that an odd one changes nothing for long."""
        sides = list(zip(*seen, strict=True))
        cpus = [median(own.cpu / own.cost if own.cost > 0 else 1 for own in side) for side in sides]
        return cls(
            seconds=[sum(own.seconds for own in side) / sum(own.calls for own in side) for side in sides],
            all_work=all(not median_low(not is_all_work(own) for own in side) for side in sides),
            cpus=max(cpus, key=lambda count: abs(count - 1)),
        )


class TrialPlan(NamedTuple):
    """Says what one trial is to do."""

    closeness: Closeness
    seconds: float
    """For each side, paired."""
    look: float = 0
    """The seconds for each side alone, or 0 for no look."""
    habits: Habits | None = None
    """None before the first look."""
    period: float = 0
    """The seconds between rare costs, or 0 if there are none."""
    separate: bool = False
    """Whether each side has a new process of its own."""
    may_overlap: bool = False
    """Whether the sides may run at once."""


def take_trial(sides: Sides, paces: Sequence[Pace], plan: TrialPlan) -> Trial:
    """Measure sides that have warmed up."""
    if paces[0].rounds is not None:
        return _take_exact_trial(sides, paces, plan)
    habits = plan.habits or Habits([pace.seconds for pace in paces])
    load, alone = LoadWatch(), None
    # A probe would be a gap in a plain loop, unless the turns are long anyway.
    sampled = plan.closeness is not Closeness.TURNS or _longest_turn(paces, habits) >= LONG_TURN_SECONDS
    laps: list[list[Lap]] = []
    if plan.look:
        laps = _plain_loops(sides, paces, habits, plan.look, plan.period, sampled=sampled)
        alone = tally(laps, paces)
        planned, habits = habits, plan.habits or Habits.of([alone])
        if max(map(operator.truediv, planned.seconds, habits.seconds)) > NEIGHBOURS_POWER:
            # A slow first call was taken for the pace, and so the look has made far too few.
            return take_trial(
                sides, [replace(p, seconds=s) for p, s in zip(paces, habits.seconds, strict=True)], plan
            )
    method = _method(paces, habits, plan)
    if method == "long turns" and alone and sampled:
        return Trial(method, paces, alone, alone, plan.seconds, load.share(chain(*laps)))
    if method == "long turns":
        own = _plain_loops(sides, paces, habits, plan.seconds, plan.period, sampled=True)
    elif method == "together":
        own = sides.at_once(_paired_loops(paces, habits, plan, together=True))
    else:
        own = sides.in_turns(_paired_loops(paces, habits, plan, together=False), helped=not habits.all_work)
    return Trial(method, paces, tally(own, paces), alone, plan.seconds, load.share(chain(*laps, *own)))


def turn_seconds(paces: Sequence[Pace], habits: Habits, closeness: Closeness) -> float:
    """Return the length of a paired turn. Rivals get about equal time, unless one has very long calls."""
    least = TURN_SECONDS if closeness is Closeness.TURNS else LONG_TURN_SECONDS
    return max(least, _longest_turn(paces, habits))


def exact_loops(paces: Sequence[Pace], turns: int, *, together: bool = False) -> list[Loop]:
    """Divide the rounds of exact-count mode between at most that many turns."""
    rounds = paces[0].rounds or 1
    each = math.ceil(rounds / turns)
    return [
        Loop(Turn(each * pace.batch, together=together), None, math.ceil(rounds / each)) for pace in paces
    ]


def _method(paces: Sequence[Pace], habits: Habits, plan: TrialPlan) -> PairingMethod:
    if plan.closeness is Closeness.PLAIN_LOOPS:
        return "long turns"
    length = turn_seconds(paces, habits, plan.closeness)
    one_cpu = _CPUS_TOGETHER[0] < habits.cpus < _CPUS_TOGETHER[1] and not any(pace.queues for pace in paces)
    if length >= LONG_TURN_SECONDS and plan.may_overlap and one_cpu:
        return "together"
    return "turns" if plan.closeness is Closeness.TURNS and length < PLAIN_LOOP_SECONDS else "long turns"


def _take_exact_trial(sides: Sides, paces: Sequence[Pace], plan: TrialPlan) -> Trial:
    """Make just the calls that were asked for. There can be no look, so the first trial's turns stand in."""
    habits, load = plan.habits, LoadWatch()
    if habits and habits.all_work and _method(paces, habits, plan) == "together":
        laps = sides.at_once(exact_loops(paces, _EXACT_TURNS, together=True))
        return Trial("together", paces, tally(laps, paces))
    laps = sides.in_turns(exact_loops(paces, _EXACT_TURNS), helped=not (habits and habits.all_work))
    return Trial("turns", paces, tally(laps, paces), load=load.share(chain(*laps)))


def _paired_loops(paces: Sequence[Pace], habits: Habits, plan: TrialPlan, *, together: bool) -> list[Loop]:
    length = turn_seconds(paces, habits, plan.closeness)
    if length == TURN_SECONDS and not plan.separate:
        length /= 2  # there is no baton to pass
    # In turns, a quick side has no use for as much time as a very slow rival takes.
    calls = _calls_in(min(length, PLAIN_LOOP_SECONDS), paces, habits)
    lengths = [count * seconds for count, seconds in zip(calls, habits.seconds, strict=True)]
    fewest = FEWEST if plan.separate and length < PLAIN_LOOP_SECONDS else 1
    turns = max(round(plan.seconds / max(lengths)), fewest)
    # Every new process meets a rare cost at the same calls, so the count starts at a random one.
    lead = shuffler.uniform(0, min(plan.period / plan.seconds, 1)) if plan.separate else 0
    patience = 4 * len(paces) * turns * max(lengths)
    # Each of many processes needs only a few samples for its figures.
    sampled, loops = _few_samples(turns) if plan.separate and not together else 1, []
    for count, own in zip(calls, lengths, strict=True):
        # At once, the sides are to end at about the same moment.
        company = max(round(max(lengths) / own / _ALIKE), 1) if together else 1
        loops.append(
            Loop(
                Turn(count, together=together, seconds=own), patience, turns * company, lead, sampled=sampled
            )
        )
    return loops


def _plain_loops(
    sides: Sides, paces: Sequence[Pace], habits: Habits, seconds: float, period: float, *, sampled: bool
) -> list[list[Lap]]:
    """Run each side alone for that long. Each round is the one before in reverse, so that a drift cancels."""
    longest = _longest_turn(paces, habits)
    if longest >= PLAIN_LOOP_SECONDS:
        rounds = max(round(seconds / longest), 1)
    else:
        rounds = 2 if seconds >= 2 * PLAIN_LOOP_SECONDS and not (period or sampled) and len(paces) > 1 else 1
    # The gaps between turns would age whatever falls due by the clock, so rare costs need longer turns.
    shortest = max(TURN_SECONDS, *((50 if period else 10) * pace.gap for pace in paces))
    calls, use = _calls_in(shortest, paces, habits), Use.SAMPLE if sampled else Use.MEAN
    laps: list[list[Lap]] = [[] for _ in paces]
    order = shuffler.sample(range(len(paces)), len(paces))
    for _ in range(rounds):
        order.reverse()
        for side in order:
            turn = Turn(calls[side], use, seconds=calls[side] * habits.seconds[side])
            loop = _plain_loop(turn, seconds / rounds, period, shortest, leads=len(paces) > 1)
            laps[side] += sides.alone(side, loop)
    return laps


def _plain_loop(turn: Turn, seconds: float, period: float, shortest: float, *, leads: bool) -> Loop:
    """Plan one side's loop. A side `leads` in with calls that don't count, if a rival has run meanwhile.

    By then its caches have gone cold, its queues have drained and its timers have run out.
    """
    if turn.seconds >= PLAIN_LOOP_SECONDS:
        return Loop(turn, None, turns=1)
    leads = leads and turn.seconds < seconds
    if not period:
        lead = shuffler.uniform(0.25, 0.5) if leads else 0
        counted = seconds / (1 + lead)
        return Loop(turn, max(counted - turn.seconds, counted / 100), None, lead, shortest / 2)
    # The count starts at a random point between two rare costs, and has a length that is fixed beforehand.
    # One that ended by the clock would always hold too many of them, or too few.
    longest_lead = min(period, seconds) if leads else 0
    counted = seconds - longest_lead / 2
    lead = (shuffler.uniform(0, longest_lead) + 2 * turn.seconds * leads) / counted
    turns = max(round(counted / turn.seconds), 1)
    return Loop(turn, 4 * counted, turns, lead, sampled=_few_samples(turns))


def _few_samples(turns: int) -> int:
    """Return the `Loop.sampled` that makes just a few of these turns samples."""
    return max(turns // (2 * FEWEST), 1)


def _longest_turn(paces: Sequence[Pace], habits: Habits) -> float:
    """Return the length of the shortest turn that the slowest side can take."""
    return max(pace.batch * seconds for pace, seconds in zip(paces, habits.seconds, strict=True))


def _calls_in(seconds: float, paces: Sequence[Pace], habits: Habits) -> list[int]:
    """Return each side's calls for a turn of about that length. A power of two seldom changes."""
    calls = [
        max(pace.batch, 2 ** round(math.log2(max(seconds / own, 1))))
        for pace, own in zip(paces, habits.seconds, strict=True)
    ]
    if any(pace.restarts for pace in paces):
        return [min(calls)] * len(calls)
    return [
        calls[0] if 1 / _ALIKE < own / habits.seconds[0] < _ALIKE else count
        for count, own in zip(calls, habits.seconds, strict=True)
    ]
