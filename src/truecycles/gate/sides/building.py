"""A side is a revision in an environment. This makes them: copied, built and installed."""

import os
import re
import shlex
import shutil
import time
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from truecycles.errors import InputError
from truecycles.gate.request import Progress, Request
from truecycles.gate.sides import git
from truecycles.gate.sides.environments import (
    Environment,
    equip,
    find_environment,
    has_pip,
    our_environment,
    run_pip,
)
from truecycles.gate.sides.layout import Aligner
from truecycles.gate.sides.lending import Lender, Sources
from truecycles.gate.sides.trees import Tree
from truecycles.gate.sides.wheels import WheelCache
from truecycles.workers.protocol import last_output
from truecycles.workers.scratch import Scratch


class Unbuilt(InputError):
    """A revision could not be copied, built or installed."""


@dataclass(eq=False)
class GateSide:
    revision: str | None
    """As the user wrote it. None is the working tree."""
    tree: Tree
    environment: Environment
    installed: set[str] = field(default_factory=set)
    """With `--install`, the files of the project's wheel, from the environment's `site`."""
    aligned: bool = False
    """Whether its build aligned its functions."""


class Wanted(NamedTuple):
    commit: str | None
    """None is the working tree."""
    revision: str | None
    python: str | None


class SideBuilder:
    def __init__(self, scratch: Scratch, request: Request, progress: Progress, sources: Sources) -> None:
        self.scratch, self.request, self.progress = scratch, request, progress
        self.started = time.monotonic()
        here = Path.cwd().resolve()
        self.origin = git.find_root(here)
        self.folder = here.relative_to(self.origin)
        """Where the gate was started, from the repository's root."""
        self.builds = bool(request.build or request.install)
        self.ignored = git.untracked(self.origin, ignored=True)
        self.generated = [path for path in self.ignored if path.endswith(".py") and not self.builds]
        """Python files that git ignores among tracked ones, such as _version.py. Every side gets them."""
        self._tools = [] if request.memory is None or request.has_programs else ["memray"]
        self._environments: dict[str | None, Environment] = {None: our_environment()}
        for number, python in enumerate(filter(None, dict.fromkeys([request.base_python, request.python]))):
            self._environments[python] = find_environment(scratch, python)
            if not request.install:
                equip(scratch, self._environments[python], scratch.folder / f"loans{number}", self._tools)
        self._cache = WheelCache()
        self._lender = Lender(self.origin, self.folder, request, sources)
        self._aligner = Aligner(scratch.folder / "compilers")
        self._made = 0

    def ends(self, old: Wanted, new: Wanted) -> tuple[GateSide, GateSide]:
        """The baseline and the candidate, whose benchmarks every side is built with."""
        newest = self._copy(new)
        if new.commit:
            self._lender.complete(newest.tree)
        self._newest = newest.tree
        return self.side(old), self._make(newest)

    def side(self, wanted: Wanted) -> GateSide:
        """After `ends`."""
        side = self._copy(wanted)
        side.tree.adopt(self._lender.sources(side.tree, self._newest), self._newest)
        try:
            return self._make(side)
        except Unbuilt:
            if not side.tree.adopted:
                raise
        self.discard(side)
        return self._make(self._copy(wanted))

    def _copy(self, wanted: Wanted) -> GateSide:
        commit, revision, python = wanted
        label = f"at {revision}" if revision else "in the working tree"
        label += f" with {python}" if python and python != self.request.base_python else ""
        # Paths of equal length, since a longer one would shift everything that is allocated after it.
        self._made += 1
        self.progress(f"copying the files {label}")
        try:
            tree = Tree(self.origin, commit, self.scratch.folder / f"{self._made:03}", label)
        except InputError as error:
            raise Unbuilt(str(error)) from None
        tree.add_generated(self.generated)
        return GateSide(revision, tree, self._environments[python])

    def _make(self, side: GateSide) -> GateSide:
        tree = side.tree
        if command := self.request.build:
            self.progress(f"building {tree.label}")
            git.lend_history(self.origin, self._head(tree), tree.root)
            (folder := tree.root / self.folder).mkdir(parents=True, exist_ok=True)
            variables = self._for_build(os.environ | side.environment.variables())
            _check(self.scratch.run(command, tree.log, shell=True, cwd=folder, env=variables), "build", tree)
            side.aligned = self._aligner.was_used
        if self.request.install:
            self.progress(f"installing {tree.label}")
            self._install(side)
        self._lender.add_ignored_inputs(tree)
        return side

    def _for_build(self, variables: dict[str, str]) -> dict[str, str]:
        return self._aligner.variables(variables) if self.request.align else variables

    def discard(self, side: GateSide) -> None:
        for folder in self.scratch.folder.glob(f"{side.tree.root.name}*"):
            shutil.rmtree(folder, ignore_errors=True)

    def _install(self, side: GateSide) -> None:
        tree, base, scratch = side.tree, side.environment, self.scratch
        home = tree.root.with_suffix(".env")
        # Installing pip takes seconds, but ours may be too old for another version of Python.
        bare = ["--without-pip"] * (has_pip() and base.abi == our_environment().abi)
        _check(scratch.run([base.python, "-I", "-m", "venv", *bare, home], tree.log), "venv module", tree)
        side.environment = find_environment(scratch, str(home))
        project = self._project(tree)
        wheel = None if project is None else self._wheel(side, project)
        words = [word for each in self.request.requirements for word in self._requirement(each, tree, wheel)]
        if wheel and not any(word.startswith(str(wheel)) for word in words):
            words.append(str(wheel))
        (folder := tree.root / self.folder).mkdir(parents=True, exist_ok=True)
        _check(run_pip(scratch, side.environment, ["install", *words], tree.log, folder), "install", tree)
        side.environment = find_environment(scratch, str(home))
        equip(scratch, side.environment, tree.root.with_suffix(".loans"), self._tools)
        if wheel:
            with zipfile.ZipFile(wheel) as archive:
                side.installed = set(archive.namelist())
            _overlay(side)

    def _project(self, tree: Tree) -> Path | None:
        for folder in self.folder, *self.folder.parents:
            if any((tree.root / folder / name).is_file() for name in ("pyproject.toml", "setup.py")):
                return folder
        if not self.request.requirements:
            raise Unbuilt(
                f"--install finds no pyproject.toml or setup.py {tree.label}; "
                "run it from the project's folder, or name what to install with --with"
            )
        return None

    def _wheel(self, side: GateSide, project: Path) -> Path:
        tree, scratch = side.tree, self.scratch
        version = git.git(self.origin, "describe", "--tags", "--always", "--long", self._head(tree))
        how = side.environment.build, project, self.request.align
        kept = self._cache.folder_for(sorted(tree.files.items()), version, *how)
        cached = self.request.cache and not self.request.build  # a command's inputs are unknown
        if cached and (wheel := next(kept.glob("*.whl"), None)):
            side.aligned = self._cache.is_aligned(kept)
            return wheel
        # In one place for all sides, since compilers put paths in their output.
        copy, output = scratch.folder / "build", tree.root.with_suffix(".wheel")
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(tree.root, copy, symlinks=True)
        if not (copy / ".git").exists():
            git.lend_history(self.origin, self._head(tree), copy)
        words = ["wheel", "--no-deps", "--wheel-dir", str(output), "."]
        status = run_pip(scratch, side.environment, words, tree.log, copy / project, self._for_build)
        _check(status, "build", tree)
        side.aligned |= self._aligner.was_used
        wheel = next(output.glob("*.whl"))
        if cached:
            self._cache.keep(wheel, kept, aligned=side.aligned)
        return wheel

    def _requirement(self, given: str, tree: Tree, wheel: Path | None) -> list[str]:
        """pip's words for it. A file is each side's own, or the working tree's for a side that lacks it."""
        if wheel and re.fullmatch(r"\.(\[.*\])?", given):
            return [f"{wheel}{given[1:]}"]
        if given.startswith("-"):
            return shlex.split(given)
        for root in tree.root, self.origin:
            if (file := root / self.folder / given).is_file() and file.suffix in (".txt", ".in"):
                return ["--requirement", str(file)]
        return [given]

    def _head(self, tree: Tree) -> str:
        return tree.commit or git.find_commit(self.origin, "HEAD")


