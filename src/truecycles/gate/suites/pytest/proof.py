"""The proof for Python, from the modules and libraries that the workers and their children loaded."""

import ast
import contextlib
import functools
import importlib.metadata
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlparse

from truecycles.errors import InputError
from truecycles.gate.messages import Brief, Loaded
from truecycles.gate.sides import git
from truecycles.gate.sides.building import SideBuilder
from truecycles.gate.sides.environments import PACKAGE
from truecycles.gate.sides.imports import is_library, is_within
from truecycles.gate.sides.inputs import COMPILED
from truecycles.gate.sides.proof import Proof, listed
from truecycles.gate.sides.side import GateSide
from truecycles.gate.sides.trees import TEST_FOLDERS, vendored_copies, without_litter

_PACKAGE_DEPTH = 3
_REMEDY = "add --install, or compile each tree in place with --build"
_LOCATE = """
import importlib.util, sys
for name in sys.argv[1:]:
    if spec := importlib.util.find_spec(name):
        print(ascii((name, spec.origin or next(iter(spec.submodule_search_locations)))))
"""


@dataclass
class _Seen:
    brief: Brief
    own: set[str]
    missed: set[str] = field(default_factory=set)
    files: set[str] = field(default_factory=set)
    isolated: bool = False

    @property
    def libraries(self) -> set[str]:
        return {_stem(path) for path in self.own if is_library(path)}


