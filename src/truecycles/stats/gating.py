"""The gate's verdicts, from pairs of processes. Each pair is one observation."""

from collections.abc import Iterable, Sequence
from statistics import fmean, median

from msgspec.structs import replace

from truecycles.results.findings import Cost, Finding, GateVerdict
from truecycles.results.provenance import source_text
from truecycles.results.records import Caveat, Machine, Result, Stat
from truecycles.stats.intervals import Estimate
from truecycles.stats.ratios import MOST_HIDDEN, UNSIZED, Block
from truecycles.stats.verdicts import floor_seconds, judge

LOOKS = (6, 10, 15, 25, 50)
"""The numbers of pairs at which a benchmark may stop early."""
FEWEST_PAIRS = LOOKS[0]
MOST_PAIRS = 400

_ERROR = 0.05
"""The chance that any interval in a run misses: half for the early looks together, half for the last."""


class Evidence:
    """What the pairs have shown of one benchmark so far."""

    def __init__(self, name: str, threshold: float, uneven: Caveat) -> None:
        """`uneven` is the warning for a rare cost that could not be sized."""
        self.name, self.threshold = name, threshold
        self.pairs: list[tuple[Result, Result]] = []
        self._blocks: list[Block] = []
        self._floors: list[tuple[float, float]] = []
        self._uneven = uneven

    def add(self, before: Result, after: Result, block: Block) -> None:
        self.pairs.append((before, after))
        self._blocks.append(block.per_call())
        self._floors.append((floor_seconds(before), floor_seconds(after)))
        if after.test and after.test.threshold is not None:
            self.threshold = after.test.threshold

    def early_finding(self, benchmarks: int) -> Finding | None:
        """One that more pairs would not overturn: its whole interval is on one side of the threshold."""
        if len(self.pairs) not in LOOKS:
            return None
        finding = self._find(_ERROR / 2 / len(LOOKS) / benchmarks)
        clear = finding.low is None or finding.verdict == "pass" or finding.low > 1 + self.threshold
        return finding if clear and self._uneven not in finding.warnings else None

    def last_finding(self, benchmarks: int) -> Finding:
        return self._find(_ERROR / 2 / benchmarks)

    def _find(self, error: float) -> Finding:
        befores, afters = zip(*self.pairs, strict=True)
        floors = [median(side) for side in zip(*self._floors, strict=True)]
        ratio, near_floor, uneven = judge(
            self._blocks, max(self.threshold, MOST_HIDDEN / 2), 1 - error, floors
        )
        finding = Finding(
            name=self.name,
            verdict="inconclusive",
            threshold=self.threshold,
            pairs=len(self.pairs),
            before=_cost(befores),
            after=_cost(afters),
            warnings=_usual_warnings(afters),
        )
        if not ratio:
            # It may have been too small for a ratio before, and clearly not be now.
            problem = "It costs too little to be told from the harness's loop, so it has no ratio."
            return replace(
                finding, verdict="regression" if near_floor == "slower" else "inconclusive", problem=problem
            )
        verdict = gate_verdict(Estimate(*ratio[:3]), self.threshold)
        if uneven and (verdict == "inconclusive" or ratio.error > UNSIZED):
            verdict, finding = "inconclusive", replace(finding, warnings=[self._uneven, *finding.warnings])
        value, low, high, typical = ratio[:4]
        return replace(
            finding,
            verdict=verdict,
            ratio=value,
            low=low,
            high=high,
            typical_ratio=typical,
            resolution=high / value - 1,
        )


def gate_verdict(ratio: Estimate, threshold: float) -> GateVerdict:
    if ratio.low > 1 and ratio.value > 1 + threshold:
        return "regression"
    return "pass" if ratio.high < 1 + threshold else "inconclusive"


def conditions(evidence: Sequence[Evidence]) -> tuple[str | None, Machine | None]:
    results = [after for each in evidence for _, after in each.pairs]
    return (source_text(results), results[0].machine) if results else (None, None)


def _cost(results: Sequence[Result]) -> Cost:
    def mean(stats: Iterable[Stat | None]) -> float | None:
        return fmean(means) if (means := [stat.mean for stat in stats if stat]) else None

    seconds = fmean(result.seconds.mean for result in results)
    shared = [result.shared_core for result in results if result.shared_core is not None]
    settings = results[0].settings
    return Cost(
        mean(r.cycles for r in results),
        seconds,
        mean(r.all_cycles for r in results),
        settings.per,
        settings.gc,
        2 * sum(shared) > len(shared) if shared else None,
    )


def _usual_warnings(results: Sequence[Result]) -> list[Caveat]:
    """Those that most processes gave, but for doubts about a spread, which here comes from the pairs."""
    given = [
        warning
        for result in results
        for warning in result.warnings
        if warning.code not in ("few-samples", "uneven")
    ]
    codes = [warning.code for warning in given]
    return list({w.code: w for w in given if codes.count(w.code) > len(results) / 2}.values())
