"""A copy of the project at a revision. The user's own working tree is only read."""

import hashlib
import os
import shutil
import time
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Protocol

from truecycles.errors import InputError
from truecycles.gate.sides import checkouts, git
from truecycles.gate.sides.binaries import is_machine_code
from truecycles.gate.sides.imports import is_library
from truecycles.gate.sides.large_files import replace_pointers

TEST_FOLDERS = {"test", "tests", "bench", "benches", "benchmark", "benchmarks"}


class Revision(Protocol):
    @property
    def files(self) -> Mapping[str, object]: ...

    def original(self, path: str) -> Path: ...


class WorkingFiles:
    """The working tree, where it is."""

    def __init__(self, origin: Path) -> None:
        self._origin = origin

    @cached_property
    def files(self) -> Mapping[str, object]:
        return dict.fromkeys(_sources(self._origin))

    def original(self, path: str) -> Path:
        return self._origin / path


class Tree:
    def __init__(self, origin: Path, commit: str | None, root: Path, label: str) -> None:
        """With no commit, it is a copy of the working tree."""
        self.origin, self.commit, self.root = origin, commit, root
        self.label = label
        """What messages call this side."""
        self.log = root.with_suffix(".log")
        """What the latest build or worker in this tree printed."""
        self._aside = root.with_suffix(".own")
        self._borrowed: dict[str, str | None] = {}
        self._modified = time.time()
        root.mkdir()
        copied = [] if commit else _sources(origin)
        for path in copied:
            _copy(path, origin, root, origin)
        exported = (
            checkouts.export(origin, commit, root) if commit else checkouts.export_omitted(origin, root)
        )
        for path in exported:
            if (root / path).is_symlink():
                _copy(path, root, root, origin)
        paths = copied + exported
        self.pointers = replace_pointers(origin, root, paths, filtered=bool(commit))
        """Git LFS's, for files that are not at hand."""
        self.files = {path: self._digest(path) for path in paths}
        """The revision's own files, each with a digest."""
        self.adopted: list[str] = []
        """Those of them that came from elsewhere."""

    def original(self, path: str) -> Path:
        """Where the revision's own version of one of its files is."""
        return (self._aside if path in self._borrowed else self.root) / path

    def add_generated(self, paths: Iterable[str]) -> None:
        """Copy files that git ignores from the working tree."""
        for path in paths:
            if (self.root / path).parent.is_dir() and not (self.root / path).exists():
                _copy(path, self.origin, self.root, self.origin)

    def adopt(self, paths: Iterable[str], source: Revision) -> None:
        """Before the build: from now on the source's versions of these files count as the revision's own."""
        for path in sorted(paths):
            if (original := source.original(path)).is_file():
                (copy := room_for(path, self.root)).unlink(missing_ok=True)
                shutil.copy(original, copy)
                if (digest := self._digest(path)) != self.files.get(path):
                    self.files[path] = digest
                    self.adopted.append(path)

    def borrow(self, sources: dict[str, "Tree"]) -> None:
        """Make each of these files as its source's revision has it, or lacks it."""
        changes = {
            path: source
            for path, source in sources.items()
            if source.files.get(path) != self._borrowed.get(path, self.files.get(path))
        }
        for path, source in changes.items():
            if path in self.files and path not in self._borrowed and os.path.lexists(self.root / path):
                (self._aside / path).parent.mkdir(parents=True, exist_ok=True)
                (self.root / path).rename(self._aside / path)
            elif self._borrowed.get(path):
                (self.root / path).unlink(missing_ok=True)
            self._borrowed[path] = source.files.get(path)
        # Cached bytecode is trusted while its source keeps its size and its time to the second.
        self._modified = max(time.time(), self._modified) + 2
        for path, source in changes.items():
            if path in source.files and os.path.lexists(original := source.original(path)):
                copy = self.root / path
                if copy.is_dir() and not copy.is_symlink():
                    shutil.rmtree(copy)
                _copy(
                    path, source._aside if path in source._borrowed else source.root, self.root, source.root
                )
                if not original.is_symlink():
                    os.utime(copy, (self._modified, self._modified))

    def _digest(self, path: str) -> str:
        if (self.root / path).is_symlink():
            return "link to " + os.readlink(self.root / path).removeprefix(str(self.root))
        with open(self.root / path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


def benchmark_files(trees: Iterable[Revision], modules: Iterable[str], configuration: str | None) -> set[str]:
    """The files of any tree that make up the benchmarks in these modules, and are not under test."""
    folders, files = set(), {*modules, *filter(None, [configuration])}
    for module in modules:
        parents = PurePosixPath(module).parents
        files |= {str(parent / "conftest.py") for parent in parents}
        folders |= {f"{parent}/" for parent in parents if parent.name.lower() in TEST_FOLDERS}
    inside = tuple(folders)
    return {path for tree in trees for path in tree.files if path in files or path.startswith(inside)}


def vendored_copies(tree: Tree) -> list[str]:
    """The folders that hold the source of truecycles itself, whose tests are not the project's."""
    mark = "/src/truecycles/__init__.py"
    return [path.removesuffix(mark) for path in tree.files if path.endswith(mark)]


def without_litter(files: list[str]) -> list[str]:
    """Virtual environments and cached bytecode are not the project, whatever git was told."""
    environments = tuple(path.removesuffix("pyvenv.cfg") for path in files if path.endswith("/pyvenv.cfg"))
    return [path for path in files if not path.startswith(environments) and "/__pycache__/" not in f"/{path}"]


def _sources(origin: Path) -> list[str]:
    """Untracked machine code is from an earlier build, which `make` could take for a current one."""
    built = {p for p in git.untracked(origin, ignored=False) if is_library(p) or is_machine_code(origin / p)}
    return [path for path in without_litter(git.working_files(origin)) if path not in built]


def room_for(path: str, root: Path) -> Path:
    if not (root / path).parent.resolve().is_relative_to(root):
        raise InputError(f"{path} lies behind a link that leads out of the repository")
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    return root / path


def _copy(path: str, source: Path, destination: Path, home: Path) -> None:
    """A link to a place in `home` then leads to the copy of that place, and any other where it led."""
    copy = room_for(path, destination)
    if not (source / path).is_symlink():
        shutil.copy(source / path, copy)
        return
    target = Path(os.path.normpath((home / path).parent / os.readlink(source / path)))
    copy.unlink(missing_ok=True)
    copy.symlink_to(destination / target.relative_to(home) if target.is_relative_to(home) else target)
