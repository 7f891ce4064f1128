"""A scratch folder and the processes in it, which go when their owner does, even if it is killed."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from truecycles.workers import janitor

_lifelines: set[int] = set()
"""The descriptors whose closing tells a janitor that its owner has gone."""


class Scratch:
    def __enter__(self) -> Self:
        self.folder = Path(tempfile.gettempdir(), f"truecycles-{os.urandom(6).hex()}").resolve()
        self._owner, self._running = os.getpid(), set[int]()
        with _deaf_to_endings():
            self._janitor = subprocess.Popen(
                [sys.executable, "-I", "-S", janitor.__file__, self.folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                start_new_session=True,
            )
        assert self._janitor.stdin
        self._lifeline = self._janitor.stdin.fileno()
        _lifelines.add(self._lifeline)
        self.folder.mkdir(0o700)  # only now, so that it is never without a janitor
        return self

    def __exit__(self, *exception: object) -> None:
        if os.getpid() == self._owner:  # and not a fork of it
            _lifelines.discard(self._lifeline)
            with self._janitor:  # which takes over if this is interrupted
                janitor.sweep_up(str(self.folder), self._running.copy())
                self._janitor.communicate(b"0\n")

    def start(self, command: Any, **options: Any) -> "subprocess.Popen[bytes]":
        """Start a process in a group of its own."""
        process = subprocess.Popen(command, start_new_session=True, **options)
        self._tell(process.pid)
        return process

    def stop(self, process: "subprocess.Popen[bytes]") -> None:
        """End it, with all that it started."""
        janitor.kill_group(process.pid)
        self._tell(-process.pid)
        process.wait()

    def run(self, command: Any, log: Path, **options: Any) -> int:
        """Run it to its end, with its output in `log`."""
        with open(log, "wb") as file:
            process = self.start(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, **options)
        status = process.wait()
        self.stop(process)
        return status

    def _tell(self, number: int) -> None:
        assert self._janitor.stdin
        janitor.note(self._running, number)
        self._janitor.stdin.write(b"%d\n" % number)


@contextlib.contextmanager
def _deaf_to_endings() -> Iterator[None]:
    """A process started here inherits that, as a job that is cancelled may signal all its processes."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGTERM, signal.SIGINT, signal.SIGHUP))
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _let_go() -> None:
    """A fork of the owner may outlive it."""
    while _lifelines:
        lifeline = _lifelines.pop()
        with contextlib.suppress(OSError), open(os.devnull, "wb") as null:
            os.dup2(null.fileno(), lifeline, inheritable=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_let_go)
