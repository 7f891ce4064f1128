"""pytest's arguments choose the benchmarks."""

import ast
import shlex
from pathlib import Path

from truecycles.gate.messages import Collected
from truecycles.gate.sides.proof import listed
from truecycles.gate.sides.trees import Tree, benchmark_files, vendored_copies
from truecycles.gate.suites.base import BenchmarkSuite
from truecycles.gate.suites.pyperf.scripts import choose_scripts
from truecycles.gate.suites.pytest.proof import ImportProof


class PytestSuite(BenchmarkSuite):
    worker = "truecycles.gate.suites.pytest.worker"
    collector = "pytest"
    proof = ImportProof

    @property
    def tools(self) -> list[str]:
        return ["pytest", "json5", *super().tools]

    def claims(self) -> bool:
        return True

    def check_arguments(self) -> None:
        """pytest does."""

    def refusal(self, collected: Collected, tree: Tree) -> str | None:
        if collected.tests:
            return None
        for name, error in collected.errors.items():
            lacks = "No module named" in error and not self.request.install
            remedy = "\nInstall that, or add --install for the project's own dependencies." * lacks
            return f"pytest could not collect {name} {tree.label}:\n{error}{remedy}"
        chosen = f" in {shlex.join(self.request.arguments)}" if self.request.arguments else ""
        if self.request.tests or (chosen and not collected.others):
            return f"there are no benchmarks: pytest found no test{chosen}"
        remedy = "add --tests to time ordinary tests" + ", or name the benchmarks' files after --" * (
            not chosen
        )
        return f"there are no benchmarks: no test{chosen} uses `benchmark`; {remedy}"

    def shared_files(self, old: Tree, new: Tree, files: set[str], collected: Collected) -> set[str]:
        return benchmark_files((old, new), files, collected.configuration)

    def left_out(self) -> list[str]:
        names = [file.name for file in choose_scripts(self.request.arguments, self.folder).scripts]
        return [f"Left out: pyperf scripts, which need a gate of their own: {listed(names)}."] * bool(names)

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
