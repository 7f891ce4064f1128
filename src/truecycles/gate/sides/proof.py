"""Checks, from what the workers really loaded, that each side ran its own code, and the whole of it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from truecycles.errors import InputError
from truecycles.gate.messages import Brief, Loaded
from truecycles.gate.sides import large_files, layout
from truecycles.gate.sides.binaries import is_machine_code
from truecycles.gate.sides.building import SideBuilder
from truecycles.gate.sides.imports import is_library, is_within
from truecycles.gate.sides.inputs import COMPILED
from truecycles.gate.sides.side import GateSide
from truecycles.gate.sides.trees import vendored_copies


class Proof(ABC):
    """Each kind of suite has its own way to know what was loaded."""

    def __init__(self, builder: SideBuilder, briefs: Mapping[GateSide, Brief], shared: set[str]) -> None:
        """`shared` are the benchmarks' own files, which are the same on both sides."""
        self.inputs: set[str] = set()
        """Those of them that the benchmarks are taken to read."""
        self._builder, self._briefs, self._shared = builder, briefs, shared
        self._own = {side: set[str]() for side in briefs}
        """The files of its tree, or of its wheel, that each side loaded."""
        self.loaded: set[str] = set()
        """The path of every file that either side loaded."""
        old, new = self._trees = [side.tree for side in briefs]
        ours = tuple(f"{folder}/" for folder in vendored_copies(new))
        self._files = {path for path in old.files | new.files if not path.startswith(ours)}
        differing = {path for path in self._files if old.files.get(path) != new.files.get(path)}
        self._changed, self._replaced = differing - shared, differing & shared
        self._compiled = sorted(path for path in self._changed if path.lower().endswith(COMPILED))
        self._pointers = {*old.pointers, *new.pointers}

    @abstractmethod
    def take(self, side: GateSide, loaded: Loaded) -> None:
        """Raises InputError, with the remedy, if the side has run code that is not its own."""

    def watch_pointers(self) -> None:
        """Once the benchmarks' files are in place."""
        for tree in self._trees:
            for path in self._pointers:
                large_files.mark_unread(tree.root / path)

    def check_pointers(self) -> None:
        for tree in self._trees:
            if read := sorted(path for path in self._pointers if large_files.was_read(tree.root / path)):
                raise InputError(
                    f"{tree.label}, the benchmarks read {listed(read)}, of which there is only Git LFS's "
                    f"pointer: {large_files.REMEDY}"
                )

    def conclude(self) -> list[str]:
        """Notes for the report. Raises InputError if changed compiled code should have run, and did not."""
        own, notes = set[str]().union(*self._own.values()), []
        if pointers := sorted(self._pointers):
            notes.append(
                f"Git LFS has not fetched {listed(pointers)}. If that matters, {large_files.REMEDY}."
            )
        old, new = self._trees
        source = "the candidate's" if new.commit else "the working tree's"
        if new.adopted:
            notes.append(f"Both sides took {listed(new.adopted)} from the working tree.")
        replaced = {*self._replaced & (own | self.inputs), *old.adopted} - {*new.adopted}
        if replaced:
            notes.append(f"Both sides ran {source} version of {listed(sorted(replaced))}.")
        notes += self._notes(own)
        if self._has_one_layout(own):
            notes.append(layout.ALIGNED if all(side.aligned for side in self._briefs) else layout.UNALIGNED)
        return notes

    def _unshared_benchmarks(self, own: set[str]) -> list[str]:
        """Those of their files of which each side ran its own version."""
        return sorted(self._changed & own & set(next(iter(self._briefs.values())).files))

    def _has_one_layout(self, own: set[str]) -> bool:
        return self.ran_built_code

    @property
    def ran_built_code(self) -> bool:
        """Machine code that the project's own build made."""
        return any(
            is_library(path) or (not path.endswith(".py") and is_machine_code(side.tree.root / path))
            for side, own in self._own.items()
            for path in own
        )

    @abstractmethod
    def _notes(self, own: set[str]) -> list[str]: ...

    @staticmethod
    def _is_foreign(real: str, brief: Brief) -> bool:
        inside = any(is_within(real, folder) for folder in brief.foreign) and "site-packages" not in real
        return inside and not any(is_within(real, folder) for folder in brief.environments)


def listed(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
