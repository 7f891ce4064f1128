"""The two copies of the project that the gate measures. The user's own working tree is only read."""

import filecmp
import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from truecycles.errors import InputError
from truecycles.gate import git
from truecycles.gate.janitor import Scratch

_TEST_FOLDERS = {"test", "tests", "bench", "benches", "benchmark", "benchmarks"}
_PACKAGE_DEPTH = 3
_LOG_BYTES = 3000


@dataclass(frozen=True)
class Tree:
    label: str
    """What messages call this side."""
    root: Path
    files: frozenset[str]

    @property
    def log(self) -> Path:
        """What the latest build or worker in this tree printed."""
        return self.root.with_suffix(".log")


class Trees:
    def __init__(self, scratch: Scratch, origin: Path, commit: str, label: str, *, generated: bool) -> None:
        """With `generated`, both sides get the working tree's ignored Python files."""
        self.origin = origin
        self._scratch = scratch
        # Paths of equal length, since a longer one would shift everything that is allocated after it.
        old, new = scratch.folder / "old", scratch.folder / "new"
        self.baseline = Tree(f"at {label}", old, frozenset(git.export(origin, commit, old)))
        self.candidate = Tree("in the working tree", new, frozenset(_without_environments(origin)))
        new.mkdir()
        for path in self.candidate.files:
            _copy(path, origin, new, origin)
        for path in self.baseline.files:
            if (old / path).is_symlink():
                _copy(path, old, old, origin)
        self.generated = git.ignored_modules(origin) if generated else []
        for path in self.generated:
            for root in old, new:
                if (root / path).parent.is_dir() and not (root / path).exists():
                    _copy(path, origin, root, origin)

    def __iter__(self) -> Iterator[Tree]:
        return iter((self.baseline, self.candidate))

    def build(self, tree: Tree, command: str, folder: Path) -> None:
        with open(tree.log, "wb") as log:
            process = self._scratch.start(
                command, shell=True, cwd=tree.root / folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
            status = process.wait()
            self._scratch.stop(process)
        if status:
            raise InputError(f"the build ended with status {status} {tree.label}:\n{tail(tree.log)}")

    def benchmark_files(self, modules: Iterable[str], configuration: str | None) -> set[str]:
        """The files of either tree that make up the benchmarks in these modules, and are not under test."""
        folders, files = set(), {*modules, *filter(None, [configuration])}
        for module in modules:
            parents = PurePosixPath(module).parents
            files |= {str(parent / "conftest.py") for parent in parents}
            folders |= {f"{parent}/" for parent in parents if parent.name.lower() in _TEST_FOLDERS}
        everything = self.baseline.files | self.candidate.files
        return {path for path in everything if path in files or path.startswith(tuple(folders))}

    def share(self, paths: Iterable[str]) -> list[str]:
        """Give the baseline the working tree's version of these files. Returns those that differed."""
        old, new = self.baseline.root, self.candidate.root
        changed = [path for path in sorted(paths) if not _same(old / path, new / path)]
        for path in changed:
            if not (old / path).is_dir():
                (old / path).unlink(missing_ok=True)
        for path in changed:
            if os.path.lexists(new / path):
                _copy(path, new, old, new)
        return changed

    @cached_property
    def own_names(self) -> list[str]:
        """The top-level packages in either tree, which must never be imported from anywhere else."""
        paths = map(PurePosixPath, self.baseline.files | self.candidate.files)
        packages = {path.parent for path in paths if path.name == "__init__.py" and path.parent.name}
        return sorted(
            package.name
            for package in packages
            if len(package.parts) <= _PACKAGE_DEPTH
            and not packages & {*package.parents}
            and not _TEST_FOLDERS & {part.lower() for part in package.parts}
        )


def tail(log: Path) -> str:
    with open(log, "rb") as file:
        file.seek(max(0, log.stat().st_size - _LOG_BYTES))
        return file.read().decode(errors="replace").strip()


def _without_environments(origin: Path) -> Sequence[str]:
    """A virtual environment that nobody told git to ignore is not part of the project."""
    files = git.working_files(origin)
    environments = tuple(path.removesuffix("pyvenv.cfg") for path in files if path.endswith("/pyvenv.cfg"))
    return [path for path in files if not path.startswith(environments)]


def _copy(path: str, source: Path, destination: Path, home: Path) -> None:
    """A link to a place in `home` then leads to the copy of that place, and any other where it led."""
    copy = destination / path
    copy.parent.mkdir(parents=True, exist_ok=True)
    if not copy.parent.resolve().is_relative_to(destination):
        raise InputError(f"{path} lies behind a link that leads out of the repository")
    if not (source / path).is_symlink():
        shutil.copy(source / path, copy)
        return
    target = Path(os.path.normpath((home / path).parent / os.readlink(source / path)))
    copy.unlink(missing_ok=True)
    copy.symlink_to(destination / target.relative_to(home) if target.is_relative_to(home) else target)


def _same(one: Path, other: Path) -> bool:
    if one.is_file() and other.is_file():
        return filecmp.cmp(one, other, shallow=False)
    return one.is_symlink() and other.is_symlink()
