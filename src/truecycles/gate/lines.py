"""The gate's end of the pipes to a worker, with a timeout."""

import os
import subprocess
import threading
import time
from pathlib import Path

from truecycles.gate.janitor import kill_group
from truecycles.gate.messages import Brief, Ended, Leave, Order, Report
from truecycles.gate.trees import Tree, tail
from truecycles.sampling.plain_loop import Loop
from truecycles.workers.protocol import Pipes, ending

_LEAVING_SECONDS = 10


class Lost(Exception):
    """A worker crashed or hung. The message says how."""

    def __init__(self, tree: Tree, message: str, *, hung: bool) -> None:
        super().__init__(message)
        self.tree, self.hung = tree, hung

    @property
    def sentence(self) -> str:
        return f"{self.tree.label[0].upper()}{self.tree.label[1:]}, {self}"


class Line:
    """Serves one worker after another, if the process at the far end forks them."""

    tree: Tree

    def __init__(self, process: "subprocess.Popen[bytes]", pipes: Pipes[Report], timeout: float) -> None:
        self.process = process
        self._pipes, self._timeout = pipes, timeout
        self._deadline: float | None = None
        self._hung = self._working = False
        self._closed = threading.Event()
        self._watchdog = threading.Thread(target=self._watch, daemon=True)
        self._watchdog.start()

    def begin(self, tree: Tree, brief: Brief) -> None:
        self.tree, self._log, self._working = tree, Path(brief.log), True
        self.send(brief)

    def send(self, message: Order) -> None:
        self._busy = message.seconds + message.lead if isinstance(message, Loop) else 0.0
        self._pipes.send(message)

    def receive(self) -> Report:
        report = self._read(self._timeout + self._busy)
        if not isinstance(report, Ended):
            return report
        output = tail(self._log).replace(f"{self.tree.root}{os.sep}", "")
        hung = f"hung: it gave no answer for {self._timeout:g} s (see --timeout)"
        fate = hung if self._hung else ending(report.status, output)
        raise Lost(self.tree, f"the worker {fate}" + (f"\n{output}" if output else ""), hung=self._hung)

    def dismiss(self) -> None:
        """Let the worker tear its fixtures down and leave."""
        if self._working:
            self.send(Leave())

    def see_off(self) -> bool:
        """Wait for a dismissed worker. Returns whether the line can serve another."""
        while self._working:
            self._read(_LEAVING_SECONDS)
        return not self._hung and self.process.poll() is None

    def close(self) -> None:
        self._closed.set()
        self._watchdog.join()
        self._pipes.close()

    def _read(self, timeout: float) -> Report:
        self._deadline = time.monotonic() + timeout
        report = self._pipes.receive() or Ended(self.process.wait())
        self._deadline = None
        self._working = not isinstance(report, Ended)
        return report

    def _watch(self) -> None:
        """A blocked read ends when the worker's group does, so this thread is the timeout."""
        while not self._closed.wait(min(0.5, self._timeout / 4)):
            deadline = self._deadline
            self._hung = deadline is not None and time.monotonic() > deadline
            if self._hung or self.process.poll() is not None:  # a child of its own may hold the pipe open
                kill_group(self.process.pid)
                return
