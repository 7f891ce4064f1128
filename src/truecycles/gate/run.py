"""One run of the gate: make the sides, find the benchmarks, measure them and write down what was found."""

import time
from collections.abc import Sequence
from contextlib import closing

from msgspec.structs import replace

from truecycles.errors import InputError
from truecycles.gate import git
from truecycles.gate.catalogue import discover
from truecycles.gate.inquiry import Inquiry
from truecycles.gate.janitor import Scratch
from truecycles.gate.memory_pass import judge_memory
from truecycles.gate.profile_pass import explain_regressions
from truecycles.gate.sides import GateSide, Progress, Request, Workshop
from truecycles.gate.simulation_pass import simulate_benchmarks
from truecycles.gate.workers import Workers
from truecycles.results.findings import Finding, GateRecord, GateReport
from truecycles.results.provenance import source_text, with_commit
from truecycles.results.records import Comparison, Result
from truecycles.stats.gating import Evidence
from truecycles.validity.samples import UNEVEN

_MOST_SAVED_SAMPLES = 1_000_000
_ORDER = ("regression", "improved", "failed", "missing", "inconclusive", "new", "pass")


def gate(
    revision: str, candidate: str | None, request: Request, progress: Progress
) -> tuple[GateReport, Inquiry]:
    """With no candidate, it is the working tree."""
    with Scratch() as scratch:
        workshop = Workshop(scratch, request, progress)
        commit = git.find_commit(workshop.origin, revision)
        newer = None if candidate is None else git.find_commit(workshop.origin, candidate)
        old = workshop.side(commit, revision, request.base_python)
        return judge_sides(workshop, old, workshop.side(newer, candidate, request.python))


def judge_sides(workshop: Workshop, old: GateSide, new: GateSide) -> tuple[GateReport, Inquiry]:
    threshold = workshop.request.threshold
    with closing(Workers(workshop, old, new)) as workers:
        catalogue = discover(workshop, workers)
        evidence = (Evidence(name, threshold, UNEVEN) for name in catalogue.tests)
        inquiry = Inquiry(workshop, workers, catalogue, evidence)
        notes = inquiry.measure()
        judge_memory(inquiry, workshop.request)
        if workshop.request.explain:
            notes += explain_regressions(inquiry, (old.tree.root, new.tree.root))
        if workshop.request.simulate:
            notes += simulate_benchmarks(inquiry, workers, functions=workshop.request.explain)
    findings = [inquiry.findings[name] for name in catalogue.tests if name in inquiry.findings]
    if not (findings := findings + catalogue.findings):
        raise InputError("no benchmark was measured: each was skipped, or never called `benchmark`")
    pairs = [pair for each in inquiry.evidence.values() for pair in each.pairs]
    results = [after for _, after in pairs] or list(inquiry.alone.values())
    report = GateReport(
        revision=old.revision or "",
        commit=old.tree.commit or "",
        candidate=new.revision,
        candidate_commit=new.tree.commit,
        threshold=threshold,
        findings=sorted(findings, key=_importance),
        notes=notes,
        seconds=round(time.monotonic() - workshop.started, 1),
        cycles=source_text(results) if results else None,
        machine=results[0].machine if results else None,
        base_python=pairs[0][0].machine.python if pairs else None,
    )
    return report, inquiry


def record_of(report: GateReport, inquiry: Inquiry) -> GateRecord | None:
    """None if nothing was measured."""
    records: list[Result | Comparison] = []
    everything = [side for each in inquiry.evidence.values() for pair in each.pairs for side in pair]
    whole = sum(len(result.samples) for result in everything) <= _MOST_SAVED_SAMPLES
    for finding in report.findings:
        if finding.pairs:
            comparison = inquiry.evidence[finding.name].comparison(finding)
            before, after = comparison.results if whole else _thin(comparison.results)
            after = replace(after, profile=inquiry.profiles.get(finding.name))
            if finding.simulated:
                before, after = (
                    replace(own, simulated=first.simulated, simulation=first.simulation)
                    for own, first in zip(
                        (before, after), inquiry.evidence[finding.name].pairs[0], strict=True
                    )
                )
            commits = report.commit, report.candidate_commit
            results = [
                replace(own, machine=replace(own.machine, commit=commit, dirty=False))
                if commit
                else with_commit(own)
                for own, commit in zip((before, after), commits, strict=True)
            ]
            changes = [replace(comparison.changes[0], simulated=finding.simulated)]
            records.append(replace(comparison, results=results, changes=changes))
        elif finding.name in inquiry.alone:
            records.append(inquiry.alone[finding.name])
    return GateRecord(records=[*records], gate=report) if records else None


def _thin(results: Sequence[Result]) -> list[Result]:
    """With one sample for each process."""
    return [replace(result, parts=[]) for result in results]


def _importance(finding: Finding) -> tuple[int, float]:
    """Regressions, then improvements, each with the largest first. The rest keep pytest's order."""
    kind, ratio = "improved" if finding.improved else finding.verdict, finding.decisive.ratio or 0
    return _ORDER.index(kind), {"regression": 1 / ratio if ratio else 0, "improved": ratio}.get(kind, 0)
