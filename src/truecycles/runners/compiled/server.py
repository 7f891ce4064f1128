"""A process that forks a worker for each benchmark and layout, since starting Python takes too long.

A request is a number: 0, with a new worker's descriptors, or the id of a worker to end. The answer is the new
worker's id, or the old one's status. Once the requests stop, every worker is ended.
"""

import contextlib
import gc
import os
import resource
import signal
import socket
import sys
from typing import NoReturn

from truecycles.counters.clock.probe import calibrated_probe
from truecycles.results.labels import encodable
from truecycles.runners.compiled.loops import LoopJob, LoopParent, measure_loop
from truecycles.runners.workers.jobs import Done, Failed
from truecycles.sampling.machine import this_machine
from truecycles.targets.tracebacks import failure_text
from truecycles.workers.protocol import Pipes, TurnOrder


def serve(requests: socket.socket) -> None:
    workers = set[int]()
    try:
        while (request := socket.recv_fds(requests, 32, 3))[0]:
            if answer := int(request[0]):
                workers.remove(answer)
                answer = _end(answer)
            elif answer := os.fork():
                os.setpgid(answer, answer)
                workers.add(answer)
            else:
                requests.close()
                _work(*request[1])
            for descriptor in request[1]:
                os.close(descriptor)
            requests.send(b"%d" % answer)
    except ConnectionError:
        pass
    finally:
        for worker in workers:
            _end(worker)


def _end(worker: int) -> int:
    with contextlib.suppress(OSError):
        os.killpg(worker, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])


def _work(incoming: int, outgoing: int, errors: int) -> NoReturn:
    try:
        os.dup2(errors, 2)
        pipes: Pipes[LoopJob] = Pipes(incoming, outgoing, LoopJob | TurnOrder)
        if job := pipes.receive():
            try:
                parent = LoopParent(pipes, lambda: job) if job.takes_turns else None
                pipes.send(Done(measure_loop(job, parent), b""))
            except Exception as error:  # noqa: BLE001 (the parent reports it)
                pipes.send(Failed(encodable(failure_text(error))))
    finally:
        os._exit(0)


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    calibrated_probe()
    this_machine()
    gc.freeze()
    serve(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)  # taking the interpreter apart would keep the parent waiting
