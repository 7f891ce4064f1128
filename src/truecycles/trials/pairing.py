"""How rivals in separate processes are made to meet the same noise.

The first trial begins with a pilot: plain loops in long turns, which show what the calls are like. Then
- short, steady calls take short turns on one CPU;
- other calls run together on one CPU, where the kernel alternates them and each is charged its own time;
- where neither can be done, long turns go on.

One CPU hides lost parallelism and the waits for a helper, and doubles work that falls due by the clock. So
long turns are taken as well wherever there are waits or helpers, and wherever there seems to be a change.
"""

import operator
import os
import random
from collections.abc import Sequence
from statistics import fmean, median
from typing import Any

from msgspec.structs import replace

from truecycles.results.records import PairingMethod
from truecycles.sampling.plain_loop import Loop, LoopTotals
from truecycles.sampling.sampler import Sampler
from truecycles.sampling.turns import Lap, Pace, Turn
from truecycles.stats.stopping import TURNS_MAY_COST, TURNS_MAY_SKEW, Schedule
from truecycles.stats.trials import NOTABLE, Costs, Trial, is_skewed, log_ratio, skews, steadied
from truecycles.trials.pacing import Group, ask_at_once, conduct, take_turns
from truecycles.workers.protocol import Forget, Ready, WarmUp
from truecycles.workers.worker import Worker

_WARM_UP_SECONDS = 2e-3
_TRY_SECONDS = 0.1
_PILOT_BATCH_SECONDS = 125e-6
"""Short, so that small rare costs stand out."""
_LONG_SECONDS = 1e-3
"""With a call or a rare cost this long, the kernel alternates the sides about as often as turns can."""
_CPUS_TOGETHER = (0.5, 1.1)
"""With fewer in use the time is mostly waiting. More threads, put on one CPU, may spin for each other."""
_SHORT_TURN_SECONDS = 250e-6
"""Passing the turn to another process takes about this long, and a cold start would show in less."""
LONG_TURN_SECONDS = 0.02
_SHORTEST_LOOP_SECONDS = 0.1
LONGEST_LOOP_SECONDS = 1.0
_RARE_COSTS = 100
"""A side runs this many times as long as its largest rare cost, and so meets any that adds a hundredth."""
_ALIKE = 1.2


def can_run_together() -> bool:
    """It takes CPU affinity, and the kernel's count of the time for which a thread was kept waiting."""
    return hasattr(os, "sched_setaffinity") and os.path.exists("/proc/thread-self/schedstat")


