"""The verdict on a change in peak memory, and the figures of several processes as one."""

from collections.abc import Sequence
from statistics import fmean, median_high

from msgspec.structs import replace

from truecycles.results.records import Comparison, MemoryChange, MemoryUse, MemoryVerdict
from truecycles.stats.ratios import Amounts, blocks
from truecycles.stats.verdicts import judge

_WORDS: dict[str, MemoryVerdict] = {"slower": "more", "faster": "less", "same": "same"}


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
        retained=median_high(use.retained for use in uses),
        allocations=median_high(use.allocations for use in uses),
        peaks=[use.peak for use in uses],
    )


def memory_change(
    before: Sequence[float], after: Sequence[float], margin: float, *, grain: float, confidence: float = 0.95
) -> MemoryChange:
    """From each side's peaks. A change of `grain` bytes or fewer can be the allocator's doing."""
    pairs = min(len(before), len(after))
    before, after = before[:pairs], after[:pairs]
    observed = blocks(Amounts.of_calls(before), Amounts.of_calls(after))
    ratio, verdict, _ = judge(observed, margin, confidence)
    if max(abs(new - old) for old, new in zip(before, after, strict=True)) <= grain and pairs > 1:
        verdict = "same"
    value, low, high = ratio[:3] if ratio else (None,) * 3
    return MemoryChange(
        ratio=value,
        low=low,
        high=high,
        difference=fmean(after) - fmean(before),
        verdict=_WORDS.get(verdict, "inconclusive"),
    )
