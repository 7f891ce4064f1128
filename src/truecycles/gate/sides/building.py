"""Makes the sides: copied, built and installed."""

import os
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from truecycles.errors import InputError
from truecycles.gate.request import Progress, Request
from truecycles.gate.sides import git
from truecycles.gate.sides.environments import Environment, default_environment, find_environment
from truecycles.gate.sides.installers import Installer
from truecycles.gate.sides.installing import ProjectInstaller, head_of
from truecycles.gate.sides.layout import Aligner
from truecycles.gate.sides.lending import Lender, Sources
from truecycles.gate.sides.loans import equip
from truecycles.gate.sides.side import GateSide, Unbuilt, check_step
from truecycles.gate.sides.trees import Tree
from truecycles.workers.scratch import Scratch


class Wanted(NamedTuple):
    commit: str | None
    """None is the working tree."""
    revision: str | None
    python: str | None


class SideBuilder:
    def __init__(
        self, scratch: Scratch, request: Request, progress: Progress, sources: Sources, tools: Sequence[str]
    ) -> None:
        """`tools` are the packages that the suite's workers need."""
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
        self._tools, self._installer = tools, Installer(scratch)
        self._environments: dict[str | None, Environment] = {}
        homes = [self.origin / folder for folder in (self.folder, *self.folder.parents)]
        for number, python in enumerate(dict.fromkeys([request.base_python, request.python])):
            found = find_environment(scratch, python) if python else default_environment(scratch, homes)
            self._environments[python] = found
            if not request.install:
                equip(self._installer, found, scratch.folder / f"loans{number}", tools)
        self._lender = Lender(self.origin, self.folder, request, sources)
        self._aligner = Aligner(scratch.folder / "compilers")
        self._projects = ProjectInstaller(self._installer, request, self.folder, self._aligner)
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
            git.lend_history(self.origin, head_of(tree), tree.root)
            (folder := tree.root / self.folder).mkdir(parents=True, exist_ok=True)
            variables = os.environ | side.environment.variables()
            variables = self._aligner.variables(variables) if self.request.align else variables
            check_step(
                self.scratch.run(command, tree.log, shell=True, cwd=folder, env=variables), "build", tree
            )
            side.aligned = self._aligner.was_used
        if self.request.install:
            self.progress(f"installing {tree.label}")
            self._projects.install(side)
            equip(self._installer, side.environment, tree.root.with_suffix(".loans"), self._tools)
        self._lender.add_ignored_inputs(tree)
        return side

    def discard(self, side: GateSide) -> None:
        for folder in self.scratch.folder.glob(f"{side.tree.root.name}*"):
            shutil.rmtree(folder, ignore_errors=True)
