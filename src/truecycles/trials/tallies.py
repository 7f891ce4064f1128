"""What one trial showed of each side, and the observations that follow from a list of trials."""

import math
from collections.abc import Sequence
from statistics import fmean, median
from typing import Literal, NamedTuple

from truecycles.results.records import Caveat, PairingMethod
from truecycles.sampling.laps import NOTABLE, TURN_SECONDS, Lap, Pace
from truecycles.sampling.load import usable_cpus
from truecycles.stats.intervals import FEWEST, blocks_of, quantile, split
from truecycles.stats.ratios import Observation

_BUSY = 0.25
"""A machine is busy if other programs take this share of its CPUs."""

Measure = Literal["time", "cpu"]


class SideCost(NamedTuple):
    """Holds the seconds of one side's mean call, divided by `per`."""

    cost: float
    """The elapsed time, less `lost`."""
    cpu: float
    """Of all threads and child processes."""
    helpers: float
    """The part of `cpu` that is not the calling thread's."""
    lost: float
    typical: float | None
    """The median call's cost. Between two sides its ratio is that of neighbouring turns."""
    spent: float
    """With all that is not timed, and not divided by `per`. Turns are planned by this."""
    calls: int
    spikes: list[float]
    """The seconds by which single turns stood out from their neighbours."""
    cold: float = 1
    """What the first quarter of the calls cost, as a multiple of the last quarter."""
    quarters: Sequence[float] = ()
    """The cost in each quarter of the turns, if there were enough."""

    @property
    def seconds(self) -> float:
        """Return how long all the calls took."""
        return self.spent * self.calls


class Trial(NamedTuple):
    """Holds one meeting of the sides. In the gate, that is one benchmark in one pair of processes."""

    method: PairingMethod
    paces: Sequence[Pace]
    paired: Sequence[SideCost]
    alone: Sequence[SideCost] | None = None
    """From the look at each side in a plain loop, if this trial had one."""
    weight: float = 1
    load: float = 0
    """The share of the machine's CPUs that other programs took meanwhile."""


def tally(sides: Sequence[Sequence[Lap]], paces: Sequence[Pace]) -> list[SideCost]:
    """Add up each side's laps. The first side is the baseline."""
    counted = [[lap for lap in laps if lap.counts] for laps in sides]
    tallies = []
    for laps, own, pace, typical in zip(sides, counted, paces, _typical_costs(counted), strict=True):
        calls = sum(lap.calls for lap in own)
        columns = zip(*((lap.cost, lap.cpu, lap.helpers, lap.lost, lap.untimed) for lap in own), strict=True)
        cost, cpu, helpers, lost, untimed = (math.fsum(column) / calls for column in columns)
        helpers, per = max(helpers, 0), pace.per
        tallies.append(
            SideCost(
                cost=cost / per,
                cpu=(cpu + helpers) / per,
                helpers=helpers / per,
                lost=max(lost, 0) / per,
                typical=typical and typical / per,
                spent=max(cost + untimed, 1e-12),
                calls=calls,
                spikes=_spikes(laps),
                cold=_coldness(own),
                quarters=[
                    sum(lap.cost for lap in part) / sum(lap.calls for lap in part) for part in _quarters(own)
                ],
            )
        )
    return tallies


def in_blocks(sides: Sequence[Sequence[Lap]], paces: Sequence[Pace], load: float = 0) -> list[Trial]:
    """Cut one long run of rounds into parts, each of which counts as a trial."""
    parts = zip(*(blocks_of([lap for lap in laps if lap.counts]) for laps in sides), strict=True)
    return [Trial("turns", paces, tally(part, paces), load=load) for part in parts]


def observations(
    trials: Sequence[Trial], candidate: int = 1, baseline: int = 0, measure: Measure = "time"
) -> list[Observation]:
    """Set one side against another, in each trial."""
    helped = has_helpers(trials, (baseline, candidate))
    observed = []
    for trial in trials:
        old, new = trial.paired[baseline], trial.paired[candidate]
        if measure == "cpu":
            before, after = old.cpu, new.cpu
        else:
            before, after = (elapsed(trial, side, helped=helped) for side in (baseline, candidate))
        typical = math.log(new.typical / old.typical) if old.typical and new.typical else None
        parts = _quarter_ratios(old, new) if trial.method == "turns" and not helped else ()
        observed.append(Observation(before, after, typical, trial.weight, parts=parts))
    if measure == "time" and (doubt := _doubt_from_load(trials, baseline, candidate)):
        return [each._replace(doubt=doubt) for each in observed]
    return observed


def elapsed(trial: Trial, side: int, *, helped: bool = False) -> float:
    """Return the time that a side's mean call takes.

    Only the calling thread's lost time is known. Taking it off one side, while another side's helpers keep
    theirs, would favour the side with fewer threads. So where there are helpers, nothing is taken off.
    """

    def time_of(own: SideCost) -> float:
        return own.cost + own.lost if helped else own.cost

    if trial.method != "together":
        return time_of(trial.paired[side])
    # On one CPU only the work can be compared. The look alone shows what waits and threads make of it.
    alone = trial.alone[side] if trial.alone else None
    if alone and alone.cpu > 0 and not all(map(is_all_work, trial.alone or ())):
        return trial.paired[side].cpu * time_of(alone) / alone.cpu
    return trial.paired[side].cpu


