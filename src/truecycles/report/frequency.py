"""Each CPU's clock as a table, with its recent history when watched."""

from collections.abc import Sequence
from dataclasses import asdict

from rich.console import Group
from rich.table import Table
from rich.text import Text

from truecycles.counters.clock.survey import CpuClock
from truecycles.counters.clock.tickrate import tick_rate

_BARS, _ASCII_BARS = "▁▂▃▄▅▆▇█", "_.-=+*#@"
_SMALLEST_SWING = 0.05
"""A history is drawn on a scale of at least this share of its peak, so that jitter looks flat."""
_FIXED_COLUMNS_WIDTH = 34
_LONGEST_HISTORY = 60
_NOTES = {
    "aperf/mperf": "aperf/mperf: counted, as the mean clock while the CPU was not idle.",
    "pmu": "pmu: counted while spinning on the CPU.",
    "probe": "probe: estimated while spinning on the CPU. `truecycles doctor` says why nothing counts here.",
}


def as_dict(clocks: Sequence[CpuClock]) -> dict[str, object]:
    hz, source = tick_rate()
    return {"tick_hz": hz, "tick_source": source, "cpus": [asdict(clock) for clock in clocks]}


def snapshot(clocks: Sequence[CpuClock]) -> Group:
    ranged = any(clock.low for clock in clocks)
    extras = [f"{c.low / 1e9:.3f}-{c.high / 1e9:.3f}" if c.low and c.high else "" for c in clocks]
    return _view(clocks, "Range" if ranged else None, extras)


def watched(rounds: Sequence[Sequence[CpuClock]], width: int, ascii_only: bool) -> Group:
    """The latest round, beside each CPU's earlier ones."""
    recent = rounds[-max(6, min(_LONGEST_HISTORY, width - _FIXED_COLUMNS_WIDTH)) :]
    series: dict[int | None, list[float]] = {}
    for clocks in recent:
        for clock in clocks:
            series.setdefault(clock.cpu, []).append(clock.hz)
    everything = [hz for history in series.values() for hz in history]
    high = max([*everything, 1.0])
    low = min([*everything, high * (1 - _SMALLEST_SWING)])
    bars = _ASCII_BARS if ascii_only else _BARS
    lines = [sparkline(series[clock.cpu], low, high, bars) for clock in recent[-1]]
    return _view(recent[-1], "History", lines, f"History spans {low / 1e9:.2f} to {high / 1e9:.2f} GHz.")


def sparkline(values: Sequence[float], low: float, high: float, bars: str) -> str:
    return "".join(bars[round((value - low) / (high - low) * (len(bars) - 1))] for value in values)


def _view(clocks: Sequence[CpuClock], extra: str | None, extras: Sequence[str], *footer: str) -> Group:
    columns = {
        "CPU": ["any" if clock.cpu is None else str(clock.cpu) for clock in clocks],
        "GHz": [f"{clock.hz / 1e9:.3f}" for clock in clocks],
    }
    if any(clock.busy is not None for clock in clocks):
        columns["Busy"] = ["" if clock.busy is None else f"{clock.busy:.0%}" for clock in clocks]
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in columns:
        table.add_column(heading, justify="right", no_wrap=True)
    for heading in filter(None, ["Source", extra]):
        table.add_column(heading, overflow="fold")
    for row in zip(*columns.values(), [c.source for c in clocks], *[extras] * bool(extra), strict=True):
        table.add_row(*row)
    hz, source = tick_rate()
    notes = [*dict.fromkeys(_NOTES[clock.source] for clock in clocks), *footer]
    doubts = dict.fromkeys(clock.doubt for clock in clocks if clock.doubt)
    return Group(
        table,
        Text(f"\nTick rate: {hz / 1e6:,.3f} MHz, from {source}."),
        *(Text(note, "dim") for note in notes),
        *(Text(f"Do not trust these figures: {doubt}.", "yellow") for doubt in doubts),
    )