class Pairing:
    """Takes the trials of one set of rivals, each in the way that the earlier ones showed to suit them."""

    def __init__(
        self, trials: Sequence[Trial], pilot: float, *, together: bool, longest: float = LONGEST_LOOP_SECONDS
    ) -> None:
        """The caller adds to `trials` those that it accepts.

        `pilot` is each side's seconds in the pilot, and `longest` the most that a later loop is made to last.
        """
        self._trials = trials
        self._may_overlap = together and can_run_together()
        self.overlapped = False
        """Whether the sides have run at once, even in a trial that did not end well."""
        self._pilot, self.longest = pilot, longest
        self._seen: list[LoopTotals] = []
        """All of each side's plain loops."""
        self._helped = False
        self._exact_batch = 0.0
        """In exact-count mode, the seconds of the slowest side's."""
        self._fixed_batch = 0.0
        """Likewise, where a batch cannot be made shorter."""
        self._random = random.Random()

    @property
    def needs_machine(self) -> bool:
        """Whether the calls wait or have helpers, which other jobs would then slow."""
        return self._helped or any(
            seen.cost - seen.own + seen.others > NOTABLE * max(seen.cost, seen.elapsed / 10)
            for seen in self._seen
        )

    def run(
        self, workers: Sequence[Worker], reports: Sequence[Any], seconds: float, cpu: int | None = None
    ) -> tuple[Trial | None, list[Any]]:
        """Like `take_turns`. Each side gets about `seconds` or more."""
        return conduct(workers, reports, lambda group: self._take(group, seconds), cpu)

    @staticmethod
    def try_out(worker: Worker, report: Any) -> Any:
        """Measure a side that has no rival, briefly. Returns what it then says."""
        return take_turns([worker], [report], Schedule(looks=[_TRY_SECONDS], room=_TRY_SECONDS))[1][0]

    def _take(self, group: Group, seconds: float) -> Trial | None:
        paces = group.ask(WarmUp(_WARM_UP_SECONDS), Pace)
        if len({pace.rounds for pace in paces}) > 1:
            return None
        if paces[0].rounds is not None:
            return self._exactly(group, paces)
        if any(pace.queues for pace in paces):
            self._helped, self._may_overlap = True, False
        self._fixed_batch = max(pace.batch * pace.quickest * pace.fixed for pace in paces)
        alone = None if self._seen else self._long_turns(group, self._pilot, pilot=True)
        method = "long turns" if alone and self.needs_machine else self._method()
        least = max(_SHORTEST_LOOP_SECONDS * (method != "turns"), _RARE_COSTS * self._rarest)
        # Every worker meets a periodic cost at the same calls, so equal runs would all lean one way.
        seconds = max(seconds, min(least, self.longest)) * self._random.uniform(0.75, 1.25)
        if method == "long turns":
            return self._trial(method, alone or self._long_turns(group, seconds), paces, alone=True)
        if method == "turns":
            trial = self._short_turns(group, paces, seconds)
        else:
            trial = self._trial(method, self._together(group, seconds), paces)
        if self.needs_machine:
            group.ask(Forget(), Ready)
            timed = self._trial(method, self._long_turns(group, seconds), paces, alone=True)
            return timed._replace(costs=steadied(timed.costs, trial.costs))
        if not alone and self._seems_changed() and self._longest_call < seconds:
            alone = self._long_turns(group, seconds)
        return trial._replace(alone=self._trial(method, alone, paces).costs) if alone else trial

    def _trial(
        self,
        method: PairingMethod,
        loops: Sequence[LoopTotals],
        paces: Sequence[Pace],
        *,
        alone: bool = False,
    ) -> Trial:
        sides = [(own, own.calls * pace.per, pace.per) for own, pace in zip(loops, paces, strict=True)]
        seconds = [own.cost / units for own, units, _ in sides]
        costs = Costs(
            seconds, [own.cpu / units for own, units, _ in sides] if self.needs_machine else seconds
        )
        return Trial(method, costs, [own.typical / per for own, _, per in sides], costs if alone else None)

    def _method(self) -> PairingMethod:
        if self.needs_machine:
            cpus = max(seen.cpu / (seen.cost or 1) for seen in self._seen)
            if not _CPUS_TOGETHER[0] < cpus < _CPUS_TOGETHER[1]:
                return "long turns"
        elif max(self._longest_call, self._rarest, self._fixed_batch) < _LONG_SECONDS:
            return "turns"
        return "together" if self._may_overlap else "long turns"

    @property
    def _longest_call(self) -> float:
        return max(seen.cost / seen.calls for seen in self._seen)

    @property
    def _rarest(self) -> float:
        """The largest rare cost, on the sides where they add up to much. Elsewhere they may be stalls."""
        notable = (seen for seen in self._seen if seen.rare > NOTABLE / 2 * abs(seen.cost))
        return max((seen.rarest for seen in notable), default=0)

    def _seems_changed(self) -> bool:
        return any(
            abs(log_ratio(self._trials, side)) > TURNS_MAY_SKEW
            or abs(fmean(skews(self._trials, side) or [0])) > TURNS_MAY_COST
            or is_skewed(self._trials, side)
            for side in range(1, len(self._seen))
        )

    def _short_turns(self, group: Group, paces: Sequence[Pace], seconds: float) -> Trial:
        schedule = Schedule(
            looks=[seconds * len(paces)],
            room=LONGEST_LOOP_SECONDS * len(paces),
            rivals=True,
            turn=_SHORT_TURN_SECONDS,
            bare=True,
        )
        group.pin_for_turns(paces)
        series = Sampler(group.remotes, schedule, one_process=False, paces=paces).take_rounds().series
        means = [side.mean for side in series]
        return Trial("turns", Costs(means, means), [median(side.typical) for side in series])

    def _exactly(self, group: Group, paces: Sequence[Pace]) -> Trial:
        """No call may be added, so the first trial, in turns, is the pilot."""
        if self._helped or not self._may_overlap or self._exact_batch < _LONG_SECONDS:
            trial = self._short_turns(group, paces, self._pilot)
            self._helped |= group.threaded
            self._exact_batch = max(trial.costs.seconds) * paces[0].per * paces[0].batch
            return trial
        group.pin()
        self.overlapped = True
        turns = [Turn(pace.batch, rounds=pace.rounds or 0, together=True) for pace in paces]
        laps = ask_at_once(group.remotes, turns, Lap)
        means = [lap.cost / lap.calls for lap in laps]
        self._helped |= any(lap.threaded for lap in laps)
        return Trial("together", Costs(means, means), [lap.typical for lap in laps])

    def _together(self, group: Group, seconds: float) -> list[LoopTotals]:
        """Each side gets as many calls as take one time, so that all end at about one moment."""
        each = [max(seen.cost + seen.making, NOTABLE * seen.elapsed) / seen.calls for seen in self._seen]
        # With equal counts, unchanged code has the same collections and resizes on both sides.
        each = [each[0] if 1 / _ALIKE < own / each[0] < _ALIKE else own for own in each]
        # A far quicker side need not keep a slow call company: no noise could hide that change.
        lengths = [max(seconds, min(max(each), 4 * own)) for own in each]
        lead = seconds / 4 * self.needs_machine  # a helper's backlog has to build up
        loops = [
            Loop(3 * length * len(each), max(1, round(length / own)), lead, together=True)
            for length, own in zip(lengths, each, strict=True)
        ]
        group.pin()
        self.overlapped = True
        return self._noted(ask_at_once(group.remotes, loops, LoopTotals))

    def _long_turns(self, group: Group, seconds: float, *, pilot: bool = False) -> list[LoopTotals]:
        """Each round is the one before in reverse, so that a drift cancels."""
        (group.unpin if pilot or self.needs_machine else group.pin)()
        turn = seconds / 2 if pilot else min(max(LONG_TURN_SECONDS, 10 * self._rarest), seconds)
        loop = Loop(turn, batch=_PILOT_BATCH_SECONDS) if pilot else Loop(turn)
        totals = [LoopTotals()] * len(group.remotes)
        order = self._random.sample(range(len(totals)), len(totals))
        while order := [side for side in reversed(order) if totals[side].elapsed < seconds]:
            for side in order:
                # A queue has drained or a cache expired meanwhile, so the count starts at a random moment.
                lead = turn * self._random.uniform(0.05, 0.35)
                totals[side] += group.remotes[side].ask(replace(loop, lead=lead), LoopTotals)
        return self._noted(totals)

    def _noted(self, totals: list[LoopTotals]) -> list[LoopTotals]:
        self._seen = list(map(operator.add, self._seen, totals)) if self._seen else totals
        return totals
