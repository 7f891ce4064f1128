"""The workers in which C benchmarks run, and may crash or hang."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from truecycles.text import printable
from truecycles.workers.protocol import Done, last_output, python_command
from truecycles.workers.scratch import Scratch
from truecycles.workers.worker import Worker, end_workers, start_workers

_server: ContextVar["ForkServer | None"] = ContextVar("server", default=None)


class ForkServer:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch, self._workers = scratch, list[Worker]()

    @contextmanager
    def workers(self, count: int) -> Iterator[list[Worker]]:
        """Each is to be given one job, and to do all of it within the block."""
        logs = [self._scratch.folder / f"{number}.log" for number in range(count)]
        for log in logs:
            log.write_bytes(b"")
        if len(self._workers) < count:
            self.close()
            command = python_command("truecycles.runners.compiled.worker")
            variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
            self._workers = start_workers(
                self._scratch, command, Done, logs, preload=["truecycles"], stdout=None, env=variables
            )
        reusable = False
        try:
            yield self._workers[:count]
            reusable = all(worker.join() for worker in self._workers)
        finally:
            if not reusable:
                self.close()
        for said in filter(None, map(last_output, logs)):
            print(printable(said, keep="\n\t"), file=sys.stderr)

    def close(self) -> None:
        workers, self._workers = self._workers, []
        end_workers(self._scratch, workers)


@contextmanager
def fork_server() -> Iterator[ForkServer]:
    """Inner blocks share that of an outer one."""
    if running := _server.get():
        yield running
        return
    with Scratch() as scratch:
        token = _server.set(server := ForkServer(scratch))
        try:
            yield server
        finally:
            _server.reset(token)
            server.close()
