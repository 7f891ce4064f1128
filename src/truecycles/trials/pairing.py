"""How one set of rivals is paired, given what their trials have shown so far.

Closely paired sides meet the same noise, but may change each other's cost. In plain loops they don't, but
each meets noise of its own. So the sides start as close as can be, and move apart only if a look at each
side alone contradicts what the pairs showed.
"""

import math
import os
from collections import deque
from collections.abc import Sequence
from statistics import fmean, mode

from truecycles.results.records import PairingMethod
from truecycles.sampling.laps import COST_TOLERANCE, NOTABLE, Pace
from truecycles.stats.intervals import FEWEST
from truecycles.stats.ratios import Observation
from truecycles.trials import checks
from truecycles.trials.sides import Sides, shuffler
from truecycles.trials.taking import (
    LONG_TURN_SECONDS,
    PLAIN_LOOP_SECONDS,
    Closeness,
    Habits,
    TrialPlan,
    take_trial,
    turn_seconds,
)
from truecycles.trials.tallies import Measure, Trial, is_all_work, observations

_PERIODS = 8
"""Each side of a trial runs for this many periods of its rare costs, if there is time."""
_REMEMBERED = 32
"""A plan goes by this many of the latest trials, and as many of the latest looks."""


def can_run_together() -> bool:
    """Tell whether the system has CPU affinity, and counts the time for which a thread was kept waiting."""
    return hasattr(os, "sched_setaffinity") and os.path.exists("/proc/thread-self/schedstat")


