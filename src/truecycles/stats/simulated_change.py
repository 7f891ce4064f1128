"""The verdict on a change in simulated instructions."""

import math
from collections import Counter

from msgspec.structs import replace

from truecycles.results.records import Comparison, Result
from truecycles.results.simulation import PARTIAL, SimulatedChange
from truecycles.stats.decision import verdict
from truecycles.stats.memory_change import WORDS
from truecycles.stats.ratios import bounded_exp

REPEATABILITY = 0.0005
"""What the layout of the heap may do to the counts of identical code."""

_LISTED = 10


def with_simulated_changes(comparison: Comparison) -> Comparison:
    first, *later = comparison.results
    changes = [
        replace(change, simulated=simulated_change(first, own, comparison.margin))
        for change, own in zip(comparison.changes, later, strict=True)
    ]
    return replace(comparison, changes=changes)


def simulated_change(before: Result, after: Result, margin: float) -> SimulatedChange | None:
    """None unless both have counts."""
    old, new = ((result.simulated or {}).get("instructions") for result in (before, after))
    if old is None or new is None or not (before.simulation and after.simulation):
        return None
    errors = before.simulation.error or 0, after.simulation.error or 0
    least = 0.5 / before.settings.per  # less than one instruction in a call is none
    ratio = low = high = None
    if min(old, new) > least:
        half = math.hypot(errors[0] / old, errors[1] / new, REPEATABILITY)
        ratio, low, high = (bounded_exp(math.log(new / old) + side * half) for side in (0, -1, 1))
        found = WORDS.get(verdict(ratio, low, high, margin), "inconclusive")
    elif max(old, new) <= least:
        found = "same"
    else:
        found = "inconclusive" if abs(new - old) <= sum(errors) else "more" if new > old else "less"
    partial = any(warning.code == PARTIAL for warning in before.warnings + after.warnings)
    lucky = abs(new - old) <= max(before.simulation.grain, after.simulation.grain)
    if before.settings.per != after.settings.per or (partial if found == "same" else lucky):
        found = "inconclusive"
    moved = Counter[tuple[str, str]]()
    if before.simulation.functions and after.simulation.functions:
        moved.update({(f.name, f.library): f.instructions for f in after.simulation.functions})
        moved.subtract({(f.name, f.library): f.instructions for f in before.simulation.functions})
    largest = sorted(moved.items(), key=lambda item: -abs(item[1]))[:_LISTED]
    functions = [
        (*function, float(change)) for function, change in largest if abs(change) > REPEATABILITY * old
    ]
    return SimulatedChange(
        before=old, after=new, ratio=ratio, low=low, high=high, verdict=found, functions=functions
    )
