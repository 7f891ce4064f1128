"""The arguments name pyperf scripts, or folders of them."""

from functools import cached_property
from pathlib import Path

from truecycles.gate.messages import Collected
from truecycles.gate.sides.paths import in_tree
from truecycles.gate.sides.proof import listed
from truecycles.gate.sides.trees import Tree, benchmark_files
from truecycles.gate.suites.base import BenchmarkSuite
from truecycles.gate.suites.pyperf.scripts import ScriptChoice, check_choice, choose_scripts
from truecycles.gate.suites.pytest.proof import ImportProof


class ScriptProof(ImportProof):
    def _notes(self, own: set[str]) -> list[str]:
        notes = super()._notes(own)
        if mixed := self._unshared_benchmarks(own):
            notes.append(
                f"Each side ran its own version of {listed(mixed)}, which holds the code under test."
            )
        return notes


class PyperfSuite(BenchmarkSuite):
    worker = "truecycles.gate.suites.pyperf.worker"
    collector = "the gate"
    proof = ScriptProof

    @cached_property
    def _choice(self) -> ScriptChoice:
        return choose_scripts(self.request.arguments, self.folder)

    @property
    def tools(self) -> list[str]:
        return ["pyperf", *super().tools]

    def claims(self) -> bool:
        """A folder that has other benchmarks too is pytest's."""
        scripts, _, others, named = self._choice
        return bool(scripts) and not self.request.tests and (not others or not named.isdisjoint(scripts))

    def check_arguments(self) -> None:
        check_choice(self._choice)

    def refusal(self, collected: Collected, tree: Tree) -> str | None:
        if collected.tests:
            return None
        for name, error in collected.errors.items():
            return f"{name} fails {tree.label}:\n{error}"
        return "there are no benchmarks: the scripts give pyperf none" + " that -k chooses" * bool(
            self._choice.patterns
        )

    def shared_files(self, old: Tree, new: Tree, files: set[str], collected: Collected) -> set[str]:
        """A script that imports none of the project is itself the code under test, with its helpers."""
        shared, unshared = set[str](), set[str]()
        for script in files:
            loaded = {in_tree(Path(file), new.root) for file in collected.imports.get(script, ())}
            around = benchmark_files((old, new), [script], None)
            if (own := {path for path in loaded if path in new.files}) <= around and script in old.files:
                unshared |= {script, *filter(None, own)}
            else:
                shared |= around
        return shared - unshared
