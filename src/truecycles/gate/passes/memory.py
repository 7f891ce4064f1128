"""After the timing, new pairs of workers measure each benchmark's memory until its verdict is clear."""

from collections.abc import Mapping

from truecycles.gate.manager import INTERRUPTED, OUT_OF_TIME, Manager
from truecycles.gate.messages import RunTest
from truecycles.gate.pairs import Pair
from truecycles.gate.request import Request
from truecycles.results.findings import GateVerdict
from truecycles.stats.memory_gating import MEMORY_RULE, MemorySample, find_growth, with_growth, worsened
from truecycles.trials.loop import Need, repeat_trials


class MemoryPass:
    """Changes the manager's findings. Without `--memory`, only the benchmarks that ask are judged."""

    def __init__(self, manager: Manager, request: Request) -> None:
        self._manager, self._findings = manager, manager.findings
        self._threshold = request.threshold if request.memory is None else request.memory
        self._pairs: dict[str, list[list[MemorySample]]] = {
            name: []
            for name, wanted in manager.casebook.wants_memory.items()
            if (request.memory is not None if wanted is None else wanted)
            and manager.findings[name].verdict not in ("failed", "missing")
        }
        """Of each benchmark that is still undecided."""
        self._benchmarks = len(self._pairs)

    def run(self) -> None:
        """Judge every benchmark that is to be judged, as far as the budget allows."""
        with self._manager.within_budget():
            repeat_trials(lambda: dict.fromkeys(self._pairs, Need(1, owed=True)), self._take)
        self.give_up(OUT_OF_TIME)

    def give_up(self, problem: str = INTERRUPTED) -> None:
        """Let no benchmark pass whose memory is still undecided."""
        for name in list(self._pairs):
            self._drop(name, "inconclusive", f"It has no memory figures. {problem}")

    def _take(self, chosen: Mapping[str, int]) -> None:
        number = len(next(iter(self._pairs.values()))) + 1
        for name, problem in self._manager.revisit(
            list(chosen), self._visit, f"memory, pair {number}"
        ).items():
            self._drop(name, "failed", problem)
        for name, pairs in list(self._pairs.items()):
            memory = find_growth(pairs, self._threshold, self._benchmarks)
            if not MEMORY_RULE.wanted(len(pairs), settled=memory.verdict != "inconclusive"):
                self._findings[name] = with_growth(self._findings[name], memory)
                del self._pairs[name]

    def _visit(self, pair: Pair, name: str, following: str | None) -> None:
        outcomes = pair.tell(RunTest(name, following, memory=True))
        if failure := next((outcome.failure for outcome in outcomes if outcome.failure), None):
            self._drop(name, "failed", f"It fails while memory is traced:\n{failure}")
        elif all(isinstance(outcome.memory, MemorySample) for outcome in outcomes):
            self._pairs[name].append([outcome.memory for outcome in outcomes])
        else:
            reason = next((o.memory for o in outcomes if isinstance(o.memory, str)), "it was skipped.")
            self._drop(name, "inconclusive", f"It has no memory figures: {reason}")

    def _drop(self, name: str, verdict: GateVerdict, problem: str) -> None:
        self._findings[name] = worsened(self._findings[name], verdict, problem)
        self._pairs.pop(name, None)
