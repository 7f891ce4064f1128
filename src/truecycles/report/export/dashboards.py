"""The custom formats of github-action-benchmark and Bencher, which can carry cycles.

They raise alarms on their one value, so that is the figure that verdicts are about.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from truecycles.report.content.conditions import conditions_text
from truecycles.report.content.figures import bounds, centre
from truecycles.results.records import Result, Stat
from truecycles.text import printable
from truecycles.units import format_count


class _Measure(NamedTuple):
    name: str
    """Counted and estimated cycles have different names, so that they never join in one series."""
    unit: str
    value: float
    low: float
    high: float


def github(results: dict[str, Result]) -> list[dict[str, Any]]:
    """For the tool `customSmallerIsBetter`."""
    return [
        {
            "name": f"{name} ({measure.name})",
            "unit": measure.unit,
            "value": measure.value,
            "range": f"{format_count(measure.low)} to {format_count(measure.high)}",
            "extra": "\n".join(map(printable, conditions_text([result]))),
        }
        for name, result in results.items()
        for measure in _measures(result)
    ]


def bencher(results: dict[str, Result]) -> dict[str, Any]:
    return {
        name: {
            "latency" if measure.name == "time" else measure.name.replace(" ", "-"): {
                "value": measure.value,
                "lower_value": measure.low,
                "upper_value": measure.high,
            }
            for measure in _measures(result)
        }
        for name, result in results.items()
    }


def _measures(result: Result) -> Iterator[_Measure]:
    quantities: list[tuple[str, str, Stat | None, float]] = [
        (f"{result.cycle_source} cycles", "cycles", result.cycles, 1),
        ("time", "ns", result.seconds, 1e9),
        ("peak memory", "bytes", result.peak_memory, 1),
        *((event, "events", stat, 1) for event, stat in result.events.items() if event != "cycles"),
    ]
    for name, unit, stat, scale in quantities:
        if stat:
            mean = stat.mean_low is not None
            figures = (centre(stat, mean), *bounds(stat, mean))
            yield _Measure(name, unit, *((figure or 0) * scale for figure in figures))
    for name, value in (result.simulated or {}).items():
        error = (result.simulation.error or 0) if result.simulation and name == "instructions" else 0
        yield _Measure(f"simulated {name}", name, value, max(value - error, 0), value + error)
    if memory := result.memory:
        peaks = [memory.peak, *memory.peaks]
        yield _Measure("peak memory", "bytes", memory.peak, min(peaks), max(peaks))
    if memory and memory.retained is not None and memory.allocations is not None:
        yield _Measure("retained memory", "bytes", *[memory.retained] * 3)
        yield _Measure("allocations", "allocations", *[memory.allocations] * 3)
