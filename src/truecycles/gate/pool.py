"""Starts pairs of workers. Importing pytest is most of a worker's life, so they are forked where safe."""

import math
import os
import random
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from truecycles.analysis.callgrind import HASH_SEED, SLOWDOWN, Callgrind
from truecycles.gate.messages import Brief, Leave, Programs, Report
from truecycles.gate.pairs import Pair
from truecycles.gate.sides import imports
from truecycles.gate.sides.building import SideBuilder
from truecycles.gate.sides.environments import PACKAGE, our_environment
from truecycles.gate.sides.proof import Proof
from truecycles.gate.sides.side import GateSide
from truecycles.gate.suites.kinds import suite_for
from truecycles.workers.janitor import kill_group
from truecycles.workers.protocol import python_command
from truecycles.workers.worker import Lost, Worker, end_workers, start_workers


class WorkerPool:
    def __init__(self, builder: SideBuilder, baseline: GateSide, candidate: GateSide) -> None:
        self.sides = baseline, candidate
        self.suite = suite_for(builder.request, candidate.tree.root / builder.folder)
        self.files: list[str] = []
        self.aliases: dict[str, str] = {}
        # Without bytecode on disk, every worker would compile the project again.
        words = [word for word in python_command(self.suite.worker)[1:] if word != "-B"]
        self._command = ["-X", "faulthandler", *words]
        self._builder, self._scratch = builder, builder.scratch
        self._shuffler = random.Random()
        self._plugins: dict[GateSide, list[str]] = {}
        self._workers: dict[int, dict[GateSide, Worker]] = {}
        """By job."""
        self.callgrinds: dict[GateSide, Callgrind] = {}
        self._counting = False
        self._pairs_left: dict[int, int] = {}
        self._pairs, self.aborted, self._lock = 0, False, threading.Lock()
        for side in self.sides:
            brief = self.brief(side)
            # A program is timed without the hook, so there it may only watch.
            foreign = [] if self.suite.whole else brief.foreign
            start = f"\njoin_in(OwnTree({brief.root!a}, {foreign!a}, {brief.environments!a}))\n"
            os.makedirs(brief.children, exist_ok=True)
            Path(brief.children, "sitecustomize.py").write_text(Path(imports.__file__).read_text() + start)

    def fork_after(self, plugins: Sequence[list[str] | None]) -> None:
        """From now on, fork workers from parents that have imported these, none of them the project's."""
        if sys.platform == "linux" and all(plugins):
            self._plugins = {side: names or [] for side, names in zip(self.sides, plugins, strict=True)}

    @contextmanager
    def under_callgrind(self) -> Iterator[None]:
        """Within the block, each worker is a process of its own that Valgrind runs.

        One that starts programs sees to Valgrind itself.
        """
        self.close()
        plugins, self._counting = self._plugins, True
        if not self.suite.has_programs:
            self._plugins = {}
            self.callgrinds = {side: Callgrind(side.tree.root.with_suffix(".counts")) for side in self.sides}
        try:
            yield
        finally:
            self.close()
            self._plugins, self.callgrinds, self._counting = plugins, {}, False

    @contextmanager
    def started(self, sides: Sequence[GateSide], job: int = 0) -> Iterator[Pair]:
        """A new worker on each of these sides. Each job may have its own thread."""
        reusable = False
        try:
            with self._lock:
                if self.aborted:
                    raise InterruptedError
                if self._workers.get(job, {}).keys() != set(sides):
                    self._end(job)
                    self._start(self._shuffler.sample(sides, len(sides)), job)
                for side in self._shuffler.sample(sides, len(sides)):
                    Path((brief := self.brief(side, job)).log).write_bytes(b"")
                    self._workers[job][side].subject = side.tree
                    self._workers[job][side].send(brief)
                self._pairs += 1
            workers = [self._workers[job][side] for side in sides]
            yield Pair(workers)
            for worker in filter(lambda each: each.working, workers):
                worker.send(Leave())
            self._pairs_left[job] -= 1
            reusable = all([each.join() for each in workers]) and self._pairs_left[job] > 0  # noqa: C419
        except Lost:
            if self.aborted:  # and so through no fault of a benchmark's
                raise InterruptedError from None
            raise
        finally:
            if not reusable:
                self._end(job)

    def abort(self) -> None:
        """Kill every job's workers, so that its `started` block raises InterruptedError."""
        with self._lock:
            self.aborted = True
            for workers in list(self._workers.values()):
                for worker in workers.values():
                    kill_group(worker.process.pid)

    def resume(self) -> None:
        """Allow new workers again, if the last ones were aborted."""
        if self.aborted:
            self.close()
            self.aborted = False

    def close(self) -> None:
        for job in list(self._workers):
            self._end(job)

    def _end(self, job: int) -> None:
        end_workers(self._scratch, list(self._workers.pop(job, {}).values()))

    def proof(self, shared: set[str]) -> Proof:
        return self.suite.proof(self._builder, {side: self.brief(side) for side in self.sides}, shared)

    def brief(self, side: GateSide, job: int = 0) -> Brief:
        origin, request, root = self._builder.origin, self._builder.request, side.tree.root
        here = root / self._builder.folder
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
                *self.suite.arguments(side.tree),
                *(_moved(argument, origin, root) for argument in request.arguments),
            ],
            files=self.files,
            aliases=self.aliases,
            pair=self._pairs,
            tests=request.tests,
            programs=Programs(
                commands=[*request.commands],
                imports=[*request.imports],
                executables=[*request.executables],
                timeout=request.timeout,
                origin=str(origin),
                loans=side.environment.loans,
                counts=1 + request.counts_instructions,
            ),
        )

    def _start(self, sides: list[GateSide], job: int) -> None:
        # One hash seed for both sides, so that its luck cancels.
        variables = {"PYTHONHASHSEED": str(self._shuffler.randrange(1, 2**32))} | os.environ
        variables.pop("PYTHONDONTWRITEBYTECODE", None)
        # A new parent brings a new seed and new addresses, but is slow to start. Later ones serve more pairs.
        self._pairs_left[job] = math.isqrt(max(self._pairs - 1, 1)) if self._plugins else 1
        together = self._plugins and sides[0].environment is sides[-1].environment
        for group in [sides] if together else [[side] for side in sides]:
            self._run(group, variables, job)

    def _run(self, sides: list[GateSide], variables: dict[str, str], job: int) -> None:
        """Start one process, with a worker for each side."""
        environment, plugins = sides[0].environment, self._plugins.get(sides[0], [])
        path = [*_inherited_path(), *environment.loans] if plugins else self.brief(sides[0]).python_path
        variables = variables | environment.variables() | {"PYTHONPATH": os.pathsep.join(path)}
        command, timeout = [environment.python, *self._command], self._builder.request.timeout
        timeout = math.inf if self.suite.whole else timeout  # the worker limits each run
        timeout *= SLOWDOWN if self._counting else 1
        if callgrind := self.callgrinds.get(sides[0]):
            command, variables = [*callgrind.command(), *command], variables | HASH_SEED
        logs = [Path(self.brief(side, job).log) for side in sides]
        workers = start_workers(
            self._scratch, command, Report, logs, timeout, plugins, cwd=self._scratch.folder, env=variables
        )
        self._workers.setdefault(job, {}).update(zip(sides, workers, strict=True))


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
