"""The gate's verdicts, from pairs of processes. Each pair is one observation."""

import math
from collections.abc import Sequence
from statistics import geometric_mean, median
from typing import NamedTuple

from msgspec.structs import replace

from truecycles.results.findings import Cost, Finding, FirstCalls, GateVerdict, Metric
from truecycles.results.provenance import unit_of
from truecycles.results.records import Caveat, Change, Comparison, Result
from truecycles.results.simulation import PARTIAL
from truecycles.stats.figures import at_ratio
from truecycles.stats.intervals import Estimate
from truecycles.stats.pooling import pool_sides, thinned
from truecycles.stats.ratios import MOST_HIDDEN, Block, estimate_ratio
from truecycles.stats.trials import Trial, observed, trusted, typical_ratio, usual_method
from truecycles.stats.verdicts import Judgement, floor_seconds, judge, verdict

FEWEST_PAIRS = 6
MOST_PAIRS = 400

_ERROR = 0.05
"""The chance of any false alarm in a run."""
_LOOKS = 8
"""A look after every round raises the chance that some interval misses by up to this factor."""
_USUAL_ERRORS = 3
"""An interval's half width, in standard errors, once there are many pairs."""
_MUCH_SLOWER = 1.1
"""Beyond the threshold."""
_PAIRS_FOR_EXTRAS = 24
"""To prove an improvement or a slower first call, of a benchmark that would pass without."""
_WORK_DONE_ONCE = {"first-call", "mutated-input"}
_FIRST_CALL_SECONDS = 100e-6
_FIRST_CALL_FACTOR = 2
"""A first call is cold, and is timed once in a process. A change counts from that time or this factor."""
_ONE_CLOCK = 1.05
"""In exact-count mode a trial does not tell work from waits, which rates further apart than this show."""


class Outlook(NamedTuple):
    """A benchmark's finding if it ended now, and what more pairs would do."""

    finding: Finding
    wanted: float = 0
    """With luck, that many more pairs settle it. 0 if it is settled."""
    owed: bool = False
    """Whether it gets another pair whatever the budget."""
    urgent: bool = False
    """Whether it looks much slower, and so comes before the others."""


