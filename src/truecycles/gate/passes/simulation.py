"""After the timing, one pair of workers under Callgrind counts every benchmark's instructions."""

from collections.abc import Sequence

from msgspec.structs import replace

from truecycles.analysis.callgrind import valgrind_missing
from truecycles.gate.manager import OUT_OF_TIME, Manager
from truecycles.gate.messages import RunTest
from truecycles.gate.pairs import Pair
from truecycles.gate.passes.counting import count_program, count_test
from truecycles.gate.pool import WorkerPool
from truecycles.gate.sides.proof import listed
from truecycles.results.records import Result
from truecycles.stats.gating import by_instructions
from truecycles.stats.simulated_change import simulated_change

_MARGIN = 0.001
"""Whatever the threshold, the question here is whether the work has changed at all."""
_MOST_UNASKED = 5
_LONGEST_UNASKED = 1.0
"""Seconds for a call, which takes some twenty times as long under Valgrind."""


def simulate_native_regressions(manager: Manager, pool: WorkerPool) -> list[str]:
    """Machine code can slow just by moving, and its instructions tell that from more work."""
    if valgrind_missing() or not (pool.suite.native or (pool.suite.whole and manager.proof.ran_built_code)):
        return []
    slower = [f for f in manager.findings.values() if f.verdict == "regression" and f.pairs and f.after]
    slower.sort(key=lambda finding: -(finding.ratio or 0))
    names = [f.name for f in slower if f.after and f.after.seconds < _LONGEST_UNASKED][:_MOST_UNASKED]
    notes = simulate_benchmarks(manager, pool, functions=True, names=names) if names else []
    return notes + ["Add --simulate to see whether each regression takes more instructions."] * (
        len(names) < len(slower)
    )


def simulate_benchmarks(
    manager: Manager, pool: WorkerPool, *, functions: bool, names: Sequence[str] = ()
) -> list[str]:
    """Gives the findings their change, and each first pair its counts. Returns notes for the report."""
    findings, problems = manager.findings, {}
    names = names or [name for name, finding in findings.items() if finding.pairs]

    def visit(pair: Pair, name: str, following: str | None) -> None:
        order, finding = RunTest(name, following, count=True), findings[name]
        sides = zip(pair.workers, pool.sides, manager.cases[name].evidence.pairs[0], strict=True)
        outcomes = [
            count_program(worker, order, timing)
            if pool.suite.has_programs
            else count_test(worker, order, pool.callgrinds[side], timing, functions=functions)
            for worker, side, timing in sides
        ]
        before, after = outcomes
        if isinstance(before, Result) and isinstance(after, Result):
            manager.cases[name].evidence.pairs[0] = before, after
            findings[name] = finding = replace(finding, simulated=simulated_change(before, after, _MARGIN))
            if manager.cases[name].evidence.metric == "instructions" and finding.simulated:
                findings[name] = by_instructions(finding, [before, after])
        else:
            problems[name] = next(outcome for outcome in outcomes if isinstance(outcome, str))

    with pool.under_callgrind():
        lost = {}
        with manager.within_budget():
            lost = manager.revisit(names, visit, "simulating")
        complaints = filter(None, (each.complaint() for each in pool.callgrinds.values()))
        complaint = next(complaints, None)
    problems |= {name: complaint or problem.partition("\n")[0] for name, problem in lost.items()}
    late = [name for name in names if name not in problems and not findings[name].simulated]
    for name in late if manager.budget.left() <= 0 else ():
        if manager.cases[name].evidence.metric == "instructions":
            findings[name] = replace(findings[name], problem=OUT_OF_TIME)
    for name, problem in problems.items():
        if manager.cases[name].evidence.metric == "instructions":
            findings[name] = replace(findings[name], verdict="failed", problem=f"It has no counts: {problem}")
    problems = {name: problem for name, problem in problems.items() if findings[name].verdict != "failed"}
    notes = [f"{name} has no simulated counts: {problem}" for name, problem in problems.items()]
    if late and manager.budget.is_cap:
        notes.append(f"The budget ran out before {listed(late)} could be simulated.")
    return notes
