"""One run of the gate: make the trees, find the benchmarks, and add pairs until each answer is clear."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from truecycles.errors import InputError
from truecycles.gate import git
from truecycles.gate.janitor import Scratch
from truecycles.gate.lines import Lost
from truecycles.gate.messages import Collected, Finished
from truecycles.gate.pairs import Pair, Scouting
from truecycles.gate.trees import Trees
from truecycles.gate.workers import Workers
from truecycles.results.findings import Finding, GateReport, GateVerdict
from truecycles.sampling.sampler import Sampled
from truecycles.stats import gating
from truecycles.stats.gating import Evidence
from truecycles.stats.ratios import block
from truecycles.validity.interference import interference_warning
from truecycles.validity.samples import UNEVEN

_SECONDS_PER_BENCHMARK = 5.0
_SMALLEST_BUDGET = 28.0
_SCOUTING_SHARE = 5
"""A first pair may take one part in this many of its benchmark's budget."""
_LONGEST_SCOUTING_SECONDS = 30.0
_BASELINE, _CANDIDATE = 0, 1


@dataclass(frozen=True, kw_only=True)
class Request:
    revision: str
    threshold: float
    budget: float | None = None
    timeout: float = 120
    build: str | None = None
    paths: Sequence[str] = ()
    arguments: Sequence[str] = ()


def gate(request: Request, progress: Callable[[str], None]) -> GateReport:
    started, here = time.monotonic(), Path.cwd().resolve()
    origin = git.find_root(here)
    commit = git.find_commit(origin, request.revision)
    with Scratch() as scratch:
        progress("copying both trees")
        trees = Trees(scratch, origin, commit, request.revision, generated=not request.build)
        folder = here.relative_to(origin)
        for tree in trees if request.build else ():
            progress(f"building {tree.label}")
            trees.build(tree, request.build or "", folder)
        workers = Workers(
            scratch,
            trees,
            folder=folder,
            paths=request.paths,
            arguments=request.arguments,
            timeout=request.timeout,
        )
        with closing(workers):
            inquiry = _Inquiry(workers, request.threshold, progress)
            inquiry.discover()
            inquiry.measure(request.budget)
    cycles, machine = gating.conditions(list(inquiry.evidence.values()))
    return GateReport(
        revision=request.revision,
        commit=commit,
        threshold=request.threshold,
        findings=[inquiry.findings[name] for name in sorted(inquiry.findings, key=inquiry.position)],
        notes=inquiry.notes(),
        seconds=round(time.monotonic() - started, 1),
        cycles=cycles,
        machine=machine,
    )