def _overlay(side: GateSide) -> None:
    """Copy the installed files over their sources, which pytest and `python -m` may well find first."""
    site, homes = Path(side.environment.site), dict[str, str]()
    by_name: dict[str, list[str]] = {}
    for path in sorted(side.tree.files, key=len, reverse=True):
        by_name.setdefault(os.path.basename(path), []).append(f"/{path}")
    for name in sorted(side.installed, key=lambda name: name.count("/"), reverse=True):
        for path in by_name.get(os.path.basename(name), ()) if name.endswith(".py") else ():
            home = path.removesuffix(name)
            if path.endswith(f"/{name}") and f"{home}__init__.py"[1:] not in side.tree.files:
                homes[_top(name)] = home[1:]  # the last is the nearest to the root
    for name in side.installed:
        if _top(name) in homes and (site / name).is_file():
            copy = side.tree.root / homes[_top(name)] / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            if copy.parent.resolve().is_relative_to(side.tree.root):
                copy.unlink(missing_ok=True)
                shutil.copy(site / name, copy)


def _top(name: str) -> str:
    return re.split(r"[./]", name)[0]


def _check(status: int, step: str, tree: Tree) -> None:
    if status:
        raise Unbuilt(f"the {step} ended with status {status} {tree.label}:\n{last_output(tree.log)}")
