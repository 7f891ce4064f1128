"""Runs rounds of pairs of workers on two sides, until each benchmark has its finding."""

import functools
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field

from msgspec.structs import replace

from truecycles.gate import schedule
from truecycles.gate.catalogue import Catalogue, Edition, error_for
from truecycles.gate.messages import Collected, Finished, RunTest
from truecycles.gate.pairs import Pair, sentence, visit_each
from truecycles.gate.pool import WorkerPool
from truecycles.gate.sides.building import SideBuilder
from truecycles.gate.sides.libraries import renew_libraries
from truecycles.gate.sides.proof import listed
from truecycles.results.findings import Finding, GateVerdict
from truecycles.results.profiles import Profile
from truecycles.results.records import Result
from truecycles.stats import gating
from truecycles.stats.gating import Evidence, Outlook
from truecycles.stats.trials import Trial, log_ratio
from truecycles.trials.loop import Need, repeat_trials
from truecycles.trials.pairing import Pairing
from truecycles.trials.programs import ProgramPairing
from truecycles.workers.worker import Lost

_LARGE_CHANGE = 0.1
_SAVED_SAMPLES = 20_000
"""From each pair of workers, over all its benchmarks."""


@dataclass(eq=False)
class Case:
    """One benchmark, and where its measuring stands."""

    evidence: Evidence
    pairing: Pairing = field(init=False)
    outlook: Outlook = field(init=False)
    seconds: float = 0
    """What its latest pair took."""
    lone: bool = False
    """Whether no other job may run meanwhile."""
    together: bool = True
    """Whether its sides may run at once."""
    collided: bool = False
    """Whether it failed while another worker ran."""
    hung: bool = False
    """Whether the candidate's worker did."""
    skipped: bool = False
    """Whether the candidate's version measures nothing on either side."""
    put_off: Finding | None = None
    """What to report, unless a later edition runs on both sides."""

    @property
    def name(self) -> str:
        return self.evidence.name

    def finding(self) -> Finding:
        return self.evidence.with_costs(self.outlook.finding)


