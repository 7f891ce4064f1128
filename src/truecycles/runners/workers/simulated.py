"""The process that Valgrind runs for `simulate=True`."""

import pickle
import sys

from truecycles import _core
from truecycles.results.labels import encodable
from truecycles.runners.workers.counting import serve_counts
from truecycles.targets.recipes import Recipe
from truecycles.targets.tracebacks import failure_text
from truecycles.workers.protocol import Failed, Pipes, Shipment, TurnOrder, inherited_descriptors


def main(arguments: list[str]) -> None:
    incoming, outgoing = inherited_descriptors(arguments)
    pipes: Pipes[Shipment] = Pipes(incoming, outgoing, Shipment | TurnOrder)
    if not (shipment := pipes.receive()):
        return
    sys.path[:] = pickle.loads(shipment.path)
    try:
        recipe: Recipe = pickle.loads(shipment.recipe)
        _filling = _core.fill_heap()  # so that the setup lays its data out alike in every run
        recipe.cook(lambda targets: serve_counts(pipes.ask, targets, recipe.options))
    except BaseException as error:  # noqa: BLE001 (the parent reports it)
        pipes.send(Failed(encodable(failure_text(error))))


if __name__ == "__main__":
    main(sys.argv[1:])
