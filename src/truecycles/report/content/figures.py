"""The words and columns that every kind of record shares: names, costs, changes and warnings."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from truecycles.report.document import Column, Judged, Note, Verbatim
from truecycles.results.naming import full_name
from truecycles.results.records import Caveat, Result, Stat
from truecycles.text import short_name
from truecycles.units import format_count, format_ratio, is_large

_OTHER_THREADS = 0.05
"""The share of the calling thread's cycles from which other threads' are shown."""


def labels(own: Sequence[str], full: Sequence[str], length: int = 60) -> list[Verbatim]:
    """Each name shortened, or its full name where that would make two alike."""
    pairs = [(short_name(name, length), whole) for name, whole in zip(own, full, strict=True)]
    uses = Counter(short for short, _ in set(pairs))
    return [
        Verbatim(short if uses[short] == 1 else short_name(whole, 10 * len(whole))) for short, whole in pairs
    ]


def names_of(results: Sequence[Result]) -> list[Verbatim]:
    return labels([result.name for result in results], list(map(full_name, results)))


def listed(items: Iterable[Sequence[str]]) -> list[str]:
    """The parts of each item, with commas between the items."""
    return [part for item in items for part in (", ", *item)][1:]


def by_mean(*results: Result) -> bool:
    """Whether verdicts are about their means. A file with no interval for the mean was judged by medians."""
    return all(result.seconds.mean_low is not None for result in results)


def centre(stat: Stat, mean: bool) -> float:
    return stat.mean if mean else stat.median


def bounds(stat: Stat, mean: bool) -> tuple[float | None, float | None]:
    return (stat.mean_low, stat.mean_high) if mean else (stat.low, stat.high)


def count_text(stat: Stat | None, mean: bool) -> str:
    return format_count(centre(stat, mean) if stat else None)


def interval_text(stat: Stat | None, mean: bool) -> str:
    ends = bounds(stat, mean) if stat else (None,)
    return "n/a" if None in ends else " to ".join(map(format_count, ends))


def threads_differ(own: float | None, every: float | None) -> bool:
    return every is not None and (own is None or abs(every - own) > _OTHER_THREADS * own)


def is_threaded(result: Result) -> bool:
    stats = result.cycles, result.all_cycles
    return threads_differ(*(centre(stat, by_mean(result)) if stat else None for stat in stats))


def interfered(warnings: Iterable[Caveat]) -> bool:
    return any(warning.code == "interference" for warning in warnings)


def change_columns(
    changes: Sequence[Judged], absent: Sequence[str], interval: str, metric: str = "time"
) -> list[Column]:
    """Percentages, or factors if any change is large. `absent` has each row's words for having no ratio."""
    factor = any(is_large(change.ratio) for change in changes if change.ratio)
    ratios, intervals = [], []
    for change, words in zip(changes, absent, strict=True):
        ends = [
            format_ratio(end, like=change.ratio, factor=factor) for end in (change.low, change.high) if end
        ]
        ratios.append(format_ratio(change.ratio, factor=factor) if change.ratio else words)
        intervals.append(" to ".join(ends))
    return [Column(f"{metric} change", ratios), Column(interval, intervals)]


def typical_text(change: Judged) -> str:
    """Empty unless the median call's change is off by over 2%, and by over a fifth of the whole change."""
    if not (change.ratio and change.typical_ratio):
        return ""
    whole, typical = math.log(change.ratio), math.log(change.typical_ratio)
    if abs(whole - typical) <= max(0.02, abs(whole) / 5):
        return ""
    return f"{format_ratio(change.typical_ratio, like=change.ratio)} for the median call"


def typical_notes(names: Sequence[Verbatim], changes: Sequence[Judged]) -> list[Note]:
    return [
        Note("finding", name, f": {format_ratio(change.ratio)} over all calls, but {text}.")
        for name, change in zip(names, changes, strict=True)
        if change.ratio and (text := typical_text(change))
    ]


def warning_note(warning: Caveat, name: Verbatim | None = None, where: str = "") -> Note:
    subject = [] if name is None else [" for ", name]
    return Note(
        "warning", f"Warning ({warning.code})", *subject, f"{where}: {warning.message} {warning.remedy}"
    )


def warning_notes(results: Sequence[Result], where: str = "") -> list[Note]:
    """Each warning with its result's name, or with no name if all the results have it."""
    shared = [w for w in results[0].warnings if all(w in result.warnings for result in results)]
    return [warning_note(warning, None, where) for warning in shared] + [
        warning_note(warning, name, where)
        for name, result in zip(names_of(results), results, strict=True)
        for warning in result.warnings
        if warning not in shared
    ]
