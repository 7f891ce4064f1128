"""Finds the commit that slowed a benchmark: the size of the change first, then halving against half of it."""

import dataclasses
import math
import time
from collections.abc import Callable
from contextlib import closing
from typing import Literal, NamedTuple

from msgspec.structs import replace

from truecycles.errors import InputError
from truecycles.gate.evidence import Evidence, Outlook
from truecycles.gate.manager import Manager
from truecycles.gate.passes.simulation import simulate_benchmarks
from truecycles.gate.pool import WorkerPool
from truecycles.gate.request import Progress, Request
from truecycles.gate.run import judge_sides
from truecycles.gate.sides import git
from truecycles.gate.sides.building import SideBuilder, Wanted
from truecycles.gate.sides.side import GateSide, Unbuilt
from truecycles.gate.suites.kinds import suite_for
from truecycles.results.findings import Bisection, BisectStep, Finding, Metric
from truecycles.stats.decision import Company, Rule, judge
from truecycles.stats.intervals import Estimate
from truecycles.workers.scratch import Scratch

_SIZED = 1 / 5
"""The whole change is measured to within this share of itself."""
_CULPRITS_SHARE = (1 + _SIZED) / 2
"""A commit with this share has over half of the change, even if that was sized too small."""
_TAIL = 1 / 8
"""Of a slowdown that is spread, this share may come before the candidates, and as much after them."""
_FAR_SLOWER, _NO_SLOWER = Estimate(10, 10, 10), Estimate(0, 0, 0)
"""These stand in the search for a change that has no ratio. They are never reported."""

_Settled = Callable[[Estimate], bool]


def bisect(good: str, bad: str, request: Request, progress: Progress) -> tuple[Bisection, Manager]:
    """The manager is that of all the benchmarks, bad against good."""
    with Scratch() as scratch:
        suite = suite_for(request)
        builder = SideBuilder(scratch, request, progress, suite.sources, suite.tools)
        first, last = (git.find_commit(builder.origin, revision) for revision in (good, bad))
        if not git.line_between(builder.origin, first, last):
            raise InputError(f"{good} must be an ancestor of {bad}, with the history between them fetched")
        ends = builder.ends(Wanted(first, good, request.python), Wanted(last, bad, request.python))
        report, manager = judge_sides(builder, *ends)
        found = Bisection(good=first, bad=last, outcome="inconclusive", gate=report)
        if report.verdict == "pass" and any(finding.verdict == "pass" for finding in report.findings):
            found = replace(found, outcome="no-slowdown")
        slower = [f for f in report.findings if f.verdict == "regression" and f.decisive.ratio]
        if slower and not report.interrupted:
            search = _Search(builder, manager, slower[0], dict(zip((first, last), ends, strict=True)))
            found = search.conclude(found)
        commits = {first, last, *found.candidates, *(step.commit for step in found.steps)}
        subjects = git.subjects(builder.origin, commits)
    return replace(found, subjects=subjects, seconds=round(time.monotonic() - builder.started, 1)), manager


class _Blame(NamedTuple):
    outcome: Literal["found", "spread", "skipped"]
    commits: list[str]
    own: BisectStep | None = None


