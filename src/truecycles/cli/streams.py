"""Output that may be closed, full or unread, and the exit status that follows."""

import os
import select
import sys
from collections.abc import Callable
from contextlib import suppress

from truecycles.errors import InputError
from truecycles.text import say

_VERDICT, _FAILED, _PIPE_CLOSED = 1, 2, 141

INTERRUPTED = 130
"""The exit status after Ctrl-C."""


def open_closed_streams() -> None:
    """On the null device, or the next file or pipe that is opened would take a standard stream's place."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        try:
            os.fstat(number)
        except OSError:
            _discard(number)
        if getattr(sys, name) is None:
            stream = open(number, "w" if number else "r", encoding="utf-8", closefd=False)  # noqa: SIM115
            setattr(sys, name, stream)
            setattr(sys, f"__{name}__", stream)


def write_each(*outputs: Callable[[], object], status: int = 0) -> int:
    """If one fails, the others still happen. Returns the exit status, in which a verdict of 1 stands."""
    failures = []
    for output in outputs:
        try:
            output()
            sys.stdout.flush()
        except (InputError, OSError) as error:
            failures.append(report(error))
    return min(failures) if failures and status != _VERDICT else status


def report(error: InputError | OSError) -> int:
    """Say what went wrong, and return the exit status for it."""
    drain()
    if isinstance(error, OSError) and error.strerror and error.filename:
        say(f"truecycles: error: {error.filename}: {error.strerror}")
        return _FAILED
    if isinstance(error, BrokenPipeError):
        return _PIPE_CLOSED
    return fail(f"truecycles: error: {getattr(error, 'strerror', None) or error}")


def fail(message: str) -> int:
    """Measured code that prints, in any process, may be the first to find that nobody reads."""
    if ("Broken pipe" in message or "SIGPIPE" in message) and _reader_has_gone():
        return _PIPE_CLOSED
    say(message)
    return _FAILED


def drain() -> None:
    """Drop what cannot be written, so that no later flush fails again, such as the interpreter's last."""
    for stream in sys.stdout, sys.stderr:
        with suppress(OSError, ValueError):
            try:
                stream.flush()
            except OSError:
                _discard(stream.fileno())


def _discard(number: int) -> None:
    if (null := os.open(os.devnull, os.O_RDWR)) != number:
        os.dup2(null, number)
        os.close(null)
    os.set_inheritable(number, True)


def _reader_has_gone() -> bool:
    if sys.platform == "win32":
        return False
    (poll := select.poll()).register(1, select.POLLOUT)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in poll.poll(0))
