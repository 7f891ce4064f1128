"""Which function best explains a change, by its total time: its own and that of its callees."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations

from truecycles.results.profiles import TARGET, FunctionChange

Stacks = Mapping[tuple[int, ...], Sequence[float]]
"""The shares before and after, by the indexes of a stack's functions, outermost first."""

_MOST = 0.5


def total_shares(stacks: Stacks, functions: int) -> list[list[float]]:
    """Before and after. A function that is on a stack twice counts once."""
    totals = [[0.0, 0.0] for _ in range(functions)]
    for frames, (before, after) in stacks.items():
        for frame in set(frames):
            totals[frame][0] += before
            totals[frame][1] += after
    return totals


def find_cause(
    rows: Sequence[FunctionChange],
    stacks: Stacks,
    totals: Sequence[Sequence[float]],
    clear: Collection[int],
    whole: float,
    unseen: float,
) -> int | None:
    """The deepest that has most of the whole change, unless one above it is just called more often.

    `clear` are those whose total change stands out from the noise. `unseen` is the share that samples may
    have missed, which matters where far more calls multiply it.
    """
    share = [(after - before) / whole for before, after in totals]
    holders = {at for at in clear if share[at] > _MOST}
    # Own time is known better than the whole, so it gets the benefit of the doubt. Nothing lies below it.
    busiest = max(range(len(rows)), key=lambda at: rows[at].change / whole)
    row = rows[busiest]
    reach = max(row.low / whole, row.high / whole) if row.verdict else row.change / whole * bool(holders)
    ends = {busiest} if reach > _MOST and share[busiest] > 0 and row.name != TARGET.name else set()
    if not (holders := holders | ends):
        return None
    through = defaultdict[tuple[int, int], float](float)
    for frames, (before, after) in stacks.items():
        for pair in combinations(dict.fromkeys(frame for frame in frames if frame in holders), 2):
            through[pair] += (after - before) / whole
    over = {(a, b) for (a, b), own in through.items() if own > max(_MOST * share[b], through.get((b, a), 0))}
    deepest = min(ends or holders, key=lambda at: (sum(a == at for a, _ in over), -share[at], at))
    callers = sorted((a for a, b in over if b == deepest), key=lambda at: sum(b == at for _, b in over))
    for at in callers:
        # A new wrapper has the time that its callees always had, too.
        before, after = totals[at]
        if share[at] < 1 + _MOST and _by_calls(rows[at], before + unseen, after) / whole > _MOST * share[at]:
            return at
    return deepest


def _by_calls(row: FunctionChange, before: float, after: float) -> float:
    """The change that the number of its calls would make alone."""
    if row.calls_before is None or row.calls_after is None or row.calls_before == row.calls_after:
        return 0
    return before * (row.calls_after / row.calls_before - 1) if row.calls_before else after
