"""After the timing, new pairs of workers measure each benchmark's memory until its verdict is clear."""

from collections import defaultdict

from truecycles.gate.manager import Manager
from truecycles.gate.messages import RunTest
from truecycles.gate.pairs import Pair
from truecycles.gate.request import Request
from truecycles.stats import memory_gating
from truecycles.stats.memory_gating import MemorySample, find_growth, with_growth, worsened


def judge_memory(manager: Manager, request: Request) -> None:
    """Changes the manager's findings. Without `--memory`, only the benchmarks that ask are judged."""
    findings, everything = manager.findings, request.memory is not None
    threshold = request.threshold if request.memory is None else request.memory
    undecided = [
        name
        for name, wanted in manager.wants_memory.items()
        if (everything if wanted is None else wanted) and findings[name].verdict not in ("failed", "missing")
    ]
    count, pairs = len(undecided), defaultdict[str, list[list[MemorySample]]](list)

    def visit(pair: Pair, name: str, following: str | None) -> None:
        outcomes = pair.tell(RunTest(name, following, memory=True))
        if failure := next((outcome.failure for outcome in outcomes if outcome.failure), None):
            findings[name] = worsened(
                findings[name], "failed", f"It fails while memory is traced:\n{failure}"
            )
        elif all(isinstance(outcome.memory, MemorySample) for outcome in outcomes):
            pairs[name].append([outcome.memory for outcome in outcomes])
        else:
            reason = next((o.memory for o in outcomes if isinstance(o.memory, str)), "it was skipped.")
            findings[name] = worsened(findings[name], "inconclusive", f"It has no memory figures: {reason}")

    for number in range(1, memory_gating.LOOKS[-1] + 1):
        for name, problem in manager.revisit(undecided, visit, f"memory, pair {number}").items():
            findings[name] = worsened(findings[name], "failed", problem)
        undecided = [name for name in undecided if len(pairs[name]) == number]
        for name in list(undecided) if number in memory_gating.LOOKS else ():
            memory = find_growth(pairs[name], threshold, count)
            if memory.verdict != "inconclusive" or number == memory_gating.LOOKS[-1]:
                findings[name] = with_growth(findings[name], memory)
                undecided.remove(name)
