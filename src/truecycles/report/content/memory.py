"""Memory's columns and verdicts."""

from collections.abc import Sequence

from truecycles.report.content.figures import by_mean, centre
from truecycles.report.document import Column
from truecycles.results.records import MemoryChange, Result
from truecycles.units import format_bytes, format_ratio


def memory_columns(results: Sequence[Result]) -> list[Column]:
    """A whole program has only a peak."""
    peaks = list(map(_peak, results))
    cells = ["n/a" if peak is None else format_bytes(peak) for peak in peaks]
    columns = [Column("peak memory", cells)] if any(peak is not None for peak in peaks) else []
    if any(uses := [result.memory for result in results]):
        columns.append(Column("retained", [format_bytes(use.retained) if use else "n/a" for use in uses]))
        columns.append(Column("allocations", [f"{use.allocations:,}" if use else "n/a" for use in uses]))
    return columns


def _peak(result: Result) -> float | None:
    if result.peak_memory:
        return centre(result.peak_memory, by_mean(result))
    return result.memory.peak if result.memory else None


def memory_amount(change: MemoryChange) -> str:
    """Such as "+10.00%, +1 KiB (95% interval +9.00% to +11.00%)"."""
    text = ("-" if change.difference < 0 else "+") + format_bytes(round(abs(change.difference)))
    if change.ratio is None or change.low is None or change.high is None:
        return text
    ratio, low, high = (format_ratio(r, like=change.ratio) for r in (change.ratio, change.low, change.high))
    return f"{ratio}, {text}" + (f" (95% interval {low} to {high})" if low != high else "")
