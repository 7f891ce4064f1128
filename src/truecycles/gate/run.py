"""One run of the gate: make the sides, find the benchmarks, measure them and write down what was found."""

import os
import re
import time
from contextlib import closing

from msgspec.structs import replace

from truecycles.errors import InputError
from truecycles.gate.catalogue import discover
from truecycles.gate.evidence import Evidence
from truecycles.gate.manager import Manager
from truecycles.gate.passes.imports import explain_imports
from truecycles.gate.passes.memory import MemoryPass
from truecycles.gate.passes.profiles import explain_regressions
from truecycles.gate.passes.simulation import simulate_benchmarks, simulate_native_regressions
from truecycles.gate.pool import WorkerPool
from truecycles.gate.request import Progress, Request
from truecycles.gate.sides import git
from truecycles.gate.sides.building import SideBuilder, Wanted
from truecycles.gate.sides.environments import changed_packages
from truecycles.gate.sides.side import GateSide
from truecycles.gate.suites.kinds import suite_for
from truecycles.results.findings import GateRecord, GateReport, importance
from truecycles.results.provenance import source_text, with_commit
from truecycles.results.records import Comparison, Result
from truecycles.results.shards import split_suite
from truecycles.stats.memory_gating import worsened
from truecycles.workers.scratch import Scratch


def gate(
    revision: str, candidate: str | None, request: Request, progress: Progress
) -> tuple[GateReport, Manager]:
    """With no candidate, it is the working tree."""
    with Scratch() as scratch:
        suite = suite_for(request)
        builder = SideBuilder(scratch, request, progress, suite.sources, suite.tools)
        commit = git.find_commit(builder.origin, revision)
        newer = None if candidate is None else git.find_commit(builder.origin, candidate)
        old, new = Wanted(commit, revision, request.base_python), Wanted(newer, candidate, request.python)
        return judge_sides(builder, *builder.ends(old, new))


def judge_sides(builder: SideBuilder, old: GateSide, new: GateSide) -> tuple[GateReport, Manager]:
    threshold = builder.request.threshold
    with closing(WorkerPool(builder, old, new)) as pool:
        catalogue = discover(builder, pool)
        shard, own = None, {*catalogue.tests, *(finding.name for finding in catalogue.findings)}
        if builder.request.shard:
            shard, own = split_suite(own, *builder.request.shard)
        evidence = [
            Evidence(name, threshold, builder.request.metric) for name in catalogue.tests if name in own
        ]
        manager = Manager(builder, pool, catalogue, evidence)
        notes, interrupted = _measure(manager, pool, builder.request)
    if not (builder.request.install or builder.request.python or new.environment.is_ours):
        notes.append(f"truecycles has an environment to itself, so it used {new.environment.prefixes[0]}.")
    for name, change in catalogue.resized.items():
        if name in manager.findings and manager.findings[name].pairs:
            problem = f"Both sides ran new parameters, so the old ones were not measured: {change}."
            manager.findings[name] = worsened(manager.findings[name], "missing", problem)
    findings = [manager.findings[name] for name in catalogue.tests if name in manager.findings]
    findings += [finding for finding in catalogue.findings if finding.name in own]
    if not (findings or shard):
        raise InputError("no benchmark was measured: each was skipped, or never called `benchmark`")
    pairs = [pair for case in manager.cases.values() for pair in case.evidence.pairs]
    results = [after for _, after in pairs] or list(manager.casebook.alone.values())
    report = GateReport(
        revision=old.revision or "",
        commit=old.tree.commit or "",
        candidate=new.revision,
        candidate_commit=new.tree.commit,
        threshold=threshold,
        metric=builder.request.metric,
        findings=sorted(findings, key=importance),
        notes=notes,
        seconds=round(time.monotonic() - builder.started, 1),
        cycles=source_text(results) if results else None,
        machine=results[0].machine if results else None,
        base_python=pairs[0][0].machine.python if pairs else None,
        shard=shard,
        interrupted=interrupted,
        environments=_environments(builder.request, old, new),
        packages=changed_packages(old.environment, new.environment, old.projects | new.projects),
    )
    return report, manager


def _measure(manager: Manager, pool: WorkerPool, request: Request) -> tuple[list[str], bool]:
    """Time the benchmarks and run the later passes. Return the notes, and whether that was interrupted."""
    notes, memory = [], None
    try:
        manager.measure()
        notes += [*manager.notes(), *pool.suite.left_out()]
        if request.metric == "instructions":
            notes += simulate_benchmarks(manager, pool, functions=request.explain)
        (memory := MemoryPass(manager, request)).run()
        if request.metric != "instructions":
            if request.simulate:
                notes += simulate_benchmarks(manager, pool, functions=request.explain)
            elif request.explain:
                notes += simulate_native_regressions(manager, pool)
        explain_imports(manager, request)
        if request.explain and request.metric != "instructions" and not pool.suite.whole:
            old, new = pool.sides
            notes += explain_regressions(manager, (old.tree.root, new.tree.root))
    except KeyboardInterrupt:
        (memory or MemoryPass(manager, request)).give_up()
        return [
            "The gate was interrupted, so this is what it had found by then.",
            *(notes or manager.notes()),
        ], True
    return notes, False


def _environments(request: Request, old: GateSide, new: GateSide) -> tuple[str, str] | None:
    """By as much of their versions as tells them apart, or else as the user named them."""
    if request.base_python == request.python:
        return None
    given = request.base_python or "this Python", request.python or "this Python"
    for parts in 2, 3:
        before, after = (".".join(side.environment.version.split(".")[:parts]) for side in (old, new))
        if before != after:
            return f"Python {before}", f"Python {after}"
    before, after = (re.sub(r"/bin/python[\d.]*$|/+$", "", each) for each in given)
    short = os.path.basename(before), os.path.basename(after)
    return short if short[0] != short[1] else given


def record_of(report: GateReport, manager: Manager) -> GateRecord | None:
    """None if nothing was measured, unless it is a shard."""
    records: list[Result | Comparison] = []
    for finding in report.findings:
        if finding.pairs:
            comparison = manager.cases[finding.name].evidence.comparison(finding)
            before, after = comparison.results
            after = replace(after, profile=manager.profiles.get(finding.name))
            if finding.simulated:
                before, after = (
                    replace(own, simulated=first.simulated, simulation=first.simulation)
                    for own, first in zip(
                        (before, after), manager.cases[finding.name].evidence.pairs[0], strict=True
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
        elif finding.name in manager.casebook.alone:
            records.append(manager.casebook.alone[finding.name])
    return GateRecord(records=[*records], gate=report) if records or report.shard else None
