"""uv where it is at hand, or else pip. Each method returns the program's exit status."""

import importlib.machinery
import os
import re
import shutil
import sys
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

from truecycles.gate.sides.environments import Environment, our_environment
from truecycles.workers.scratch import Scratch

Amend = Callable[[dict[str, str]], dict[str, str]]
"""It has the last word on a build's variables."""

_INDEX_SETTING = re.compile(r"^[\w:]+\.(index-url|extra-index-url|find-links|no-index)='(.*)'$", re.MULTILINE)


class Installer:
    def __init__(self, scratch: Scratch) -> None:
        self.scratch, self.uv = scratch, find_uv()

    def make_environment(self, base: Environment, home: Path, log: Path) -> int:
        # Installing pip takes seconds, but ours may be too old for another version of Python.
        bare = bool(self.uv) or (has_pip() and base.abi == our_environment().abi)
        return self.scratch.run([base.python, "-I", "-m", "venv", *["--without-pip"] * bare, home], log)

    def install(self, environment: Environment, words: Sequence[str], log: Path, folder: Path) -> int:
        if self.uv:
            words = ["--python", environment.python, *self._index, *words]
            return self._run([self.uv, "pip", "install", *words], environment, log, folder)
        return self._run([*_pip(environment), "install", *words], environment, log, folder)

    def build(self, environment: Environment, project: Path, output: Path, log: Path, amend: Amend) -> int:
        if self.uv:
            command = [self.uv, "build", "--wheel", "--python", environment.python, *self._index, "--out-dir"]
        else:
            command = [*_pip(environment), "wheel", "--no-deps", "--wheel-dir"]
        return self._run([*command, str(output), "."], environment, log, project, amend)

    def install_locked(self, environment: Environment, words: Sequence[str], log: Path, project: Path) -> int:
        """Just what uv.lock says, even if it is stale, since an old revision's can't be mended."""
        assert self.uv
        command = [self.uv, "sync", "--frozen", "--active", "--python", environment.python, "--no-editable"]
        return self._run(
            [*command, "--no-install-project", "--no-default-groups", *words], environment, log, project
        )

    @cached_property
    def _index(self) -> list[str]:
        """uv reads none of pip's settings, and must not take a private package's name to the public index."""
        if any(map(os.environ.get, ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL"))):
            return []
        text = "\n".join(
            f"{k.lower().replace('_', '.', 1).replace('_', '-')}='{v}'"
            for k, v in os.environ.items()
            if k.startswith("PIP_")
        )
        if has_pip():
            self.scratch.run(
                [sys.executable, "-P", "-m", "pip", "config", "list"], log := self.scratch.folder / "pip.log"
            )
            text = f"{log.read_text(errors='replace')}\n{text}"
        settings = dict(_INDEX_SETTING.findall(text))
        offline = settings.pop("no-index", "").lower() in ("1", "true", "yes", "on")
        places = (
            (key, place) for key, value in settings.items() for place in value.replace("\\n", " ").split()
        )
        return [*["--no-index"] * offline, *(f"--{key}={place}" for key, place in places)]

    def _run(
        self, command: list[str], environment: Environment, log: Path, folder: Path, amend: Amend = dict
    ) -> int:
        (temporary := self.scratch.folder / "tmp").mkdir(exist_ok=True)
        variables = os.environ | environment.variables() | {"TMPDIR": str(temporary), "PIP_USER": "0"}
        variables["UV_LINK_MODE"] = "copy"  # a benchmark must not be able to write to uv's cache
        variables.pop("PYTHONPATH", None)  # pip would take what it finds there for installed
        return self.scratch.run(command, log, cwd=folder, env=amend(variables))


def find_uv() -> str | None:
    """uv names itself to the programs that it starts."""
    return shutil.which("uv") or shutil.which(os.environ.get("UV", "uv"))


def has_pip() -> bool:
    """Asking every finder would switch off setuptools' copy of distutils in this process."""
    return bool(importlib.machinery.PathFinder.find_spec("pip"))


def _pip(environment: Environment) -> list[str]:
    """The environment's own, or else ours."""
    own = environment.has("pip") or not has_pip()
    command = [environment.python if own else sys.executable, "-P", "-m", "pip"]
    return [*command, *([] if own else ["--python", environment.python]), "--disable-pip-version-check"]
