"""One round of the gate: each job starts a new pair of workers, and gives it one trial of each benchmark."""

import math
import threading
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed

from truecycles.gate import jobs
from truecycles.gate.cases import Case, Casebook, why_unmeasured
from truecycles.gate.catalogue import error_for
from truecycles.gate.evidence import INSPECTED_PAIRS
from truecycles.gate.messages import Collected, Finished, RunTest
from truecycles.gate.pairs import Pair, sentence
from truecycles.gate.pool import WorkerPool
from truecycles.gate.sides.building import SideBuilder
from truecycles.gate.sides.libraries import own_libraries, renew_libraries
from truecycles.gate.sides.proof import Proof
from truecycles.results.findings import Finding
from truecycles.sampling.laps import MAX_KEPT_TURNS
from truecycles.trials.remote import RemoteSides, conduct
from truecycles.trials.taking import TrialPlan, take_trial
from truecycles.trials.tallies import Trial
from truecycles.workers.worker import Lost


class RoundRunner:
    """Takes the trials that the manager asks for, and enters what comes of them in the casebook."""

    def __init__(
        self, builder: SideBuilder, pool: WorkerPool, casebook: Casebook, proof: Proof, title: str
    ) -> None:
        self._builder, self._pool, self._casebook, self._proof, self._title = (
            builder,
            pool,
            casebook,
            proof,
            title,
        )
        self._old, self._new = (side.tree for side in pool.sides)
        self._lock = threading.Lock()
        """Jobs hold it for all but their talk with workers."""
        self._last_start = math.inf
        self.start_seconds = 0.0
        """What it took to start the latest pair of workers."""

    def run(self, chosen: Mapping[Case, int], time_to_begin: float) -> None:
        """Give each case that many trials. One that has never run must begin within `time_to_begin`."""
        scratch = self._builder.scratch
        renew_libraries(self._proof.loaded, scratch)
        if own_libraries({*self._proof.loaded, *self._casebook.catalogue.libraries}, scratch):
            chosen = dict.fromkeys(chosen, 1)  # two pairs in one round would share the luck of one copy
        self._last_start = time.monotonic() + time_to_begin
        cpus = jobs.cpus_for(self._builder.request.jobs)
        lone = [case for case in chosen if len(cpus) == 1 or self._needs_machine(case)]
        lists = jobs.shares({case: count for case, count in chosen.items() if case not in lone}, len(cpus))
        with ThreadPoolExecutor(len(cpus)) as threads:
            try:
                running = [
                    threads.submit(self._run_job, cases, job, cpus[job], crowded=len(lists) > 1)
                    for job, cases in enumerate(lists)
                ]
                for job in as_completed(running):
                    job.result()
            except BaseException:
                self._pool.abort()
                raise
        if lone:
            self._run_job(lone, 0, cpus[0], crowded=False)
        self._proof.check_pointers()

    def _needs_machine(self, case: Case) -> bool:
        """Tell whether no other job may run meanwhile. A program's first run shows which files it reads."""
        return case.collided or case.pairing.needs_machine or (self._pool.suite.whole and not case.paces)

    def _run_job(self, cases: list[Case], job: int, cpu: int | None, *, crowded: bool) -> None:
        """Take one trial of each case in a new pair of workers. A `crowded` job runs beside another."""
        casebook, current = self._casebook, None
        try:
            with self._pool.started(self._pool.sides, job) as pair:
                for index in 1, 0:
                    collected = pair.collected(index)
                    with self._lock:
                        self._drop_absent(cases, collected, index, crowded=crowded)
                    cases = [case for case in cases if case.name in collected.tests]
                self.start_seconds = pair.start_seconds
                # Under a tight cap, it is better to decide some benchmarks than to begin them all.
                cases = sorted((c for c in cases if c.name in casebook.open), key=lambda case: not case.paces)
                for number, current in enumerate(cases):
                    if number and not current.paces and time.monotonic() > self._last_start:
                        break
                    following = cases[number + 1].name if number + 1 < len(cases) else None
                    self._measure(pair, current, following, len(cases), cpu, crowded=crowded)
        except Lost as lost:
            with self._lock:
                # A conftest file that cannot be imported ends pytest before it has collected anything.
                for case in [current] if current else cases:
                    if case.name in casebook.open and not self._tries_alone(case, crowded and not lost.hung):
                        case.hung = lost.hung and lost.subject is self._new
                        casebook.report(
                            case, "failed", sentence(lost), None if current else lost.subject is self._new
                        )

    def _measure(
        self, pair: Pair, case: Case, following: str | None, count: int, cpu: int | None, *, crowded: bool
    ) -> None:
        """Take one trial. A pair of workers is worth about as much measuring as it took to start."""
        with self._lock:
            self._show_progress(case)
            plan = case.pairing.plan(min(pair.start_seconds, 1) / 4 / count)
            known = case.paces if self._pool.suite.whole else []  # a warm-up would cost whole runs
            order = RunTest(case.name, following, inspect=len(case.evidence.pairs) < INSPECTED_PAIRS)
        began = time.monotonic()
        sides = RemoteSides(pair.workers, pair.tell(order), cpu)

        def take() -> Trial | None:
            paces = sides.warm_up(known)
            return take_trial(sides, paces, plan) if paces else None

        try:
            trial = conduct(sides, take)
        finally:
            case.overlapped |= sides.overlapped
        with self._lock:
            for side, outcome in zip(self._pool.sides, sides.reports, strict=True):
                self._proof.take(side, outcome.loaded)
            if case.name in self._casebook.open:
                case.seconds = time.monotonic() - began
                self._enter(case, plan, trial, sides.reports, crowded=crowded)

    def _enter(
        self, case: Case, plan: TrialPlan, trial: Trial | None, outcomes: list[Finished], *, crowded: bool
    ) -> None:
        """Record what both workers said at the end of a benchmark."""
        casebook, (old, new), name = self._casebook, outcomes, case.name
        before, after = old.result, new.result
        if failure := new.failure or old.failure:
            failing = self._new if new.failure else self._old
            where = "on both sides" if old.failure and new.failure else failing.label
            case.hung = new.hung and not old.failure
            if old.hung or new.hung or not self._tries_alone(case, crowded):
                casebook.report(case, "failed", f"It fails {where}:\n{failure}", bool(new.failure))
        elif before and after and new.memory_only:  # it runs on both sides, and the memory pass judges it
            casebook.editions[name], casebook.wants_memory[name], casebook.alone[name] = (
                casebook.edition,
                True,
                after,
            )
            casebook.close(Finding(name=name, verdict="pass"))
        elif before and after and trial:
            casebook.editions[name], casebook.wants_memory[name] = casebook.edition, new.wants_memory
            case.paces = [*trial.paces]
            # Another job may have changed the plan meanwhile, or have held a CPU that these calls would use.
            counts = plan.closeness is case.pairing.closeness and not (
                crowded and case.pairing.is_crowded(trial)
            )
            case.evidence.add(before, after, trial, samples=self._samples_to_keep(case), counts=counts)
        elif before and after:
            casebook.report(
                case, "failed", "The two sides ask for different rounds, or measure in different ways."
            )
        elif before or after or case.evidence.pairs or (case.put_off and not case.skipped):
            tree, outcome = (self._old, old) if after else (self._new, new)
            casebook.report(case, "missing", why_unmeasured(outcome, tree.label), not after)
        else:
            casebook.measures_nothing(case, new)

    def _drop_absent(self, cases: list[Case], collected: Collected, index: int, *, crowded: bool) -> None:
        side, casebook = self._pool.sides[index], self._casebook
        self._proof.take(side, collected.loaded)
        for case in cases:
            if (
                case.name in collected.tests
                or case.name not in casebook.open
                or self._tries_alone(case, crowded)
            ):
                continue
            if error := error_for(case.name, collected):
                casebook.report(
                    case, "failed", f"It cannot be collected {side.tree.label}:\n{error}", bool(index)
                )
            else:
                casebook.report(case, "missing", f"It does not exist {side.tree.label}.", bool(index))

    @staticmethod
    def _tries_alone(case: Case, crowded: bool) -> bool:
        """Give a failed case that had company another chance, since workers can collide on a file."""
        if not (crowded or case.overlapped):
            return False
        case.pairing.may_overlap &= not case.overlapped
        case.collided, case.overlapped = True, False
        return True

    def _samples_to_keep(self, case: Case) -> int:
        """Return how many samples to keep. Simulation looks for rare costs in the first pair's."""
        request = self._builder.request
        if request.counts_instructions and not case.evidence.pairs:
            return MAX_KEPT_TURNS
        return max(MAX_KEPT_TURNS // len(self._casebook.cases) * request.save, 1)

    def _show_progress(self, case: Case) -> None:
        casebook, fewest = self._casebook, case.evidence.rule.fewest
        left = sum(fewest / (fewest + len(each.evidence.pairs)) for each in casebook.open.values())
        text = f"pair {len(case.evidence.pairs) + 1}, {len(casebook.open)} of {len(casebook.cases)} undecided"
        self._builder.progress(self._title + text, 1 - left / len(casebook.cases))
