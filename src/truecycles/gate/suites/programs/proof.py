"""The proof for programs, from the files that one run of each read, and what any Python in it imported."""

import os
from collections.abc import Mapping
from pathlib import Path

from truecycles.errors import InputError
from truecycles.gate.messages import Brief, Loaded
from truecycles.gate.sides.binaries import is_machine_code
from truecycles.gate.sides.building import SideBuilder
from truecycles.gate.sides.imports import is_library, is_within
from truecycles.gate.sides.inputs import COMPILED, files_at, is_code, named_places
from truecycles.gate.sides.proof import listed
from truecycles.gate.sides.side import GateSide
from truecycles.gate.suites.pytest.proof import ImportProof


class ProgramProof(ImportProof):
    def __init__(self, builder: SideBuilder, briefs: Mapping[GateSide, Brief], shared: set[str]) -> None:
        super().__init__(builder, briefs, shared)
        self._read: set[str] = set()
        self._built: set[str] = set()
        self._imported = False

    @property
    def ran_built_code(self) -> bool:
        return bool(self._built) or super().ran_built_code

    def take(self, side: GateSide, loaded: Loaded) -> None:
        if not loaded.watched:
            return
        root, children = side.tree.root, list(self._children(side, isolated=False))
        for report in loaded, *children:
            super().take(side, report)
        self._check_libraries(side, loaded.libraries)
        self.loaded.update(loaded.read)
        imported = [file for report in children for file in report.modules.values()]
        own = {os.path.relpath(file, root) for file in loaded.read + imported if is_within(file, str(root))}
        self._imported |= any(is_within(file, str(root)) for file in imported)
        self._read |= own
        self._built |= {path for path in own if is_machine_code(root / path)}
        self.inputs = self.inputs | own
        places = named_places(loaded.watched, self._builder.origin, self._builder.folder)
        given = {path for place in places for path in files_at(place, own) if path.endswith(COMPILED)}
        if not any(is_code(root / path) for path in own - given - self._shared - {*side.tree.adopted}):
            self._check_environment(side, loaded, python=bool(children))

    def _check_environment(self, side: GateSide, loaded: Loaded, *, python: bool) -> None:
        """Without code of its tree, a side must at least run an interpreter or a program of its own."""
        apart = len({each.environment.python for each in self._briefs}) > 1
        home = os.path.dirname(side.environment.python)
        if not (apart and (python or any(is_within(file, home) for file in loaded.read))):
            raise InputError(
                f"{side.tree.label}, `{loaded.watched}` runs none of the project's code, so both sides would "
                "run one and the same program. Build the project with --build or --install, and start its "
                "program by a path inside the repository; a script needs a #! line or a usual suffix"
            )

    def _check_libraries(self, side: GateSide, libraries: list[str]) -> None:
        root = side.tree.root
        if outside := {os.path.basename(file): file for file in libraries if not is_within(file, str(root))}:
            for built in root.rglob("*.so*"):
                if is_library(built.name) and built.name in outside:
                    raise InputError(
                        f"{side.tree.label}, the benchmarks load {outside[built.name]}, and not that side's "
                        f"{built.relative_to(root)}: link with an rpath, or set LD_LIBRARY_PATH to its folder"
                    )

    def _notes(self, own: set[str]) -> list[str]:
        notes = super()._notes(own) if self._imported and not self._built else []
        if self._compiled and not (self._imported or self._built or self._read & {*self._compiled}):
            problem = f"{listed(self._compiled)} changed, but no program or library from either tree ran"
            if self._builder.builds:
                raise InputError(f"{problem}: start the one that the build makes by its path")
            notes.append(f"{problem}. See --build.")
        root = Path(self._trees[1].root)
        if data := sorted(path for path in self._read & self._changed if not is_code(root / path)):
            notes.append(f"Each side read its own version of {listed(data)}.")
        return notes
