"""The arguments name C or C++ files, and how to build them."""

import os
from pathlib import Path

from truecycles.errors import InputError
from truecycles.gate.messages import Collected, Loaded
from truecycles.gate.sides.imports import is_library, is_within
from truecycles.gate.sides.inputs import data_files
from truecycles.gate.sides.proof import Proof, listed
from truecycles.gate.sides.side import GateSide
from truecycles.gate.sides.trees import Revision, Tree
from truecycles.gate.suites.base import BenchmarkSuite
from truecycles.gate.suites.c.files import parse_arguments
from truecycles.gate.suites.sources import benchmark_sources, changes_code, functions_in
from truecycles.targets.building import SUFFIXES, is_program


class BuildProof(Proof):
    """From the files that the compiler read."""

    def take(self, side: GateSide, loaded: Loaded) -> None:
        brief = self._briefs[side]
        self.loaded.update(loaded.libraries)
        for file in loaded.libraries:
            if is_within(file, brief.root):
                self._own[side].add(Path(file).relative_to(brief.root).as_posix())
            elif self._is_foreign(os.path.realpath(file), brief):
                raise InputError(
                    f"{side.tree.label}, the benchmarks are built from {file}, which is outside that side's "
                    "tree; name it, or its folder, by a relative path"
                )

    def _has_one_layout(self, own: set[str]) -> bool:
        """Objects and static libraries move with each link."""
        return any(is_library(path) or is_program(self._trees[1].root / path) for path in own)

    def _notes(self, own: set[str]) -> list[str]:
        notes, prebuilt = [], self.ran_built_code
        if mixed := self._unshared_benchmarks(own):
            notes.append(f"Each side ran its own version of {listed(mixed)}, which holds code under test.")
        if (unused := sorted(set(self._compiled) - own)) and not (prebuilt and self._builder.builds):
            notes.append(f"{listed(unused)} changed, but went into neither side's build.")
        return notes


class CSuite(BenchmarkSuite):
    worker = "truecycles.gate.suites.c.worker"
    collector = "the gate"
    proof = BuildProof
    native = True

    def claims(self) -> bool:
        arguments = self.request.arguments
        words = (word for before, word in zip(["", *arguments], arguments, strict=False) if before != "-k")
        return any(word.endswith(SUFFIXES) and not word.startswith("-") for word in words) or self._prebuilt

    @property
    def _prebuilt(self) -> bool:
        """Whether the arguments name only programs, or before the build, what may yet be programs."""
        try:
            files = [self.folder / file for file in parse_arguments(self.request.arguments).files]
        except InputError:
            return False
        unmade = [file for file in files if self.request.build and not (file.exists() or ".py" in file.name)]
        return all(is_program(file) or file in unmade for file in files)

    def check_arguments(self) -> None:
        parse_arguments(self.request.arguments)

    def refusal(self, collected: Collected, tree: Tree) -> str | None:
        nothing = None if collected.tests else "the files after -- are absent, or have no TC_BENCH block"
        nothing = nothing and nothing + " that -k chooses" * ("-k" in self.request.arguments)
        problem = next(iter(collected.errors.values()), nothing)
        return problem and f"{tree.label}, {problem}"

    def shared_files(self, old: Tree, new: Tree, files: set[str], collected: Collected) -> set[str]:
        """One holds such code if it is built from nothing else in the tree, or if a function changed."""
        root = f"{new.root}/"
        if not files:
            return data_files(old) | data_files(new)
        if not any(
            path.startswith(root) and path[len(root) :] not in files for path in collected.loaded.libraries
        ):
            return set()
        both = files & old.files.keys() & new.files.keys()
        return files - {f for f in both if changes_code(old.original(f), new.original(f))}

    def sources(self, tree: Revision, newest: Revision) -> set[str]:
        return benchmark_sources(tree, newest, "truecycles_bench.h") if self._prebuilt else set()

    def bodies(self, file: Path) -> dict[str, str]:
        return functions_in(file)[0]
