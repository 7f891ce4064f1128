"""`--run`, `--import` and `--google-benchmark` name the benchmarks."""

import shlex
import sys
from pathlib import Path

from truecycles.errors import InputError
from truecycles.gate.messages import Collected
from truecycles.gate.sides import inputs
from truecycles.gate.sides.binaries import is_machine_code
from truecycles.gate.sides.trees import Revision, Tree, benchmark_files
from truecycles.gate.suites.base import BenchmarkSuite
from truecycles.gate.suites.programs.names import patterns_in
from truecycles.gate.suites.programs.proof import ProgramProof
from truecycles.gate.suites.sources import benchmark_sources
from truecycles.runners.programs.commands import shell_if_needed


class ProgramSuite(BenchmarkSuite):
    worker = "truecycles.gate.suites.programs.worker"
    collector = "the gate"
    proof = ProgramProof
    whole = True

    def claims(self) -> bool:
        return self.request.has_programs

    def check_arguments(self) -> None:
        if sys.platform == "win32":
            raise InputError("--run, --import and --google-benchmark need Linux or macOS; use WSL")
        patterns_in(self.request.arguments)
        for text in *self.request.commands, *self.request.executables:
            shell_if_needed(text)
        for module in self.request.imports:
            if not all(part.isidentifier() for part in module.split(".")):
                raise InputError(f"--import takes a module's name, such as package.module, not {module!r}")

    def refusal(self, collected: Collected, tree: Tree) -> str | None:
        for text in self.request.commands:
            for program in self._places(shlex.quote(shell_if_needed(text).argv[0]), tree):
                if (tree.origin / program).is_file() and not (tree.root / program).exists():
                    return (
                        f"{tree.label}, there is no {program}: make it with --build, since yours is not used"
                    )
        nothing = None if collected.tests else "there are no benchmarks, or -k chose none"
        problem = next(iter(collected.errors.values()), nothing)
        return problem and f"{tree.label}, {problem}"

    def shared_files(self, old: Tree, new: Tree, files: set[str], collected: Collected) -> set[str]:
        """Data in the folders of tests, and what the commands name, but for the project's own scripts."""
        if not (commands := [*self.request.commands, *self.request.executables]):
            return set()
        shared = inputs.data_files(old) | inputs.data_files(new)
        has_more = any(not inputs.in_test_folder(p) and inputs.is_code(new.original(p)) for p in new.files)
        for text in commands:
            places = self._places(text, new)
            # What the project's compiled program is given is its input, even if that is source code.
            compiled = bool(places) and is_machine_code(new.root / places[0])
            for tree in old, new:
                named = {path for place in places for path in inputs.files_at(place, tree.files)}
                shared |= {path for path in named if compiled or inputs.is_input(path, tree)}
            scripts = {path for path in places if path in new.files and inputs.is_code(new.original(path))}
            shared |= scripts - old.files.keys()
            if has_more and (tests := set(filter(inputs.in_test_folder, scripts))):
                shared |= benchmark_files((old, new), tests, None)
            sources = [new.original(path) for path in scripts & shared]
            shared |= inputs.mentioned_inputs(sources, old) | inputs.mentioned_inputs(sources, new)
        return {path for path in shared if not any(is_machine_code(t.root / path) for t in (old, new))}

    def sources(self, tree: Revision, newest: Revision) -> set[str]:
        return benchmark_sources(tree, newest, "benchmark/benchmark.h") if self.request.executables else set()

    def _places(self, text: str, tree: Tree) -> list[str]:
        here = Path.cwd().resolve()
        return inputs.named_places(text, tree.origin, here.relative_to(tree.origin))
