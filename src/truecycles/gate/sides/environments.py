"""An interpreter with its packages."""

import contextlib
import functools
import importlib.metadata
import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec

import truecycles
from truecycles.errors import InputError
from truecycles.results.findings import PackageChange
from truecycles.workers.protocol import last_output
from truecycles.workers.scratch import Scratch

PACKAGE = Path(truecycles.__file__).resolve().parent

_SEEDS = {"pip", "setuptools", "wheel"}
_OTHER_EXTRAS = re.compile(r"""\bextra\s*==\s*["'](?!memory|report)""")
_QUESTION = """
import sys, sysconfig
if sys.implementation.name != "cpython" or sys.version_info < (3, 11):
    sys.exit("it is %s %d.%d" % (sys.implementation.name, *sys.version_info[:2]))
import importlib.metadata, json
with open(sys.argv[1], "w") as file:
    json.dump({
        "python": sys.executable,
        "build": sys.version + sys.base_prefix,
        "version": sys.version.split()[0],
        "abi": sysconfig.get_config_var("EXT_SUFFIX"),
        "free_threaded": bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
        "prefixes": [sys.prefix, sys.base_prefix],
        "site": sysconfig.get_path("platlib"),
        "packages": {
            each.metadata["Name"] or "": each.version or ""
            for each in reversed(list(importlib.metadata.distributions()))
        },
    }, file)
"""


class Environment(msgspec.Struct):
    python: str
    abi: str
    prefixes: list[str]
    build: str = ""
    version: str = ""
    free_threaded: bool = False
    site: str = ""
    packages: dict[str, str] = {}
    """The version of each."""
    loans: list[str] = []
    """Folders for the end of PYTHONPATH."""

    def __post_init__(self) -> None:
        self.packages = {canonical(name): version for name, version in self.packages.items()}

    @property
    def is_ours(self) -> bool:
        return self.python == sys.executable

    def has(self, package: str) -> bool:
        return canonical(package) in self.packages

    def variables(self) -> dict[str, str]:
        """Those that activating it would set."""
        if self.is_ours:
            return {}
        path = os.pathsep.join([os.path.dirname(self.python), os.environ.get("PATH", os.defpath)])
        return {"PATH": path, "VIRTUAL_ENV": self.prefixes[0]}


def our_environment(packages: dict[str, str] | None = None) -> Environment:
    """Listing its packages is slow, and so is left to a caller that needs them."""
    abi, prefixes = sysconfig.get_config_var("EXT_SUFFIX"), [sys.prefix, sys.base_prefix]
    return Environment(sys.executable, abi, prefixes, version=sys.version.split()[0], packages=packages or {})


def default_environment(scratch: Scratch, folders: Iterable[Path]) -> Environment:
    """Ours, unless it holds truecycles alone, as under uvx or pipx, and the project has one of its own."""
    packages, needed = _our_packages()
    ours = our_environment(packages)
    if ours.packages.keys() <= _SEEDS | needed:
        homes = filter(None, [os.environ.get("VIRTUAL_ENV"), *(str(each / ".venv") for each in folders)])
        for home in homes:
            if os.path.realpath(home) == os.path.realpath(sys.prefix):
                break
            with contextlib.suppress(InputError):
                return find_environment(scratch, home)
    return ours


@functools.cache
def _our_packages() -> tuple[dict[str, str], set[str]]:
    """The version of each, and those that truecycles has brought."""
    found = [each.metadata for each in importlib.metadata.distributions()]
    versions = {each["Name"] or "": each["Version"] for each in reversed(found)}
    return versions, set(with_requirements(["truecycles"], _OTHER_EXTRAS.search))


def find_environment(scratch: Scratch, python: str) -> Environment:
    """`python` is an interpreter's name, version or path, or a virtual environment's folder."""
    inside = (os.path.join(python, folder, "python") for folder in ("bin", "Scripts"))
    if not (found := next(filter(None, map(shutil.which, [python, *inside, f"python{python}"])), None)):
        raise InputError(f"there is no interpreter {python}")
    answer, log = scratch.folder / "answer.json", scratch.folder / "question.log"
    answer.write_bytes(b"")
    command = [os.path.abspath(found), "-E", *["-P"] * (found == sys.executable), "-c", _QUESTION, answer]
    if scratch.run(command, log, cwd=scratch.folder) or not answer.stat().st_size:
        raise InputError(f"{python} does not run as CPython 3.11 or later: {last_output(log)}")
    environment = msgspec.json.decode(answer.read_bytes(), type=Environment)
    free = environment.free_threaded or sysconfig.get_config_var("Py_GIL_DISABLED")
    if free and environment.abi != our_environment().abi:
        raise InputError(f"{python} cannot load this build of truecycles: only one of them is free-threaded")
    return environment


def changed_packages(old: Environment, new: Environment, but: Iterable[str]) -> list[PackageChange]:
    names = (old.packages.keys() | new.packages.keys()) - {*_SEEDS, "truecycles", *map(canonical, but)}
    changes = (PackageChange(name, old.packages.get(name), new.packages.get(name)) for name in sorted(names))
    return sorted((c for c in changes if c.before != c.after), key=lambda c: not (c.before and c.after))


def with_requirements(
    names: Iterable[str], skips: Callable[[str], object], path: list[str] | None = None
) -> dict[str, importlib.metadata.Distribution]:
    """The distributions of these names, and of what they need. `skips` gets each line of requirement."""
    found, waiting = dict[str, importlib.metadata.Distribution](), list(names)
    for line in waiting:  # it grows
        if (name := requirement_name(line)) not in found and not skips(line):
            for each in list(importlib.metadata.distributions(name=name, path=path or sys.path))[:1]:
                found[name] = each
                waiting += each.requires or ()
    return found


def requirement_name(line: str) -> str:
    return canonical(re.split(r"[^\w.-]", line)[0])


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
