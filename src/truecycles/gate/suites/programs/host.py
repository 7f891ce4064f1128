"""A worker's surroundings for the programs that it starts."""

import contextlib
import os
import random
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from truecycles.gate.messages import Brief, Loaded, Programs
from truecycles.gate.sides.binaries import is_machine_code
from truecycles.gate.sides.inputs import named_places
from truecycles.gate.sides.large_files import mark_unread
from truecycles.results.labels import encodable
from truecycles.runners.programs.commands import Command

_PAGE = 4096


class Host:
    def __init__(self, brief: Brief) -> None:
        self.brief, self.root, self.programs = brief, Path(brief.root), brief.programs or Programs()
        self.answer = Path(f"{brief.log}.answer")
        """Where a program writes what it has measured."""
        kept = "".join(f"(?!{re.escape(folder)}(?![^/:\\s]))" for folder in brief.environments)
        self._origin = re.compile(rf"(?<![\w./-]){kept}{re.escape(self.programs.origin)}(?![\w.-])")
        self.variables = {name: self.moved(value) for name, value in os.environ.items()} | {
            "PYTHONPATH": os.pathsep.join(p for p in brief.python_path if p not in self.programs.loans),
            # It moves the stack, also in a program that turns off the randomising of addresses.
            "TRUECYCLES_PADDING": "x" * random.Random(brief.pair).randrange(_PAGE),
        }
        path = self.variables.get("PATH", os.defpath)
        self.variables["PATH"] = f"{os.path.dirname(sys.executable)}{os.pathsep}{path}"

    def moved(self, text: str) -> str:
        """With each absolute path into the working tree as the same place in this side's."""
        return self._origin.sub(lambda _: str(self.root), text)

    def locate(self, program: str) -> str | None:
        found = shutil.which(program, path=self.variables["PATH"])
        return found and os.path.abspath(found)

    @contextlib.contextmanager
    def watching(self, name: str, command: Command, *, reads: bool) -> Iterator[Loaded]:
        """What the block's run of the command loads is in the record after it. Python tells the gate itself.

        With `reads`, so are the tree's files that it reads, as their access times show.
        """
        loaded, usual = Loaded(watched=name), self.variables["PYTHONPATH"]
        files = list(self._files()) if reads else []
        for file in files:
            mark_unread(file)
        self.variables["PYTHONPATH"] = f"{self.brief.children}{os.pathsep}{usual}"
        try:
            yield loaded
        finally:
            self.variables["PYTHONPATH"] = usual
        read = [file for file in files if file.exists() and file.stat().st_atime > 0]
        if reads and not self._keeps_access_times():
            folder = Path(self.brief.folder).relative_to(self.root)
            read = [self.root / place for place in named_places(self.moved(command.text), self.root, folder)]
        read += map(Path, filter(None, [self.locate(command.argv[0])]))
        read = [file for file in map(_source_of, read) if file.is_file()]
        loaded.read = [encodable(str(file)) for file in read]
        own = (file for file in read if file.is_relative_to(self.root) and is_machine_code(file))
        loaded.libraries = [encodable(library) for file in own for library in self._libraries(file)]

    def _files(self) -> Iterator[Path]:
        for folder, inner, names in os.walk(self.root):
            inner[:] = set(inner) - {".git"}
            yield from (file for name in names if not (file := Path(folder, name)).is_symlink())

    def _keeps_access_times(self) -> bool:
        self.answer.write_bytes(b"?")
        mark_unread(self.answer)
        self.answer.read_bytes()
        return self.answer.stat().st_atime > 0

    def _libraries(self, program: Path) -> list[str]:
        if not (ldd := shutil.which("ldd")):
            return []
        listing = subprocess.run([ldd, program], env=self.variables, capture_output=True, check=False).stdout
        return list(map(os.path.abspath, re.findall(r"=> (.+) \(0x", os.fsdecode(listing))))


def _source_of(file: Path) -> Path:
    """Python reads cached bytecode in place of a module."""
    is_cached = file.parent.name == "__pycache__"
    return file.parent.with_name(f"{file.name.partition('.')[0]}.py") if is_cached else file
