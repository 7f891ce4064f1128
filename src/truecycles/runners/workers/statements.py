"""One process of `bench(processes=N)` or `compare(processes=N)`."""

import json
import os
import sys
from typing import Any

from msgspec import Struct

from truecycles.options import Options
from truecycles.runners.session import measure_code
from truecycles.validity.transfer import packed
from truecycles.workers.child import main, redirect
from truecycles.workers.protocol import Done, Pipes
from truecycles.workers.serving import Parent


class Job(Struct, tag=True):
    """Code travels as JSON of its own, which can hold any string."""

    statement: str
    options: str
    path: list[str]
    takes_turns: bool
    log: bytes


def work(pipes: Pipes[Any], job: Job) -> None:
    sys.path[:] = job.path
    redirect(os.fsdecode(job.log), 2)
    pacer = Parent(pipes, compares_values=True) if job.takes_turns else None
    (measured,) = measure_code(
        [json.loads(job.statement)], Options(**json.loads(job.options)), ["target"], pacer
    )
    pipes.send(Done(measured.result, packed(measured.sketch)))


if __name__ == "__main__":
    main(Job, work)