class Manager:
    def __init__(
        self,
        builder: SideBuilder,
        pool: WorkerPool,
        catalogue: Catalogue,
        evidence: Iterable[Evidence],
        title: str = "",
    ) -> None:
        self.cases = {each.name: Case(each) for each in evidence}
        self.findings: dict[str, Finding] = {}
        self.editions: dict[str, Edition] = {}
        """In which each benchmark was measured."""
        self.wants_memory: dict[str, bool | None] = {}
        """For each of those, whether it asks to be judged on memory, or None if it doesn't say."""
        self.profiles: dict[str, Profile] = {}
        """With their stacks, which the findings leave out."""
        self.alone: dict[str, Result] = {}
        """The candidate's result for each that the baseline could not run, or that is not timed."""
        self._builder, self._pool, self.catalogue = builder, pool, catalogue
        self._request, self._title = builder.request, title
        self._old, self._new = (side.tree for side in pool.sides)
        self._open: dict[str, Case] = {}
        self._unmeasured: list[str] = []
        self._lock = threading.Lock()
        """Jobs hold it for all but their talk with workers."""
        self._start_seconds = 0.0
        pool.files, pool.aliases = catalogue.files, catalogue.renames
        pool.fork_after(catalogue.plugins)
        self.proof = pool.proof(catalogue.shared)
        self.proof.inputs = catalogue.inputs
        self._pairing = ProgramPairing if pool.suite.whole else Pairing

    def measure(self) -> list[str]:
        """Returns the notes for the report."""
        self._started, waiting = time.monotonic(), list(self.cases.values())
        for edition in self.catalogue.editions:
            own = edition.baseline is not edition.candidate
            self._open = {case.name: case for case in waiting if own or not case.skipped}
            if self._open:
                self._edition = edition
                self.catalogue.put(edition, self._pool.sides)
                self.proof.watch_pointers()
                self._add_pairs()
            if edition.baseline is self.catalogue.newest:
                self._try_alone([case for case in self._waiting() if not case.skipped])
            waiting = self._waiting()
        self.findings |= {case.name: case.put_off for case in waiting if case.put_off}
        return [*self.proof.conclude(), *self._notes()]

    def revisit(
        self, names: Sequence[str], visit: Callable[[Pair, str, str | None], None], title: str
    ) -> dict[str, str]:
        """One more pass over measured benchmarks, in new workers that have the files that each was timed in.

        `visit` also gets the next name. Returns what became of each worker that was lost.
        """
        problems, start = {}, functools.partial(self._pool.started, self._pool.sides)

        def shown(pair: Pair, name: str, following: str | None) -> None:
            self._builder.progress(title, names.index(name) / len(names))
            visit(pair, name, following)

        for edition in self.catalogue.editions:
            waiting = [name for name in names if self.editions[name] == edition]
            if waiting and edition != self._edition:
                self._edition = edition
                self.catalogue.put(edition, self._pool.sides)
            for name, lost in visit_each(waiting, start, shown).items():
                problems[name] = sentence(lost) if lost else "It was not collected again."
        return problems

    def _waiting(self) -> list[Case]:
        return [case for case in self.cases.values() if case.put_off and case.name not in self.findings]

    def _notes(self) -> Iterable[str]:
        for edition in self.catalogue.editions[1:]:
            names = [
                name.partition("::")[2] or name for name, used in self.editions.items() if used == edition
            ]
            if names and edition.baseline is edition.candidate:
                yield f"{listed(names)} ran as written {edition.baseline.label} on both sides."
            elif names:
                yield f"Each side ran its own version of {listed(names)}, as neither can run the other's."
        if unshared := self.catalogue.unshared:
            yield f"Each side was built with its own version of {listed(unshared)}."
        if renames := self.catalogue.renames:
            yield f"Renamed: {listed([f'{old} to {new}' for old, new in renames.items()])}."
        if collided := [name for name, case in self.cases.items() if case.collided and case.evidence.pairs]:
            yield f"{listed(collided)} failed while another worker ran, and then ran alone."
        if unmeasured := self._unmeasured:
            count = f"{len(unmeasured)} skipped on both sides, or with nothing to measure"
            yield f"Left out: {count}: {', '.join(unmeasured)}."

    def _add_pairs(self) -> None:
        for case in self._open.values():
            case.lone, case.collided, case.together = False, False, self._request.together
            self._begin(case)
        allowed = schedule.time_allowed(self._request.budget, len(self.cases))
        jobs = len(schedule.cpus_for(self._request.jobs))

        def left() -> float:
            later = sum(case.name not in self._open for case in self._waiting())
            return (
                allowed * (1 - later / len(self.cases))
                - (time.monotonic() - self._started)
                - self._start_seconds
            )

        def needs() -> dict[Case, Need]:
            share = self._start_seconds / max(len(self._open), 1)
            return {
                case: Need(case.outlook.wanted, case.seconds + share, case.outlook.owed, case.outlook.urgent)
                for case in self._open.values()
            }

        repeat_trials(needs, self._run_round, left, jobs)
        for case, need in needs().items():
            finding, more = case.finding(), case.evidence.pairs_to_decide(luck=0.5) * need.seconds
            self._close(replace(finding, seconds_to_decide=more / jobs) if finding.passes_at else finding)

    def _begin(self, case: Case) -> None:
        """With its pilot, or with that again."""
        suite = self._request.budget, len(self.cases)
        pilot, longest = schedule.pilot_seconds(*suite), schedule.longest_loop(*suite)
        case.pairing = self._pairing(case.evidence.trials, pilot, together=case.together, longest=longest)
        case.outlook = Outlook(Finding(name=case.name, verdict="inconclusive"), 1, owed=True)
        case.seconds = 0

    def _run_round(self, chosen: list[Case]) -> None:
        renew_libraries(self.proof.loaded, self._builder.scratch)
        cpus = schedule.cpus_for(self._request.jobs)
        lone = [case for case in chosen if case.lone or case.pairing.needs_machine or len(cpus) == 1]
        others = [case for case in chosen if case not in lone]
        lists = schedule.shares(others, [case for case in others if not case.seconds], len(cpus))
        with ThreadPoolExecutor(len(cpus)) as threads:
            try:
                jobs = [
                    threads.submit(self._run_pair, cases, job, cpus[job], crowded=len(lists) > 1)
                    for job, cases in enumerate(lists)
                ]
                for job in as_completed(jobs):
                    job.result()
            except BaseException:
                self._pool.abort()
                raise
        if lone:
            self._run_pair(lone, 0, cpus[0], crowded=False)
        for case in chosen:
            if case.name in self._open and case.seconds:
                shards = self._request.shard[1] if self._request.shard else 1  # a false alarm in any counts
                case.outlook = case.evidence.outlook((len(self.cases) - len(self._unmeasured)) * shards)
                if not case.outlook.wanted:
                    self._close(case.finding())
        self.proof.check_pointers()

    def _run_pair(self, cases: list[Case], job: int, cpu: int | None, *, crowded: bool) -> None:
        current = None
        try:
            with self._pool.started(self._pool.sides, job) as pair:
                count = len(cases)
                for index in 1, 0:
                    collected = pair.collected(index)
                    with self._lock:
                        self._drop_absent(cases, collected, index, crowded=crowded)
                        cases = [case for case in cases if case.name in collected.tests]
                self._start_seconds = pair.start_seconds
                cases = [case for case in cases if case.name in self._open]
                for current, following in zip(
                    cases, [*(case.name for case in cases[1:]), None], strict=False
                ):
                    with self._lock:
                        self._show_progress(current)
                    began, pairing = time.monotonic(), current.pairing
                    trial, outcomes = pair.measure(current.name, following, pairing, count, cpu)
                    with self._lock:
                        for side, outcome in zip(self._pool.sides, outcomes, strict=True):
                            self.proof.take(side, outcome.loaded)
                        if current.name in self._open and pairing is current.pairing:
                            self._take(current, trial, outcomes, time.monotonic() - began, crowded=crowded)
        except Lost as lost:
            with self._lock:
                # A conftest file that cannot be imported ends pytest before it has collected anything.
                for case in [current] if current else cases:
                    if case.name in self._open and not self._tries_alone(case, crowded and not lost.hung):
                        case.hung = lost.hung and lost.subject is self._new
                        self._report(
                            case, "failed", sentence(lost), None if current else lost.subject is self._new
                        )

    def _tries_alone(self, case: Case, crowded: bool) -> bool:
        """After a failure: workers that run at once can collide on a fixed file or port."""
        if not (crowded or case.pairing.overlapped):
            return False
        case.lone = case.collided = True
        case.together &= not case.pairing.overlapped
        self._begin(case)
        return True

    def _try_alone(self, waiting: list[Case]) -> None:
        """The candidate must run what the baseline cannot. It is new if the baseline never had it."""

        def visit(pair: Pair, name: str, following: str | None) -> None:
            (worker,) = pair.workers
            worker.send(RunTest(name, following))
            self._take_alone(self.cases[name], self._pairing.try_out(worker, worker.receive()))

        start = functools.partial(self._pool.started, self._pool.sides[1:])
        for name, lost in visit_each([case.name for case in waiting], start, visit).items():
            if lost:
                self._report(self.cases[name], "failed", sentence(lost))

    def _take_alone(self, case: Case, outcome: Finished) -> None:
        self.proof.take(self._pool.sides[1], outcome.loaded)
        assert case.put_off
        if outcome.failure:
            self._report(case, "failed", f"It fails {self._new.label}:\n{outcome.failure}")
        elif not outcome.result:
            self._measures_nothing(case, outcome)
        elif case.name not in self.catalogue.old or case.put_off.verdict == "missing":
            self.alone[case.name] = outcome.result
            case.put_off = replace(case.put_off, verdict="new", after=gating.cost_of(outcome.result))
            if case.name not in self.catalogue.old:
                self._close(case.put_off)

    def _show_progress(self, case: Case) -> None:
        pairs = [len(each.evidence.pairs) for each in self._open.values()]
        left = sum(gating.FEWEST_PAIRS / (gating.FEWEST_PAIRS + count) for count in pairs)
        text = f"pair {len(case.evidence.pairs) + 1}, {len(pairs)} of {len(self.cases)} undecided"
        self._builder.progress(self._title + text, 1 - left / len(self.cases))

    def _drop_absent(self, cases: list[Case], collected: Collected, index: int, *, crowded: bool) -> None:
        side = self._pool.sides[index]
        self.proof.take(side, collected.loaded)
        for case in cases:
            if (
                case.name in collected.tests
                or case.name not in self._open
                or self._tries_alone(case, crowded)
            ):
                continue
            if error := error_for(case.name, collected):
                problem = f"It cannot be collected {side.tree.label}:\n{error}"
                self._report(case, "failed", problem, bool(index))
            else:
                self._report(case, "missing", f"It does not exist {side.tree.label}.", bool(index))

    def _take(
        self, case: Case, trial: Trial | None, outcomes: list[Finished], seconds: float, *, crowded: bool
    ) -> None:
        (old, new), name = outcomes, case.name
        before, after = old.result, new.result
        if failure := new.failure or old.failure:
            failing = self._new if new.failure else self._old
            where = "on both sides" if old.failure and new.failure else failing.label
            case.hung = new.hung and not old.failure
            if old.hung or new.hung or not self._tries_alone(case, crowded):
                self._report(case, "failed", f"It fails {where}:\n{failure}", bool(new.failure))
        elif before and after and new.memory_only:  # it runs on both sides, and the memory pass judges it
            self.editions[name], self.wants_memory[name] = self._edition, True
            self.alone[name] = after
            self._close(Finding(name=name, verdict="pass"))
        elif trial and crowded and case.pairing.needs_machine:
            case.lone = True
            self._begin(case)  # another job held a CPU that these calls may use
        elif trial and crowded and abs(log_ratio([*case.evidence.trials, trial], 1)) > _LARGE_CHANGE:
            case.lone = True  # unlike code suffers unlike from another job in the caches
        elif before and after and trial:
            self.editions[name], self.wants_memory[name] = self._edition, new.wants_memory
            case.evidence.add(before, after, trial, self._samples_to_keep(case))
            case.seconds = seconds
        elif before and after:
            problem = "The two sides ask for different rounds, or measure in different ways."
            self._report(case, "failed", problem)
        elif before or after or case.evidence.pairs or (case.put_off and not case.skipped):
            tree, outcome = (self._old, old) if after else (self._new, new)
            self._report(case, "missing", _unmeasured(outcome, tree.label), not after)
        else:
            self._measures_nothing(case, new)

    def _samples_to_keep(self, case: Case) -> int:
        """Simulation looks for rare costs in the first pair's."""
        if self._request.counts_instructions and not case.evidence.pairs:
            return _SAVED_SAMPLES
        return max(_SAVED_SAMPLES // len(self.cases) * self._request.save, 1)

    def _measures_nothing(self, case: Case, outcome: Finished) -> None:
        """On either side. It is left out only if the baseline's own version measured nothing too."""
        self._open.pop(case.name, None)
        if case.name in self.catalogue.old and self._edition != self.catalogue.editions[-1]:
            problem = _unmeasured(outcome, self._new.label)
            case.skipped, case.put_off = True, Finding(name=case.name, verdict="missing", problem=problem)
        else:
            case.put_off = None
            self._unmeasured.append(case.name)

    def _report(self, case: Case, verdict: GateVerdict, problem: str, candidate: bool | None = None) -> None:
        """`candidate` says which side cannot run it, if the other's benchmark files may be why."""
        finding = Finding(name=case.name, verdict=verdict, problem=problem)
        own = candidate and self._edition.candidate is self.catalogue.newest
        if candidate is None or own or case.evidence.pairs:
            self._close(finding)
        else:
            case.put_off = case.put_off or finding
            del self._open[case.name]

    def _close(self, finding: Finding) -> None:
        self.findings.setdefault(finding.name, finding)
        self._open.pop(finding.name, None)


def _unmeasured(outcome: Finished, label: str) -> str:
    return f"It {'is skipped' if outcome.skipped else 'measures nothing'} {label}."
