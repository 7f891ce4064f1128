"""Runs commands through a small process of their own, which leaves nothing running when it closes."""

import errno
import marshal
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import IO, Any, NamedTuple

from truecycles.errors import InputError
from truecycles.runners.programs.commands import Command

_SCRIPT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "launcher_process.py")
_ERROR_BYTES = 2000
_ERROR_LINES = 15
_LONGEST_REPLY = 2**16
_RSS_SLACK = 2**18
"""Linux keeps a process's size only roughly."""
RESIDENT_GRAIN = 256 * 2**10
"""Linux adds up resident pages in batches, so a peak is no more exact than this."""
_WRITE = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND


class CommandError(InputError):
    """A command could not start, failed, or took too long."""


class TimedOut(CommandError):
    pass


class Streams(NamedTuple):
    input: str = os.devnull
    output: str = os.devnull
    shown: bool = False
    """Whether standard output and error pass through instead."""


class Outcome(NamedTuple):
    status: int | None
    """Negative for a signal, and None for a program that stopped to wait for the terminal."""
    seconds: float
    user: float
    system: float
    peak_bytes: int
    inherited_bytes: int
    """What the system reports as the peak of any smaller program."""
    left_running: bool
    lost: float = 0
    """Seconds for which other processes kept it from a CPU."""
    first_thread: float = 0
    """The CPU seconds of that alone, where the system tells."""

    @property
    def cpu(self) -> float:
        return self.user + self.system

    @property
    def cost(self) -> float:
        return max(self.seconds - self.lost, 0)

    @property
    def floor_bytes(self) -> int:
        """A peak up to this may not be the program's own."""
        return self.inherited_bytes + _RSS_SLACK


class Launcher:
    def __init__(self, requests: IO[bytes], replies: int, errors: str, timeout: float | None) -> None:
        self._requests, self._replies, self._errors, self._timeout = requests, replies, errors, timeout
        self.variables: Mapping[str, str] = dict(os.environ)
        """The environment of the programs."""
        self.pid: int = self._receive("the launcher")
        """The parent of every program."""

    def run(self, command: Command, streams: Streams, *, may_fail: bool = False) -> Outcome:
        """Raises CommandError for a command that cannot start, takes too long or, unless it may, fails."""
        return self.start(command, streams, may_fail=may_fail)()

    def start(self, command: Command, streams: Streams, *, may_fail: bool = False) -> Callable[[], Outcome]:
        """Returns what waits for its end, and raises as `run` does."""
        path = self._order(command, streams, relayed=False)

        def finish() -> Outcome:
            outcome = self._answer(command, path)
            if outcome.status is None:
                what = "stopped to wait for the terminal, which programs here cannot read"
                raise self._failure(command, what)
            if outcome.status and not may_fail:
                raise self._failure(command, status_text(outcome.status))
            return outcome

        return finish

    def errors(self) -> str:
        """All that the latest program wrote to its standard error."""
        with open(self._errors, encoding="utf-8", errors="replace") as file:
            return file.read()

    def measure_peak(self, command: Command, streams: Streams) -> Outcome:
        """An untimed run for peak memory alone, forked from `setsid`, which is far smaller than Python."""

        def relayed(argv: list[str], streams: Streams) -> Outcome:
            relay = command._replace(argv=["setsid", *argv])
            return self._answer(relay, self._order(relay, streams, relayed=True))

        floor = max(relayed([os.devnull], Streams()).peak_bytes for _ in range(3))  # no exec succeeds
        return relayed(command.argv, streams)._replace(inherited_bytes=floor)

    def _order(self, command: Command, streams: Streams, *, relayed: bool) -> str:
        """Returns the program's path."""
        files = [(0, streams.input, os.O_RDONLY)]
        if not streams.shown:
            files += [(1, streams.output, _WRITE), (2, self._errors, _WRITE)]
        path = _find(command, self.variables.get("PATH"))
        variables = {os.fsencode(name): os.fsencode(value) for name, value in self.variables.items()}
        self._send((variables, path, command.argv, files, relayed))
        return path

    def _answer(self, command: Command, path: str) -> Outcome:
        if not select.select([self._replies], [], [], self._timeout)[0]:
            raise self._failure(command, f"was stopped at the timeout of {self._timeout:g} s", TimedOut)
        reply = self._receive(f"the launcher of {command}")
        if len(reply) != len(Outcome._fields):
            raise _refusal(command, path, *reply)
        return Outcome(*reply)

    def _send(self, message: Any) -> None:
        self._requests.write(marshal.dumps(message))
        self._requests.flush()

    def _receive(self, sender: str) -> Any:
        if reply := os.read(self._replies, _LONGEST_REPLY):
            return marshal.loads(reply)
        raise CommandError(f"{sender} ended unexpectedly")

    def _failure(self, command: Command, what: str, kind: type[CommandError] = CommandError) -> CommandError:
        with open(self._errors, "rb") as errors:
            errors.seek(max(0, os.path.getsize(self._errors) - _ERROR_BYTES))
            lines = errors.read(_ERROR_BYTES).decode(errors="replace").rstrip().splitlines()
        tail = "".join(f"\n  {line.expandtabs()}" for line in lines[-_ERROR_LINES:])
        return kind(f"{command} {what}" + (f". Its standard error ends:{tail}" if tail else ""))


@contextmanager
def open_launcher(timeout: float | None) -> Iterator[Launcher]:
    """Leaving the block ends every process that was started in it, and waits until they are gone."""
    with ExitStack() as stack:
        descriptor, errors = tempfile.mkstemp(prefix="truecycles-")  # the launcher removes it
        os.close(descriptor)
        (their_requests, requests), (replies, their_replies), (their_lifeline, lifeline) = (
            os.pipe() for _ in range(3)
        )
        theirs = (their_requests, their_replies, their_lifeline)
        waiting = stack.enter_context(ExitStack())
        stack.callback(os.close, lifeline)
        stack.callback(os.close, replies)
        outgoing = stack.enter_context(open(requests, "wb"))
        try:
            argv = [sys.executable, "-I", "-S", _SCRIPT, errors, *map(str, theirs)]
            waiting.callback(subprocess.Popen(argv, pass_fds=theirs, process_group=0).wait)
        finally:
            for descriptor in theirs:
                os.close(descriptor)
        yield Launcher(outgoing, replies, errors, timeout)


def can_measure_peak() -> bool:
    return sys.platform == "linux" and shutil.which("setsid") is not None


def status_text(status: int) -> str:
    if status > 0:
        return f"failed with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)}), status {128 - status}"


def _refusal(command: Command, path: str, number: int, reason: str, file: str | None) -> CommandError:
    if file != path:
        return CommandError(f"{command} could not start: {file}: {reason}")
    hints = {
        errno.ENOENT: "; the file exists, so check the interpreter that its #! line names",
        errno.ENOEXEC: "; a script needs a #! line, or --shell",
    }
    status = 127 if number == errno.ENOENT else 126
    return CommandError(f"{command} could not start (status {status}): {reason}{hints.get(number, '')}")


def _find(command: Command, folders: str | None) -> str:
    """Searched before each run, outside its time: an earlier command may have built the program."""
    program = command.argv[0]
    if (
        path := program
        if os.sep in program and os.path.exists(program)
        else shutil.which(program, path=folders)
    ):
        return path
    hint = f"; for the file here, write ./{program}" if os.path.isfile(program) else ""
    if program in ("cd", "exit", "export", "source", ".", ":", "for", "while", "if", "ulimit"):
        hint = "; it is part of a shell, so add --shell"
    raise CommandError(f"{command} could not start (status 127): {program} was not found{hint}")
