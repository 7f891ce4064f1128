"""The line through a sweep's results."""

import math
from collections.abc import Collection, Mapping, Sequence
from statistics import linear_regression

from truecycles.errors import InputError
from truecycles.results.records import CacheStep, Caveat, Result, Stat, Sweep
from truecycles.stats.intervals import Estimate, student_t
from truecycles.units import format_count

_LINEAR_WITHIN = 0.15
"""How far a size's whole interval may lie from the line."""


def fit_sweep(
    name: str,
    sizes: Sequence[float],
    results: list[Result],
    footprints: Sequence[int],
    caches: Mapping[int, int],
    ignore: Collection[str] = (),
) -> Sweep:
    """`footprints` are the inputs' bytes, and `caches` the bytes of each data cache level."""
    costs = [result.cycles for result in results if result.cycles]
    if len(costs) < len(results):
        raise InputError(f"a sweep needs cycles: {results[0].reasons.get('cycles')}")
    slope, fixed = fit_line(sizes, costs)
    exponent = _exponent(sizes, costs)
    misses = [_miss(fixed.value + slope.value * size, cost) for size, cost in zip(sizes, costs, strict=True)]
    linear = max(misses) <= _LINEAR_WITHIN
    each = [cost.median / size for size, cost in zip(sizes, costs, strict=True)]
    steps = [
        CacheStep(level=level, cache_bytes=capacity, size=sizes[i], before=each[i - 1], after=each[i])
        for level, capacity in sorted(caches.items())
        for i in range(1, len(sizes))
        if footprints[i - 1] <= capacity < footprints[i]
    ]
    warnings = list({w.code: w for result in reversed(results) for w in result.warnings}.values())
    if not linear and "not-linear" not in ignore:
        warnings.insert(0, _not_linear(each, exponent))
    return Sweep(
        name=name,
        sizes=list(sizes),
        results=results,
        per_element=slope.value,
        per_element_low=slope.low,
        per_element_high=slope.high,
        fixed=fixed.value,
        fixed_low=fixed.low,
        fixed_high=fixed.high,
        linear=linear,
        exponent=exponent,
        steps=steps,
        warnings=warnings,
    )


def fit_line(sizes: Sequence[float], costs: Sequence[Stat]) -> tuple[Estimate, Estimate]:
    """Slope and intercept by least squares on relative error, so that the largest size doesn't decide alone.

    Each interval joins the scatter about the line with the sizes' own intervals. Those are added
    outright: the sizes were measured together, so their errors may all lean one way.
    """
    ys = [cost.median for cost in costs]
    weights = [1 / max(y, max(ys) * 1e-7, 1e-9) ** 2 for y in ys]
    total = math.fsum(weights)
    centre = math.fsum(w * x for w, x in zip(weights, sizes, strict=True)) / total
    spread = math.fsum(w * (x - centre) ** 2 for w, x in zip(weights, sizes, strict=True))
    # Both coefficients are weighted sums of the costs.
    for_slope = [w * (x - centre) / spread for w, x in zip(weights, sizes, strict=True)]
    for_fixed = [w / total - centre * c for w, c in zip(weights, for_slope, strict=True)]
    slope, fixed = (math.fsum(c * y for c, y in zip(row, ys, strict=True)) for row in (for_slope, for_fixed))
    degrees = len(sizes) - 2
    squares = math.fsum(w * (y - fixed - slope * x) ** 2 for w, x, y in zip(weights, sizes, ys, strict=True))
    scatter = student_t(0.95, degrees) * math.sqrt(squares / degrees) if degrees else 0.0

    def estimate(value: float, row: list[float]) -> Estimate:
        from_scatter = scatter * math.sqrt(math.fsum(c * c / w for c, w in zip(row, weights, strict=True)))
        from_costs = math.fsum(
            abs(c) * (cost.high - cost.low) / 2 for c, cost in zip(row, costs, strict=True)
        )
        half = math.hypot(from_scatter, from_costs)
        return Estimate(value, value - half, value + half)

    return estimate(slope, for_slope), estimate(fixed, for_fixed)


def _miss(predicted: float, cost: Stat) -> float:
    return max(cost.low - predicted, predicted - cost.high, 0) / max(cost.median, 1e-9)


def _exponent(sizes: Sequence[float], costs: Sequence[Stat]) -> float:
    start = min(len(sizes) // 2, len(sizes) - 2)
    logs = [math.log(max(cost.median, 1e-9)) for cost in costs[start:]]
    return linear_regression([math.log(size) for size in sizes[start:]], logs).slope


def _not_linear(each: Sequence[float], exponent: float) -> Caveat:
    return Caveat(
        "not-linear",
        f"The cost is not linear in size: it goes from {format_count(each[0])} to {format_count(each[-1])} "
        f"cycles per element, and grows as size to the power {exponent:.2f} over the larger sizes.",
        "Read each size's own figure, or sweep a narrower range.",
    )
