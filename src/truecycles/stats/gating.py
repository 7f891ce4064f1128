"""The parts of a gate's finding that don't depend on how it was measured: first calls, counts and costs."""

from collections.abc import Sequence
from statistics import median

from msgspec.structs import replace

from truecycles.results.findings import Cost, Finding, FirstCalls, GateVerdict
from truecycles.results.provenance import unit_of
from truecycles.results.records import Result
from truecycles.results.simulation import PARTIAL
from truecycles.stats.decision import Company, Rule, decide, gate_verdict
from truecycles.stats.ratios import Observation

_FIRST_CALL_SECONDS = 100e-6
"""A first call is cold, and timed only once. A change counts from this time, or from a doubling."""


def judge_first_calls(
    observed: Sequence[Observation], threshold: float, rule: Rule, benchmarks: int
) -> FirstCalls | None:
    """Judge the first call of each pair's processes, or return None if there are too few."""
    if len(observed) < 2 or not (ratio := decide(observed, threshold, rule, Company(benchmarks)).ratio):
        return None
    before, after = median(each.before for each in observed), median(each.after for each in observed)
    found: GateVerdict = "pass"
    if (after - before > _FIRST_CALL_SECONDS or after > 2 * before) and ratio.value > 1 + threshold:
        found = "regression" if len(observed) >= rule.fewest and ratio.low > 1 + threshold else "inconclusive"
    value, low, high = ratio[:3]
    return FirstCalls(verdict=found, ratio=value, low=low, high=high, before=before, after=after)


def has_grown(observed: Sequence[Observation]) -> bool:
    """Tell whether the candidate's call took longer in nearly every pair."""
    return sum(each.after <= each.before for each in observed) <= len(observed) // 6


def by_instructions(finding: Finding, counted: Sequence[Result]) -> Finding:
    """Make its simulated change the verdict. Counts that leave much of the work out clear nothing."""
    change, threshold = finding.simulated, finding.threshold or 0
    assert change
    if change.ratio and change.low and change.high:
        found, improved = gate_verdict(change.ratio, change.low, change.high, threshold)
        finding = with_ratio(finding, change.ratio, change.low, change.high)
        finding = replace(finding, verdict=found, improved=improved)
    else:
        verdicts: dict[str, GateVerdict] = {"more": "regression", "less": "pass", "same": "pass"}
        finding = replace(finding, verdict=verdicts.get(change.verdict, "inconclusive"))
    partial = [warning for result in counted for warning in result.warnings if warning.code == PARTIAL]
    if finding.verdict == "pass" and partial:
        return replace(
            finding, verdict="inconclusive", improved=False, warnings=[partial[0], *finding.warnings]
        )
    return finding


def cost_of(result: Result) -> Cost:
    """Return the figures of a result that a finding shows."""
    return Cost(
        result.cycles.mean if result.cycles else None,
        result.seconds.mean,
        result.all_cycles.mean if result.all_cycles else None,
        result.settings.per,
        result.settings.gc if unit_of(result) == "call" else None,
        result.shared_core,
        unit_of(result),
    )


def with_ratio(finding: Finding, value: float, low: float, high: float) -> Finding:
    """Give a finding its ratio and interval."""
    return replace(finding, ratio=value, low=low, high=high, resolution=high / value - 1)
