"""The HTML report's charts, as inline SVG. They hold no users' text: the page around them does."""

import io
import math
import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import wraps
from typing import ParamSpec

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from truecycles.results.records import Result, Sweep
from truecycles.stats.intervals import quantile
from truecycles.units import format_size

P = ParamSpec("P")
Point = tuple[float, float]

SERIES = 6
"""How many results one chart can tell apart."""

# Stand-ins for the page's CSS variables, which follow the reader's light or dark theme.
_INK, _GRID, _FAINT, *_COLOURS = _STAND_INS = [f"#0101{number:02x}" for number in range(3 + SERIES)]
_VARIABLES = ["muted", "line", "faint", *(f"series{number}" for number in range(SERIES))]
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "truecycles",
    "text.parse_math": False,
    "font.size": 9,
    "text.color": _INK,
    "axes.labelcolor": _INK,
    "axes.edgecolor": _GRID,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": _GRID,
    "xtick.color": _GRID,
    "ytick.color": _GRID,
    "xtick.labelcolor": _INK,
    "ytick.labelcolor": _INK,
}
_HALF, _WIDE = (5.2, 2.1), (10.6, 2.1)
_BINS = 60
_MAX_POINTS = 600
_SMALLEST, _LARGEST = 1e-12, 1e30
_MULTIPLES = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")]


def _chart(draw: Callable[P, Axes | None]) -> Callable[P, str]:
    """Draws in our own style, whatever the user's matplotlibrc says. No data gives no SVG."""

    @wraps(draw)
    def svg(*arguments: P.args, **keywords: P.kwargs) -> str:
        output = io.StringIO()
        with matplotlib.style.context(["default", _STYLE]):
            axes = draw(*arguments, **keywords)
            if axes is None or not isinstance(axes.figure, Figure):
                return ""
            blank = dict.fromkeys(["Creator", "Date", "Format", "Type"])
            axes.figure.savefig(output, format="svg", transparent=True, metadata=blank)
        return _for_page(output.getvalue())

    return svg


@_chart
def distribution(results: Sequence[Result], *, wide: bool = False) -> Axes:
    """Each result's kept samples, to the 99th percentile, with a line at its median."""
    in_cycles = all(result.cycles and _kept(result, True) for result in results)
    columns = [_kept(result, in_cycles) for result in results]
    low, high = _padded(min(map(min, columns)), max(quantile(column, 0.99) for column in columns))
    in_logs = high > 5 * low > 0
    axes = _axes(_WIDE if wide else _HALF, _unit(in_cycles), "share of samples")
    edges = _edges(low, high, _BINS * (2 if wide else 1), in_logs)
    for result, column, colour in zip(results, columns, _COLOURS, strict=False):
        shares = _shares(column, edges)
        axes.stairs(shares, edges, fill=True, color=colour, alpha=0.75 if len(results) == 1 else 0.5)
        middle = result.cycles.median if result.cycles and in_cycles else result.seconds.median * 1e9
        axes.axvline(min(max(middle, low), high), color=colour, linewidth=1, linestyle=(0, (3, 2)))
    if in_logs:
        _logarithmic(axes, "x", low, high)
    axes.set_xlim(low, high)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{share * 100:g}%"))
    return axes


@_chart
def timeline(result: Result) -> Axes:
    """Every sample in time order. Those left out of the statistics are faint."""
    in_cycles = bool(_kept(result, True))
    kept: list[Point] = []
    dropped: list[Point] = []
    for offset, part in _end_to_end([result]):
        samples = part.samples
        for start, value, keep in zip(samples.start, _values(part, in_cycles), samples.kept, strict=True):
            if value is not None:
                (kept if keep else dropped).append((offset + start, value))
    axes = _axes(_HALF, "seconds of measuring", _unit(in_cycles))
    _scatter(axes, dropped, _FAINT)
    _scatter(axes, kept, _COLOURS[0])
    values = [value for _, value in kept]
    axes.set_ylim(*_padded(min(values), quantile(values, 0.99)))
    return axes


