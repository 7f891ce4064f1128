"""Measures two sides until each benchmark has its finding, or the time is up."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from truecycles.errors import InputError
from truecycles.gate import jobs
from truecycles.gate.budget import Budget
from truecycles.gate.cases import Case, Casebook
from truecycles.gate.catalogue import Catalogue, Edition
from truecycles.gate.evidence import Evidence
from truecycles.gate.messages import Finished, RunTest
from truecycles.gate.pairs import Pair, sentence, visit_each
from truecycles.gate.pool import WorkerPool
from truecycles.gate.rounds import RoundRunner
from truecycles.gate.sides.building import SideBuilder
from truecycles.results.findings import Finding
from truecycles.results.profiles import Profile
from truecycles.stats.decision import Company
from truecycles.stats.gating import cost_of
from truecycles.trials.loop import Need, repeat_trials
from truecycles.trials.remote import RemoteSides, conduct

OUT_OF_TIME = "The budget ran out before it had enough pairs. Give a larger --budget, or use --shard."
INTERRUPTED = "The gate was interrupted before it had enough pairs."


class Manager:
    """Decides which benchmarks get the next round, and when each is settled."""

    def __init__(
        self,
        builder: SideBuilder,
        pool: WorkerPool,
        catalogue: Catalogue,
        evidence: Iterable[Evidence],
        title: str = "",
    ) -> None:
        self.casebook = Casebook(catalogue, evidence)
        self.cases, self.findings = self.casebook.cases, self.casebook.findings
        self.profiles: dict[str, Profile] = {}
        """With their stacks, which the findings leave out."""
        self._builder, self._pool, self.catalogue = builder, pool, catalogue
        self._request = builder.request
        self.budget = Budget(self._request.budget, len(self.cases))
        pool.files, pool.aliases = catalogue.files, catalogue.renames
        pool.fork_after(catalogue.plugins)
        self.proof = pool.proof(catalogue.shared)
        self.proof.inputs = catalogue.inputs
        self._rounds = RoundRunner(builder, pool, self.casebook, self.proof, title)
        self._jobs = len(jobs.cpus_for(self._request.jobs))
        # The passes that also give verdicts need some of the time.
        self._share = 0.5 if self._request.memory is not None or self._request.metric == "instructions" else 1

    def measure(self) -> None:
        """Time the benchmarks. Every one has a finding afterwards, even if this is interrupted."""
        problem = INTERRUPTED
        try:
            with self.within_budget(self._share):
                self._measure_editions()
            problem = OUT_OF_TIME
        finally:
            self._close_the_rest(problem)

    def notes(self) -> list[str]:
        """Return the notes for the report, once it is proven that each side ran its own code."""
        try:
            proven = self.proof.conclude() if self.cases else []
        except InputError as error:
            if not any(finding.problem in (INTERRUPTED, OUT_OF_TIME) for finding in self.findings.values()):
                raise
            proven = [f"The measuring ended early, which may be why {error}"]
        return [*proven, *self.casebook.notes()]

    @contextlib.contextmanager
    def within_budget(self, share: float = 1) -> Iterator[None]:
        """End the block's workers, and the block with them, once this share of a cap is spent."""
        with contextlib.suppress(InterruptedError), self.budget.enforced(self._pool.abort, share):
            yield
        self._pool.resume()

    def revisit(
        self, names: Sequence[str], visit: Callable[[Pair, str, str | None], None], title: str
    ) -> dict[str, str]:
        """Visit measured benchmarks once more, in new workers that have the files that each was timed in.

        `visit` also gets the next name. Return what became of each worker that was lost.
        """
        problems, start = {}, functools.partial(self._pool.started, self._pool.sides)

        def shown(pair: Pair, name: str, following: str | None) -> None:
            self._builder.progress(title, names.index(name) / len(names))
            visit(pair, name, following)

        for edition in self.catalogue.editions:
            waiting = [name for name in names if self.casebook.editions[name] == edition]
            if waiting and edition != self.casebook.edition:
                self._put(edition)
            for name, lost in visit_each(waiting, start, shown).items():
                problems[name] = sentence(lost) if lost else "It was not collected again."
        return problems

    def _put(self, edition: Edition) -> None:
        self.casebook.edition = edition
        self.catalogue.put(edition, self._pool.sides)

    def _measure_editions(self) -> None:
        """Try each version of the benchmark files on those benchmarks that the earlier ones could not run."""
        casebook, waiting = self.casebook, list(self.cases.values())
        for edition in self.catalogue.editions:
            own = edition.baseline is not edition.candidate
            casebook.open = {case.name: case for case in waiting if own or not case.skipped}
            if casebook.open:
                self._put(edition)
                self.proof.watch_pointers()
                self._add_pairs()
            if edition.baseline is self.catalogue.newest:
                self._try_alone([case for case in casebook.waiting() if not case.skipped])
            waiting = casebook.waiting()

    def _add_pairs(self) -> None:
        """Run rounds while an open benchmark wants more pairs and there is time for them."""
        for case in self.casebook.open.values():
            case.collided, case.seconds, case.paces = False, 0, []
            if not case.evidence.pairs:
                case.evidence.pairing = self.budget.pairing(together=self._request.together)
        repeat_trials(self._needs, self._run_round, self._left, self._jobs)
        self._close_open(OUT_OF_TIME)

    def _left(self) -> float:
        """Return the seconds for more rounds, less a share for benchmarks that wait for another edition."""
        later = sum(case.name not in self.casebook.open for case in self.casebook.waiting())
        return self.budget.left(self._share * (1 - later / len(self.cases))) - self._rounds.start_seconds

    def _needs(self) -> dict[Case, Need]:
        start = self._rounds.start_seconds / max(len(self.casebook.open), 1)
        needs = {}
        for case in self.casebook.open.values():
            _, wanted, owed, to_decide = case.outlook
            first_only = self._request.metric == "instructions" and not case.paces
            needs[case] = Need(1 if first_only else wanted, owed, case.seconds + start, to_decide)
        return needs

    def _run_round(self, chosen: Mapping[Case, int]) -> None:
        self._rounds.run(chosen, self._time_to_begin() if self.budget.is_cap else math.inf)
        self._judge([case for case in chosen if case.name in self.casebook.open])

    def _time_to_begin(self) -> float:
        """Return the seconds for first pairs, which leave enough to decide every benchmark that has begun."""
        begun = [case for case in self.casebook.open.values() if case.paces and case.outlook.owed]
        promised = sum(2 * case.outlook.wanted * case.seconds for case in begun) / self._jobs
        return (self._left() - promised) / 4  # a first pair, with its look, is about a quarter of the work

    def _judge(self, cases: Sequence[Case]) -> None:
        """Bring the outlook of these cases up to date, and close those that are settled."""
        for case in cases:
            case.evidence.measure_spread()
        spreads = [case.evidence.spread for case in self.cases.values() if case.evidence.spread is not None]
        shards = self._request.shard[1] if self._request.shard else 1  # a false alarm in any of them counts
        benchmarks = (len(self.cases) - len(self.casebook.unmeasured)) * shards
        company = Company.of(benchmarks, spreads)
        for case in cases:
            case.outlook = case.evidence.outlook(company)
            if not case.outlook.wanted:
                self._close(case)

    def _close(self, case: Case, problem: str | None = None) -> None:
        finding = case.finding()
        if finding.passes_at:
            seconds = (
                case.evidence.pairs_to_decide() * (case.seconds + self._rounds.start_seconds) / self._jobs
            )
            finding = replace(finding, seconds_to_decide=seconds)
        elif finding.verdict == "inconclusive" and finding.pairs < case.evidence.rule.fewest:
            finding = replace(finding, problem=problem)
        self.casebook.close(finding)

    def _close_open(self, problem: str) -> None:
        self._judge(list(self.casebook.open.values()))
        for case in list(self.casebook.open.values()):
            self._close(case, problem)

    def _close_the_rest(self, problem: str) -> None:
        """Close what is still open, and what no version of the benchmark files could run on both sides."""
        self._close_open(problem)
        for case in self.cases.values():
            if case.name not in self.findings and case.name not in self.casebook.unmeasured:
                self.casebook.close(
                    case.put_off or Finding(name=case.name, verdict="inconclusive", problem=problem)
                )

    def _try_alone(self, waiting: list[Case]) -> None:
        """Have the candidate run what the baseline cannot. It is new if the baseline never had it."""

        def visit(pair: Pair, name: str, following: str | None) -> None:
            (worker,) = pair.workers
            worker.send(RunTest(name, following))
            sides = RemoteSides([worker], [worker.receive()])
            conduct(sides, sides.warm_up)
            self._take_alone(self.cases[name], sides.reports[0])

        start = functools.partial(self._pool.started, self._pool.sides[1:])
        for name, lost in visit_each([case.name for case in waiting], start, visit).items():
            if lost:
                self.casebook.report(self.cases[name], "failed", sentence(lost))

    def _take_alone(self, case: Case, outcome: Finished) -> None:
        casebook, side = self.casebook, self._pool.sides[1]
        self.proof.take(side, outcome.loaded)
        assert case.put_off
        if outcome.failure:
            casebook.report(case, "failed", f"It fails {side.tree.label}:\n{outcome.failure}")
        elif not outcome.result:
            casebook.measures_nothing(case, outcome)
        elif case.name not in self.catalogue.old or case.put_off.verdict == "missing":
            casebook.alone[case.name] = outcome.result
            case.put_off = replace(case.put_off, verdict="new", after=cost_of(outcome.result))
            if case.name not in self.catalogue.old:
                casebook.close(case.put_off)
