"""How a worker of the gate's begins: alone, or forked from a parent that has done the slow imports."""

import contextlib
import gc
import importlib
import os
from collections.abc import Callable
from typing import Any, NoReturn

from truecycles.counters.clock.probe import calibrated_probe
from truecycles.gate.messages import Brief, Ended, Order
from truecycles.sampling.machine import this_machine
from truecycles.workers.protocol import Pipes, inherited_descriptors

Work = Callable[[Pipes[Any], Brief], NoReturn]


def fork_workers(descriptors: list[int], plugins: list[str], work: Work) -> None:
    """Fork a worker for every brief. With two pairs of pipes, first split into a half for each."""
    for name in plugins:
        with contextlib.suppress(Exception):  # pytest will report it
            importlib.import_module(name)
    calibrated_probe()
    this_machine()
    gc.freeze()
    own, other = descriptors[:2], descriptors[2:]
    if other and not os.fork():
        own, other = other, own
    for descriptor in other:
        os.close(descriptor)
    pipes: Pipes[Brief] = Pipes(own[0], own[1], Order)
    while brief := pipes.receive():
        if not (child := os.fork()):
            work(pipes, _entered(brief))
        pipes.send(Ended(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])))


def main(arguments: list[str], work: Work) -> None:
    """The descriptors of the pipes and, for a process that forks workers, the modules to load first."""
    descriptors = inherited_descriptors([word for word in arguments if word.isdigit()])
    if plugins := arguments[len(descriptors) :]:
        fork_workers(descriptors, plugins, work)
        return
    pipes: Pipes[Brief] = Pipes(descriptors[0], descriptors[1], Order)
    if brief := pipes.receive():
        work(pipes, _entered(brief))


def _entered(brief: Brief) -> Brief:
    with open(brief.log, "ab") as log:
        for descriptor in 1, 2:
            os.dup2(log.fileno(), descriptor)
    os.makedirs(brief.folder, exist_ok=True)
    os.chdir(brief.folder)
    os.environ["PWD"] = brief.folder
    return brief
