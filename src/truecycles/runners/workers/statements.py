"""One process of `bench(processes=N)` or `compare(processes=N)`."""

import json
import sys

from truecycles.options import Options
from truecycles.results.labels import encodable
from truecycles.runners.session import measure_code
from truecycles.runners.workers.jobs import Done, Failed, Job
from truecycles.targets.tracebacks import failure_text
from truecycles.validity.transfer import packed
from truecycles.workers.protocol import Pipes, TurnOrder, inherited_descriptors
from truecycles.workers.serving import Parent


def main(arguments: list[str]) -> None:
    incoming, outgoing = inherited_descriptors(arguments)
    pipes: Pipes[Job] = Pipes(incoming, outgoing, Job | TurnOrder)
    if not (job := pipes.receive()):
        return
    sys.path[:] = job.path
    try:
        pipes.send(_work(job, Parent(pipes, compares_values=True)))
    except BaseException as error:  # noqa: BLE001 (the parent reports it)
        pipes.send(Failed(encodable(failure_text(error))))


def _work(job: Job, parent: Parent) -> Done:
    statements, options = json.loads(job.statements), Options(**json.loads(job.options))
    pacer = parent if len(statements) > 1 else None
    measured = measure_code([statements[job.index]], options, ["target"], pacer)[0]
    return Done(measured.result, packed(measured.sketch))


if __name__ == "__main__":
    main(sys.argv[1:])
