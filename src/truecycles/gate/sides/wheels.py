"""Keeps the wheels that `--install` builds, for as long as building again would give the same."""

import contextlib
import hashlib
import os
import shutil
import time
from pathlib import Path

from truecycles.results.storage import cache_folder, write_atomically

_IDLE_VARIABLES = ("_", "PWD", "OLDPWD", "SHLVL", "PYTHONPATH", "PYTEST_CURRENT_TEST", "COLUMNS", "LINES")


class WheelCache:
    """Build requirements are seldom pinned, and both sides need the same ones, so a wheel lasts a day."""

    def __init__(self) -> None:
        self._today = cache_folder() / "wheels" / time.strftime("%Y-%m-%d")

    def folder_for(self, *ingredients: object) -> Path:
        """Any variable may steer a build, so they all count, as do the compilers."""
        variables = sorted(item for item in os.environ.items() if item[0] not in _IDLE_VARIABLES)
        tools = filter(None, map(shutil.which, [os.environ.get("CC", "cc"), "c++", "rustc"]))
        facts = ascii([ingredients, variables, [os.stat(tool).st_mtime for tool in tools]])
        return self._today / hashlib.sha256(facts.encode()).hexdigest()[:32]

    def is_aligned(self, folder: Path) -> bool:
        return (folder / "aligned").exists()

    def keep(self, wheel: Path, folder: Path, *, aligned: bool = False) -> None:
        with contextlib.suppress(OSError):  # the gate works without it
            folder.mkdir(parents=True, exist_ok=True)
            if aligned:
                (folder / "aligned").touch()
            write_atomically(folder / wheel.name, wheel.read_bytes())
            for day in self._today.parent.iterdir():
                if day.name < self._today.name:
                    shutil.rmtree(day)
