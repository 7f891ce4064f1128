"""After the timing, one more pair of workers times each module of the imports that have regressed."""

from msgspec.structs import replace

from truecycles.gate.manager import Manager
from truecycles.gate.messages import RunTest
from truecycles.gate.pairs import Pair
from truecycles.gate.request import Request
from truecycles.gate.suites.programs.names import import_name
from truecycles.stats.imports import dearer_modules

_RUNS = 11


def explain_imports(manager: Manager, request: Request) -> None:
    """Changes the manager's findings, but no verdict."""
    findings, names = manager.findings, set(map(import_name, request.imports))

    def visit(pair: Pair, name: str, following: str | None) -> None:
        order = RunTest(name, following, modules=True)
        pairs = [[outcome.modules for outcome in pair.tell(order)] for _ in range(_RUNS)]
        findings[name] = replace(findings[name], modules=dearer_modules(pairs, findings[name].ratio or 1))

    slower = [f.name for f in findings.values() if f.name in names and f.verdict == "regression" and f.pairs]
    manager.revisit(slower, visit, "explaining")