class _Inquiry:
    def __init__(self, workers: Workers, threshold: float, progress: Callable[[str], None]) -> None:
        self.evidence: dict[str, Evidence] = {}
        self.findings: dict[str, Finding] = {}
        self._workers, self._trees = workers, workers.trees
        self._threshold, self._progress = threshold, progress
        self._started = time.monotonic()
        self._open: list[str] = []
        self._shared: set[str] = set()
        self._replaced: list[str] = []
        self._imported: set[str] = set()
        self._unmeasured = 0

    def position(self, name: str) -> int:
        return list(self.evidence).index(name) if name in self.evidence else len(self.evidence)

    def discover(self) -> None:
        """Collect each tree's own benchmarks, then give today's to the baseline."""
        self._progress("collecting the benchmarks")
        with self._workers.pair() as lines:
            pair = Pair(lines)
            try:
                today = pair.collected(_CANDIDATE)
            except Lost as lost:
                raise InputError(
                    f"pytest could not collect the benchmarks in the working tree: {lost}"
                ) from None
            try:
                former = pair.collected(_BASELINE).tests
            except Lost:  # such as for a path that it doesn't have yet
                former = {}
        if not today.tests:
            raise InputError(_nothing_found(today))
        for name, error in today.errors.items():
            self._report(name, "failed", f"It cannot be collected in the working tree:\n{error}")
        for name in former:
            if name not in today.tests and not _error_for(name, today):
                self._report(
                    name, "missing", f"It exists {self._trees.baseline.label}, but not in the working tree."
                )
        self._workers.fork_after(today.plugins)
        self._open = list(today.tests)
        self.evidence = {name: Evidence(name, self._threshold, UNEVEN) for name in today.tests}
        self._shared = self._trees.benchmark_files(today.tests.values(), today.configuration)
        self._replaced = self._trees.share(self._shared)

    def measure(self, budget: float | None) -> None:
        count = len(self._open)
        budget = budget or max(_SMALLEST_BUDGET, _SECONDS_PER_BENCHMARK * count)
        share = min(budget / count / _SCOUTING_SHARE, _LONGEST_SCOUTING_SECONDS)
        self._scouting = {name: Scouting(share) for name in self._open}
        longest = 0.0
        while self._open:
            pairs = min(len(self.evidence[name].pairs) for name in self._open)
            began = time.monotonic()
            if pairs >= gating.MOST_PAIRS or (
                pairs >= gating.FEWEST_PAIRS and began + longest > self._started + budget
            ):
                break
            self._progress(f"pair {pairs + 1}, with {len(self._open)} of {count} benchmarks undecided")
            self._run_pair([name for name in self._open if len(self.evidence[name].pairs) == pairs])
            longest = max(0.9 * longest, time.monotonic() - began) if pairs else 0.0
        for name in self._open:
            self.findings[name] = self.evidence[name].last_finding(self._benchmarks)
        if not self.findings:
            raise InputError("no benchmark was measured: each was skipped, or never called `benchmark`")

    def notes(self) -> list[str]:
        notes = []
        if changed := [path for path in self._replaced if path in self._imported]:
            notes.append(f"Both sides ran the working tree's version of {_listed(changed)}.")
        if generated := [path for path in self._trees.generated if path in self._imported]:
            notes.append(f"Both sides ran your copy of {_listed(generated)}, which git ignores. See --build.")
        if self._imported and not self._imported - self._shared:
            notes.append(
                "The benchmarks import nothing else from this repository, so both sides may be one code."
            )
        if self._unmeasured:
            notes.append(f"Left out: {self._unmeasured} skipped on both sides, or with nothing to measure.")
        return notes

    @property
    def _benchmarks(self) -> int:
        return len(self.evidence) - self._unmeasured

    def _run_pair(self, names: list[str]) -> None:
        current = names
        try:
            with self._workers.pair() as lines:
                pair = Pair(lines, len(names))
                for side, tree in enumerate(self._trees):
                    self._drop_absent(names, pair.collected(side), tree.label)
                names = [name for name in names if name in self._open]
                for name, following in zip(names, [*names[1:], None], strict=False):
                    current = [name]
                    self._take(name, *pair.measure(name, following, self._scouting[name]))
        except Lost as lost:
            for name in current:
                self._report(name, "failed", f"{_sentence(lost.tree.label)}, {lost}")

    def _drop_absent(self, names: list[str], collected: Collected, label: str) -> None:
        for name in names:
            if name in collected.tests:
                continue
            if error := _error_for(name, collected):
                self._report(name, "failed", f"It cannot be collected {label}:\n{error}")
            else:
                self._report(name, "missing", f"It does not exist {label}.")

    def _take(self, name: str, sampled: Sampled | None, outcomes: list[Finished]) -> None:
        sides = list(zip((tree.label for tree in self._trees), outcomes, strict=True))
        for label, outcome in sides:
            self._imported.update(outcome.imported)
            if outcome.stray:
                raise InputError(
                    f"{label}, the benchmarks import {outcome.stray}, which is outside that side's tree; "
                    "name the project's source folder with --path"
                )
        before, after = (outcome.result for outcome in outcomes)
        if failures := [(label, outcome.failure) for label, outcome in sides if outcome.failure]:
            where = "on both sides" if len(failures) == 2 else failures[0][0]
            self._report(name, "failed", f"It fails {where}:\n{failures[-1][1]}")
        elif sampled and sampled.disturbed:
            caveat = interference_warning("turns")
            self._close(Finding(name=name, verdict="inconclusive", warnings=[caveat]))
        elif before and after and sampled:
            self.evidence[name].add(before, after, block(sampled.series[0], sampled.series[1]))
            if finding := self.evidence[name].early_finding(self._benchmarks):
                self._close(finding)
        elif before and after:
            self._report(
                name, "failed", "The two sides ask for different rounds, or measure in different ways."
            )
        elif before or after or self.evidence[name].pairs:
            label, outcome = sides[bool(before)]
            self._report(
                name, "missing", f"It {'is skipped' if outcome.skipped else 'measures nothing'} {label}."
            )
        else:
            self._unmeasured += 1
            self._open.remove(name)

    def _report(self, name: str, verdict: GateVerdict, problem: str) -> None:
        self._close(Finding(name=name, verdict=verdict, problem=problem))

    def _close(self, finding: Finding) -> None:
        self.findings.setdefault(finding.name, finding)
        if finding.name in self._open:
            self._open.remove(finding.name)


def _error_for(test: str, collected: Collected) -> str | None:
    """The error of the file, folder or class that holds the test."""
    return next((text for node, text in collected.errors.items() if test.startswith(node.rstrip("."))), None)


def _nothing_found(today: Collected) -> str:
    if today.errors:
        name, error = next(iter(today.errors.items()))
        return f"pytest could not collect {name} in the working tree:\n{error}"
    return "there are no benchmarks: pytest found no test that uses `benchmark`; name their files after --"


def _listed(paths: list[str]) -> str:
    return ", ".join(paths[:3]) + (f" and {len(paths) - 3} more files" if len(paths) > 3 else "")


def _sentence(text: str) -> str:
    return text[0].upper() + text[1:]
