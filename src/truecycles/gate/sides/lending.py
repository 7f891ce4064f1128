"""What a side takes from elsewhere before and after its build, so that every side can run the benchmarks."""

import glob
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from truecycles.gate.request import Request
from truecycles.gate.sides import inputs
from truecycles.gate.sides.binaries import is_machine_code
from truecycles.gate.sides.trees import Revision, Tree, WorkingFiles, benchmark_files, room_for

Sources = Callable[[Revision, Revision], set[str]]
"""Of the second's files, the benchmarks' sources that the first is to be built with."""


class Lender:
    def __init__(self, origin: Path, folder: Path, request: Request, sources: Sources) -> None:
        self._origin, self._sources, self._working = origin, sources, WorkingFiles(origin)
        commands = [*request.commands, *request.executables, *request.paths_given]
        self._run = [place for text in commands for place in inputs.named_places(text, origin, folder)]
        self._built = inputs.named_places(request.build or "", origin, folder)

    def complete(self, newest: Tree) -> None:
        """Give a revision the benchmarks that only the working tree has."""
        working = self._working
        named = _lacking(self._run, newest, working) | self.sources(newest, working, first=True)
        named |= (benchmark_files([working], named, None) - newest.files.keys()) if named else set()
        named |= inputs.mentioned_inputs(map(working.original, named), working) - newest.files.keys()
        newest.adopt(_without_machine_code(named, working), working)

    def sources(self, tree: Revision, newest: Revision, *, first: bool = False) -> set[str]:
        """For its build. What else a build's command names may be a product, left from an earlier build.

        With `first`, a tree that has benchmarks of its own keeps to those.
        """
        named = {
            path
            for path in _lacking(self._built, tree, newest)
            if inputs.in_test_folder(path) or (path in self._built and inputs.is_code(newest.original(path)))
        }
        own = set() if first and self._sources(tree, tree) else self._sources(tree, newest)
        return _without_machine_code(named, newest) | own

    def add_ignored_inputs(self, tree: Tree) -> None:
        """Copies, since a command may write to a file that it names."""
        found = (path for place in self._run for path in [place, *glob.glob(place, root_dir=self._origin)])
        for path in found:
            absent = os.path.exists(self._origin / path) and not os.path.lexists(tree.root / path)
            if absent and not inputs.files_at(path, self._working.files):
                for file in filter(Path.is_file, [self._origin / path, *(self._origin / path).rglob("*")]):
                    if not inputs.is_code(file):
                        shutil.copy(file, room_for(str(file.relative_to(self._origin)), tree.root))


def _lacking(places: list[str], tree: Revision, other: Revision) -> set[str]:
    """The other's files at the places where the tree has none."""
    absent = (place for place in places if not inputs.files_at(place, tree.files))
    return {path for place in absent for path in inputs.files_at(place, other.files)}


def _without_machine_code(paths: set[str], revision: Revision) -> set[str]:
    return {path for path in paths if not is_machine_code(revision.original(path))}