class _StepEvidence(Evidence):
    """Stops once `settled` accepts the logarithm of the ratio. After the most pairs, the estimate stands."""

    rule = Rule(fewest=4, most=24)

    def __init__(self, finding: Finding, metric: Metric, settled: _Settled) -> None:
        super().__init__(finding.name, finding.threshold or 0, metric)
        self.counted: Finding | None = None
        """With instructions as the metric, what their count showed."""
        self._of_first_calls, self._settled = finding.decisive is not finding, settled

    def outlook(self, company: Company) -> Outlook:
        outlook = super().outlook(company)
        if self.metric == "instructions" or not self.pairs:
            return outlook
        wanted = self.rule.wanted(len(self.pairs), settled=self.is_settled())
        return Outlook(outlook.finding, wanted, owed=len(self.pairs) < self.rule.fewest)

    def is_settled(self) -> bool:
        logs = self.logs()
        return not logs or bool(self.counted) or len(self.pairs) >= self.rule.most or self._settled(logs)

    def logs(self) -> Estimate | None:
        """Return the logarithm of the ratio. A side that is too quick for one gives only a direction."""
        if counted := self.counted:
            if counted.ratio and counted.low and counted.high:
                return Estimate(*map(math.log, (counted.ratio, counted.low, counted.high)))
            return _FAR_SLOWER if counted.verdict == "regression" else _NO_SLOWER
        if len(self.pairs) < 2:
            return None
        chance = self.rule.chance(len(self.pairs))
        if self._of_first_calls:
            ratio, found = judge(self.first_call_observations(), self.threshold, chance)
        else:
            ratio, found = judge(self.observations(self.metric), self.threshold, chance, self.floors())
        if ratio:
            return Estimate(*map(math.log, ratio[:3]))
        return _FAR_SLOWER if found == "slower" else _NO_SLOWER


class _Hung(Exception):
    """The later commit's worker gave no answer in time."""


