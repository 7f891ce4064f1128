"""`--install`: a side's own wheel and dependencies, in a new virtual environment."""

import os
import re
import shlex
import shutil
import tomllib
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from truecycles.gate.request import Request
from truecycles.gate.sides import git
from truecycles.gate.sides.environments import canonical, find_environment
from truecycles.gate.sides.installers import Installer
from truecycles.gate.sides.layout import Aligner
from truecycles.gate.sides.side import GateSide, Unbuilt, check_step
from truecycles.gate.sides.trees import Tree
from truecycles.gate.sides.wheels import WheelCache

_ITSELF = re.compile(r"\.(?:\[(.*)\])?")


class ProjectInstaller:
    def __init__(self, installer: Installer, request: Request, folder: Path, aligner: Aligner) -> None:
        """`folder` is where the gate was started, from the repository's root."""
        self._installer, self._request, self._folder, self._aligner = installer, request, folder, aligner
        self._scratch, self._cache = installer.scratch, WheelCache()

    def install(self, side: GateSide) -> None:
        tree, installer, home = side.tree, self._installer, side.tree.root.with_suffix(".env")
        check_step(installer.make_environment(side.environment, home, tree.log), "venv module", tree)
        side.environment = find_environment(self._scratch, str(home))
        project = self._project(tree)
        wheel = None if project is None else self._wheel(side, project)
        (folder := tree.root / self._folder).mkdir(parents=True, exist_ok=True)
        requirements, groups = self._request.requirements, self._request.groups
        if self._request.locked:
            requirements, groups = self._install_locked(side, project, wheel)
        words = [word for each in requirements for word in self._requirement(each, tree, wheel)]
        words += [line for group in groups for line in self._group(group, tree, project)]
        if wheel and not (self._request.locked or any(word.startswith(str(wheel)) for word in words)):
            words.append(str(wheel))
        if words:
            check_step(installer.install(side.environment, words, tree.log, folder), "install", tree)
        side.environment = find_environment(self._scratch, str(home))
        if wheel:
            with zipfile.ZipFile(wheel) as archive:
                side.installed = set(archive.namelist())
            _overlay(side)

    def _install_locked(
        self, side: GateSide, project: Path | None, wheel: Path | None
    ) -> tuple[list[str], list[str]]:
        """Returns the requirements and the groups that the lock does not cover."""
        tree, request, home = side.tree, self._request, project or self._folder
        if not any((tree.root / folder / "uv.lock").is_file() for folder in (home, *home.parents)):
            raise Unbuilt(f"--locked finds no uv.lock {tree.label}")
        own, others = _groups(tree.root / home), []
        words = [f"--group={group}" for group in request.groups if canonical(group) in own]
        for given in request.requirements:
            if itself := _ITSELF.fullmatch(given):
                words += [f"--extra={extra}" for extra in re.findall(r"[^,\s]+", itself[1] or "")]
            else:
                others.append(given)
        folder, installer = tree.root / home, self._installer
        check_step(installer.install_locked(side.environment, words, tree.log, folder), "install", tree)
        if wheel:
            status = installer.install(side.environment, ["--no-deps", str(wheel)], tree.log, folder)
            check_step(status, "install", tree)
        return others, [group for group in request.groups if canonical(group) not in own]

    def _project(self, tree: Tree) -> Path | None:
        for folder in self._folder, *self._folder.parents:
            if any((tree.root / folder / name).is_file() for name in ("pyproject.toml", "setup.py")):
                return folder
        if not self._request.requirements:
            raise Unbuilt(
                f"--install finds no pyproject.toml or setup.py {tree.label}; "
                "run it from the project's folder, or name what to install with --with"
            )
        return None

    def _wheel(self, side: GateSide, project: Path) -> Path | None:
        """None for a project that tells uv that it is no package."""
        tree, request = side.tree, self._request
        if _settings(tree.root / project).get("tool", {}).get("uv", {}).get("package") is False:
            return None
        version = git.git(tree.origin, "describe", "--tags", "--always", "--long", head_of(tree))
        how = side.environment.build, project, request.align
        kept = self._cache.folder_for(sorted(tree.files.items()), version, *how)
        cached = request.cache and not request.build  # a command's inputs are unknown
        if cached and (wheel := next(kept.glob("*.whl"), None)):
            side.aligned = self._cache.is_aligned(kept)
            return wheel
        # In one place for all sides, since compilers put paths in their output.
        copy, output = self._scratch.folder / "build", tree.root.with_suffix(".wheel")
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(tree.root, copy, symlinks=True)
        if not (copy / ".git").exists():
            git.lend_history(tree.origin, head_of(tree), copy)
        amend = self._aligner.variables if request.align else dict
        status = self._installer.build(side.environment, copy / project, output, tree.log, amend)
        check_step(status, "build", tree)
        side.aligned |= self._aligner.was_used
        wheel = next(output.glob("*.whl"))
        if cached:
            self._cache.keep(wheel, kept, aligned=side.aligned)
        return wheel

    def _requirement(self, given: str, tree: Tree, wheel: Path | None) -> list[str]:
        """pip's words for it. A file is each side's own, or the working tree's for a side that lacks it."""
        if wheel and _ITSELF.fullmatch(given):
            return [f"{wheel}{given[1:]}"]
        if given.startswith("-"):
            return shlex.split(given)
        for root in tree.root, tree.origin:
            if (file := root / self._folder / given).is_file() and file.suffix in (".txt", ".in"):
                return ["--requirement", str(file)]
        return [given]

    def _group(self, name: str, tree: Tree, project: Path | None) -> Iterator[str]:
        """Like a file, it is the side's own or else the working tree's. Only a recent pip reads groups."""
        for root in tree.root, tree.origin:
            if canonical(name) in (groups := _groups(root / (project or self._folder))):
                break
        waiting = [name]
        for each in waiting:  # it grows
            if not isinstance(lines := groups.get(canonical(each)), list):
                known = f"; there is {', '.join(groups)}" if groups else ""
                raise Unbuilt(f"pyproject.toml has no dependency group {each} {tree.label}{known}")
            for line in lines:
                if not isinstance(line, dict):
                    yield str(line)
                elif (included := str(line.get("include-group"))) not in waiting:
                    waiting.append(included)


def head_of(tree: Tree) -> str:
    return tree.commit or git.find_commit(tree.origin, "HEAD")


def _settings(project: Path) -> dict[str, Any]:
    """A build or an installer will report a file that can't be read."""
    try:
        return tomllib.loads((project / "pyproject.toml").read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):
        return {}


def _groups(project: Path) -> dict[str, object]:
    return {canonical(name): lines for name, lines in _settings(project).get("dependency-groups", {}).items()}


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