class Pairing:
    """Plans each trial of one set of rivals, and keeps the trials that count."""

    def __init__(
        self,
        *,
        seconds: float,
        look: float,
        longest: float,
        separate: bool = False,
        together: bool = False,
        rivals: bool = True,
    ) -> None:
        """Each side gets `seconds` in a trial, up to `longest` for rare costs, and `look` in the first look.

        Sides are `separate` if each trial gives them new processes, and may then run `together`.
        """
        self._seconds, self._look, self._longest = seconds, look, max(longest, seconds)
        self.separate, self.rivals = separate, rivals
        self.may_overlap = together and can_run_together()
        self.closeness = Closeness.TURNS
        self.trials: list[Trial] = []
        """Those that were taken at the present closeness."""
        self.period = 0.0
        """The seconds between rare costs, or 0 if there are none."""
        self._stretch = 2 * min(PLAIN_LOOP_SECONDS, self._longest)
        """The least seconds of a plain loop."""
        self._habits: Habits | None = None
        self._agreement: checks.Agreement = "agrees"
        self._recent: deque[Trial] = deque(maxlen=_REMEMBERED)
        """With those that no longer count, since they still show what the calls are like."""
        self._looks: deque[Trial] = deque(maxlen=_REMEMBERED)

    @property
    def needs_machine(self) -> bool:
        """Tell whether other jobs would disturb the calls, by taking a CPU, a disk or the shared cache."""
        return self.closeness is not Closeness.TURNS or not self.all_work

    @property
    def all_work(self) -> bool:
        """Tell whether each side's time is one thread's work, as far as is known."""
        return self._habits is None or self._habits.all_work

    @property
    def is_steady(self) -> bool:
        """Tell whether the sides take short turns, and have shown no rare costs."""
        return not self.period and all(trial.method == "turns" for trial in self.trials)

    @property
    def is_sure(self) -> bool:
        """Tell whether the looks so far leave no doubt about the pairs."""
        rivals = range(1, len(self._recent[0].paired)) if self._recent and self.rivals else ()
        return self._agreement == "agrees" and not any(
            checks.unmet_costs(self._recent, self.trials[-_REMEMBERED:], side, 0) for side in rivals
        )

    def is_crowded(self, trial: Trial) -> bool:
        """Tell whether a trial needed the machine to itself, by what it showed or by what was known."""
        return self.needs_machine or not all(map(is_all_work, trial.alone or ()))

    def plan(self, seconds: float = 0) -> TrialPlan:
        """Plan the next trial. It gives each side at least that many seconds."""
        seconds = max(seconds, self._seconds, _PERIODS * self.period)
        if not self.period and checks.spike_share(self._recent) > NOTABLE:
            # A longer trial either meets the spike again, or shows that it was a stall of no weight.
            seconds = max(seconds, checks.seconds_watched(self._recent) / 2)
        seconds = min(seconds, self._longest)
        if self.closeness is Closeness.PLAIN_LOOPS:
            seconds = max(seconds, self._stretch)
        if self.period:  # or every trial would end at the same point between two rare costs
            seconds *= shuffler.uniform(0.75, 1.25)
        look = 0.0
        if not self._habits:
            look = max(seconds, self._look)
        elif self._wants_another_look():
            look = max(seconds, min(self._look, PLAIN_LOOP_SECONDS))
        return TrialPlan(
            self.closeness, seconds, look, self._habits, self.period, self.separate, self.may_overlap
        )

    def add(self, trial: Trial, *, counts: bool = True) -> None:
        """Learn from a trial. If it shows that the sides are too close, no trial so far counts any more."""
        self._recent.append(trial)
        free = [each.alone or each.paired for each in self._recent if each.alone or each.method != "together"]
        self._habits = Habits.of(free) if free else self._habits
        self.period = checks.rare_cost_period(self._recent)
        if not counts:
            return
        self.trials.append(trial)
        if trial.alone:
            self._looks.append(trial)
            self._agreement = checks.agreement(self._looks, rivals=self.rivals, separate=self.separate)
        if self.closeness is not Closeness.PLAIN_LOOPS and self._is_uneven():
            self.start_over(Closeness.PLAIN_LOOPS)
        elif self._agreement == "contradicts":
            assert self._habits
            short = turn_seconds(trial.paces, self._habits, self.closeness) < LONG_TURN_SECONDS
            self.start_over(Closeness.AT_ONCE if short and self.may_overlap else Closeness.PLAIN_LOOPS)
        elif (
            self.closeness is Closeness.PLAIN_LOOPS
            and self._stretch <= 2 * PLAIN_LOOP_SECONDS
            and checks.starts_cold(self.trials)
        ):
            self._stretch *= 3  # so that a side has refilled the caches before its calls count
            self.start_over(self.closeness)

    def usual_method(self) -> PairingMethod:
        """Return how most of the trials were paired."""
        return mode(trial.method for trial in reversed(self.trials))

    def take(self, sides: Sides, paces: Sequence[Pace]) -> bool:
        """Plan a trial, take it and add it. Return False if that made the pairing start over."""
        self.add(take_trial(sides, paces, self.plan()))
        return bool(self.trials)

    def start_over(self, closeness: Closeness) -> None:
        """Drop the trials so far, and pair the sides this closely from now on."""
        self.closeness, self.trials, self._agreement = closeness, [], "agrees"
        self._looks.clear()

    def observations(
        self, candidate: int = 1, baseline: int = 0, measure: Measure = "time"
    ) -> list[Observation]:
        """Set one side against another. While the looks disagree, the interval reaches to them."""
        observed = observations(self.trials, candidate, baseline, measure)
        gap = checks.unexplained_gap(self._looks, candidate, baseline)
        gap = gap or checks.unmet_costs(self._recent, self.trials[-_REMEMBERED:], candidate, baseline)
        return [each._replace(doubt=each.doubt or gap) for each in observed] if gap else observed

    def _wants_another_look(self) -> bool:
        if self.closeness is Closeness.PLAIN_LOOPS:
            return False
        if not self._looks or self._agreement == "unsure":
            return True
        if self.trials[-1].method == "together" and not self.all_work:
            return True  # only a look shows the waits and the threads
        # Unlike sides disturb each other most. Otherwise, look whenever the trials have doubled.
        if self._are_unlike() and len(self._looks) < FEWEST:
            return True
        return (
            len(self.trials[0].paired) > 1
            and len(self.trials) >= 16
            and math.log2(len(self.trials)).is_integer()
        )

    def _are_unlike(self) -> bool:
        costs = [
            fmean(own.cost for own in side) for side in zip(*(t.paired for t in self.trials), strict=True)
        ]
        return self.rivals and max(costs) > (1 + COST_TOLERANCE) * min(costs)

    def _is_uneven(self) -> bool:
        """Tell whether large rare costs call for plain loops. In turns, timed ones come more often."""
        return (
            0 < 2 * self.period < self._longest
            and checks.spike_share(self._recent) > COST_TOLERANCE
            and (self._are_unlike() or not self.rivals)
        )
