"""What a worker and its parent tell each other: a line of JSON for each message.

The pipes are their own, apart from the standard streams, so nothing that users' code prints can reach them.
"""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct

from truecycles.results.profiles import OwnTimes
from truecycles.results.records import Result
from truecycles.sampling.laps import Lap, Pace
from truecycles.sampling.loops import Loop
from truecycles.targets.base import LoopAddress

T = TypeVar("T")

_OUTPUT_BYTES = 3000


class WarmUp(Struct, tag=True):
    """Asks for the first call, and for about that many seconds of calls after it."""

    seconds: float
    cpu: int | None
    known: Pace | None = None
    """What an earlier warm-up showed, for a target whose every call is a new process."""


class BatonOrder(Struct):
    """Names the pipes through which a worker gets the baton and passes it on."""

    incoming: bytes
    outgoing: bytes
    leads: bool
    patience: float
    """The seconds after which to stop waiting for a rival, so that only the rival counts as hung."""


class RunLoop(Struct, tag=True):
    """Asks for one loop of turns."""

    loop: Loop
    cpu: int | None
    """Where each turn starts."""
    held: bool = False
    """Whether all threads and child processes must stay there."""
    baton: BatonOrder | None = None


class Laps(Struct, tag=True):
    """Answers a `RunLoop`."""

    laps: list[Lap]


class Stop(Struct, tag=True):
    """No more turns."""


class BeginProfile(Struct, tag=True):
    """Sample the stack in the turns from now on, which are to last about this long."""

    seconds: float


class SampleGently(Struct, tag=True):
    """A rival waits."""


class EndProfile(Struct, tag=True):
    """Report the `OwnTimes`."""


class Shipment(Struct, tag=True):
    """Pickles of the import path, and of a `Recipe`."""

    path: bytes
    recipe: bytes


class Countable(Struct, tag=True):
    """The worker runs under Callgrind, and its targets are warm."""

    process: int
    largest: list[int]
    """The most calls in a batch of each."""
    interpreted: list[bool]
    rounds: int | None
    packages: dict[str, str]
    ignore: list[str]
    programs: list[LoopAddress | None]
    """Where each target is that has a program of its own, which the parent then starts."""


class CountCalls(Struct, tag=True):
    """Have Callgrind write out one batch of this target, and then the empty loop."""

    target: int
    calls: int


class Failed(Struct, tag=True):
    message: str


class Done(Struct, tag=True):
    result: Result
    value: bytes = b""
    """A sketch of what its calls return."""


class Ended(Struct, tag=True):
    status: int


class Profiling(Struct, tag=True):
    waits: bool
    helped: bool


class Ready(Struct, tag=True):
    """The worker has a target, and waits for an order."""


TurnOrder = WarmUp | RunLoop | Stop | BeginProfile | SampleGently | EndProfile | CountCalls
TurnReport = Ready | Pace | Laps | Profiling | OwnTimes | Countable


class Pipes(Generic[T]):
    """One end of a pair of pipes. It receives messages of one union of types."""

    def __init__(self, incoming: int, outgoing: int, expected: Any) -> None:
        self._incoming, self._outgoing = os.fdopen(incoming, "rb"), os.fdopen(outgoing, "wb")
        os.set_inheritable(incoming, False)
        os.set_inheritable(outgoing, False)
        self._decode = msgspec.json.Decoder(expected).decode

    def send(self, message: Struct) -> None:
        with contextlib.suppress(OSError):  # the other end has gone, which `receive` will show
            self._outgoing.write(msgspec.json.encode(message) + b"\n")
            self._outgoing.flush()

    def receive(self) -> T | None:
        """None once the other end has gone."""
        line = self._incoming.readline()
        return self._decode(line) if line.endswith(b"\n") else None

    def ask(self, report: Struct) -> Any:
        """For a worker: the parent's next order."""
        self.send(report)
        return self.receive() or os._exit(1)  # the parent has gone

    def close(self) -> None:
        for pipe in self._incoming, self._outgoing:
            with contextlib.suppress(OSError):
                pipe.close()


def last_output(log: Path) -> str:
    """The end of what a process has printed to this file."""
    with open(log, "rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _OUTPUT_BYTES))
        return file.read().decode(errors="replace").strip()


def ending(status: int, output: str) -> str:
    """How a worker ended, from its status and the last that it printed."""
    if status >= 0:
        return f"ended with status {status}"
    if status == -signal.SIGILL:
        return (
            "crashed: Illegal instruction. It may be built for an instruction that this processor lacks: "
            "check -march and the -m flags against `truecycles cpu`"
        )
    if status == -signal.SIGABRT and ("terminate called" in output or "uncaught exception" in output):
        return "threw an exception that nothing caught"
    return f"crashed: {signal.strsignal(-status)}"


def python_command(module: str) -> list[str]:
    """Runs the module with this interpreter's flags, and without the current folder on its path."""
    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    options = [f"-X{name}" if value is True else f"-X{name}={value}" for name, value in sys._xoptions.items()]
    return [sys.executable, *flags, *options, "-P", "-m", module]


@contextlib.contextmanager
def pipes_for_workers(
    count: int, expected: Any
) -> Iterator[tuple[list[Pipes[Any]], list[str], dict[str, Any]]]:
    """Our ends; arguments for `inherited_descriptors`; and options for the Popen that the block makes."""
    made = [(os.pipe(), os.pipe()) for _ in range(count)]
    ours: list[Pipes[Any]] = [Pipes(reports[0], orders[1], expected) for orders, reports in made]
    theirs = [end for orders, reports in made for end in (orders[0], reports[1])]
    try:
        if sys.platform == "win32":
            import msvcrt

            handles = list(map(msvcrt.get_osfhandle, theirs))
            for handle in handles:
                os.set_handle_inheritable(handle, True)
            startup = subprocess.STARTUPINFO(lpAttributeList={"handle_list": handles})
            yield ours, list(map(str, handles)), {"startupinfo": startup}
        else:
            yield ours, list(map(str, theirs)), {"pass_fds": theirs}
    finally:
        for end in theirs:
            os.close(end)


def inherited_descriptors(arguments: list[str]) -> list[int]:
    if sys.platform == "win32":
        import msvcrt

        return [msvcrt.open_osfhandle(int(handle), 0) for handle in arguments]
    return list(map(int, arguments))
