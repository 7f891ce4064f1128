"""The verdict on a change in peak memory, and the figures of several processes as one."""

from collections.abc import Sequence
from itertools import cycle, islice
from statistics import fmean, median_high

from msgspec.structs import replace

from truecycles.results.records import Comparison, MemoryChange, MemoryUse, MemoryVerdict
from truecycles.stats.decision import MISS, judge, verdict
from truecycles.stats.ratios import Observation

WORDS: dict[str, MemoryVerdict] = {"slower": "more", "faster": "less", "same": "same"}


def with_memory_changes(
    comparison: Comparison, peaks: Sequence[Sequence[float]] | None = None, grain: float = 0
) -> Comparison:
    """`peaks` has each result's, if they are not in its `memory`."""
    first, *later = peaks or [result.memory.peaks if result.memory else [] for result in comparison.results]
    changes = [
        replace(change, memory=memory_change(first, own, comparison.margin, grain=grain))
        if first and own
        else change
        for change, own in zip(comparison.changes, later, strict=True)
    ]
    return replace(comparison, changes=changes)


def pool_memory(parts: Sequence[MemoryUse | None]) -> MemoryUse | None:
    """Each process is one observation."""
    if not (uses := [use for use in parts if use]):
        return None
    return MemoryUse(
        peak=median_high(use.peak for use in uses),
        retained=None if uses[0].retained is None else median_high(use.retained or 0 for use in uses),
        allocations=None
        if uses[0].allocations is None
        else median_high(use.allocations or 0 for use in uses),
        peaks=[use.peak for use in uses],
        unseen=uses[0].unseen,
    )


def memory_change(
    before: Sequence[float],
    after: Sequence[float],
    margin: float,
    *,
    grain: float = 0,
    chance: float = MISS,
) -> MemoryChange:
    """From each side's peaks. However often they repeat, a difference is known only to `grain` bytes."""
    pairs = max(len(before), len(after), 2) if grain else min(len(before), len(after))
    sides = (islice(cycle(peaks), pairs) for peaks in (before, after))
    ratio, found = judge(list(map(Observation.of_process, *sides)), margin, chance)
    old, difference = fmean(before), fmean(after) - fmean(before)
    value, low, high = ratio[:3] if ratio else (None,) * 3
    if ratio and grain:
        low = max(min(ratio.low, ratio.value - grain / old), ratio.value / 1000)
        high = max(ratio.high, ratio.value + grain / old)
        found = verdict(ratio.value, low, high, margin)
    elif not ratio and pairs > 1 and max(*before, *after) <= grain:
        found = "same"
    return MemoryChange(
        ratio=value, low=low, high=high, difference=difference, verdict=WORDS.get(found, "inconclusive")
    )
