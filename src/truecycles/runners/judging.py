"""From rivals' results and trials to a Comparison."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from truecycles.results.records import Comparison, Result
from truecycles.stats.decision import Judgement, judge, verdict
from truecycles.stats.figures import at_ratio, ratio_with_allowance
from truecycles.stats.floors import floor_seconds
from truecycles.trials.local import Sampled
from truecycles.trials.tallies import load_warning
from truecycles.validity.interference import Cause, interference_warning


def compared(
    results: Sequence[Result],
    sampled: Sampled,
    margin: float,
    *,
    pairs: int,
    sides: Sequence[int] = (),
    interference: Sequence[Cause | None] = (),
    ignore: Collection[str] = (),
) -> Comparison:
    """Judge each later result against the first.

    `sides` has their places in the trials, if they are not all, and `interference` what changed their costs.
    """
    baseline, *candidates = results
    first, *others = sides or range(len(results))
    causes = interference or [None] * len(results)
    changes, fitted = [], [baseline]
    for candidate, side, own in zip(candidates, others, causes[1:], strict=True):
        observed, floors = (
            sampled.observations(side, first),
            (floor_seconds(baseline), floor_seconds(candidate)),
        )
        ratio, found = judge(observed, margin, sampled.chance, floors)
        warning = load_warning(sampled.pairing.trials, side, first)
        if cause := causes[0] or own:
            ratio, found, warning = None, "inconclusive", interference_warning(cause)
        elif ratio and len(observed) > 1:
            ratio = ratio_with_allowance(ratio, (baseline, candidate))
            found = verdict(ratio.value, ratio.low, ratio.high, margin)
        changes.append(Judgement(ratio, found).change(baseline.name, candidate.name, pairs))
        warnings = candidate.warnings
        if warning and warning.code not in ignore:
            warnings = [warning, *(each for each in warnings if each.code != warning.code)]
        fitted.append(at_ratio(baseline, replace(candidate, warnings=warnings), ratio and ratio.value))
    return Comparison(results=fitted, changes=changes, margin=float(margin))
