"""After the timing, one pair of workers under Callgrind counts every benchmark's instructions."""

from msgspec.structs import replace

from truecycles.gate.manager import Manager
from truecycles.gate.messages import RunTest
from truecycles.gate.pairs import Pair
from truecycles.gate.passes.counting import count_test
from truecycles.gate.pool import WorkerPool
from truecycles.results.records import Result
from truecycles.stats.gating import by_instructions
from truecycles.stats.simulated_change import simulated_change

_MARGIN = 0.001
"""Whatever the threshold, the question here is whether the work has changed at all."""


def simulate_benchmarks(manager: Manager, pool: WorkerPool, *, functions: bool) -> list[str]:
    """Gives the findings their change, and each first pair its counts. Returns notes for the report."""
    findings, problems = manager.findings, {}
    names = [name for name, finding in findings.items() if finding.pairs]

    def visit(pair: Pair, name: str, following: str | None) -> None:
        order, finding = RunTest(name, following, count=True), findings[name]
        sides = zip(pair.workers, pool.sides, manager.cases[name].evidence.pairs[0], strict=True)
        outcomes = [
            count_test(worker, order, pool.callgrinds[side], timing, functions=functions)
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
        lost = manager.revisit(names, visit, "simulating")
        complaints = filter(None, (each.complaint() for each in pool.callgrinds.values()))
        complaint = next(complaints, None)
    problems |= {name: complaint or problem.partition("\n")[0] for name, problem in lost.items()}
    for name, problem in problems.items():
        if manager.cases[name].evidence.metric == "instructions":
            findings[name] = replace(findings[name], verdict="failed", problem=f"It has no counts: {problem}")
    problems = {name: problem for name, problem in problems.items() if findings[name].verdict != "failed"}
    return [f"{name} has no simulated counts: {problem}" for name, problem in problems.items()]
