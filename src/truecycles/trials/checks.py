"""What the looks at each side alone say about the trials: rare costs, and whether pairing distorts."""

import math
from collections.abc import Sequence
from statistics import fmean, median, stdev
from typing import Literal

from truecycles.sampling.laps import COST_TOLERANCE, NOTABLE
from truecycles.stats.figures import NEIGHBOURS_POWER
from truecycles.stats.intervals import FEWEST, student_t
from truecycles.trials.tallies import SideCost, Trial

_RATIO_TOLERANCE = 0.06
"""Pairing may move the ratio of two sides by this share."""

Agreement = Literal["agrees", "unsure", "contradicts"]


def rare_cost_period(trials: Sequence[Trial]) -> float:
    """Return the seconds between rare costs on the side where they are rarest, or 0 if none matter.

    The machine's own stalls look the same, so a size counts only once two trials have shown it.
    """
    periods = [0.0]
    for side in range(len(trials[0].paired) if trials else 0):
        spikes, seconds = _spikes_by_trial(trials, side)
        size = sorted([0.0, *(max(own, default=0) for own in spikes)])[-2]
        count = sum(spike > size / 2 for own in spikes for spike in own)
        if size * count > NOTABLE * seconds:
            periods.append(seconds / count)
    return max(periods)


def spike_share(trials: Sequence[Trial]) -> float:
    """Return what spikes add to the ordinary time, on the side where they add most."""
    sides = range(len(trials[0].paired) if trials else 0)
    return max(
        (_added([own for trial in trials for own in _tallies(trial, side)]) for side in sides), default=0
    )


def seconds_watched(trials: Sequence[Trial]) -> float:
    """Return how long the baseline has run in these trials, paired and alone."""
    return sum(own.seconds for trial in trials for own in _tallies(trial, 0))


def unmet_costs(trials: Sequence[Trial], counted: Sequence[Trial], candidate: int, baseline: int) -> float:
    """Return the log of what the ratio may lack, for spikes that the `counted` pairs did not meet."""
    unmet = []
    for side in candidate, baseline:
        everywhere = _added([own for trial in trials for own in _tallies(trial, side)])
        unmet.append(max(math.log1p(everywhere) - math.log1p(_added([t.paired[side] for t in counted])), 0))
    return unmet[0] - unmet[1] if abs(unmet[0] - unmet[1]) > NOTABLE else 0


def _added(watched: Sequence[SideCost]) -> float:
    spikes, seconds = sum(sum(own.spikes) for own in watched), sum(own.seconds for own in watched)
    return spikes / max(seconds - spikes, seconds / 100) if spikes else 0


def agreement(trials: Sequence[Trial], *, rivals: bool, separate: bool = False) -> Agreement:
    """Tell whether paired calls cost what they cost in plain loops, and for rivals, have the same ratios.

    Sides in `separate` processes get twice the tolerance for their costs, which a process's luck moves too.
    """
    looks = _with_both(trials)
    sides = range(len(looks[0].paired) if looks else 0)
    if any(_is_far_dearer(trial, side) for trial in looks for side in sides):
        return "contradicts"
    tests = [(_gaps(looks, side), COST_TOLERANCE * (2 if separate else 1)) for side in sides]
    tests += [(_ratio_gaps(looks, side, 0), _RATIO_TOLERANCE) for side in sides[1:] if rivals]
    found = {_agreement_of(gaps, tolerance, len(tests)) for gaps, tolerance in tests}
    return "contradicts" if "contradicts" in found else "unsure" if "unsure" in found else "agrees"


def starts_cold(trials: Sequence[Trial]) -> bool:
    """Tell whether a side's plain loop was still speeding up in each of the latest two trials."""
    latest = [trial.paired for trial in trials[-2:] if trial.method == "long turns"]
    return len(latest) == 2 and any(
        min(a.cold, b.cold) > 1 + COST_TOLERANCE for a, b in zip(*latest, strict=True)
    )


def unexplained_gap(trials: Sequence[Trial], candidate: int, baseline: int) -> float:
    """Return the logarithm of the plain loops' ratio over the paired one, or 0 if they agree."""
    gaps = _ratio_gaps(_with_both(trials), candidate, baseline)
    return 0 if _agreement_of(gaps, _RATIO_TOLERANCE, 1) == "agrees" else -median(gaps)


def _agreement_of(gaps: Sequence[float], tolerance: float, tests: int) -> Agreement:
    if not gaps or abs(median(gaps)) <= tolerance:
        return "agrees"
    if len(gaps) < FEWEST:
        return "unsure"
    gap, error = abs(fmean(gaps)), stdev(gaps) / math.sqrt(len(gaps))
    if gap > error * student_t(1 - 0.05 / tests, len(gaps) - 1):
        return "contradicts"
    return "unsure" if gap > error * student_t(0.8, len(gaps) - 1) else "agrees"


def _with_both(trials: Sequence[Trial]) -> list[Trial]:
    """Select the trials that have both a paired reading and a look."""
    return [trial for trial in trials if trial.alone and trial.method != "long turns"]


def _gaps(looks: Sequence[Trial], side: int) -> list[float]:
    """Return, for each look, the logarithm of a side's paired cost over its cost alone."""
    return [_gap(trial, side) for trial in looks]


def _ratio_gaps(looks: Sequence[Trial], candidate: int, baseline: int) -> list[float]:
    return [_gap(trial, candidate) - _gap(trial, baseline) for trial in looks]


def _gap(trial: Trial, side: int) -> float:
    assert trial.alone
    both = trial.paired[side], trial.alone[side]
    # Where a cost that came only once or twice fell is luck, and says nothing about the pairing.
    lucky = max(len(own.spikes) for own in both) < FEWEST
    paired, alone = (
        (own.cpu if trial.method == "together" else own.cost)
        * (max(1 - sum(own.spikes) / own.seconds, 0) if lucky else 1)
        for own in both
    )
    # The loop around a call overlaps with its work, so a cost near that of the loop is not steady.
    loop = 4 * trial.paces[side].floor
    return math.log((paired + loop) / (alone + loop)) if min(paired, alone) + loop > 0 else 0


def _is_far_dearer(trial: Trial, side: int) -> bool:
    """Tell whether one look is enough, since no neighbour or rare cost could explain so large a gap."""
    assert trial.alone
    paired, alone = trial.paired[side], trial.alone[side]
    return _gap(trial, side) > math.log(NEIGHBOURS_POWER) and not paired.spikes and alone.cost > 0


def _spikes_by_trial(trials: Sequence[Trial], side: int) -> tuple[list[list[float]], float]:
    """Return a side's spikes in each trial, and the seconds for which it was watched in all."""
    watched = [_tallies(trial, side) for trial in trials]
    spikes = [[spike for own in tallies for spike in own.spikes] for tallies in watched]
    return spikes, sum(own.seconds for tallies in watched for own in tallies)


def _tallies(trial: Trial, side: int) -> list[SideCost]:
    if trial.alone and trial.method != "long turns":
        return [trial.paired[side], trial.alone[side]]
    return [trial.paired[side]]