class Evidence:
    """What the pairs have shown of one benchmark so far."""

    def __init__(self, name: str, threshold: float, metric: Metric = "time") -> None:
        self.name, self.threshold, self.metric = name, threshold, metric
        self.pairs: list[tuple[Result, Result]] = []
        self.trials: list[Trial] = []
        self._floors: list[tuple[float, float]] = []

    def add(self, before: Result, after: Result, trial: Trial, samples: int = 1) -> None:
        """Of each result, only that many samples are kept."""
        self._floors.append((floor_seconds(before), floor_seconds(after)))
        if self.pairs:  # a description of the processor is larger than the rest of a result
            before, after = (
                replace(own, machine=first.machine)
                for own, first in zip((before, after), self.pairs[0], strict=True)
            )
        self.pairs.append((thinned(before, samples), thinned(after, samples)))
        self.trials.append(trial)
        if after.test and after.test.threshold is not None:
            self.threshold = after.test.threshold

    def take_over(self, earlier: "Evidence") -> None:
        """Count its pairs too."""
        self.pairs += earlier.pairs
        self.trials += earlier.trials
        self._floors += earlier._floors

    def outlook(self, benchmarks: int) -> Outlook:
        """Each benchmark adds to the chance of a false alarm, so a regression needs a wider interval in a
        larger suite. A pass does not, since a job passes only if all do."""
        if self.metric == "instructions":  # they are counted afterwards, and need one timing
            return Outlook(self.find(_ERROR))
        wide, narrow = (self.find(_ERROR / _LOOKS / among) for among in (benchmarks, 1))
        passes = wide.verdict == "inconclusive" and narrow.verdict == "pass"
        finding = replace(narrow, improved=False) if passes else wide
        if (count := finding.pairs) < FEWEST_PAIRS:
            return Outlook(finding, FEWEST_PAIRS - count, owed=True)
        wanted = 0.0
        if finding.verdict == "pass":
            first = wide.first_call and self.first_calls(_ERROR)
            slower = bool(
                first and first.verdict != "pass" and (first.low > 1 or first.ratio > _FIRST_CALL_FACTOR)
            )
            if count < _PAIRS_FOR_EXTRAS and (slower or narrow.improved != finding.improved):
                return Outlook(finding, 1, owed=slower)
        elif finding.ratio and (
            finding.verdict == "inconclusive" or (narrow.decisive.low or 0) <= 1 + self.threshold
        ):
            wanted = self.pairs_to_decide(luck=2)
        if finding.verdict != "inconclusive" or not finding.ratio:
            return Outlook(finding, wanted * (count < MOST_PAIRS))
        urgent = finding.ratio > _MUCH_SLOWER * (1 + self.threshold) and count < MOST_PAIRS
        finding = replace(finding, passes_at=(narrow.high or 1) - 1)
        return Outlook(finding, wanted * (count < MOST_PAIRS), owed=urgent, urgent=urgent)

    def pairs_to_decide(self, luck: float) -> float:
        """How many more it takes, if the truth lies `luck` standard errors further from the threshold."""
        ratio, count = self._judge(self.metric, _ERROR).ratio, sum(map(bool, trusted(self.trials)))
        if not (ratio and 0 < ratio.error < math.inf):
            return 1
        distance = abs(math.log(ratio.value / (1 + self.threshold))) / ratio.error + luck
        return max(count * (_USUAL_ERRORS / distance) ** 2 - count, 1)

    def find(self, error: float) -> Finding:
        """With intervals that miss by that chance, and without the costs."""
        finding = self._later_calls(error)
        codes = {w.code for side in zip(*self.pairs, strict=True) for w in _usual_warnings(side)}
        if self.metric == "instructions" or not codes & _WORK_DONE_ONCE:
            return finding
        if (first := self.first_calls(error)) and first.verdict == "regression":
            finding = replace(finding, verdict="regression", improved=False)
        return replace(finding, first_call=first)

    def with_costs(self, finding: Finding) -> Finding:
        """What each side takes, at the finding's ratio."""
        timed = finding.ratio
        if self.metric != "time":
            timed = ratio.value if (ratio := self._judge("time", _ERROR).ratio) else None
        before, after = map(cost_of, self._results(timed))
        if self.metric == "cycles" and before.all_cycles and after.all_cycles:
            factor = finding.ratio * before.all_cycles / after.all_cycles if finding.ratio else 1
            after = replace(
                after, cycles=after.cycles and after.cycles * factor, all_cycles=after.all_cycles * factor
            )
        return replace(finding, before=before, after=after)

    def comparison(self, finding: Finding) -> Comparison:
        """The pairs as a record, in which the candidate keeps the benchmark's name. Its change is in time."""
        ratio, low, high = finding.ratio, finding.low, finding.high
        if self.metric != "time":
            timed = self._judge("time", _ERROR).ratio if len(self.pairs) > 1 else None
            ratio, low, high = timed[:3] if timed else (None, None, None)
        before, after = self._results(ratio)
        change = Change(
            baseline="baseline",
            candidate=after.name,
            ratio=ratio,
            low=low,
            high=high,
            typical_ratio=finding.typical_ratio,
            verdict=verdict(ratio, low, high, self.threshold) if ratio and low and high else "inconclusive",
            pairs=finding.pairs,
            pairing=finding.pairing,
        )
        results = [replace(before, name="baseline"), replace(after, warnings=finding.warnings)]
        return Comparison(results=results, changes=[change], margin=self.threshold)

    def first_calls(self, error: float) -> FirstCalls | None:
        times = [(old.first_call or 0, new.first_call or 0) for old, new in self.pairs]
        if len(times) < 2 or min(map(min, times)) <= 0:
            return None
        ratio = estimate_ratio([observed(*pair) for pair in times], 1 - error, self.threshold)
        assert ratio
        before, after = map(median, zip(*times, strict=True))
        grew = after - before > _FIRST_CALL_SECONDS or after > _FIRST_CALL_FACTOR * before
        found: GateVerdict = "pass"
        if grew and ratio.value > 1 + self.threshold:
            found = "regression" if ratio.low > 1 + self.threshold else "inconclusive"
        value, low, high = ratio[:3]
        return FirstCalls(verdict=found, ratio=value, low=low, high=high, before=before, after=after)

    def _later_calls(self, error: float) -> Finding:
        trials = [trial for trial in trusted(self.trials) if trial]
        finding = Finding(
            name=self.name,
            verdict="inconclusive",
            threshold=self.threshold,
            pairs=len(trials),
            pairing=usual_method(trials),
            warnings=_usual_warnings([after for _, after in self.pairs]),
        )
        if self.metric == "instructions":
            return finding
        ratio, near_floor = self._judge(self.metric, error)
        if not ratio:
            # It may have been too small for a ratio before, and clearly not be now.
            problem = "It costs too little to be told from the harness's loop, so it has no ratio."
            if near_floor == "faster":
                return replace(finding, verdict="pass", improved=True, problem=problem)
            return replace(
                finding, verdict="regression" if near_floor == "slower" else "inconclusive", problem=problem
            )
        typical = typical_ratio(trials, 1) if self.metric == "time" else None
        finding = _with_ratio(finding, Estimate(*ratio[:3]), self.threshold)
        return (
            replace(finding, typical_ratio=typical)
            if len(trials) > 1
            else replace(finding, verdict="inconclusive", improved=False)
        )

    def _judge(self, metric: Metric, error: float) -> Judgement:
        floors = [median(side) for side in zip(*self._floors, strict=True)]
        if metric == "cycles":
            floors = [floor * (self.pairs[0][0].hz or 0) for floor in floors]
        return judge(self._observations(metric), max(self.threshold, MOST_HIDDEN / 2), 1 - error, floors)

    def _observations(self, metric: Metric) -> list[Block]:
        counted = [
            (trial, pair) for trial, pair in zip(trusted(self.trials), self.pairs, strict=True) if trial
        ]
        return [
            observed(*(_cycles(trial, pair) if metric == "cycles" else trial.costs.seconds))
            for trial, pair in counted
        ]

    def _results(self, ratio: float | None) -> tuple[Result, Result]:
        """Each side's processes together, at that ratio in time."""
        before, after = pool_sides([*zip(*self.pairs, strict=True)])
        return before, at_ratio(before, after, ratio)


