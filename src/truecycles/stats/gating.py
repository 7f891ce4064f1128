"""The gate's verdicts, from pairs of processes. Each pair is one observation."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean, median

from msgspec.structs import replace

from truecycles.results.findings import Cost, Finding, FirstCalls, GateVerdict
from truecycles.results.provenance import is_compiled_block
from truecycles.results.records import Caveat, Change, Comparison, Result, Stat
from truecycles.stats.intervals import Estimate
from truecycles.stats.pooling import pool_results
from truecycles.stats.ratios import MOST_HIDDEN, UNSIZED, Block, estimate_ratio
from truecycles.stats.verdicts import floor_seconds, judge, verdict

LOOKS = (6, 10, 13, 17, 22, 30, 45, 70, 120)
"""The numbers of pairs at which a benchmark may stop early."""
FEWEST_PAIRS = LOOKS[0]
MOST_PAIRS = 400

_ERROR = 0.05
"""The chance of any false alarm in a run: half for the early looks together, half for the last."""
_SHARING_A_PASS = 5
"""Each benchmark adds to the chance of a false alarm, but a job passes only if all do. So a pass need be no
surer in a large suite than among this many."""
_WORK_DONE_ONCE = {"first-call", "mutated-input"}
_FIRST_CALL_SECONDS = 100e-6
_FIRST_CALL_FACTOR = 2
"""A first call is cold, and is timed once in a process. A change counts from that time or this factor."""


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

    def take_over(self, earlier: "Evidence") -> None:
        """Count its pairs too."""
        for pair, observed in zip(earlier.pairs, earlier._blocks, strict=True):
            self.add(*pair, observed)

    def early_finding(self, benchmarks: int) -> Finding | None:
        """One that more pairs would not overturn: its whole interval is on one side of the threshold."""
        if len(self.pairs) not in LOOKS:
            return None
        finding = self._find_among(benchmarks, _ERROR / 2 / len(LOOKS), last=False)
        first, low = finding.first_call, finding.decisive.low
        if first and first.verdict == "inconclusive" and finding.verdict != "regression":
            return None
        clear = low is None or finding.verdict == "pass" or low > 1 + self.threshold
        return finding if clear and self._uneven not in finding.warnings else None

    def last_finding(self, benchmarks: int) -> Finding:
        return self._find_among(benchmarks, _ERROR / 2, last=True)

    def _find_among(self, benchmarks: int, error: float, *, last: bool) -> Finding:
        finding = self.find(error / benchmarks)
        if finding.verdict == "inconclusive" and benchmarks > _SHARING_A_PASS:
            narrower = self.find(error / _SHARING_A_PASS)
            # What looks like an improvement goes on, to be proved.
            if narrower.verdict == "pass" and (last or not narrower.improved):
                return replace(narrower, improved=False)
        return finding

    def find(self, error: float) -> Finding:
        """With intervals that miss by that chance."""
        codes = {w.code for side in zip(*self.pairs, strict=True) for w in _usual_warnings(side)}
        finding, first = (
            self._later_calls(error),
            self.first_calls(error) if codes & _WORK_DONE_ONCE else None,
        )
        if first and first.verdict != "pass" and finding.verdict != "regression":
            finding = replace(finding, verdict=first.verdict, improved=False)
        return replace(finding, first_call=first)

    def comparison(self, finding: Finding) -> Comparison:
        """The pairs as a record, in which the candidate keeps the benchmark's name."""
        before, after = map(pool_results, zip(*self.pairs, strict=True))
        ratio, low, high = finding.ratio, finding.low, finding.high
        change = Change(
            baseline="baseline",
            candidate=after.name,
            ratio=ratio,
            low=low,
            high=high,
            typical_ratio=finding.typical_ratio,
            verdict=verdict(ratio, low, high, self.threshold) if ratio and low and high else "inconclusive",
            pairs=finding.pairs,
        )
        results = [replace(before, name="baseline"), replace(after, warnings=finding.warnings)]
        return Comparison(results=results, changes=[change], margin=self.threshold)

    def first_calls(self, error: float) -> FirstCalls | None:
        times = [(old.first_call or 0, new.first_call or 0) for old, new in self.pairs]
        if min(map(min, times)) <= 0:
            return None
        blocks = [Block(old, 1, new, 1, math.log(new / old)) for old, new in times]
        strict, loose = (estimate_ratio(blocks, 1 - each, self.threshold) for each in (error, _ERROR))
        assert strict
        assert loose
        before, after = map(median, zip(*times, strict=True))
        counts = after - before > _FIRST_CALL_SECONDS or after > _FIRST_CALL_FACTOR * before
        found: GateVerdict = "inconclusive"
        if counts and strict.low > 1 + self.threshold:
            found = "regression"
        elif loose.high < _FIRST_CALL_FACTOR and not (counts and loose.low > 1 + self.threshold):
            found = "pass"
        value, low, high = strict[:3]
        return FirstCalls(verdict=found, ratio=value, low=low, high=high, before=before, after=after)

    def _later_calls(self, error: float) -> Finding:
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
            before=cost_of(befores),
            after=cost_of(afters),
            warnings=_usual_warnings(afters),
        )
        if not ratio:
            # It may have been too small for a ratio before, and clearly not be now.
            problem = "It costs too little to be told from the harness's loop, so it has no ratio."
            if near_floor == "faster":
                return replace(finding, verdict="pass", improved=True, problem=problem)
            return replace(
                finding, verdict="regression" if near_floor == "slower" else "inconclusive", problem=problem
            )
        found = gate_verdict(Estimate(*ratio[:3]), self.threshold)
        if uneven and (found == "inconclusive" or ratio.error > UNSIZED):
            found, finding = "inconclusive", replace(finding, warnings=[self._uneven, *finding.warnings])
        value, low, high, typical = ratio[:4]
        return replace(
            finding,
            verdict=found,
            improved=found == "pass" and verdict(value, low, high, self.threshold) == "faster",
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


def cost_of(results: Sequence[Result]) -> Cost:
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
        None if is_compiled_block(results[0]) else settings.gc,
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
