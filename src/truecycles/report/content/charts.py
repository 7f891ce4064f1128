"""What the charts of results and sweeps show."""

import math
from bisect import bisect_right
from collections.abc import Sequence

from truecycles.report.content.figures import by_mean, centre
from truecycles.report.document import COLOURS, Axis, Chart, Point, Series
from truecycles.results.records import Race, Result, Sweep
from truecycles.stats.intervals import quantile

_BINS = 60
_MAX_POINTS = 600
_SMALLEST, _LARGEST = 1e-12, 1e30


def overview(results: Sequence[Result], names: Sequence[str], *, in_turns: bool) -> list[Chart]:
    together = [distribution(results, "Distributions", names)] if in_turns and len(results) <= COLOURS else []
    return [*together, *_clock(results, in_turns=in_turns)]


def details(result: Result) -> list[Chart]:
    return [distribution([result], "Distribution"), _timeline(result)]


def distribution(results: Sequence[Result], title: str, legend: Sequence[str] = ()) -> Chart:
    """Each result's kept samples, to the 99th percentile, with a rule at the figure that tables lead with."""
    in_cycles, mean = all(result.cycles and _kept(result, True) for result in results), by_mean(*results)
    columns = [_kept(result, in_cycles) for result in results]
    centres = [_centre(result, in_cycles, mean) for result in results]
    across = _axis(_unit(in_cycles), [*centres, *map(min, columns), *(quantile(c, 0.99) for c in columns)])
    edges = _spaced(across)
    shares = [_shares(column, edges) for column in columns]
    top = max(map(max, shares)) * 1.05 or 1
    series = [
        Series("steps", list(zip(edges, own, strict=True)), colour) for colour, own in enumerate(shares)
    ]
    series += [Series("rule", [(at, 0), (at, top)], colour) for colour, at in enumerate(centres)]
    title += f", with the {'mean' if mean else 'median'} dashed"
    return Chart(title, across, Axis("% of samples", 0, top), series, legend)


def sweep(record: Sweep) -> list[Chart]:
    """Level cycles per element mean linear cost. A rule marks the first size past each cache."""
    rows = [
        (_clamped(size), r.cycles) for size, r in zip(record.sizes, record.results, strict=True) if r.cycles
    ]
    if not rows:
        return []
    sizes = _padded("size", [size for size, _ in rows])
    totals = [(size, _clamped(stat.median)) for size, stat in rows]
    line = [(size, _clamped(record.fixed + record.per_element * size)) for size in _spaced(sizes)]
    cycles = _padded("cycles", [total for _, total in totals])
    each = [(size, _clamped(total / size)) for size, total in totals]
    least, most = min(cost for _, cost in each), max(cost for _, cost in each)
    up = Axis("cycles per element", least / 1.5 if most > 10 * least else 0, most * 1.25)
    series = [Series("line", [(size, _clamped(end / size)) for end in (s.low, s.high)]) for size, s in rows]
    series += [Series("line", each), Series("dots", each)]
    series += _cache_rules([record], up)
    fit = [Series("line", line, 1), Series("dots", totals)]
    return [
        Chart("Median cycles by size", sizes, cycles, fit, ["measured", "fitted line"]),
        Chart("Median cycles per element, with 95% intervals", sizes, up, series),
        *_clock(record.results, in_turns=True),
    ]


def race(record: Race, names: Sequence[str]) -> list[Chart]:
    """Each pair of charts has the first target, and as many others as there are colours for."""
    sweeps, found = record.sweeps, []
    sizes = _padded("size", [_clamped(size) for size in sweeps[0].sizes])
    for start in range(1, len(sweeps), COLOURS - 1):
        shown = [0, *range(start, min(start + COLOURS - 1, len(sweeps)))]
        legend = [names[own] for own in shown]
        curves = [list(per_element(sweeps[own]).items()) for own in shown]
        up = _padded("cycles per element", [cost for curve in curves for _, cost in curve] or [1])
        series = [*_curves(curves), *_cache_rules(sweeps, up)]
        found.append(Chart("Median cycles per element", sizes, up, series, legend))
        curves, bars = [[(size, 1.0) for size in sweeps[0].sizes]], []
        for colour, own in enumerate(shown[1:], 1):
            changes = [(at.size, at.changes[own - 1]) for at in record.standings]
            curves.append([(size, c.ratio) for size, c in changes if c.ratio])
            bars += [
                Series("line", [(n, c.low), (n, c.high)], colour) for n, c in changes if c.low and c.high
            ]
        up = _padded("time over the first's", [_clamped(ratio) for curve in curves for _, ratio in curve])
        bars += [Series("rule", [(c.size, up.low), (c.size, up.high)], None) for c in record.crossovers]
        title = "Ratios, with 95% intervals" + " and crossovers dashed" * bool(record.crossovers)
        found.append(Chart(title, sizes, up, [*_curves(curves), *bars], legend))
    return found


def per_element(record: Sweep) -> dict[float, float]:
    """Median cycles, by size."""
    rows = zip(record.sizes, record.results, strict=True)
    return {size: _clamped(r.cycles.median / size) for size, r in rows if r.cycles and r.cycles.median}