def by_instructions(finding: Finding, counted: Sequence[Result]) -> Finding:
    """With its simulated change as the verdict. Counts that leave much of the work out clear nothing."""
    change, threshold = finding.simulated, finding.threshold or 0
    assert change
    if change.ratio and change.low and change.high:
        finding = _with_ratio(finding, Estimate(change.ratio, change.low, change.high), threshold)
    else:
        found: dict[str, GateVerdict] = {"more": "regression", "less": "pass", "same": "pass"}
        finding = replace(finding, verdict=found.get(change.verdict, "inconclusive"))
    partial = [warning for result in counted for warning in result.warnings if warning.code == PARTIAL]
    if finding.verdict == "pass" and partial:
        return replace(
            finding, verdict="inconclusive", improved=False, warnings=[partial[0], *finding.warnings]
        )
    return finding


def gate_verdict(ratio: Estimate, threshold: float) -> GateVerdict:
    if ratio.low > 1 and ratio.value > 1 + threshold:
        return "regression"
    return "pass" if ratio.high < 1 + threshold else "inconclusive"


def cost_of(result: Result) -> Cost:
    return Cost(
        result.cycles.mean if result.cycles else None,
        result.seconds.mean,
        result.all_cycles.mean if result.all_cycles else None,
        result.settings.per,
        result.settings.gc if unit_of(result) == "call" else None,
        result.shared_core,
        unit_of(result),
    )


def _with_ratio(finding: Finding, ratio: Estimate, threshold: float) -> Finding:
    found, (value, low, high) = gate_verdict(ratio, threshold), ratio
    improved = found == "pass" and verdict(value, low, high, threshold) == "faster"
    return replace(
        finding,
        verdict=found,
        improved=improved,
        ratio=value,
        low=low,
        high=high,
        resolution=high / value - 1,
    )


def _cycles(trial: Trial, pair: Sequence[Result]) -> list[float]:
    """Each side's CPU time in the trial, at the rate that its own result shows."""
    rates = []
    for result, seconds, cpu in zip(pair, *(trial.alone or trial.costs), strict=True):
        spent = result.seconds.mean * cpu / seconds if min(seconds, cpu) > 0 else 0
        rates.append(result.all_cycles.mean / spent if result.all_cycles and spent else 0)
    alike = pair[0].settings.rounds is None or max(rates) < _ONE_CLOCK * min(rates)
    if pair[0].cycle_source == "estimated" and alike and min(rates):  # the sides had one clock
        rates = [geometric_mean(rates)] * 2
    return [cpu * rate for cpu, rate in zip(trial.costs.cpu, rates, strict=True)]


def _usual_warnings(results: Sequence[Result]) -> list[Caveat]:
    """Those that most processes gave, but for doubts about one process's spread or median."""
    given = [
        warning
        for result in results
        for warning in result.warnings
        if warning.code not in ("few-samples", "uneven", "preempted")
    ]
    codes = [warning.code for warning in given]
    return list({w.code: w for w in given if codes.count(w.code) > len(results) / 2}.values())
