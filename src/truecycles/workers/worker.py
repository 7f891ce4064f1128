"""The one way to start a worker, talk to it with a timeout, and learn how it ended."""

import math
import subprocess
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from truecycles.errors import InputError
from truecycles.workers.janitor import kill_group
from truecycles.workers.protocol import (
    Ended,
    Failed,
    Pipes,
    RunLoop,
    TurnReport,
    ending,
    last_output,
    pipes_for_workers,
)
from truecycles.workers.scratch import Scratch

_LEAVING_SECONDS = 10


class Lost(InputError):
    """A worker failed, crashed or hung. The message says how."""

    def __init__(self, worker: "Worker", fate: str, *, hung: bool = False) -> None:
        super().__init__(f"{worker.name} {fate}\n{last_output(worker.log)}".strip())
        self.subject, self.hung = worker.subject, hung


class Worker:
    """The parent's end. It serves one job after another, if the process at the far end forks for each."""

    def __init__(
        self, process: "subprocess.Popen[bytes]", pipes: Pipes[Any], log: Path, timeout: float
    ) -> None:
        self.process, self.log, self.timeout = process, log, timeout
        self.name = "the worker"
        self.subject: Any = None
        """What the caller has it work on."""
        self._loop = 0.0
        """The seconds that the latest order may take before its last turn, which then has the timeout."""
        self._pipes, self._deadline = pipes, math.inf
        self._hung = self.working = False
        self._closed = threading.Event()
        self._watchdog = threading.Thread(target=self._watch, daemon=True)
        self._watchdog.start()

    def send(self, message: Struct) -> None:
        self._loop = message.loop.longest(self.timeout) if isinstance(message, RunLoop) else 0
        self.working = True
        self._pipes.send(message)

    def receive(self) -> Any:
        report = self._read(self.timeout + self._loop)
        if isinstance(report, Failed):
            raise Lost(self, f"failed: {report.message.strip()}")
        if self._hung:
            raise Lost(self, f"hung: it gave no answer for {self.timeout:g} s (see --timeout)", hung=True)
        if isinstance(report, Ended):
            raise Lost(self, ending(report.status, last_output(self.log)))
        return report

    def join(self, timeout: float = _LEAVING_SECONDS) -> bool:
        """Wait for its job to end. Returns whether it can serve another."""
        while self.working:
            self._read(timeout)
        return not self._hung and self.process.poll() is None

    def close(self) -> None:
        self._closed.set()
        self._watchdog.join()
        self._pipes.close()

    def _read(self, timeout: float) -> Any:
        self._deadline = time.monotonic() + timeout
        report = self._pipes.receive() or Ended(self.process.wait())
        self._deadline, self.working = math.inf, not isinstance(report, Ended)
        return report

    def _watch(self) -> None:
        """A blocked read ends when the worker's group does, so this thread is the timeout."""
        while not self._closed.wait(min(0.5, self.timeout / 4)):
            self._hung = time.monotonic() > self._deadline
            if self._hung or self.process.poll() is not None:  # a child of its own may hold the pipe open
                kill_group(self.process.pid)
                return


def start_workers(
    scratch: Scratch,
    command: Sequence[str],
    reports: Any,
    logs: Sequence[Path],
    timeout: float = math.inf,
    preload: Sequence[str] = (),
    **options: Any,
) -> list[Worker]:
    """One process, with a worker for each log. With modules to `preload`, it forks for each job.

    `reports` are the types of message that its module adds, and `options` are Popen's.
    """
    with (
        open(logs[0], "ab") as log,
        pipes_for_workers(len(logs), reports | TurnReport | Failed | Ended) as (ends, arguments, inherited),
    ):
        options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log} | inherited | options
        process = scratch.start([*command, *arguments, *preload], **options)
    return [Worker(process, pipes, own, timeout) for pipes, own in zip(ends, logs, strict=True)]


def end_workers(scratch: Scratch, workers: Sequence[Worker]) -> None:
    """With all that they started."""
    for process in {worker.process for worker in workers}:
        scratch.stop(process)
    for worker in workers:
        worker.close()
