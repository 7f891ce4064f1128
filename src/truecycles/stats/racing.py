"""Who leads at each size of a race, and where the lead changes."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise

from msgspec.structs import replace

from truecycles.results.records import Change, Crossover, Standing, Sweep
from truecycles.stats.decision import verdict

WIDEST_TIE = 1.1
"""An interval that reaches past this ratio says too little to call a tie."""


def comparisons(sizes: int, targets: int) -> int:
    """Count the intervals of a race, which divide its chance of an error between them (Bonferroni)."""
    return sizes * math.comb(targets, 2)


def consistent(changes: list[Change], margin: float) -> list[Change]:
    """Every pair, with the quotient of its two ratios to the first target."""
    to_first = {c.candidate: c.ratio for c in changes if c.baseline == changes[0].baseline}

    def moved(change: Change) -> Change:
        before, after = to_first.get(change.baseline), to_first.get(change.candidate)
        if not (before and after and change.low and change.high):
            return change
        ratio = after / before
        low, high = min(change.low, ratio), max(change.high, ratio)
        found = verdict(ratio, low, high, margin) if change.pairs > 1 else change.verdict
        return replace(change, ratio=ratio, low=low, high=high, verdict=found)

    return list(map(moved, changes))


def standing(size: float, costs: dict[str, float], changes: list[Change]) -> Standing:
    """`costs` has each target's mean by name, and `changes` every pair."""
    losers = [loser for change in changes if (loser := _outcome(change)[1])]
    first, second, *_ = order = sorted(costs, key=lambda name: (losers.count(name), costs[name]))
    own = {c.candidate if c.baseline == first else c.baseline: c for c in changes if first in _pair(c)}
    unbeaten = [name for name in order[1:] if _outcome(own[name])[0] != first]
    close = all(_is_close(own[name]) for name in unbeaten)
    nearest = own[unbeaten[0] if unbeaten else second]
    ratio, low, high = nearest.ratio, nearest.low, nearest.high
    if ratio and low and high and nearest.candidate == first:
        ratio, low, high = 1 / ratio, 1 / high, 1 / low
    return Standing(
        size=size,
        winner=None if unbeaten else first,
        tied=[first, *unbeaten] if unbeaten and close else [],
        order=[first, *unbeaten, *(name for name in order[1:] if name not in unbeaten)],
        ratio=ratio,
        low=low,
        high=high,
        changes=changes,
    )


def crossovers(sweeps: Sequence[Sweep], standings: Sequence[Standing]) -> list[Crossover]:
    """Where a leader is overtaken by a target that it was shown to beat. Ties alone make none."""
    found = [
        crossover
        for number, pair in enumerate(combinations(sweeps, 2))
        for crossover in _of_pair(*pair, standings, [each.changes[number] for each in standings])
    ]
    return sorted(found, key=lambda crossover: crossover.size)


def _of_pair(
    baseline: Sweep, candidate: Sweep, standings: Sequence[Standing], changes: Sequence[Change]
) -> Iterator[Crossover]:
    decided = [(at, faster) for at, change in enumerate(changes) if (faster := _outcome(change)[0])]
    for (start, before), (end, after) in pairwise(decided):
        if before != after and _leads(before, standings[start]) and _leads(after, standings[end]):
            low, high = standings[start].size, standings[end].size
            points = [
                (at, changes[at].ratio or _mean(candidate, at) / _mean(baseline, at))
                for at in range(start, end + 1)
            ]
            zeros = [
                _level_at(left, right, baseline, linear=baseline.linear and candidate.linear)
                for left, right in pairwise(points)
                if (left[1] > 1) != (right[1] > 1)
            ]
            size = min(max(zeros[len(zeros) // 2], low), high) if zeros else math.sqrt(low * high)
            yield Crossover(size=size, low=low, high=high, before=before, after=after)


def _level_at(left: tuple[int, float], right: tuple[int, float], baseline: Sweep, *, linear: bool) -> float:
    """Between two sizes, each given by index and ratio: exact for two lines, and else for two powers."""
    small, large = baseline.sizes[left[0]], baseline.sizes[right[0]]
    if linear:
        a, b = ((ratio - 1) * _mean(baseline, at) for at, ratio in (left, right))
        return small + (large - small) * a / (a - b)
    a, b = math.log(left[1]), math.log(right[1])
    return small * math.pow(large / small, a / (a - b))


def _mean(sweep: Sweep, at: int) -> float:
    return max(sweep.results[at].seconds.mean, 1e-15)


def _outcome(change: Change) -> tuple[str | None, str | None]:
    """The faster and the slower, if that was shown."""
    names = _pair(change)
    return {"slower": names, "faster": names[::-1]}.get(change.verdict, (None, None))


def _pair(change: Change) -> tuple[str, str]:
    return change.baseline, change.candidate


def _is_close(change: Change) -> bool:
    low, high = change.low or 0, change.high or math.inf
    return change.verdict == "same" or (change.pairs > 1 and 1 / WIDEST_TIE <= low <= high <= WIDEST_TIE)


def _leads(name: str, at: Standing) -> bool:
    return all(_outcome(change)[1] != name for change in at.changes)
