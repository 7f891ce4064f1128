"""From rivals' results and paired observations to a Comparison."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from truecycles.results.records import Comparison, Result
from truecycles.stats.ratios import Block
from truecycles.stats.verdicts import Judgement, floor_seconds, judge
from truecycles.validity.interference import Cause, interference_warning
from truecycles.validity.samples import UNEVEN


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
    # Whether a rare cost leaves a ratio unsized is the estimator's to say.
    baseline, *candidates = (replace(r, warnings=[w for w in r.warnings if w != UNEVEN]) for r in results)
    causes = interference or [None] * len(results)
    changes, warned = [], [baseline]
    for candidate, blocks, own in zip(candidates, observed, causes[1:], strict=True):
        judgement = judge(blocks, margin, confidence, (floor_seconds(baseline), floor_seconds(candidate)))
        caveat = UNEVEN if judgement.uneven else None
        if cause := causes[0] or own:
            judgement, caveat = Judgement(None, "inconclusive"), interference_warning(cause)
        changes.append(judgement.change(baseline.name, candidate.name, pairs))
        new = caveat and caveat.code not in ignore
        warned.append(replace(candidate, warnings=[caveat, *candidate.warnings]) if new else candidate)
    return Comparison(results=warned, changes=changes, margin=float(margin))