def cache_ends(sweeps: Sequence[Sweep]) -> dict[int, float]:
    """By level, the first size at which any target's input outgrows the cache."""
    ends: dict[int, float] = {}
    for level, size in sorted((step.level, step.size) for each in sweeps for step in each.steps):
        ends.setdefault(level, size)
    return ends


def _curves(curves: Sequence[Sequence[Point]]) -> list[Series]:
    lines = [Series("line", points, colour) for colour, points in enumerate(curves)]
    return lines + [line._replace(shape="dots") for line in lines]


def _cache_rules(sweeps: Sequence[Sweep], up: Axis) -> list[Series]:
    steps = [(size, level) for level, size in cache_ends(sweeps).items()][:COLOURS]
    levels = {size: ", ".join(f"L{level}" for at, level in steps if at == size) for size, _ in steps}
    return [
        Series("rule", [(at, up.low), (at, up.high)], None, f"leaves {own}") for at, own in levels.items()
    ]


def _padded(label: str, values: Sequence[float]) -> Axis:
    return _axis(label, [value * factor for value in values for factor in (0.8, 1.2)])


def _timeline(result: Result) -> Chart:
    in_cycles = bool(_kept(result, True))
    points: dict[bool, list[Point]] = {False: [], True: []}
    for offset, part in _end_to_end([result]):
        for start, value, kept in zip(
            part.samples.start, _values(part, in_cycles), part.samples.kept, strict=True
        ):
            if value is not None:
                points[kept].append((offset + start, value))
    values = [value for _, value in points[True]]
    return Chart(
        "Samples over time; the median leaves grey ones out",
        _elapsed(points[False] + points[True]),
        _axis(
            _unit(in_cycles),
            [min(values), quantile(values, 0.99), _centre(result, in_cycles, by_mean(result))],
        ),
        [_dots(points[False], None), _dots(points[True], 0)],
    )


def _clock(results: Sequence[Result], *, in_turns: bool) -> list[Chart]:
    """The core clock beside each sample, if it is known. Results that took turns share one time axis."""
    runs = [_end_to_end([result]) for result in results] if in_turns else [_end_to_end(results)]
    points = sorted(
        (offset + start, hz / 1e9)
        for run in runs
        for offset, part in run
        for start, hz in zip(part.samples.start, part.samples.hz, strict=True)
        if hz and hz >= 1
    )
    if not points:
        return []
    across, series = _elapsed(points), [_dots(points, 0)]
    low, high = (quantile([rate for _, rate in points], share) for share in (0.01, 0.99))
    if low / 2 < (ticks := results[0].machine.tick_hz / 1e9) < high * 2:
        series.append(Series("rule", [(across.low, ticks), (across.high, ticks)], None, "timer's tick rate"))
        low, high = min(low, ticks), max(high, ticks)
    return [Chart("Core clock over time", across, _axis("GHz", [low * 0.97, high * 1.03]), series)]


def _dots(points: Sequence[Point], colour: int | None) -> Series:
    return Series("dots", points[:: math.ceil(len(points) / _MAX_POINTS) or 1], colour)


def _elapsed(points: Sequence[Point]) -> Axis:
    last = _clamped(max(start for start, _ in points))
    return Axis("seconds of measuring", -0.02 * last, 1.02 * last)


def _axis(label: str, values: Sequence[float]) -> Axis:
    """With a little room, also around a single value."""
    low, high = min(values), max(values)
    room = max((high - low) * 0.04, high * 0.002, _SMALLEST)
    return Axis(label, max(low - room, low * 0.8 if low > _SMALLEST else 0), high + room)


def _spaced(axis: Axis) -> list[float]:
    _, low, high = axis
    steps = (number / _BINS for number in range(_BINS + 1))
    return [low * (high / low) ** step if axis.logarithmic else low + (high - low) * step for step in steps]


def _shares(values: Sequence[float], edges: Sequence[float]) -> list[float]:
    """The percentage from each edge to the next, and 0 at the last."""
    counts = [0] * (len(edges) + 1)
    for value in values:
        counts[bisect_right(edges, value)] += 1
    return [100 * count / len(values) for count in counts[1:-1]] + [0]


def _unit(in_cycles: bool) -> str:
    return "cycles" if in_cycles else "nanoseconds"


def _centre(result: Result, in_cycles: bool, mean: bool) -> float:
    return centre(result.cycles, mean) if result.cycles and in_cycles else centre(result.seconds, mean) * 1e9


def _values(result: Result, in_cycles: bool) -> Sequence[float | None]:
    return result.samples.cycles if in_cycles else [seconds * 1e9 for seconds in result.samples.seconds]


def _kept(result: Result, in_cycles: bool) -> list[float]:
    return [
        value
        for part in result.parts or [result]
        for value, keep in zip(_values(part, in_cycles), part.samples.kept, strict=True)
        if keep and value is not None
    ]


def _end_to_end(results: Sequence[Result]) -> list[tuple[float, Result]]:
    """Each process's result, with the time at which it begins if none waited for another."""
    offset, placed = 0.0, []
    for part in (part for result in results for part in result.parts or [result]):
        placed.append((offset, part))
        offset += max(part.samples.start) + part.samples.ticks[-1] / part.machine.tick_hz
    return placed


def _clamped(value: float) -> float:
    return min(max(value, _SMALLEST), _LARGEST)
