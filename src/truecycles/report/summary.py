"""Records in words and table rows, shared by reprs, notebooks and the terminal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from truecycles.results.provenance import source_text
from truecycles.results.records import (
    CacheStep,
    Caveat,
    Change,
    Comparison,
    Record,
    Result,
    Stat,
    Suite,
    Sweep,
)
from truecycles.stats.intervals import quantile
from truecycles.text import printable, short_name
from truecycles.units import (
    format_bytes,
    format_count,
    format_ratio,
    format_seconds,
    format_size,
)

BARS = " ▁▂▃▄▅▆▇█"
_SHARED_CORE = "Another hardware thread was sharing the core, which can double the cycles of an idle one."


@dataclass(frozen=True)
class Table:
    """Plain-text cells. The first column holds names, which are users' text."""

    headings: list[str]
    rows: list[list[str]]


def short_names(results: Sequence[Result]) -> list[str]:
    """Shortened, unless that would make two alike."""
    names = [short_name(result.name) for result in results]
    whole = [short_name(result.name, len(result.name) * 10) for result in results]
    return names if len(set(names)) == len(set(whole)) else whole


def results_table(results: Sequence[Result], bars: str = BARS) -> Table:
    events = list(dict.fromkeys(name for result in results for name in result.events))
    with_ipc = any(result.ipc for result in results)
    with_memory = any(result.peak_memory for result in results)
    headings = ["benchmark", "cycles", "95% interval", "min", "max", "mean", "time"]
    headings += [*map(printable, events), *["IPC"] * with_ipc, *["peak memory"] * with_memory, "histogram"]
    rows = []
    for name, result in zip(short_names(results), results, strict=True):
        row = [name, *_cycle_cells(result.cycles), format_seconds(result.seconds.median)]
        row += [format_count(stat.median if (stat := result.events.get(event)) else None) for event in events]
        row += [format_count(result.ipc)] * with_ipc
        row += [format_bytes(result.peak_memory.median) if result.peak_memory else "n/a"] * with_memory
        rows.append([*row, histogram(result.samples.kept_cycles or result.samples.kept_seconds, bars)])
    return Table(headings, rows)


def sweep_table(sweep: Sweep) -> Table:
    rows = []
    for size, result in zip(sweep.sizes, sweep.results, strict=True):
        each = format_count(result.cycles.median / size if result.cycles else None)
        leaves = ", ".join(f"leaves L{step.level}" for step in sweep.steps if step.size == size)
        cycles, interval = _cycle_cells(result.cycles)[:2]
        rows.append(
            [format_size(size), cycles, interval, format_seconds(result.seconds.median), each, leaves]
        )
    return Table(["size", "cycles", "95% interval", "time", "per element", "cache"], rows)


def histogram(values: Sequence[float], bars: str = BARS, bins: int = 10) -> str:
    """From the smallest value to the 98th percentile; the last bar holds the rest too."""
    low, high = min(values), quantile(values, 0.98)
    counts = [0] * bins
    for value in values:
        counts[int(min(bins - 1, (value - low) / (high - low) * bins)) if high > low else 0] += 1
    return "".join(bars[math.ceil(count / max(counts) * (len(bars) - 1))] for count in counts)


def change_text(change: Change) -> str:
    """Such as "slower: +3.10% in time (95% interval +2.90% to +3.31%)"."""
    if change.ratio is None or change.low is None or change.high is None:
        return f"{change.verdict}: too small to give a ratio"
    ratio, low, high = (format_ratio(r, like=change.ratio) for r in (change.ratio, change.low, change.high))
    amount = f"{ratio} the time" if ratio.endswith("×") else f"{ratio} in time"
    return f"{change.verdict}: {amount}" + (f" (95% interval {low} to {high})" if change.pairs > 1 else "")


def fit_text(sweep: Sweep) -> str:
    slope, fixed = (
        f"{format_count(value)} {unit} (95% interval {format_count(low)} to {format_count(high)})"
        for value, low, high, unit in (
            (sweep.per_element, sweep.per_element_low, sweep.per_element_high, "cycles per element"),
            (sweep.fixed, sweep.fixed_low, sweep.fixed_high, "per call"),
        )
    )
    return f"{slope}, plus {fixed}" if sweep.linear else f"not linear; the nearest line is {slope}"


def step_text(step: CacheStep) -> str:
    return (
        f"At size {format_size(step.size)} the input leaves L{step.level} "
        f"({format_bytes(step.cache_bytes)}): {format_count(step.before)} "
        f"to {format_count(step.after)} cycles per element."
    )


def conditions_text(results: Sequence[Result]) -> list[str]:
    """How and where the results were measured, and why any count is missing."""
    first = results[0]
    settings, machine = first.settings, first.machine
    whole_program = "command" in first.extra
    unit = "per run" if whole_program else "per call"
    divided = "" if settings.per == 1 else f" divided by {format_size(settings.per)}"
    notes = [f"Core cycles {unit}{divided}, {source_text(results)}"]
    if settings.processes > 1:
        notes.append(f"{settings.processes} processes")
    notes.append(f"{len(first.samples)} runs" if whole_program else "GC on" if settings.gc else "GC paused")
    missing = {
        f"No {printable(name.replace('peak_memory', 'peak memory'))}: {printable(reason)}"
        for result in results
        for name, reason in result.reasons.items()
        if name != "cycles" or name in result.events or not result.cycles
    }
    where = printable(f"{machine.processor_name}, {machine.python}, {machine.system}.")
    shared = [_SHARED_CORE] if any(result.shared_core for result in results) else []
    return ["; ".join(notes) + ".", where, *shared, *sorted(missing)]


def named_warnings(results: Sequence[Result]) -> list[tuple[str, Caveat]]:
    """Each warning with its result's name, or with no name if all the results have it."""
    shared = [w for w in results[0].warnings if all(w in result.warnings for result in results)]
    pairs = zip(short_names(results), results, strict=True)
    own = [(name, warning) for name, result in pairs for warning in result.warnings if warning not in shared]
    return [("", warning) for warning in shared] + own


def describe(record: Record) -> str:
    """A record's repr."""
    if isinstance(record, Suite):
        return "\n".join(map(describe, record.records))
    if isinstance(record, Sweep):
        text = f"<Sweep {short_name(record.name)}: {fit_text(record)}; {source_text(record.results)}"
        return text + _codes(record.warnings) + ">"
    if isinstance(record, Comparison):
        changes = [f"{short_name(change.candidate)}: {change_text(change)}" for change in record.changes]
        return "\n  ".join(["<Comparison", *map(_one_line, record.results), *changes]) + ">"
    return f"<Result {_one_line(record)}>"


def _one_line(result: Result) -> str:
    cycles, interval = _cycle_cells(result.cycles)[:2]
    time = format_seconds(result.seconds.median)
    cost = f"{cycles} cycles ({interval}), {time}, {source_text([result])}" if result.cycles else time
    cost += " on a shared core" if result.shared_core else ""
    return f"{short_name(result.name)}: {cost}{_codes(result.warnings)}"


def _codes(warnings: Sequence[Caveat]) -> str:
    return printable(f"; warnings: {', '.join(warning.code for warning in warnings)}") if warnings else ""


def _cycle_cells(stat: Stat | None) -> list[str]:
    if stat is None:
        return ["n/a"] * 5
    interval = f"{format_count(stat.low)} to {format_count(stat.high)}"
    return [format_count(stat.median), interval, *map(format_count, (stat.min, stat.max, stat.mean))]
