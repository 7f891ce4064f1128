"""Pairing for calls that only a program of their own can make, and which so can't take short turns."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

from truecycles.results.records import PairingMethod
from truecycles.sampling.plain_loop import Loop, LoopTotals
from truecycles.sampling.turns import Pace
from truecycles.stats.trials import Costs, Trial, is_all_work, steadied
from truecycles.trials.pacing import Group, ask_at_once, conduct
from truecycles.trials.pairing import LONG_TURN_SECONDS, Pairing
from truecycles.workers.protocol import Forget, Ready, WarmUp
from truecycles.workers.worker import Worker

_SHORTEST_SECONDS = 0.15
_CPUS_TOGETHER = (0.5, 1.5)
"""With more in use, one CPU would hide how threads get in each other's way, or make a program start fewer."""


class ProgramPairing(Pairing):
    """Both sides always make the same number of calls, since a call's cost may depend on it."""

    _paces: Sequence[Pace] = ()
    _alone: Sequence[Costs] = ()
    """Each round of long turns so far."""

    @property
    def needs_machine(self) -> bool:
        """Also for the first trial, which shows what the programs read and how they run alone."""
        return self._helped or not (self._alone and is_all_work(self._alone))

    @staticmethod
    def try_out(worker: Worker, report: Any) -> Any:
        return conduct([worker], [report], lambda group: group.ask(WarmUp(LONG_TURN_SECONDS), Pace))[1][0]

    def _take(self, group: Group, seconds: float) -> Trial:
        seconds, alone = max(seconds, min(_SHORTEST_SECONDS, self.longest)), None
        seconds *= self._random.uniform(0.75, 1.25)  # or every run would end at one point of a periodic cost
        unknown = [0.0] * len(group.remotes)  # the median call
        if not self._paces:
            self._paces = group.ask(WarmUp(LONG_TURN_SECONDS), Pace)
            self._helped = any(pace.threaded for pace in self._paces)
            alone = self._turns(group, seconds, fewest=2)
        if self._method() == "long turns":
            alone = alone or self._turns(group, seconds)
            return Trial("long turns", alone, unknown, alone)
        group.pin()
        self.overlapped = True
        loops = [Loop(seconds, self._calls_in(seconds), together=True)] * len(group.remotes)
        cpu = _costs(self._noted(ask_at_once(group.remotes, loops, LoopTotals))).cpu
        costs = Costs(cpu, cpu)
        if self.needs_machine:
            alone = alone or self._turns(group, seconds)
            costs = steadied(alone, costs)
        elif not alone and self._seems_changed():
            alone = self._turns(group, seconds)
        if alone and costs.seconds is cpu:
            group.ask(Forget(), Ready)  # their stalls are in neither the ratio nor the figures
        return Trial("together", costs, unknown, alone)

    def _method(self) -> PairingMethod:
        sides = zip(*(zip(*costs, strict=True) for costs in self._alone), strict=True)
        cpus = max(sum(cpu for _, cpu in side) / (sum(seconds for seconds, _ in side) or 1) for side in sides)
        suits = _CPUS_TOGETHER[0] < cpus < _CPUS_TOGETHER[1] and not self._helped
        return "together" if suits and self._may_overlap else "long turns"

    def _calls_in(self, seconds: float) -> int:
        return max(1, round(seconds / max(pace.mean for pace in self._paces)))

    def _turns(self, group: Group, seconds: float, fewest: int = 1) -> Costs:
        """Each round is the one before in reverse, so that a drift cancels."""
        (group.unpin if self.needs_machine else group.pin)()
        # A program that is told how many calls to make starts afresh in each turn, and so gets all in one.
        turn = max(LONG_TURN_SECONDS, *(pace.mean if pace.fixed else seconds for pace in self._paces))
        loop = Loop(min(turn, seconds), self._calls_in(min(turn, seconds)))
        order, rounds = self._random.sample(range(len(self._paces)), len(self._paces)), []
        for _ in range(max(round(seconds / turn), fewest)):
            order.reverse()
            answers = {side: group.remotes[side].ask(loop, LoopTotals) for side in order}
            rounds.append(self._noted([answers[side] for side in sorted(answers)]))
            self._alone = [*self._alone, _costs(rounds[-1])]
        return _costs([functools.reduce(operator.add, side) for side in zip(*rounds, strict=True)])


def _costs(loops: Sequence[LoopTotals]) -> Costs:
    return Costs([own.cost / own.calls for own in loops], [own.cpu / own.calls for own in loops])
