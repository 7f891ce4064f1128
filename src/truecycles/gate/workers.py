"""Starts pairs of workers. Importing pytest is most of a worker's life, so they are forked where safe."""

import os
import random
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from truecycles.gate.janitor import Scratch
from truecycles.gate.lines import Line
from truecycles.gate.messages import Brief, Report
from truecycles.gate.trees import Tree, Trees
from truecycles.runners.workers.protocol import pipes_for_workers, python_command

_PAIRS_WITH_OWN_PARENTS = 10
"""A new parent brings a new hash seed and new addresses. Later, each serves one pair in this many."""


class Workers:
    def __init__(
        self,
        scratch: Scratch,
        trees: Trees,
        *,
        folder: Path,
        paths: Sequence[str],
        arguments: Sequence[str],
        timeout: float,
    ) -> None:
        """`folder` is where the gate was started, from the repository's root."""
        python, *words = python_command("truecycles.gate.pytest_worker")
        # Without bytecode on disk, every worker would compile the project again.
        self._command = [python, "-X", "faulthandler", *(word for word in words if word != "-B")]
        self.trees = trees
        self._scratch, self._folder, self._timeout = scratch, folder, timeout
        self._paths, self._arguments = paths, arguments
        self._shuffler = random.Random()
        self._plugins: list[str] | None = None
        self._lines: list[Line] = []
        self._pairs = self._pairs_left = 0

    def fork_after(self, plugins: list[str] | None) -> None:
        """From now on, fork workers from a parent that has imported pytest and these, none of the project."""
        self._plugins = plugins if sys.platform == "linux" else None

    @contextmanager
    def pair(self) -> Iterator[list[Line]]:
        """The lines to a new worker in the baseline's tree, and to one in the candidate's."""
        trees = list(self.trees)
        self._shuffler.shuffle(trees)
        reusable = False
        try:
            if not self._lines:
                self._start(trees)
            for line, tree in zip(self._lines, trees, strict=True):
                tree.log.write_bytes(b"")
                line.begin(tree, self._brief(tree))
            yield sorted(self._lines, key=lambda line: line.tree is self.trees.candidate)
            for line in self._lines:
                line.dismiss()
            self._pairs, self._pairs_left = self._pairs + 1, self._pairs_left - 1
            reusable = all([line.see_off() for line in self._lines]) and self._pairs_left > 0  # noqa: C419
        finally:
            if not reusable:
                self.close()

    def close(self) -> None:
        lines, self._lines = self._lines, []
        for process in {line.process for line in lines}:
            self._scratch.stop(process)
        for line in lines:
            line.close()

    def _start(self, trees: list[Tree]) -> None:
        # One hash seed for both sides, so that its luck cancels.
        environment = {"PYTHONHASHSEED": str(self._shuffler.randrange(1, 2**32))} | os.environ
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        if self._plugins is None:
            self._pairs_left = 1
            for tree in trees:
                self._run(
                    [tree], [], environment | {"PYTHONPATH": os.pathsep.join(self._brief(tree).python_path)}
                )
        else:
            self._pairs_left = 1 + self._pairs // _PAIRS_WITH_OWN_PARENTS
            self._run(trees, self._plugins, environment | {"PYTHONPATH": os.pathsep.join(_inherited_path())})

    def _run(self, trees: list[Tree], plugins: list[str], environment: dict[str, str]) -> None:
        """Start one process, with a line for each tree."""
        with (
            open(trees[0].log, "ab") as log,
            pipes_for_workers(len(trees), Report) as (ends, arguments, options),
        ):
            options |= {
                "stdin": subprocess.DEVNULL,
                "stdout": log,
                "stderr": log,
                "cwd": self._scratch.folder,
            }
            process = self._scratch.start([*self._command, *arguments, *plugins], env=environment, **options)
        self._lines += [Line(process, pipes, self._timeout) for pipes in ends]

    def _brief(self, tree: Tree) -> Brief:
        origin, here = self.trees.origin, tree.root / self._folder
        roots = [*(here / path for path in self._paths), here / "src", here, tree.root / "src", tree.root]
        entries = [_moved(entry, origin, tree.root) for entry in [*map(str, roots), *_inherited_path()]]
        return Brief(
            root=str(tree.root),
            folder=str(here),
            log=str(tree.log),
            python_path=list(dict.fromkeys(entries)),
            foreign=[str(origin), *(str(other.root) for other in self.trees if other is not tree)],
            own_names=self.trees.own_names,
            arguments=[_moved(argument, origin, tree.root) for argument in self._arguments],
        )


def _inherited_path() -> list[str]:
    return [os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]


def _moved(argument: str, origin: Path, root: Path) -> str:
    """An absolute path into the working tree, as the same place in a copy."""
    option, equals, value = argument.partition("=") if argument.startswith("-") else ("", "", argument)
    if not os.path.isabs(value) or "site-packages" in value or Path(value).is_relative_to(root):
        return argument
    path = Path(value).resolve()
    return f"{option}{equals}{root / path.relative_to(origin)}" if path.is_relative_to(origin) else argument
