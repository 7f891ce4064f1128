"""Runs pairs of workers on two sides until each benchmark has its finding."""

import time
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from truecycles.gate.catalogue import Catalogue, Edition, error_for
from truecycles.gate.lines import Lost
from truecycles.gate.messages import Collected, Finished, RunTest
from truecycles.gate.pairs import Pair, Scouting
from truecycles.gate.proof import Proof, listed
from truecycles.gate.sides import Workshop
from truecycles.gate.workers import Workers
from truecycles.results.findings import Finding, GateVerdict
from truecycles.results.profiles import Profile
from truecycles.results.records import Result
from truecycles.runners.workers.pacing import take_turns
from truecycles.sampling.sampler import Sampled
from truecycles.stats import gating
from truecycles.stats.gating import Evidence
from truecycles.stats.ratios import block
from truecycles.stats.stopping import Schedule
from truecycles.validity.interference import interference_warning

_SECONDS_PER_BENCHMARK = 5.0
_SMALLEST_BUDGET = 28.0
_SCOUTING_SHARE = 5
"""A first pair may take one part in this many of its benchmark's budget."""
_LONGEST_SCOUTING_SECONDS = 30.0
_ALONE_SECONDS = 0.1


class Inquiry:
    def __init__(
        self,
        workshop: Workshop,
        workers: Workers,
        catalogue: Catalogue,
        evidence: Iterable[Evidence],
        title: str = "",
    ) -> None:
        self.evidence = {each.name: each for each in evidence}
        self.findings: dict[str, Finding] = {}
        self.editions: dict[str, Edition] = {}
        """In which each benchmark was measured."""
        self.weighs: dict[str, bool | None] = {}
        """For each of those, whether it asks to be judged on memory, or None if it doesn't say."""
        self.profiles: dict[str, Profile] = {}
        """With their stacks, which the findings leave out."""
        self.alone: dict[str, Result] = {}
        """The candidate's result for each that the baseline could not run, or that is not timed."""
        self._workshop, self._workers, self.catalogue = workshop, workers, catalogue
        self._proof = Proof(workshop, workers, catalogue.shared)
        self._old, self._new = (side.tree for side in workers.sides)
        self._title = title
        self._open: list[str] = []
        self._put_off: dict[str, Finding] = {}
        """What to report for each, unless a later edition runs on both sides."""
        self._unmeasured: list[str] = []
        self._budget = workshop.request.budget or max(
            _SMALLEST_BUDGET, _SECONDS_PER_BENCHMARK * len(self.evidence)
        )
        self._scouting: dict[str, Scouting] = {}
        workers.files, workers.aliases = catalogue.files, catalogue.renames
        workers.fork_after(catalogue.plugins)

    def measure(self) -> list[str]:
        """Returns the notes for the report."""
        self._started, names = time.monotonic(), list(self.evidence)
        share = min(self._budget / len(names) / _SCOUTING_SHARE, _LONGEST_SCOUTING_SECONDS)
        for edition in self.catalogue.editions:
            self._edition, self._open = edition, list(names)
            self.catalogue.put(edition, self._workers.sides)
            self._scouting |= {name: Scouting(share, len(self.evidence)) for name in names}
            self._add_pairs()
            if edition.baseline is self.catalogue.newest:
                self._try_alone()
            if not (names := [name for name in self._put_off if name not in self.findings]):
                break
        self.findings = self._put_off | self.findings
        return [*self._proof.conclude(), *self._notes()]

    def revisit(
        self, names: Sequence[str], visit: Callable[[Pair, str, str | None], None], title: str
    ) -> dict[str, str]:
        """One more pass over measured benchmarks, in new workers that have the files that each was timed in.

        `visit` also gets the next name. Returns what became of each worker that was lost.
        """
        lost = {}
        for edition in self.catalogue.editions:
            if waiting := [name for name in names if self.editions[name] == edition]:
                self._put(edition)
            while waiting:
                try:
                    with self._workers.started(self._workers.sides) as lines:
                        pair = Pair(lines)
                        known = pair.collected(0).tests.keys() & pair.collected(1).tests.keys()
                        while waiting:
                            self._workshop.progress(title, 1 - len(waiting) / len(names))
                            if waiting[0] in known:
                                visit(pair, waiting[0], next(iter(waiting[1:]), None))
                            else:
                                lost[waiting[0]] = "It was not collected again."
                            waiting.pop(0)
                except Lost as error:
                    lost[waiting.pop(0)] = _lost(error)
        return lost

    def _put(self, edition: Edition) -> None:
        if edition != self._edition:
            self._edition = edition
            self.catalogue.put(edition, self._workers.sides)

    def _notes(self) -> Iterable[str]:
        for edition in self.catalogue.editions[1:]:
            names = [name.partition("::")[2] for name, used in self.editions.items() if used == edition]
            if names and edition.baseline is edition.candidate:
                yield f"{listed(names)} ran as written {edition.baseline.label} on both sides."
            elif names:
                yield f"Each side ran its own version of {listed(names)}, as neither can run the other's."
        if renames := self.catalogue.renames:
            yield f"Renamed: {listed([f'{old} to {new}' for old, new in renames.items()])}."
        if unmeasured := self._unmeasured:
            count = f"{len(unmeasured)} skipped on both sides, or with nothing to measure"
            yield f"Left out: {count}: {', '.join(unmeasured)}."

    @property
    def _benchmarks(self) -> int:
        return len(self.evidence) - len(self._unmeasured)

    def _add_pairs(self) -> None:
        longest = 0.0
        while self._open:
            pairs = min(len(self.evidence[name].pairs) for name in self._open)
            began, waiting = time.monotonic(), self._put_off.keys() - self.findings.keys() - set(self._open)
            budget = self._budget * (1 - len(waiting) / len(self.evidence))
            if pairs >= gating.MOST_PAIRS or (
                pairs >= gating.FEWEST_PAIRS and began + longest > self._started + budget
            ):
                break
            self._run_pair([name for name in self._open if len(self.evidence[name].pairs) == pairs])
            longest = max(0.9 * longest, time.monotonic() - began) if pairs else 0.0
        for name in list(self._open):
            self._close(self.evidence[name].last_finding(self._benchmarks))

    def _run_pair(self, names: list[str]) -> None:
        current = None
        try:
            with self._workers.started(self._workers.sides) as lines:
                pair = Pair(lines, len(names))
                for index in 1, 0:
                    self._drop_absent(names, pair.collected(index), index)
                names = [name for name in names if name in self._open]
                for current, following in zip(names, [*names[1:], None], strict=False):
                    self._show_progress(current)
                    self._take(current, *pair.measure(current, following, self._scouting[current]))
        except Lost as lost:
            # A conftest file that cannot be imported ends pytest before it has collected anything.
            for name in [current] if current else [name for name in names if name in self._open]:
                self._report(name, "failed", _lost(lost), None if current else lost.tree is self._new)

    def _try_alone(self) -> None:
        """The candidate must run what the baseline cannot. It is new if the baseline never had it."""
        candidate, schedule = self._workers.sides[1], Schedule(looks=[_ALONE_SECONDS], room=_ALONE_SECONDS)
        waiting = [name for name in self._put_off if name not in self.findings]
        while waiting:
            try:
                with self._workers.started([candidate]) as (line,):
                    tests = Pair([line]).collected(0).tests
                    while waiting:
                        if waiting[0] in tests:
                            line.send(RunTest(waiting[0], next(iter(waiting[1:]), None)))
                            self._take_alone(waiting[0], take_turns([line], [line.receive()], schedule)[1][0])
                        waiting.pop(0)
            except Lost as lost:
                self._report(waiting.pop(0), "failed", _lost(lost))

    def _take_alone(self, name: str, outcome: Finished) -> None:
        self._proof.take(self._workers.sides[1], outcome.loaded)
        if outcome.failure:
            self._report(name, "failed", f"It fails {self._new.label}:\n{outcome.failure}")
        elif not outcome.result:
            self._unmeasured.append(name)
            del self._put_off[name]
        elif name not in self.catalogue.old or self._put_off[name].verdict == "missing":
            self.alone[name] = outcome.result
            finding = replace(self._put_off[name], verdict="new", after=gating.cost_of([outcome.result]))
            self._put_off[name] = finding
            if name not in self.catalogue.old:
                self._close(finding)

    def _show_progress(self, name: str) -> None:
        pairs = [len(self.evidence[each].pairs) for each in self._open]
        left = sum(gating.FEWEST_PAIRS / (gating.FEWEST_PAIRS + count) for count in pairs)
        text = f"pair {len(self.evidence[name].pairs) + 1}, {len(pairs)} of {len(self.evidence)} undecided"
        self._workshop.progress(self._title + text, 1 - left / len(self.evidence))

    def _drop_absent(self, names: list[str], collected: Collected, index: int) -> None:
        side = self._workers.sides[index]
        self._proof.take(side, collected.loaded)
        for name in names:
            if name in collected.tests or name not in self._open:
                continue
            if error := error_for(name, collected):
                self._report(
                    name, "failed", f"It cannot be collected {side.tree.label}:\n{error}", bool(index)
                )
            else:
                self._report(name, "missing", f"It does not exist {side.tree.label}.", bool(index))

    def _take(self, name: str, sampled: Sampled | None, outcomes: list[Finished]) -> None:
        for side, outcome in zip(self._workers.sides, outcomes, strict=True):
            self._proof.take(side, outcome.loaded)
        (old, new), evidence = outcomes, self.evidence[name]
        before, after = old.result, new.result
        if failure := new.failure or old.failure:
            where = (
                "on both sides"
                if old.failure and new.failure
                else (self._new if new.failure else self._old).label
            )
            self._report(name, "failed", f"It fails {where}:\n{failure}", bool(new.failure))
        elif before and after and new.memory_only:  # it runs on both sides, and the memory pass judges it
            self.editions[name], self.weighs[name] = self._edition, True
            self.alone[name] = after
            self._close(Finding(name=name, verdict="pass"))
        elif sampled and sampled.disturbed:
            self.editions[name], self.weighs[name] = self._edition, new.wants_memory
            self._close(Finding(name=name, verdict="inconclusive", warnings=[interference_warning("turns")]))
        elif before and after and sampled:
            self.editions[name], self.weighs[name] = self._edition, new.wants_memory
            evidence.add(before, after, block(sampled.series[0], sampled.series[1]))
            if finding := evidence.early_finding(self._benchmarks):
                self._close(finding)
        elif before and after:
            self._report(
                name, "failed", "The two sides ask for different rounds, or measure in different ways."
            )
        elif before or after or evidence.pairs or name in self._put_off:
            tree, outcome = (self._old, old) if after else (self._new, new)
            problem = f"It {'is skipped' if outcome.skipped else 'measures nothing'} {tree.label}."
            self._report(name, "missing", problem, not after)
        else:
            self._unmeasured.append(name)
            self._open.remove(name)

    def _report(self, name: str, verdict: GateVerdict, problem: str, candidate: bool | None = None) -> None:
        """`candidate` says which side cannot run it, if the other's benchmark files may be why."""
        finding = Finding(name=name, verdict=verdict, problem=problem)
        own = candidate and self._edition.candidate is self.catalogue.newest
        if candidate is None or own or self.evidence[name].pairs:
            self._close(finding)
        else:
            self._put_off.setdefault(name, finding)
            self._open.remove(name)

    def _close(self, finding: Finding) -> None:
        self.findings.setdefault(finding.name, finding)
        if finding.name in self._open:
            self._open.remove(finding.name)


def _lost(lost: Lost) -> str:
    return f"{lost.tree.label[0].upper()}{lost.tree.label[1:]}, {lost}"
