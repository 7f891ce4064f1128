"""What the pairs of workers have shown of one benchmark, and the finding that follows from it."""

from collections.abc import Sequence
from statistics import geometric_mean, median
from typing import NamedTuple

from msgspec.structs import replace

from truecycles.results.findings import Finding, FirstCalls, Metric
from truecycles.results.records import Caveat, Change, Comparison, Result
from truecycles.stats.decision import (
    MISS,
    Company,
    Decision,
    Rule,
    decide,
    judge,
    observations_to_decide,
    verdict,
)
from truecycles.stats.figures import at_ratio
from truecycles.stats.floors import floor_seconds
from truecycles.stats.gating import cost_of, has_grown, judge_first_calls, with_ratio
from truecycles.stats.pooling import pool_sides, thinned
from truecycles.stats.ratios import Observation, Ratio, spread_of
from truecycles.trials.pairing import Pairing
from truecycles.trials.tallies import Trial, load_warning

GATE_RULE = Rule(fewest=4, most=400)
INSPECTED_PAIRS = GATE_RULE.fewest // 2
"""The warnings come from the first of a benchmark's pairs, and the later ones save that time."""

_PAIRS_FOR_EXTRAS = 24
"""A settled benchmark gets up to this many, to prove a gain, a slower first call or a distortion."""
_WORK_DONE_ONCE = {"first-call", "mutated-input"}
_TOO_QUICK = "It costs too little to be told from the harness's loop, so it has no ratio."


class Outlook(NamedTuple):
    """Holds a benchmark's finding if it ended now, and what more pairs would do."""

    finding: Finding
    wanted: int = 0
    """That many more pairs lead to the next look. 0 if it is settled."""
    owed: bool = False
    """Whether it gets them even when the default budget is spent."""
    to_decide: float = 0
    """With luck, that many more pairs settle it."""


