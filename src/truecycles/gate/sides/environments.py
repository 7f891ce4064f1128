"""An interpreter with its packages, and the loan of what a worker needs there."""

import importlib.machinery
import importlib.metadata
import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import msgspec

import truecycles
from truecycles.errors import InputError
from truecycles.workers.protocol import last_output
from truecycles.workers.scratch import Scratch

PACKAGE = Path(truecycles.__file__).resolve().parent

_NEEDED = ("archspec", "msgspec", "pytest", "rich")
_QUESTION = """
import sys, sysconfig
if sys.implementation.name != "cpython" or sys.version_info < (3, 11):
    sys.exit("it is %s %d.%d" % (sys.implementation.name, *sys.version_info[:2]))
import importlib.metadata, json
with open(sys.argv[1], "w") as file:
    json.dump({
        "python": sys.executable,
        "build": sys.version + sys.base_prefix,
        "abi": sysconfig.get_config_var("EXT_SUFFIX"),
        "free_threaded": bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
        "prefixes": [sys.prefix, sys.base_prefix],
        "site": sysconfig.get_path("platlib"),
        "packages": [each.metadata["Name"] or "" for each in importlib.metadata.distributions()],
    }, file)
"""


class Environment(msgspec.Struct):
    python: str
    abi: str
    prefixes: list[str]
    build: str = ""
    free_threaded: bool = False
    site: str = ""
    packages: list[str] = []
    loans: list[str] = []
    """Folders for the end of PYTHONPATH."""

    @property
    def is_ours(self) -> bool:
        return self.python == sys.executable

    def has(self, package: str) -> bool:
        return _canonical(package) in map(_canonical, self.packages)

    def variables(self) -> dict[str, str]:
        """Those that activating it would set."""
        if self.is_ours:
            return {}
        path = os.pathsep.join([os.path.dirname(self.python), os.environ.get("PATH", os.defpath)])
        return {"PATH": path, "VIRTUAL_ENV": self.prefixes[0]}


def our_environment() -> Environment:
    return Environment(sys.executable, sysconfig.get_config_var("EXT_SUFFIX"), [sys.prefix, sys.base_prefix])


def find_environment(scratch: Scratch, python: str) -> Environment:
    """`python` is an interpreter's name or path, or a virtual environment's folder."""
    inside = (os.path.join(python, folder, "python") for folder in ("bin", "Scripts"))
    if not (found := next(filter(None, map(shutil.which, [python, *inside])), None)):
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


def equip(scratch: Scratch, environment: Environment, folder: Path, tools: Sequence[str] = ()) -> None:
    """Fill a new folder with links to this truecycles, and to what it needs and the environment lacks.

    One with no pytest also gets this environment's plugins. Nothing is written to the environment.
    """
    if environment.is_ours:
        return
    environment.loans.append(str(folder))
    (record := folder / f"truecycles-{truecycles.__version__}.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text(f"Name: truecycles\nVersion: {truecycles.__version__}\n")
    points = importlib.metadata.entry_points(group="pytest11")
    own = "".join(f"{point.name} = {point.value}\n" for point in points.select(name="truecycles"))
    (record / "entry_points.txt").write_text(f"[pytest11]\n{own}")
    (folder / "truecycles").symlink_to(PACKAGE)
    plugins = [] if environment.has("pytest") else [point.dist.name for point in points if point.dist]
    for name in dict.fromkeys([*_NEEDED, *tools, *plugins]):
        lacking = _lacking(environment, [name], {})
        if name != "truecycles" and all(_can_lend(each, environment) for each in lacking.values()):
            for each in lacking.values():
                for top in {file.parts[0] for file in each.files or ()} - {"..", "__pycache__"}:
                    if not os.path.lexists(folder / top):
                        (folder / top).symlink_to(str(each.locate_file(top)))
        elif name in (*_NEEDED, *tools):  # compiled for another version of Python
            wanted, log = f"{name}=={importlib.metadata.version(name)}", folder.with_suffix(".log")
            if run_pip(scratch, environment, ["install", "--target", str(folder), wanted], log, folder):
                raise InputError(
                    f"{environment.python} needs {name}, so install it there:\n{last_output(log)}"
                )


def run_pip(
    scratch: Scratch,
    environment: Environment,
    words: list[str],
    log: Path,
    folder: Path,
    amend: Callable[[dict[str, str]], dict[str, str]] = dict,
) -> int:
    """The environment's own pip, or else ours. `amend` has the last word on its variables."""
    own = environment.has("pip") or not has_pip()
    command = [environment.python if own else sys.executable, "-P", "-m", "pip"]
    command += [*([] if own else ["--python", environment.python]), "--disable-pip-version-check", *words]
    (temporary := scratch.folder / "tmp").mkdir(exist_ok=True)
    variables = os.environ | environment.variables() | {"TMPDIR": str(temporary), "PIP_USER": "0"}
    variables.pop("PYTHONPATH", None)  # pip would take what it finds there for installed
    return scratch.run(command, log, cwd=folder, env=amend(variables))


def has_pip() -> bool:
    """Asking every finder would switch off setuptools' copy of distutils in this process."""
    return bool(importlib.machinery.PathFinder.find_spec("pip"))


def _lacking(
    environment: Environment, names: Iterable[str], found: dict[str, importlib.metadata.Distribution]
) -> dict[str, importlib.metadata.Distribution]:
    """Our distributions of these names and of their requirements, but for those that it has."""
    for name in map(_canonical, names):
        if name not in found and not environment.has(name):
            for each in list(importlib.metadata.distributions(name=name))[:1]:
                found[name] = each
                required = [line for line in each.requires or () if not re.search(r"\bextra\s*==", line)]
                _lacking(environment, [re.split(r"[^\w.-]", line)[0] for line in required], found)
    return found


def _can_lend(distribution: importlib.metadata.Distribution, environment: Environment) -> bool:
    names = [file.name for file in distribution.files or () if file.parts[0] != ".."]
    compiled = [name for name in names if name.endswith(our_environment().abi)]
    editable = '"editable": true' in (distribution.read_text("direct_url.json") or "")
    return bool(names) and not editable and all(name.endswith(environment.abi) for name in compiled)


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
