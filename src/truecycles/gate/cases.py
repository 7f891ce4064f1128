"""Where each benchmark stands: still open, put off until other benchmark files are tried, or closed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from truecycles.gate.catalogue import Catalogue, Edition
from truecycles.gate.evidence import Evidence, Outlook
from truecycles.gate.messages import Finished
from truecycles.gate.sides.proof import listed
from truecycles.results.findings import Finding, GateVerdict
from truecycles.results.records import Result
from truecycles.sampling.laps import Pace
from truecycles.stats.decision import Company
from truecycles.trials.pairing import Pairing


@dataclass(eq=False)
class Case:
    """Holds one benchmark's evidence, and what its measuring has to allow for."""

    evidence: Evidence
    outlook: Outlook = field(init=False)
    seconds: float = 0
    """What its latest pair took."""
    paces: list[Pace] = field(default_factory=list)
    """From its latest warm-up. Empty until it has run on both sides."""
    collided: bool = False
    """Whether it failed while another worker ran, so that no other job may run beside it."""
    overlapped: bool = False
    """Whether its sides have run at once."""
    hung: bool = False
    """Whether the candidate's worker did."""
    skipped: bool = False
    """Whether the candidate's version measures nothing on either side."""
    put_off: Finding | None = None
    """What to report, unless a later edition runs on both sides."""

    def __post_init__(self) -> None:
        self.outlook = self.evidence.outlook(Company())

    @property
    def name(self) -> str:
        return self.evidence.name

    @property
    def pairing(self) -> Pairing:
        assert self.evidence.pairing
        return self.evidence.pairing

    def finding(self) -> Finding:
        """Return what the pairs so far show."""
        return self.evidence.with_costs(self.outlook.finding)


class Casebook:
    """Keeps every benchmark's case, and the findings of those that are closed."""

    def __init__(self, catalogue: Catalogue, evidence: Iterable[Evidence]) -> None:
        self.catalogue, self.edition = catalogue, catalogue.editions[0]
        """Whose benchmark files the sides have now."""
        self.cases = {each.name: Case(each) for each in evidence}
        self.open: dict[str, Case] = {}
        self.findings: dict[str, Finding] = {}
        self.editions: dict[str, Edition] = {}
        """In which each benchmark was measured."""
        self.wants_memory: dict[str, bool | None] = {}
        """For each of those, whether it asks to be judged on memory, or None if it doesn't say."""
        self.alone: dict[str, Result] = {}
        """The candidate's result for each that the baseline could not run, or that is not timed."""
        self.unmeasured: list[str] = []
        """Those that are left out, since they measure nothing on either side."""

    def waiting(self) -> list[Case]:
        """List the cases that are put off."""
        return [case for case in self.cases.values() if case.put_off and case.name not in self.findings]

    def close(self, finding: Finding) -> None:
        """Record a benchmark's finding, unless it has one."""
        self.findings.setdefault(finding.name, finding)
        self.open.pop(finding.name, None)

    def report(self, case: Case, verdict: GateVerdict, problem: str, candidate: bool | None = None) -> None:
        """Close a case that can't be measured, or put it off.

        `candidate` says which side cannot run it, if the other's benchmark files may be why.
        """
        finding = Finding(name=case.name, verdict=verdict, problem=problem)
        own = candidate and self.edition.candidate is self.catalogue.newest
        if candidate is None or own or case.evidence.pairs:
            self.close(finding)
        else:
            case.put_off = case.put_off or finding
            del self.open[case.name]

    def measures_nothing(self, case: Case, outcome: Finished) -> None:
        """Leave out a case that measures nothing on either side, once the baseline's version is tried too."""
        self.open.pop(case.name, None)
        if case.name in self.catalogue.old and self.edition != self.catalogue.editions[-1]:
            problem = why_unmeasured(outcome, self.catalogue.newest.label)
            case.skipped, case.put_off = True, Finding(name=case.name, verdict="missing", problem=problem)
        else:
            case.put_off = None
            self.unmeasured.append(case.name)

    def notes(self) -> Iterator[str]:
        """Yield the report's notes on how the benchmarks were run."""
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
        if unmeasured := self.unmeasured:
            count = f"{len(unmeasured)} skipped on both sides, or with nothing to measure"
            yield f"Left out: {count}: {', '.join(unmeasured)}."


def why_unmeasured(outcome: Finished, label: str) -> str:
    """Say why a benchmark gave no result on the side with this label."""
    return f"It {'is skipped' if outcome.skipped else 'measures nothing'} {label}."
