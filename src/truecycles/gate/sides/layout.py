"""Has a project's own build align its functions, so that code which only moved keeps its speed.

The flag is added by stand-ins for the compilers, first on the path. `CFLAGS` would not do: where that is
set, make's `?=`, autoconf and setuptools drop their own flags, and build without optimising.
"""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

ALIGNED = "The builds aligned C and C++ functions to 64 bytes, so that layout counts for little."
UNALIGNED = (
    "The intervals leave layout out: each side has one build, whose functions the gate did not align, "
    "and code that only moved can differ by 10%."
)

_COMPILER = re.compile(r"(.+-)?(cc|c\+\+|gcc|g\+\+|clang|clang\+\+)(-[\d.]+)?")
_STAND_IN = """#!/bin/sh
case "$* " in *.c\\ * | *.cc\\ * | *.cpp\\ * | *.cxx\\ * | *.C\\ *) : > {mark} ;; esac
here={folder}:
case $PATH in *"$here"*) PATH=${{PATH%%"$here"*}}${{PATH#*"$here"}} ;; esac
exec {compiler} -falign-functions=64 "$@"
"""


class Aligner:
    def __init__(self, folder: Path) -> None:
        self._folder, self._mark = folder, folder / "used"

    def variables(self, given: Mapping[str, str]) -> dict[str, str]:
        """For one build."""
        self._mark.unlink(missing_ok=True)
        path = given.get("PATH", os.defpath)
        for folder in filter(os.path.isdir, path.split(os.pathsep)):
            for file in Path(folder).glob("*[cg]*"):
                if _COMPILER.fullmatch(file.name):
                    self._stand_in(self._folder / file.name, file.name)
        variables = {**given, "PATH": f"{self._folder}{os.pathsep}{path}"}
        for name in "CC", "CXX":
            compiler, space, flags = given.get(name, "").partition(" ")
            if os.path.isabs(compiler) and _COMPILER.fullmatch(base := os.path.basename(compiler)):
                variables[name] = f"{self._stand_in(self._folder / name / base, compiler)}{space}{flags}"
        return variables

    @property
    def was_used(self) -> bool:
        """By the latest build."""
        return self._mark.exists()

    def _stand_in(self, file: Path, compiler: str) -> Path:
        words = {"mark": self._mark, "folder": self._folder, "compiler": compiler}
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(os.fsencode(_STAND_IN.format(**{k: shlex.quote(str(v)) for k, v in words.items()})))
        file.chmod(0o755)
        return file