class ImportProof(Proof):
    def __init__(self, builder: SideBuilder, briefs: Mapping[GateSide, Brief], shared: set[str]) -> None:
        super().__init__(builder, briefs, shared)
        self._seen = {side: _Seen(brief, self._own[side]) for side, brief in briefs.items()}
        ours = tuple(f"{folder}/" for folder in vendored_copies(self._trees[1]))
        self._packages = _top_packages(self._files) - sys.stdlib_module_names
        self._by_stem: dict[str, list[str]] = {}
        for path in self._files - shared:
            self._by_stem.setdefault(_stem(path), []).append(path)
        untracked = [*builder.ignored, *git.untracked(builder.origin, ignored=False)]
        self._binaries = [p for p in without_litter(untracked) if is_library(p) and not p.startswith(ours)]
        self._installed_from = functools.cache(self._find_installed)
        self._real_path = functools.cache(os.path.realpath)

    def take(self, side: GateSide, loaded: Loaded) -> None:
        seen = self._seen[side]
        for report in loaded, *self._children(side, isolated=loaded.isolated):
            seen.missed.update(report.missed)
            for name, file in [*report.modules.items(), *((None, file) for file in report.libraries)]:
                if file not in seen.files:
                    seen.files.add(file)
                    self.loaded.add(file)
                    self._place(side, name, file)
        self._check_binaries(side)

    def _notes(self, own: set[str]) -> list[str]:
        (old, new), notes = self._seen.values(), []
        if generated := [path for path in self._builder.generated if path in own]:
            notes.append(
                f"Both sides ran your copy of {listed(generated)}, which git ignores. See --install."
            )
        if own and own <= self._shared and len({side.environment.python for side in self._seen}) == 1:
            notes.append(
                "The benchmarks import nothing else from this repository, so both sides may be one code."
            )
        for tree, seen, other in zip(self._trees, (old, new), (new, old), strict=True):
            if alone := sorted(seen.libraries - other.libraries):
                notes.append(f"The compiled {listed(alone)} ran only {tree.label}.")
        if self._compiled and not old.libraries and not new.libraries:
            self._check_unbuilt(old.missed | new.missed)
            notes.append(f"{listed(self._compiled)} changed, but no library from either tree was loaded.")
        elif absent := sorted(name for name in old.missed & new.missed if self._has_compiled_source(name)):
            notes.append(f"Both sides ran without the compiled {listed(absent)}. See --install.")
        return notes

    def _place(self, side: GateSide, name: str | None, file: str) -> None:
        if is_within(file, str(PACKAGE)):  # most are our own
            return
        seen, real = self._seen[side], self._real_path(file)
        brief, installed = seen.brief, file.removeprefix(side.environment.site + os.sep).replace(os.sep, "/")
        if is_within(file, brief.root):
            seen.own.add(Path(file).relative_to(brief.root).as_posix())
        elif installed in side.installed:
            seen.own.add(installed)
        elif is_within(real, str(PACKAGE)) or is_within(file, f"{brief.root}.env"):
            return
        elif self._is_foreign(real, brief) or (name and self._is_copy(name, file)):
            what = f"import {name} from {file}" if name else f"load {file}"
            raise InputError(
                f"{side.tree.label}, the benchmarks {what}, which is outside that side's tree; "
                "add --install, or name the project's source folder with --path"
            )

    def _is_copy(self, name: str, file: str) -> bool:
        """Whether a module from elsewhere is the project's, as after a plain `pip install`."""
        package = _stem(file) == "__init__"
        inner = name.replace(".", "/") + "/__init__" * package
        site = file.rsplit(os.sep, inner.count("/") + 1)[0]
        if name in self._packages or file in self._installed_from(site):
            return True
        for path in self._by_stem.get(_stem(file), ()):
            if is_library(file) and path in self._compiled:
                return True
            home = path.removesuffix(f"{inner}.py")
            if f"/{path}".endswith(f"/{inner}.py") and f"{home}__init__.py" not in self._files:
                subject = path.removesuffix("__init__.py")
                if any(each.startswith(subject) for each in self._changed) and self._resembles(path, file):
                    return True
        return False

    def _resembles(self, path: str, file: str) -> bool:
        """An unrelated module of the same name defines other things."""
        copies = [tree.original(path) for tree in self._trees if path in tree.files]
        ours, theirs = set().union(*map(_definitions, copies)), _definitions(Path(file))
        return bool(ours & theirs) or not (ours or theirs)

    def _find_installed(self, site: str) -> set[str]:
        """The files in that folder that pip copied from a changed part of the working tree."""
        files: set[str] = set()
        for each in importlib.metadata.distributions(path=[site]):
            record = json.loads(each.read_text("direct_url.json") or "{}")
            source = Path(unquote(urlparse(record.get("url", "")).path) or os.sep).resolve()
            if source.is_relative_to(self._builder.origin) and not record.get("dir_info", {}).get("editable"):
                folder = source.relative_to(self._builder.origin)
                if any(Path(path).is_relative_to(folder) for path in self._changed):
                    files.update(str(Path(site, file)) for file in each.files or ())
        return files

    def _children(self, side: GateSide, *, isolated: bool) -> Iterator[Loaded]:
        seen = self._seen[side]
        for file in Path(seen.brief.children).glob("*.loaded"):
            with contextlib.suppress(SyntaxError):  # it is still being written
                fields = ast.literal_eval(file.read_text())
                file.unlink()
                yield Loaded(**fields)
        if isolated and not seen.isolated and not side.installed:
            seen.isolated = True
            self._check_isolated(side)

    def _check_isolated(self, side: GateSide) -> None:
        """Such a child says nothing, so ask what it could have imported."""
        paths = [PurePosixPath(path) for path in self._changed if path.endswith((".py", *COMPILED))]
        names = {part for path in paths for part in (*path.parts[:-1], path.stem) if part.isidentifier()}
        names = (names | self._packages) - sys.stdlib_module_names - {"__main__"}
        log = side.tree.root.with_suffix(".isolated")
        self._builder.scratch.run([side.environment.python, "-I", "-c", _LOCATE, *names], log)
        for line in re.findall(r"^\(.*\)$", log.read_text(errors="replace"), re.MULTILINE):
            name, file = ast.literal_eval(line)
            if self._is_foreign(os.path.realpath(file), self._seen[side].brief) or self._is_copy(name, file):
                raise InputError(
                    "a benchmark starts Python with -I, -E or an environment of its own, where "
                    f"both sides would import {name} from {file}; add --install"
                )

    def _check_binaries(self, side: GateSide) -> None:
        """A library that was built in the working tree is not copied, and a fallback may hide that."""
        seen = self._seen[side]
        for path in self._binaries:
            folder = PurePosixPath(path).parent
            having = [any(map(is_library, _namesakes(tree.root, path))) for tree in self._trees]
            having = [
                there or any(is_library(name) and _stem(name) == _stem(path) for name in each.installed)
                for there, each in zip(having, self._seen, strict=True)
            ]
            if any(having) if self._builder.builds else all(having):
                continue
            wanted = any(name.rpartition(".")[2] == _stem(path) for name in seen.missed)
            homes = (PurePosixPath(file).parent for file in seen.own - self._shared)
            near = any(home == folder or (home.name and folder.is_relative_to(home)) for home in homes)
            # A revision may be older than the library.
            if wanted or (near and not (self._builder.builds and self._trees[1].commit)):
                remedy = "check the build, or delete it if it is stale" if self._builder.builds else _REMEDY
                raise InputError(
                    f"your working tree has {path}, which git does not track, and the benchmarks "
                    f"would run without it: {remedy}"
                )

    def _check_unbuilt(self, missed: set[str]) -> None:
        absent = [n for n in missed if self._has_compiled_source(n) or n.rpartition(".")[0] in self._packages]
        if not absent and not self._builder.builds:
            ignored = without_litter(git.untracked(self._builder.origin, ignored=True, deep=True))
            ours = tuple(f"{folder}/" for folder in vendored_copies(self._trees[1]))
            absent = [path for path in ignored if is_library(path) and not path.startswith(ours)]
        if absent:
            remedy = "check that the build makes it" if self._builder.builds else _REMEDY
            raise InputError(
                f"{listed(self._compiled)} changed, but both sides ran without {min(absent)}: {remedy}"
            )

    def _has_compiled_source(self, name: str) -> bool:
        top, stem = name.partition(".")[0], name.rpartition(".")[2]
        sources = [path for path in self._by_stem.get(stem, ()) if path.endswith(COMPILED)]
        return bool(sources) and (top == name or top in self._packages or any(top in p for p in sources))


def _top_packages(files: Iterable[str]) -> set[str]:
    """Those near the root, which must never be imported from anywhere else."""
    packages = {PurePosixPath(path).parent for path in files if path.endswith("/__init__.py")}
    return {
        package.name
        for package in packages
        if len(package.parts) <= _PACKAGE_DEPTH
        and not packages & {*package.parents}
        and not TEST_FOLDERS & {part.lower() for part in package.parts}
    }


def _namesakes(root: Path, path: str) -> list[str]:
    """The files beside a path that differ from it only in their suffixes."""
    return [file.name for file in (root / path).parent.glob("*") if _stem(file.name) == _stem(path)]


def _definitions(file: Path) -> set[bytes]:
    try:
        return set(
            re.findall(rb"^(?:async def |def |class |(?=\w+ =))(\w+)", file.read_bytes(), re.MULTILINE)
        )
    except OSError:
        return set()


def _stem(path: str) -> str:
    return os.path.basename(path).partition(".")[0]
