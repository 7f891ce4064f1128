"""Starts pairs of workers. Importing pytest is most of a worker's life, so they are forked where safe."""

import os
import random
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from truecycles.gate.janitor import Scratch
from truecycles.gate.lines import Line
from truecycles.gate.messages import Brief
from truecycles.gate.trees import Tree, Trees

_COMMAND = [sys.executable, "-P", "-X", "faulthandler", "-m", "truecycles.pytest_plugin.worker"]
_PAIRS_PER_PARENT = 10
"""A new parent brings a new hash seed, and new addresses for the interpreter."""


class Launcher:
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
        self.trees = trees
        self._scratch, self._folder, self._timeout = scratch, folder, timeout
        self._paths, self._arguments = paths, arguments
        self._shuffler = random.Random()
        self._plugins: list[str] | None = None
        self._lines: list[Line] = []
        self._pairs_left = 0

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
            self._pairs_left -= 1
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
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or every worker would compile the project again
        if self._plugins is None:
            self._pairs_left = 1
            for tree in trees:
                own = environment | {"PYTHONPATH": os.pathsep.join(self._brief(tree).python_path)}
                process = self._run([], tree, env=own, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
                assert process.stdin
                assert process.stdout
                self._lines.append(Line(process, process.stdin, process.stdout, self._timeout))
            return
        self._pairs_left = _PAIRS_PER_PARENT
        pipes = [(os.pipe(), os.pipe()) for _ in trees]
        theirs = [end for orders, reports in pipes for end in (orders[0], reports[1])]
        environment["PYTHONPATH"] = os.pathsep.join(_inherited_path())
        arguments = [*map(str, theirs), *self._plugins]
        process = self._run(arguments, trees[0], env=environment, stdin=subprocess.DEVNULL, pass_fds=theirs)
        for end in theirs:
            os.close(end)
        for orders, reports in pipes:
            self._lines.append(
                Line(process, os.fdopen(orders[1], "wb"), os.fdopen(reports[0], "rb"), self._timeout)
            )

    def _run(self, arguments: list[str], tree: Tree, **options: Any) -> "subprocess.Popen[bytes]":
        with open(tree.log, "ab") as log:
            options = {"stdout": log, "stderr": log, "cwd": self._scratch.folder} | options
            return self._scratch.start([*_COMMAND, *arguments], **options)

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
