"""Each CPU's clock as a table, with its recent history when watched."""

from collections.abc import Sequence
from dataclasses import asdict

from truecycles.counters.clock.survey import CpuClock
from truecycles.counters.clock.tickrate import tick_rate
from truecycles.report.document import BARS, Column, Document, Note, Table

_SMALLEST_SWING = 0.05
"""A history is drawn on a scale of at least this share of its peak, so that jitter looks flat."""
_FIXED_COLUMNS_WIDTH = 40
_LONGEST_HISTORY = 60
_NOTES = {
    "aperf/mperf": "aperf/mperf: counted, as the mean clock while the CPU was not idle.",
    "pmu": "pmu: counted while spinning on the CPU.",
    "probe": "probe: estimated while spinning on the CPU. `truecycles doctor` says why nothing counts here.",
}


def as_dict(clocks: Sequence[CpuClock]) -> dict[str, object]:
    hz, source = tick_rate()
    return {"tick_hz": hz, "tick_source": source, "cpus": [asdict(clock) for clock in clocks]}


def snapshot(clocks: Sequence[CpuClock]) -> Document:
    extras = [f"{c.low / 1e9:.3f}-{c.high / 1e9:.3f}" if c.low and c.high else "" for c in clocks]
    return _view(clocks, "Range", extras)


def watched(rounds: Sequence[Sequence[CpuClock]], width: int) -> Document:
    """The latest round, beside each CPU's earlier ones."""
    recent = rounds[-max(6, min(_LONGEST_HISTORY, width - _FIXED_COLUMNS_WIDTH)) :]
    series: dict[int | None, list[float]] = {}
    for clocks in recent:
        for clock in clocks:
            series.setdefault(clock.cpu, []).append(clock.hz)
    everything = [hz for history in series.values() for hz in history]
    high = max([*everything, 1.0])
    low = min([*everything, high * (1 - _SMALLEST_SWING)])
    lines = [sparkline(series[clock.cpu], low, high, BARS[1:]) for clock in recent[-1]]
    return _view(recent[-1], "History", lines, f"History spans {low / 1e9:.2f} to {high / 1e9:.2f} GHz.")


def sparkline(values: Sequence[float], low: float, high: float, bars: str) -> str:
    return "".join(bars[round((value - low) / (high - low) * (len(bars) - 1))] for value in values)


def _view(clocks: Sequence[CpuClock], extra: str, extras: Sequence[str], *footer: str) -> Document:
    columns = [
        Column("CPU", ["any" if clock.cpu is None else str(clock.cpu) for clock in clocks]),
        Column("GHz", [f"{clock.hz / 1e9:.3f}" for clock in clocks]),
        Column("Busy", ["" if clock.busy is None else f"{clock.busy:.0%}" for clock in clocks]),
        Column("Source", [clock.source for clock in clocks], "text"),
        Column(extra, extras, "text"),
    ]
    hz, source = tick_rate()
    notes = [
        f"Tick rate: {hz / 1e6:,.3f} MHz, from {source}.",
        *dict.fromkeys(_NOTES[c.source] for c in clocks),
        *footer,
    ]
    doubts = dict.fromkeys(clock.doubt for clock in clocks if clock.doubt)
    return [
        Table([column for column in columns if any(column.cells)]),
        *(Note("warning", f"Do not trust these figures: {doubt}.") for doubt in doubts),
        *(Note("footnote", note) for note in notes),
    ]
