"""The process that forks a worker for each C benchmark and layout, since starting Python takes too long."""

import resource
from typing import Any

from truecycles.runners.compiled.loops import LoopJob, LoopParent, measure_loop
from truecycles.workers.child import main, redirect
from truecycles.workers.protocol import Done, Pipes


def work(pipes: Pipes[Any], job: LoopJob) -> None:
    redirect(job.log, 2)
    pipes.send(Done(measure_loop(job, LoopParent(pipes, lambda: job) if job.takes_turns else None)))


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    main(LoopJob, work)
