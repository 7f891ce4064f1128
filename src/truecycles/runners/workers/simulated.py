"""The process that Valgrind runs for `simulate=True`."""

import os
import pickle
import sys
import traceback

from truecycles import _core
from truecycles.errors import InputError
from truecycles.results.labels import encodable
from truecycles.runners.workers.counting import serve_counts
from truecycles.runners.workers.protocol import Failed, Pipes, Shipment, TurnOrder, inherited_descriptors
from truecycles.targets.recipes import Recipe
from truecycles.targets.tracebacks import user_traceback


def main(arguments: list[str]) -> None:
    incoming, outgoing = inherited_descriptors(arguments)
    pipes: Pipes[Shipment] = Pipes(incoming, outgoing, Shipment | TurnOrder)

    def ask(report: object) -> object:
        pipes.send(report)  # type: ignore[arg-type]
        return pipes.receive() or os._exit(1)  # the parent has gone

    if not (shipment := pipes.receive()):
        return
    sys.path[:] = pickle.loads(shipment.path)
    try:
        recipe: Recipe = pickle.loads(shipment.recipe)
        _filling = _core.fill_heap()  # so that the setup lays its data out alike in every run
        recipe.cook(lambda targets: serve_counts(ask, targets, recipe.options))
    except BaseException as error:  # noqa: BLE001 (the parent reports it)
        message = str(error) if isinstance(error, InputError) else traceback.format_exc()
        pipes.send(Failed(encodable(user_traceback(error) or message)))


if __name__ == "__main__":
    main(sys.argv[1:])
