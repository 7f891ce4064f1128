"""The gate's verdicts, from pairs of processes. Each pair is one observation."""

import math
from collections.abc import Sequence
from statistics import median

from truecycles.results.findings import Cost, Finding, GateVerdict
from truecycles.results.provenance import source_text
from truecycles.results.records import Caveat, Machine, Result
from truecycles.stats.intervals import Estimate, trimmed_interval
from truecycles.stats.verdicts import judge

LOOKS = (6, 10, 15, 25, 50)
"""The numbers of pairs at which a benchmark may stop early."""
FEWEST_PAIRS = LOOKS[0]
MOST_PAIRS = 400

_ERROR = 0.05
"""The chance that any interval in a run misses: half for the early looks together, half for the last."""


class Evidence:
    """What the pairs have shown of one benchmark so far."""

    def __init__(self, name: str, threshold: float) -> None:
        self.name, self.threshold = name, threshold
        self.pairs: list[tuple[Result, Result]] = []
        self._logs: list[float] = []
        self._near_floor: list[str] = []

    def add(self, before: Result, after: Result) -> None:
        self.pairs.append((before, after))
        if (own := after.extra.get("threshold")) is not None:
            self.threshold = own
        change = judge(before, after, self.threshold)
        if change.ratio:
            self._logs.append(math.log(change.ratio))
        else:
            self._near_floor.append(change.verdict)

    def early_finding(self, benchmarks: int) -> Finding | None:
        """One that more pairs would not overturn: its whole interval is on one side of the threshold."""
        if len(self.pairs) not in LOOKS:
            return None
        finding = self._find(_ERROR / 2 / len(LOOKS) / benchmarks)
        clear = finding.low is None or finding.verdict == "pass" or finding.low > 1 + self.threshold
        return finding if clear else None

    def last_finding(self, benchmarks: int) -> Finding:
        return self._find(_ERROR / 2 / benchmarks)

    def _find(self, error: float) -> Finding:
        befores, afters = zip(*self.pairs, strict=True)
        facts = {
            "name": self.name,
            "threshold": self.threshold,
            "pairs": len(self.pairs),
            "before": _cost(befores),
            "after": _cost(afters),
            "warnings": _usual_warnings(afters),
        }
        if self._near_floor:
            # It was too small for a ratio before, and clearly isn't now.
            slower = self._near_floor.count("slower") == len(self.pairs)
            problem = "It costs too little to be told from the harness's loop, so it has no ratio."
            return Finding(verdict="regression" if slower else "inconclusive", problem=problem, **facts)  # type: ignore[arg-type]
        logs = trimmed_interval(self._logs, 1 - error)
        ratio, low, high = (math.exp(max(-60.0, min(value, 60.0))) for value in logs)
        verdict = gate_verdict(Estimate(ratio, low, high), self.threshold)
        return Finding(verdict=verdict, ratio=ratio, low=low, high=high, resolution=high / ratio - 1, **facts)  # type: ignore[arg-type]


def gate_verdict(ratio: Estimate, threshold: float) -> GateVerdict:
    if ratio.low > 1 and ratio.value > 1 + threshold:
        return "regression"
    return "pass" if ratio.high < 1 + threshold else "inconclusive"


def conditions(evidence: Sequence[Evidence]) -> tuple[str | None, Machine | None]:
    results = [after for each in evidence for _, after in each.pairs]
    return (source_text(results), results[0].machine) if results else (None, None)


def _cost(results: Sequence[Result]) -> Cost:
    cycles = [result.cycles.median for result in results if result.cycles]
    return Cost(median(cycles) if cycles else None, median(result.seconds.median for result in results))


def _usual_warnings(results: Sequence[Result]) -> list[Caveat]:
    """Those that most processes gave. A lone sample is no flaw where the spread comes from the pairs."""
    given = [warning for result in results for warning in result.warnings if warning.code != "few-samples"]
    codes = [warning.code for warning in given]
    return list({w.code: w for w in given if codes.count(w.code) > len(results) / 2}.values())
