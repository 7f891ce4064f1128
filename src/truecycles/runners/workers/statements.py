"""One process of `bench(processes=N)` or `compare(processes=N)`."""

import dataclasses
import json
import sys
import traceback

from truecycles.errors import InputError
from truecycles.options import Options
from truecycles.results.labels import encodable
from truecycles.runners.session import measure_code, measure_rivals
from truecycles.runners.workers.jobs import Done, Failed, Job
from truecycles.runners.workers.protocol import Pipes, TurnOrder, inherited_descriptors
from truecycles.runners.workers.serving import Parent
from truecycles.targets.tracebacks import user_traceback


def main(arguments: list[str]) -> None:
    incoming, outgoing = inherited_descriptors(arguments)
    pipes: Pipes[Job] = Pipes(incoming, outgoing, Job | TurnOrder)
    if not (job := pipes.receive()):
        return
    sys.path[:] = job.path
    try:
        pipes.send(_work(job, Parent(pipes)))
    except BaseException as error:  # noqa: BLE001 (the parent reports it)
        message = str(error) if isinstance(error, InputError) else traceback.format_exc()
        pipes.send(Failed(encodable(user_traceback(error) or message)))


def _work(job: Job, parent: Parent) -> Done:
    statements, options = json.loads(job.statements), Options(**json.loads(job.options))
    pacer = parent if len(statements) > 1 else None
    result = measure_code([statements[job.index]], options, ["target"], pacer)[0].result
    if not job.compare_values:
        return Done(result)
    # Values can be compared only in one process, where the rivals can do no harm any more.
    quick = options.rounds is None and result.seconds.mean * options.per < options.seconds / 10
    rounds = None if quick else 1
    brief = dataclasses.replace(options, budget=1e-6, rounds=rounds, warmup=0, batch=None, memory=False)
    results = measure_rivals(statements, brief, None, 0).results
    return Done(result, [[w for w in each.warnings if w.code == "results-differ"] for each in results])


if __name__ == "__main__":
    main(sys.argv[1:])