@_chart
def clock(results: Sequence[Result], *, in_turns: bool) -> Axes | None:
    """The core clock beside each sample. Results that took turns share one time axis."""
    runs = [_end_to_end([result]) for result in results] if in_turns else [_end_to_end(results)]
    points = sorted(
        (offset + start, hz / 1e9)
        for run in runs
        for offset, part in run
        for start, hz in zip(part.samples.start, part.samples.hz, strict=True)
        if hz and hz >= 1
    )
    if not points:
        return None
    axes = _axes(_WIDE, "seconds of measuring", "GHz")
    _scatter(axes, points, _COLOURS[0], 2 * _MAX_POINTS)
    rates = [rate for _, rate in points]
    low, high = quantile(rates, 0.01), quantile(rates, 0.99)
    ticks = results[0].machine.tick_hz / 1e9
    if low / 2 < ticks < high * 2:
        axes.axhline(ticks, color=_INK, linewidth=1, linestyle=(0, (3, 2)))
        _note(axes, "timer's tick rate", (1, ticks), ("axes fraction", "data"), (0, 3), "right")
        low, high = min(low, ticks), max(high, ticks)
    axes.set_ylim(*_padded(low * 0.97, high * 1.03))
    return axes


@_chart
def sweep_total(sweep: Sweep) -> Axes | None:
    """Cycles at each size, and the fitted line."""
    points = [(_clamped(size), _clamped(r.cycles.median)) for size, r in _sized(sweep) if r.cycles]
    if not points:
        return None
    axes = _sweep_axes(sweep, "cycles")
    sizes = _edges(*axes.get_xlim(), 50, in_logs=True)
    line = [_clamped(sweep.fixed + sweep.per_element * size) for size in sizes]
    axes.plot(sizes, line, color=_COLOURS[1], linewidth=1.2)
    axes.plot(*zip(*points, strict=True), "o", color=_COLOURS[0], markersize=4)
    costs = [cost for _, cost in points]
    _logarithmic(axes, "y", min(costs) / 1.5, max(costs) * 1.5)
    return axes


@_chart
def sweep_per_element(sweep: Sweep) -> Axes | None:
    """Level means linear cost. A rule marks the first size past each cache."""
    rows = [
        (
            _clamped(size),
            *(_clamped(value / size) for value in (r.cycles.median, r.cycles.low, r.cycles.high)),
        )
        for size, r in _sized(sweep)
        if r.cycles
    ]
    if not rows:
        return None
    axes = _sweep_axes(sweep, "cycles per element")
    sizes, costs, lows, highs = zip(*rows, strict=True)
    axes.vlines(sizes, lows, highs, color=_COLOURS[0], linewidth=1)
    axes.plot(sizes, costs, "o-", color=_COLOURS[0], markersize=4, linewidth=1.2)
    for size in sorted({step.size for step in sweep.steps} & set(sizes))[:SERIES]:
        levels = ", ".join(f"L{step.level}" for step in sweep.steps[:SERIES] if step.size == size)
        axes.axvline(size, color=_INK, linewidth=1, linestyle=(0, (3, 2)))
        _note(axes, f"leaves {levels}", (size, 0), ("data", "axes fraction"), (3, 4), "left")
    axes.set_ylim(0, max(costs) * 1.25)
    return axes


def _axes(size: tuple[float, float], across: str, up: str) -> Axes:
    """Margins are fixed, since fitting them to the labels would double the time to draw."""
    width, height = size
    box = (0.8 / width, 0.45 / height, 1 - 1.0 / width, 1 - 0.55 / height)
    axes = Figure(figsize=size).add_axes(box, xlabel=across, ylabel=up)
    for axis, ticks in (axes.xaxis, round(width)), (axes.yaxis, 4):
        axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(FuncFormatter(_tick_label))
    axes.grid(axis="y", linewidth=0.6)
    return axes