def is_all_work(own: SideCost) -> bool:
    """Tell whether a side's time is one thread's work, with next to no waits and helpers."""
    waiting = own.cost - (own.cpu - own.helpers)
    return (waiting + own.helpers) * own.calls <= NOTABLE * max(own.cost * own.calls, NOTABLE * own.seconds)


def has_helpers(trials: Sequence[Trial], sides: Sequence[int]) -> bool:
    """Tell whether other threads or child processes did a tenth of the work of one of these sides."""
    return any(_helpers_share(trials, side) > 10 * NOTABLE for side in sides)


def load_warning(trials: Sequence[Trial], candidate: int = 1, baseline: int = 0) -> Caveat | None:
    """Return a warning if a busy machine may have hidden the loss of a thread."""
    if not _doubt_from_load(trials, baseline, candidate):
        return None
    return Caveat(
        "preempted",
        f"Other programs took {fmean(trial.load for trial in trials):.0%} of the CPUs, so the baseline's "
        "threads could not all run at once. On an idle machine the candidate may compare worse.",
        "Measure on a less busy machine, or go by cycles.",
    )


def _doubt_from_load(trials: Sequence[Trial], baseline: int, candidate: int) -> float:
    """Return the logarithm of how much worse the candidate could compare, had the machine been idle."""
    if not trials or fmean(trial.load for trial in trials) < _BUSY or not has_helpers(trials, [baseline]):
        return 0
    old_time, new_time = (
        fmean(elapsed(t, side, helped=True) for t in trials) for side in (baseline, candidate)
    )
    old_cpu, new_cpu = (fmean(t.paired[side].cpu for t in trials) for side in (baseline, candidate))
    if min(old_time, new_time, old_cpu, new_cpu) <= 0:
        return 0
    if _helpers_share(trials, candidate) < _helpers_share(trials, baseline) - 10 * NOTABLE:
        worst = new_cpu / (
            old_cpu / usable_cpus()
        )  # work has left the helpers, which may have had a CPU each
    else:
        worst = min(new_cpu / old_cpu, 1)  # a gain in time alone may be luck in the queue for a CPU
    return max(math.log(worst / (new_time / old_time)), 0)


def _helpers_share(trials: Sequence[Trial], side: int) -> float:
    cpu = math.fsum(max(trial.paired[side].cpu, NOTABLE * trial.paired[side].cost) for trial in trials)
    return math.fsum(trial.paired[side].helpers for trial in trials) / cpu if cpu > 0 else 0


def _typical_costs(sides: Sequence[Sequence[Lap]]) -> list[float | None]:
    """Return the baseline's median call, and for each rival that times the median ratio of neighbours."""
    usual, costs = median(lap.typical for lap in sides[0]), list[float | None]()
    for laps in sides:
        pairs = [(old.typical, new.typical) for old, new in zip(sides[0], laps, strict=False)]
        logs = [math.log(new / old) for old, new in pairs if old > 0 and new > 0]
        costs.append(usual * math.exp(median(logs)) if usual > 0 and len(logs) >= FEWEST else None)
    return costs


def _quarters(laps: Sequence[Lap]) -> list[Sequence[Lap]]:
    """Divide the laps into four, unless a part would have too few for a median."""
    return list(split(laps, 4)) if len(laps) >= 4 * FEWEST else []


def _quarter_ratios(old: SideCost, new: SideCost) -> list[float]:
    if not (old.quarters and new.quarters and min(*old.quarters, *new.quarters) > 0):
        return []
    return [math.log(after / before) for before, after in zip(old.quarters, new.quarters, strict=True)]


def _coldness(laps: Sequence[Lap]) -> float:
    """Set the first quarter's median against the last's upper quartile, which noise seldom lets it pass."""
    if not (costs := [[lap.cost / lap.calls for lap in part] for part in _quarters(laps)]):
        return 1
    return median(costs[0]) / last if (last := quantile(costs[-1], 0.75)) > 0 else 1


def _spikes(laps: Sequence[Lap]) -> list[float]:
    """Find the turns that cost half as much again as their neighbours. A busy core lasts longer than that."""
    laps, spikes = [lap for lap in laps if lap.calls], []
    costs = [lap.cost / lap.calls for lap in laps]
    for at, lap in enumerate(laps if len(laps) >= FEWEST else ()):
        if lap.cost > TURN_SECONDS and (at or lap.counts):  # a lead starts cold
            usual = lap.calls * max(
                costs[at - 1 if at else 2], costs[at + 1 if at + 1 < len(laps) else at - 2]
            )
            if lap.cost - usual > max(usual / 2, TURN_SECONDS):
                spikes.append(lap.cost - usual)
    return spikes
