"""From rivals' results and paired observations to a Comparison."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from truecycles.results.records import Comparison, Result
from truecycles.stats.figures import at_ratio, ratio_with_allowance
from truecycles.stats.ratios import Block
from truecycles.stats.verdicts import Judgement, floor_seconds, judge, verdict
from truecycles.validity.interference import Cause, interference_warning


def compared(
    results: Sequence[Result],
    observed: Sequence[Sequence[Block]],
    margin: float,
    *,
    pairs: int,
    confidence: float = 0.95,
    interference: Sequence[Cause | None] = (),
    ignore: Collection[str] = (),
) -> Comparison:
    """`observed` has each candidate's blocks, and `interference` what changed each target's cost."""
    baseline, *candidates = results
    causes = interference or [None] * len(results)
    changes, fitted = [], [baseline]
    for candidate, blocks, own in zip(candidates, observed, causes[1:], strict=True):
        ratio, found = judge(blocks, margin, confidence, (floor_seconds(baseline), floor_seconds(candidate)))
        warnings = candidate.warnings
        if cause := causes[0] or own:
            ratio, found = None, "inconclusive"
            warnings = [interference_warning(cause)] * ("interference" not in ignore) + warnings
        elif ratio and len(blocks) > 1:
            ratio = ratio_with_allowance(ratio, (baseline, candidate))
            found = verdict(ratio.value, ratio.low, ratio.high, margin)
        changes.append(Judgement(ratio, found).change(baseline.name, candidate.name, pairs))
        fitted.append(at_ratio(baseline, replace(candidate, warnings=warnings), ratio and ratio.value))
    return Comparison(results=fitted, changes=changes, margin=float(margin))
