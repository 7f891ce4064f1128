"""How long `bench`, `compare` and `sweep` go on. The gate has a budget of its own, and the same rule."""

from collections.abc import Callable
from dataclasses import dataclass

from truecycles.stats.decision import MISS, Rule, judge
from truecycles.stats.intervals import ENOUGH, FEWEST
from truecycles.trials.loop import repeat_trial
from truecycles.trials.pairing import Pairing
from truecycles.trials.taking import PLAIN_LOOP_SECONDS

_COMPARISON_SECONDS = (0.5, 3.0)
"""With no budget, a comparison takes at least the first and at most the second."""
SIZED = 0.025
"""A ratio is sized once its standard error is less than this."""
_WANTED_CALLS = 1000
"""A cost that comes once in this many calls is waited for, if there is time."""


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """Says when a run may stop and when it must."""

    seconds: float
    """The run takes at least this long."""
    room: float
    """It goes on for up to this long while a verdict is open."""
    margin: float | None = None
    """None if the targets are not rivals, and so get no verdicts."""
    fewest: int = 2 * FEWEST
    exactly: int | None = None
    """A number of trials to take whatever the time."""

    @classmethod
    def lasting(cls, seconds: float) -> "Schedule":
        """Make the schedule of targets that are not rivals."""
        return cls(seconds=seconds, room=seconds)

    @classmethod
    def for_rivals(cls, budget: float | None, margin: float) -> "Schedule":
        """Make the schedule of a comparison."""
        seconds, room = _COMPARISON_SECONDS if budget is None else (budget, budget)
        return cls(seconds=seconds, room=room, margin=margin)

    @property
    def rivals(self) -> bool:
        """Tell whether the later targets are to be judged against the first."""
        return self.margin is not None

    def warm_up(self, sides: int) -> float:
        """Return the seconds for which each side warms up."""
        return min(self.seconds / sides / 25, PLAIN_LOOP_SECONDS)

    def pairing(self, sides: int, trials: int = 20) -> Pairing:
        """Make a pairing that fits about that many trials into the shortest run, or more into a long one."""
        each = self.seconds / sides
        seconds = max(min(each / trials, PLAIN_LOOP_SECONDS), each / 10 / trials)
        look = min(PLAIN_LOOP_SECONDS, each / 5)
        return Pairing(
            seconds=seconds, look=look, longest=self.room / sides / self.fewest, rivals=self.rivals
        )


def follow(
    schedule: Schedule,
    pairing: Pairing,
    take: Callable[[], object],
    elapsed: Callable[[], float],
    *,
    goes_on: Callable[[float], bool] = lambda _: False,
    stops: Callable[[], bool] = lambda: False,
) -> float:
    """Call `take` for one trial after another. Return the chance that each end of an interval may have.

    `goes_on` may extend a run that has one fixed length, and `stops` ends any run at once.
    """
    rule: Rule | None = None
    before = elapsed()

    def wanted() -> bool:
        nonlocal rule, before
        count, seconds = len(pairing.trials), elapsed()
        latest, before = seconds - before, seconds
        if stops():
            return False
        if schedule.exactly is not None:
            return count < schedule.exactly
        # A slow target overruns its time for the few trials that an interval needs.
        fewest = schedule.fewest
        quick = (
            count and min(own.calls for own in pairing.trials[-1].paired) >= ENOUGH and not pairing.separate
        )
        if seconds >= max(schedule.room, (1 if quick else 2) * schedule.seconds):
            fewest = 2 if latest > 1 else FEWEST
        if seconds + latest / 2 < schedule.seconds or count < fewest:
            rule = None
            return True
        if schedule.room == schedule.seconds:
            return goes_on(seconds)
        rule = rule or Rule(count, round(count * schedule.room / schedule.seconds))
        if seconds + latest / 2 >= schedule.room:
            return False
        if rule.wanted(count, settled=True):
            return True
        return bool(rule.wanted(count, settled=_is_settled(pairing, schedule, rule, seconds)))

    repeat_trial(wanted, take)
    return rule.chance(len(pairing.trials)) if rule else MISS


def _is_settled(pairing: Pairing, schedule: Schedule, rule: Rule, seconds: float) -> bool:
    """Tell whether every ratio is sized and judged, and nothing hints at a cost that has yet to come."""
    paces = pairing.trials[-1].paces
    for side, pace in enumerate(paces):
        calls = sum(trial.paired[side].calls for trial in pairing.trials)
        if calls < _WANTED_CALLS < FEWEST * calls * schedule.room / seconds:
            return False
        # What the first call did may be done again later.
        if pace.first - pace.seconds > 4 * SIZED * calls * pace.seconds:
            return False
    for side in range(1, len(paces)):
        floors = paces[0].floor, paces[side].floor
        ratio, verdict = judge(
            pairing.observations(side), schedule.margin or 0, rule.chance(len(pairing.trials)), floors
        )
        if ratio and (verdict == "inconclusive" or ratio.error > SIZED):
            return False
    return pairing.is_sure
