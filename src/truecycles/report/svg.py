"""Draws a chart as inline SVG, in the page's colours. It needs the `report` extra."""

import io
import re

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from truecycles.report.document import COLOURS, Chart, Series
from truecycles.units import format_size

# Stand-ins for the page's CSS variables, which follow the reader's light or dark theme.
_INK, _GRID, _FAINT, *_SERIES = _STAND_INS = [f"#0101{number:02x}" for number in range(3 + COLOURS)]
_VARIABLES = ["muted", "line", "faint", *(f"series{number}" for number in range(COLOURS))]
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "truecycles",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], _INK),
    **dict.fromkeys(["axes.edgecolor", "grid.color", "xtick.color", "ytick.color"], _GRID),
}
_INCHES = (5.2, 2.1)
_BOX = (0.17, 0.22, 0.78, 0.73)
"""Margins are fixed, since fitting them to the labels would double the time to draw."""
_MULTIPLES = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")]


def draw(chart: Chart) -> str:
    """In our own style, whatever the user's matplotlibrc says."""
    output = io.StringIO()
    with matplotlib.style.context(["default", _STYLE]):
        figure = Figure(figsize=_INCHES)
        axes = figure.add_axes(_BOX)
        axes.grid(axis="y", linewidth=0.6)
        for name, axis in ("x", chart.across), ("y", chart.up):
            axes.set(**{f"{name}label": axis.label, f"{name}lim": (axis.low, axis.high)})
            ruler = getattr(axes, f"{name}axis")
            if axis.logarithmic:
                axes.set(**{f"{name}scale": "log"})
                ruler.set_major_locator(
                    LogLocator(subs=(1, 2, 5) if axis.high < 100 * axis.low else (1,), numticks=7)
                )
            else:
                ruler.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
            ruler.set_minor_locator(NullLocator())
            ruler.set_major_formatter(FuncFormatter(_tick_label))
        for series in chart.series:
            if series.points:
                _plot(axes, series)
        blank = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(output, format="svg", transparent=True, metadata=blank)
    return _for_page(output.getvalue())


def _plot(axes: Axes, series: Series) -> None:
    across, up = zip(*series.points, strict=True)
    grey = _INK if series.shape == "rule" else _FAINT
    colour = grey if series.colour is None else _SERIES[series.colour]
    if series.shape == "dots":
        axes.plot(across, up, "o", color=colour, markersize=2.6 if len(up) > 50 else 4.5, markeredgewidth=0)
    elif series.shape == "steps":
        axes.stairs(up[:-1], across, fill=True, color=colour, alpha=0.6)
    else:
        axes.plot(across, up, color=colour, linewidth=1.1, linestyle="--" if series.shape == "rule" else "-")
    if series.label:
        angle = 90 if across[0] == across[-1] else 0
        axes.annotate(series.label, series.points[0], (3, 4), textcoords="offset points", rotation=angle)


def _tick_label(value: float, _: object = None) -> str:
    scale, suffix = next((pair for pair in _MULTIPLES if abs(value) >= pair[0]), (1, ""))
    if suffix == "k" and value % 100:
        return format_size(round(value, 1))
    return f"{value / scale:.6g}{suffix}"


def _for_page(svg: str) -> str:
    svg = svg[svg.index("<svg") :]
    for stand_in, variable in zip(_STAND_INS, _VARIABLES, strict=True):
        svg = svg.replace(stand_in, f"var(--{variable})")
    # Group ids would repeat from chart to chart, and inline SVG needs no namespaces.
    svg = re.sub(r' xmlns(:\w+)?="[^"]*"|(?<=<g) id="[^"]*"|xlink:|\n *(?=<)', "", svg)
    return re.sub(r"(\.\d\d)\d+(?=[^<>]*>)", r"\1", svg)
