"""pytest's arguments choose the benchmarks."""

import ast
import importlib.util
from pathlib import Path

from truecycles.errors import InputError
from truecycles.gate.messages import Collected
from truecycles.gate.sides.trees import Tree, benchmark_files, vendored_copies
from truecycles.gate.suites.base import BenchmarkSuite
from truecycles.gate.suites.pytest.proof import ImportProof


class PytestSuite(BenchmarkSuite):
    worker = "truecycles.gate.suites.pytest.worker"
    collector = "pytest"
    proof = ImportProof

    def claims(self) -> bool:
        return True

    def check_arguments(self) -> None:
        if not importlib.util.find_spec("pytest"):
            raise InputError("the gate runs pytest benchmarks, and pytest is not installed")

    def refusal(self, collected: Collected, tree: Tree) -> str | None:
        if collected.tests:
            return None
        for name, error in collected.errors.items():
            return f"pytest could not collect {name} {tree.label}:\n{error}"
        return (
            "there are no benchmarks: pytest found no test that uses `benchmark`; name their files after --"
        )

    def shared_files(self, old: Tree, new: Tree, files: set[str], collected: Collected) -> set[str]:
        return benchmark_files((old, new), files, collected.configuration)

    def arguments(self, tree: Tree) -> list[str]:
        return [f"--ignore={tree.root / folder}" for folder in vendored_copies(tree)]

    def bodies(self, file: Path) -> dict[str, str]:
        """Without their docstrings."""
        try:
            scopes: list[tuple[str, ast.AST]] = [("", ast.parse(file.read_bytes()))]
        except (OSError, SyntaxError, ValueError):
            return {}
        bodies = {}
        for prefix, scope in scopes:
            for node in ast.iter_child_nodes(scope):
                if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                    statements = node.body[ast.get_docstring(node) is not None :]
                    bodies[prefix + node.name] = "".join(map(ast.dump, statements))
                else:
                    scopes.append(
                        (f"{prefix}{node.name}::" if isinstance(node, ast.ClassDef) else prefix, node)
                    )
        return bodies
