"""The parent's side of the processes in which C benchmarks run, and may crash or hang."""

import os
import select
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

from truecycles.errors import InputError
from truecycles.runners.workers.jobs import Done, Failed
from truecycles.text import printable
from truecycles.workers.protocol import Pipes, TurnReport, ending, last_output, python_command

_server: ContextVar[socket.socket | None] = ContextVar("server", default=None)


class BenchmarkFailed(InputError):
    """A C benchmark crashed, threw, exited, hung or misused the header."""

    def __init__(self, message: str, target: Any = None) -> None:
        super().__init__(message)
        self.target = target


@contextmanager
def fork_server() -> Iterator[socket.socket]:
    """The way to a process that forks workers. Inner blocks share that of an outer one."""
    if running := _server.get():
        yield running
        return
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with theirs:
        process = subprocess.Popen(
            [*python_command("truecycles.runners.compiled.server"), str(theirs.fileno())],
            stdin=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,
        )
    token = _server.set(ours)
    try:
        yield ours
    finally:
        _server.reset(token)
        ours.close()
        process.wait()


class ForkedWorker:
    """It ends with the stack. Any way of failing raises BenchmarkFailed."""

    def __init__(self, stack: ExitStack, target: Any, timeout: float, busy: float) -> None:
        """It may stay silent for the timeout, beyond the seconds for which it is meant to be busy."""
        self._target, self._timeout, self._busy = target, timeout, busy
        self._server = stack.enter_context(fork_server())
        self._errors = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        orders, reports = os.pipe(), os.pipe()
        self._pipes: Pipes[Any] = Pipes(reports[0], orders[1], TurnReport | Done | Failed)
        stack.callback(self._pipes.close)
        try:
            self._pid = self._ask(0, orders[0], reports[1], self._errors.fileno())
        finally:
            os.close(orders[0])
            os.close(reports[1])
        stack.callback(self._end)
        self._poll = select.poll()
        self._poll.register(reports[0], select.POLLIN)
        self.send = self._pipes.send

    def receive(self) -> Any:
        answered = self._poll.poll(min(1000 * (self._timeout + self._busy), 2**31 - 1))
        report = self._pipes.receive() if answered else None
        if isinstance(report, Done) and (said := last_output(self._errors)):
            print(printable(said, keep="\n\t"), file=sys.stderr)
        if report is not None and not isinstance(report, Failed):
            return report
        status, said = self._end(), last_output(self._errors)
        if report:
            fate = f"failed: {report.message.strip()}"
        elif not answered:
            fate = f"hung: it gave no answer for {self._timeout:g} s (see --timeout, or timeout=)"
        else:
            fate = ending(status, said)
        raise BenchmarkFailed(f"{self._target.name} {fate}\n{said}".strip(), self._target)

    def _end(self) -> int:
        pid, self._pid = self._pid, 0
        return pid and self._ask(pid)

    def _ask(self, number: int, *descriptors: int) -> int:
        try:
            socket.send_fds(self._server, [b"%d" % number], descriptors)
            return int(self._server.recv(32))
        except (ConnectionError, ValueError):
            raise InputError("the process that starts C benchmarks has ended") from None
