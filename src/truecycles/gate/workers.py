"""Starts pairs of workers. Importing pytest is most of a worker's life, so they are forked where safe."""

import os
import random
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from truecycles.analysis.callgrind import HASH_SEED, SLOWDOWN, Callgrind
from truecycles.gate import imports
from truecycles.gate.environments import PACKAGE, our_environment
from truecycles.gate.janitor import kill_group
from truecycles.gate.lines import Line
from truecycles.gate.messages import Brief, Report
from truecycles.gate.sides import GateSide, Workshop
from truecycles.gate.trees import vendored_copies
from truecycles.workers.protocol import pipes_for_workers, python_command

_PAIRS_WITH_OWN_PARENTS = 10
"""A new parent brings a new hash seed and new addresses. Later, each serves one pair in this many."""


class Workers:
    def __init__(self, workshop: Workshop, baseline: GateSide, candidate: GateSide) -> None:
        self.sides = baseline, candidate
        self.files: list[str] = []
        self.aliases: dict[str, str] = {}
        # Without bytecode on disk, every worker would compile the project again.
        module = "truecycles.gate.c_worker" if workshop.request.in_c else "truecycles.gate.pytest_worker"
        words = [word for word in python_command(module)[1:] if word != "-B"]
        self._command = ["-X", "faulthandler", *words]
        self._workshop, self._scratch = workshop, workshop.scratch
        self._shuffler = random.Random()
        self._plugins: dict[GateSide, list[str]] = {}
        self._lines: dict[int, dict[GateSide, Line]] = {}
        """By job."""
        self.callgrinds: dict[GateSide, Callgrind] = {}
        self._pairs_left: dict[int, int] = {}
        self._pairs, self._aborted, self._lock = 0, False, threading.Lock()
        for side in self.sides:
            brief = self.brief(side)
            start = f"\njoin_in(OwnTree({brief.root!a}, {brief.foreign!a}, {brief.environments!a}))\n"
            os.makedirs(brief.children, exist_ok=True)
            Path(brief.children, "sitecustomize.py").write_text(Path(imports.__file__).read_text() + start)

    def fork_after(self, plugins: Sequence[list[str] | None]) -> None:
        """From now on, fork workers from parents that have imported these, none of them the project's."""
        if sys.platform == "linux" and all(plugins):
            self._plugins = {side: names or [] for side, names in zip(self.sides, plugins, strict=True)}

    @contextmanager
    def under_callgrind(self) -> Iterator[None]:
        """Within the block, each worker is a process of its own that Valgrind runs."""
        self.close()
        plugins, self._plugins = self._plugins, {}
        self.callgrinds = {side: Callgrind(side.tree.root.with_suffix(".counts")) for side in self.sides}
        try:
            yield
        finally:
            self.close()
            self._plugins, self.callgrinds = plugins, {}

    @contextmanager
    def started(self, sides: Sequence[GateSide], job: int = 0) -> Iterator[list[Line]]:
        """The lines to a new worker on each of these sides. Each job may have its own thread."""
        reusable = False
        try:
            with self._lock:
                if self._aborted:
                    raise InterruptedError
                if self._lines.get(job, {}).keys() != set(sides):
                    self._end(job)
                    self._start(self._shuffler.sample(sides, len(sides)), job)
                for side in self._shuffler.sample(sides, len(sides)):
                    Path((brief := self.brief(side, job)).log).write_bytes(b"")
                    self._lines[job][side].begin(side.tree, brief)
                self._pairs += 1
            lines = [self._lines[job][side] for side in sides]
            yield lines
            for line in lines:
                line.dismiss()
            self._pairs_left[job] -= 1
            reusable = all([line.see_off() for line in lines]) and self._pairs_left[job] > 0  # noqa: C419
        finally:
            if not reusable:
                self._end(job)

    def abort(self) -> None:
        """Kill every job's workers, so that its thread comes to an end."""
        with self._lock:
            self._aborted = True
            for lines in list(self._lines.values()):
                for line in lines.values():
                    kill_group(line.process.pid)

    def close(self) -> None:
        for job in list(self._lines):
            self._end(job)

    def _end(self, job: int) -> None:
        lines = self._lines.pop(job, {}).values()
        for process in {line.process for line in lines}:
            self._scratch.stop(process)
        for line in lines:
            line.close()

    def brief(self, side: GateSide, job: int = 0) -> Brief:
        origin, request, root = self._workshop.origin, self._workshop.request, side.tree.root
        here = root / self._workshop.folder
        roots = [*(here / path for path in request.paths), here / "src", here, root / "src", root]
        entries = [_moved(entry, origin, root) for entry in [*map(str, roots), *_inherited_path()]]
        foreign = [str(origin), *(str(other.tree.root) for other in self.sides if other is not side)]
        prefixes = map(
            os.path.realpath, [*side.environment.prefixes, *our_environment().prefixes, str(PACKAGE)]
        )
        return Brief(
            root=str(root),
            folder=str(here),
            log=str(root.with_suffix(f".{job}.log")),
            python_path=list(dict.fromkeys([*entries, *side.environment.loans])),
            foreign=foreign,
            environments=[prefix for prefix in prefixes if imports.is_within(prefix, str(origin))],
            children=str(root.with_suffix(".children")),
            arguments=[
                *(f"--ignore={root / folder}" for folder in vendored_copies(side.tree) if not request.in_c),
                *(_moved(argument, origin, root) for argument in request.arguments),
            ],
            files=self.files,
            aliases=self.aliases,
            pair=self._pairs,
        )

    def _start(self, sides: list[GateSide], job: int) -> None:
        # One hash seed for both sides, so that its luck cancels.
        variables = {"PYTHONHASHSEED": str(self._shuffler.randrange(1, 2**32))} | os.environ
        variables.pop("PYTHONDONTWRITEBYTECODE", None)
        self._pairs_left[job] = 1 + bool(self._plugins) * self._pairs // _PAIRS_WITH_OWN_PARENTS
        together = self._plugins and sides[0].environment is sides[-1].environment
        for group in [sides] if together else [[side] for side in sides]:
            self._run(group, variables, job)

    def _run(self, sides: list[GateSide], variables: dict[str, str], job: int) -> None:
        """Start one process, with a line for each side."""
        environment, plugins = sides[0].environment, self._plugins.get(sides[0], [])
        path = [*_inherited_path(), *environment.loans] if plugins else self.brief(sides[0]).python_path
        variables = variables | environment.variables() | {"PYTHONPATH": os.pathsep.join(path)}
        with (
            open(self.brief(sides[0], job).log, "ab") as log,
            pipes_for_workers(len(sides), Report) as (ends, arguments, options),
        ):
            options |= {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, "env": variables}
            if callgrind := self.callgrinds.get(sides[0]):
                variables |= HASH_SEED
            command = [
                *(callgrind.command() if callgrind else ()),
                environment.python,
                *self._command,
                *arguments,
                *plugins,
            ]
            process = self._scratch.start(command, cwd=self._scratch.folder, **options)
        for side, pipes in zip(sides, ends, strict=True):
            self._lines.setdefault(job, {})[side] = Line(
                process, pipes, self._workshop.request.timeout * (SLOWDOWN if callgrind else 1)
            )


def _inherited_path() -> list[str]:
    return [os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]


def _moved(argument: str, origin: Path, root: Path) -> str:
    """An absolute path into the working tree, as the same place in a copy."""
    option, equals, value = argument.partition("=") if argument.startswith("-") else ("", "", argument)
    if argument.startswith(("-I/", "-L/")):
        option, equals, value = argument[:2], "", argument[2:]
    if not os.path.isabs(value) or "site-packages" in value or Path(value).is_relative_to(root):
        return argument
    path = Path(value).resolve()
    return f"{option}{equals}{root / path.relative_to(origin)}" if path.is_relative_to(origin) else argument