def _sweep_axes(sweep: Sweep, up: str) -> Axes:
    axes = _axes(_HALF, "size", up)
    _logarithmic(axes, "x", _clamped(min(sweep.sizes)) / 1.3, _clamped(max(sweep.sizes)) * 1.3)
    return axes


def _logarithmic(axes: Axes, name: str, low: float, high: float) -> None:
    axes.set(**{f"{name}lim": (low, high)})
    axes.set(**{f"{name}scale": "log"})
    axis = getattr(axes, f"{name}axis")
    if high < 5 * low:
        axis.set_major_locator(MaxNLocator(4))
    else:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,), numticks=7))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(_tick_label))


def _tick_label(value: float, _: object = None) -> str:
    scale, suffix = next((pair for pair in _MULTIPLES if abs(value) >= pair[0]), (1, ""))
    if suffix == "k" and value % 100:
        return format_size(round(value, 1))
    return f"{value / scale:.6g}{suffix}"


def _note(axes: Axes, text: str, at: Point, units: tuple[str, str], offset: Point, align: str) -> None:
    axes.annotate(text, at, xycoords=units, xytext=offset, textcoords="offset points", ha=align)


def _scatter(axes: Axes, points: Sequence[Point], colour: str, most: int = _MAX_POINTS) -> None:
    if points:
        thinned = points[:: math.ceil(len(points) / most)]
        size = 2.6 if len(points) > 50 else 5
        axes.plot(*zip(*thinned, strict=True), "o", color=colour, markersize=size, markeredgewidth=0)


def _for_page(svg: str) -> str:
    svg = svg[svg.index("<svg") :]
    for stand_in, variable in zip(_STAND_INS, _VARIABLES, strict=True):
        svg = svg.replace(stand_in, f"var(--{variable})")
    # Group ids would repeat from chart to chart, and inline SVG needs no namespaces.
    svg = re.sub(r' xmlns(:\w+)?="[^"]*"|(?<=<g) id="[^"]*"|xlink:|\n *(?=<)', "", svg)
    return re.sub(r"(\.\d\d)\d+(?=[^<>]*>)", r"\1", svg)


def _unit(in_cycles: bool) -> str:
    return "cycles" if in_cycles else "nanoseconds"


def _values(result: Result, in_cycles: bool) -> Sequence[float | None]:
    return result.samples.cycles if in_cycles else [seconds * 1e9 for seconds in result.samples.seconds]


def _kept(result: Result, in_cycles: bool) -> list[float]:
    return [
        value
        for part in result.parts or [result]
        for value, keep in zip(_values(part, in_cycles), part.samples.kept, strict=True)
        if keep and value is not None
    ]


def _sized(sweep: Sweep) -> list[tuple[float, Result]]:
    return list(zip(sweep.sizes, sweep.results, strict=True))


def _end_to_end(results: Sequence[Result]) -> list[tuple[float, Result]]:
    """Each process's result, with the time at which it begins if none waited for another."""
    offset, placed = 0.0, []
    for part in (part for result in results for part in result.parts or [result]):
        placed.append((offset, part))
        offset += max(part.samples.start) + part.samples.ticks[-1] / part.machine.tick_hz
    return placed


def _clamped(value: float) -> float:
    return min(max(value, _SMALLEST), _LARGEST)


def _padded(low: float, high: float) -> tuple[float, float]:
    """Limits that leave a little room, also around a single value."""
    room = max((high - low) * 0.04, high * 0.002, _SMALLEST)
    return max(low - room, low * 0.8 if low > _SMALLEST else 0), high + room


def _edges(low: float, high: float, bins: int, in_logs: bool) -> list[float]:
    steps = (number / bins for number in range(bins + 1))
    return [low * (high / low) ** step if in_logs else low + (high - low) * step for step in steps]


def _shares(values: Sequence[float], edges: Sequence[float]) -> list[float]:
    counts = [0] * (len(edges) + 1)
    for value in values:
        counts[bisect_right(edges, value)] += 1
    return [count / len(values) for count in counts[1:-1]]
