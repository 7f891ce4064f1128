"""How a worker begins: alone, or forked from a process that has done the slow imports."""

import atexit
import contextlib
import gc
import importlib
import os
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from truecycles.counters.clock.probe import calibrated_probe
from truecycles.results.labels import encodable
from truecycles.sampling.machine import this_machine
from truecycles.targets.tracebacks import failure_text
from truecycles.workers.protocol import Ended, Failed, Pipes, TurnOrder, inherited_descriptors

Work = Callable[[Pipes[Any], Any], object]
"""Does the job that the first order describes."""


def main(orders: Any, work: Work) -> None:
    """The arguments are the pipes' descriptors and, for a process that forks, the modules to load first."""
    descriptors = inherited_descriptors([word for word in sys.argv[1:] if word.isdigit()])
    if preload := sys.argv[1 + len(descriptors) :]:
        descriptors = _split(descriptors, preload)
    pipes: Pipes[Any] = Pipes(descriptors[0], descriptors[1], orders | TurnOrder)
    if not preload:
        _do(work, pipes, pipes.receive() or sys.exit())
        return
    while job := pipes.receive():
        if not (child := os.fork()):
            _do(work, pipes, job)
            leave(0)
        pipes.send(Ended(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])))


def leave(status: int) -> NoReturn:
    """End this process with its exit handlers run, but without the slow taking apart of the interpreter."""
    atexit._run_exitfuncs()
    with contextlib.suppress(OSError, ValueError):
        sys.stdout.flush()
    os._exit(status)


def redirect(log: str, *descriptors: int) -> None:
    with open(log, "ab") as file:
        for descriptor in descriptors:
            os.dup2(file.fileno(), descriptor)


def _do(work: Work, pipes: Pipes[Any], job: Any) -> None:
    try:
        work(pipes, job)
    except BaseException as error:  # noqa: BLE001 (the parent reports it)
        pipes.send(Failed(encodable(failure_text(error))))


def _split(descriptors: list[int], preload: list[str]) -> list[int]:
    """Become one process for each pair of pipes. Returns this one's."""
    for name in preload:
        with contextlib.suppress(Exception):  # the job will report it
            importlib.import_module(name)
    calibrated_probe()
    this_machine()
    gc.freeze()
    own = next((at for at in range(2, len(descriptors), 2) if not os.fork()), 0)
    for descriptor in descriptors[:own] + descriptors[own + 2 :]:
        os.close(descriptor)
    return descriptors[own : own + 2]