class _Search:
    def __init__(
        self, builder: SideBuilder, first: Manager, finding: Finding, ends: dict[str, GateSide]
    ) -> None:
        self._builder, self._finding, self._ends = builder, finding, list(ends)
        self._sides: dict[str, GateSide] = dict(ends)
        self._metric = builder.request.metric
        self._skipped: set[str] = set()
        self._catalogue, used = first.catalogue, first.casebook.editions[finding.name]
        self._editions = sorted(first.catalogue.editions, key=lambda edition: edition != used)
        self._trials: dict[tuple[str, str], _StepEvidence] = {}
        self._trials[self._ends[0], self._ends[1]] = whole = _StepEvidence(finding, self._metric, _is_sized)
        whole.take_over(first.cases[finding.name].evidence)
        whole.counted = finding if self._metric == "instructions" else None
        self._steps: dict[tuple[str, str], BisectStep] = {}

    def conclude(self, found: Bisection) -> Bisection:
        """Search, and fill in what was found. If that is interrupted, the steps so far are kept."""
        try:
            return self._search(found)
        except KeyboardInterrupt:
            gate, steps = replace(found.gate, interrupted=True), list(self._steps.values())
            return replace(found, benchmark=self._finding.name, steps=steps, gate=gate)

    def _search(self, found: Bisection) -> Bisection:
        whole = self._measure(found.good, found.bad, _is_sized)
        found = replace(found, benchmark=self._finding.name, whole=self._steps[found.good, found.bad])
        if not whole or whole.low <= 0:
            return found
        outcome, commits, own = self._blame(found.good, found.bad, whole.value)
        culprit = commits[0] if outcome == "found" else None
        steps = list(self._steps.values())
        return replace(found, outcome=outcome, culprit=culprit, candidates=commits, own=own, steps=steps)

    def _blame(self, good: str, bad: str, size: float) -> _Blame:
        line = git.line_between(self._builder.origin, good, bad)
        low, high = self._cross(line, size / 2, lambda logs: logs.value)
        most = size * _CULPRITS_SHARE
        step = self._measure(line[low], line[high], _decides(most))
        if not step or step.value < most:
            low = self._cross(line[: high + 1], size * _TAIL, lambda logs: logs.high)[0]
            high = self._cross(line, size * (1 - _TAIL), lambda logs: logs.low, start=high - 1)[1]
            return _Blame("spread", line[low + 1 : high + 1])
        if high > low + 1:
            return _Blame("skipped", line[low + 1 : high + 1])
        merged = self._blame_merged(line[low], line[high], size if step is _FAR_SLOWER else step.value)
        return merged or _Blame("found", [line[high]], self._steps[line[low], line[high]])

    def _blame_merged(self, before: str, merge: str, size: float) -> _Blame | None:
        """Go on in the branch that a merge brought in, if that has the slowdown by itself."""
        origin, most = self._builder.origin, size * _CULPRITS_SHARE
        for tip in git.git(origin, "rev-parse", f"{merge}^@").split():
            fork = git.fork_point(origin, before, tip)
            if (
                fork
                and fork != tip
                and (own := self._measure(fork, tip, _decides(most)))
                and own.value > most
            ):
                return self._blame(fork, tip, size if own is _FAR_SLOWER else own.value)
        return None

    def _cross(
        self, line: list[str], level: float, reading: Callable[[Estimate], float], start: int = 0
    ) -> tuple[int, int]:
        """The places of a commit below the level and one above it, with only skipped ones between."""
        low, high = start, len(line) - 1
        while inner := [place for place in range(low + 1, high) if line[place] not in self._skipped]:
            known = [place for place in inner if (line[0], line[place]) in self._trials]
            place = min(known or inner, key=lambda place: abs(2 * place - low - high))
            self._keep_only(line[0], line[low], line[place], line[high])
            if logs := self._measure(line[0], line[place], _decides(level)):
                low, high = (low, place) if reading(logs) > level else (place, high)
            else:
                self._skipped.add(line[place])
        return low, high

    def _measure(self, old: str, new: str, settled: _Settled) -> Estimate | None:
        """The logarithm of new over old, or None if either can't be measured. Earlier pairs count too."""
        trial, problem = _StepEvidence(self._finding, self._metric, settled), None
        if earlier := self._trials.get((old, new)):
            trial.take_over(earlier)
            trial.counted = earlier.counted
        if (step := self._steps.get((old, new))) and step.hung:
            return _FAR_SLOWER
        if not (earlier and trial.is_settled()):
            try:
                problem = self._add_pairs(self._side(old), self._side(new), trial)
            except Unbuilt as error:
                problem = str(error)
            except _Hung as error:
                self._steps[old, new] = BisectStep(commit=new, against=old, problem=str(error), hung=True)
                return _FAR_SLOWER
        step, logs = BisectStep(commit=new, against=old, problem=problem), None if problem else trial.logs()
        if logs:
            self._trials[old, new] = trial
            step = replace(step, pairs=len(trial.pairs))
            if logs is _FAR_SLOWER or logs is _NO_SLOWER:
                step = replace(step, direction="slower" if logs is _FAR_SLOWER else "no slower")
            else:
                ratio, low, high = map(math.exp, logs)
                step = replace(step, ratio=ratio, low=low, high=high)
        self._steps[old, new] = step
        return logs

    def _add_pairs(self, old: GateSide, new: GateSide, trial: _StepEvidence) -> str | None:
        """Returns the problem, if there is one."""
        problem = None
        for edition in self._editions:
            catalogue = dataclasses.replace(self._catalogue, editions=[edition])
            with closing(WorkerPool(self._builder, old, new)) as pool:
                manager = Manager(self._builder, pool, catalogue, [trial], f"{new.revision}: ")
                manager.measure()
                manager.proof.conclude()
                if self._metric == "instructions":
                    simulate_benchmarks(manager, pool, functions=False)
            finding = manager.findings.get(trial.name)
            if finding and manager.cases[trial.name].hung:
                raise _Hung(finding.problem)
            if finding and finding.pairs and finding.verdict != "failed":
                trial.counted = finding if finding.simulated else None
                return None
            problem = problem or (finding and finding.problem)
            if trial.pairs:
                break
        return problem or "It could not be measured."

    def _side(self, commit: str) -> GateSide:
        if commit not in self._sides:
            self._sides[commit] = self._builder.side(Wanted(commit, commit[:8], self._builder.request.python))
        return self._sides[commit]

    def _keep_only(self, *commits: str) -> None:
        for commit in self._sides.keys() - {*commits, *self._ends}:
            self._builder.discard(self._sides.pop(commit))


def _is_sized(logs: Estimate) -> bool:
    return logs.high - logs.value <= _SIZED * logs.value


def _decides(level: float) -> _Settled:
    return lambda logs: not logs.low <= level <= logs.high