class Evidence:
    """Keeps one benchmark's trials, and the two results that came with each."""

    rule = GATE_RULE

    def __init__(self, name: str, threshold: float, metric: Metric = "time") -> None:
        self.name, self.threshold, self.metric = name, threshold, metric
        self.pairing: Pairing | None = None
        self.pairs: list[tuple[Result, Result]] = []
        """One for each trial that counts."""
        self.spread: float | None = None
        """How far a process's luck moves one pair's log ratio, as of the latest outlook."""
        self._floors: list[tuple[float, float]] = []
        self._outlook = Outlook(Finding(name=name, verdict="inconclusive"), self.rule.fewest, owed=True)

    def add(
        self, before: Result, after: Result, trial: Trial, *, samples: int = 1, counts: bool = True
    ) -> None:
        """Take in a trial, and keep that many samples of each result."""
        assert self.pairing
        self.pairing.add(trial, counts=counts)
        if after.test and after.test.threshold is not None:
            self.threshold = after.test.threshold
        if not self.pairing.trials:
            self.pairs, self._floors = [], []
        elif counts:
            self._floors.append((floor_seconds(before), floor_seconds(after)))
            if self.pairs:  # a description of the processor is larger than the rest of a result
                before, after = (
                    replace(own, machine=first.machine)
                    for own, first in zip((before, after), self.pairs[0], strict=True)
                )
            self.pairs.append((thinned(before, samples), thinned(after, samples)))

    def take_over(self, earlier: "Evidence") -> None:
        """Go on from another's pairs."""
        self.pairing, self.pairs, self._floors = earlier.pairing, earlier.pairs, earlier._floors

    def measure_spread(self) -> float | None:
        """Return how far a process's luck moves one pair, once there are enough pairs for a look."""
        if len(self.pairs) >= self.rule.fewest:
            self.spread = spread_of(self.observations(self.metric))
        return self.spread

    def outlook(self, company: Company) -> Outlook:
        """Judge the pairs so far."""
        count, rule = len(self.pairs), self.rule
        if not (count and self.pairing):
            return self._outlook
        if self.metric == "instructions":  # they are counted afterwards, and need one timing
            return Outlook(self._undecided())
        decision = decide(self.observations(self.metric), self.threshold, rule, company, self.floors())
        finding = self._finding(decision, company)
        settled = decision.settled or (finding.verdict == "regression" and finding.decisive is not finding)
        extras = settled and count < _PAIRS_FOR_EXTRAS and self._leaves_a_question(finding, decision)
        wanted = rule.wanted(count, settled=settled and not extras)
        if not decision.narrow or settled or count < rule.fewest:
            return Outlook(finding, wanted, owed=count < rule.fewest, to_decide=wanted)
        more = observations_to_decide(decision.narrow, count, self.threshold, luck=2)
        if finding.verdict == "inconclusive":
            finding = replace(finding, passes_at=decision.narrow.high - 1)
        # A benchmark that looks much slower must not stay undecided for want of time.
        owed = finding.verdict == "inconclusive" and decision.narrow.value > 1.1 + self.threshold
        return Outlook(finding, wanted, owed, more)

    def pairs_to_decide(self) -> float:
        """Guess how many more pairs it takes, with ordinary luck."""
        ratio = self.ratio(self.metric, self.rule.chance(len(self.pairs)))
        return observations_to_decide(ratio, len(self.pairs), self.threshold, luck=0.5) if ratio else 1

    def observations(self, metric: Metric) -> list[Observation]:
        """Return one observation for each pair."""
        assert self.pairing
        if metric != "cycles":
            return self.pairing.observations()
        rows = zip(self.pairing.observations(measure="cpu"), self.pairing.trials, self.pairs, strict=True)
        return [_in_cycles(*row) for row in rows]

    def first_call_observations(self) -> list[Observation]:
        """Return one observation of the first calls for each pair."""
        return [Observation.of_process(old.first_call or 0, new.first_call or 0) for old, new in self.pairs]

    def floors(self) -> list[float]:
        """Return the least seconds that each side can be measured at."""
        return [median(side) for side in zip(*self._floors, strict=True)]

    def ratio(self, metric: Metric, chance: float = MISS) -> Ratio | None:
        """Estimate the ratio, or return None if a side is too quick for one."""
        return judge(self.observations(metric), self.threshold, chance, self.floors()).ratio

    def with_costs(self, finding: Finding) -> Finding:
        """Add what each side takes, at the finding's ratio."""
        if not self.pairs:
            return finding
        timed = finding.ratio
        if self.metric != "time":
            timed = ratio.value if (ratio := self.ratio("time")) else None
        before, after = map(cost_of, self._results(timed))
        if self.metric == "cycles" and before.all_cycles and after.all_cycles:
            factor = finding.ratio * before.all_cycles / after.all_cycles if finding.ratio else 1
            after = replace(
                after, cycles=after.cycles and after.cycles * factor, all_cycles=after.all_cycles * factor
            )
        return replace(finding, before=before, after=after)

    def comparison(self, finding: Finding) -> Comparison:
        """Make a record of the pairs, in which the candidate keeps the name and the change is in time."""
        ratio, low, high = finding.ratio, finding.low, finding.high
        if self.metric != "time":
            timed = self.ratio("time") if len(self.pairs) > 1 else None
            ratio, low, high = timed[:3] if timed else (None, None, None)
        before, after = self._results(ratio)
        decided = ratio and low and high and len(self.pairs) > 1
        change = Change(
            baseline="baseline",
            candidate=after.name,
            ratio=ratio,
            low=low,
            high=high,
            typical_ratio=finding.typical_ratio,
            verdict=verdict(ratio or 1, low or 1, high or 1, self.threshold) if decided else "inconclusive",
            pairs=finding.pairs,
            pairing=finding.pairing,
        )
        results = [replace(before, name="baseline"), replace(after, warnings=finding.warnings)]
        return Comparison(results=results, changes=[change], margin=self.threshold)

    def _undecided(self) -> Finding:
        assert self.pairing
        load = load_warning(self.pairing.trials) if self.metric == "time" else None
        return Finding(
            name=self.name,
            verdict="inconclusive",
            threshold=self.threshold,
            pairs=len(self.pairs),
            pairing=self.pairing.usual_method(),
            warnings=[
                *filter(None, [load]),
                *_usual_warnings([after for _, after in self.pairs[:INSPECTED_PAIRS]]),
            ],
        )

    def _finding(self, decision: Decision, company: Company) -> Finding:
        finding = replace(self._undecided(), verdict=decision.verdict, improved=decision.improved)
        if not decision.ratio:
            finding = replace(finding, problem=_TOO_QUICK)
        elif len(self.pairs) == 1:  # which gives no interval
            finding = replace(finding, ratio=decision.ratio.value)
        else:
            typical = decision.ratio.typical if self.metric == "time" else None
            finding = replace(with_ratio(finding, *decision.ratio[:3]), typical_ratio=typical)
        if first := self._first_calls(company):
            slower = first.verdict == "regression"
            finding = replace(finding, verdict="regression", improved=False) if slower else finding
        return replace(finding, first_call=first)

    def _first_calls(self, company: Company) -> FirstCalls | None:
        """Judge the first calls, if they do work that later calls skip."""
        codes = {w.code for pair in self.pairs[:INSPECTED_PAIRS] for result in pair for w in result.warnings}
        if not codes & _WORK_DONE_ONCE:
            return None
        return judge_first_calls(
            self.first_call_observations(), self.threshold, self.rule, company.benchmarks
        )

    def _leaves_a_question(self, finding: Finding, decision: Decision) -> bool:
        """Tell whether a few more pairs may change what is said of a benchmark that is settled."""
        assert self.pairing
        if not self.pairing.is_sure:
            return True
        if finding.verdict != "pass":
            return False
        first, ratio = finding.first_call, decision.narrow
        slower_at_first = (
            first and first.verdict == "inconclusive" and has_grown(self.first_call_observations())
        )
        faster = ratio and not finding.improved and ratio.value + 2 * ratio.error < 1 - self.threshold
        return bool(slower_at_first or faster)

    def _results(self, ratio: float | None) -> tuple[Result, Result]:
        """Pool each side's processes, at that ratio in time."""
        before, after = pool_sides([*zip(*self.pairs, strict=True)])
        return before, at_ratio(before, after, ratio)


def _in_cycles(observed: Observation, trial: Trial, pair: Sequence[Result]) -> Observation:
    """Weigh each side's CPU time by its clock. An estimated clock is one and the same for both sides."""
    rates = []
    for result, own in zip(pair, trial.paired, strict=True):
        spent = result.seconds.mean * own.cpu / own.cost if min(own.cost, own.cpu) > 0 else 0
        rates.append(result.all_cycles.mean / spent if result.all_cycles and spent else 0)
    if pair[0].cycle_source == "estimated" or not min(rates):
        return observed
    clock = geometric_mean(rates)
    return observed._replace(
        before=observed.before * rates[0] / clock, after=observed.after * rates[1] / clock
    )


def _usual_warnings(results: Sequence[Result]) -> list[Caveat]:
    """Select those that most processes gave, but for doubts about one process's spread or median."""
    given = [
        warning
        for result in results
        for warning in result.warnings
        if warning.code not in ("few-samples", "uneven", "preempted")
    ]
    codes = [warning.code for warning in given]
    return list({w.code: w for w in given if codes.count(w.code) > len(results) / 2}.values())
