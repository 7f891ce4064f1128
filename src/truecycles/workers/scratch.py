"""A scratch folder and the processes in it, which go when their owner does, even if it is killed.

A janitor sees to that: this file, run as a script. It needs only the standard library.
"""

import contextlib
import itertools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Self


class Scratch:
    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix="truecycles-")).resolve()
        self._owner = os.getpid()
        self._janitor = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
        return self

    def __exit__(self, *exception: object) -> None:
        if os.getpid() == self._owner:  # and not a fork of it, which may also hold the pipe open
            self._janitor.communicate(b"0\n")

    def start(self, command: Any, **options: Any) -> "subprocess.Popen[bytes]":
        """Start a process in a group of its own."""
        process = subprocess.Popen(command, start_new_session=True, **options)
        self._tell(process.pid)
        return process

    def stop(self, process: "subprocess.Popen[bytes]") -> None:
        """End it, with all that it started."""
        kill_group(process.pid)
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
        self._janitor.stdin.write(b"%d\n" % number)


def kill_group(leader: int) -> None:
    with contextlib.suppress(OSError):  # it has ended
        if sys.platform == "win32":
            os.kill(leader, signal.SIGTERM)
        else:
            os.killpg(leader, signal.SIGKILL)


def _sweep_up(folder: str) -> None:
    """Each line is a process that has started or, if negative, ended. 0 or no line is the end."""
    running: set[int] = set()
    for number in itertools.takewhile(bool, map(int, sys.stdin)):
        (running.add if number > 0 else running.discard)(abs(number))
    for leader in running:
        kill_group(leader)
    for _ in range(3):  # a dying process may still be writing
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _sweep_up(sys.argv[1])
