"""The process that Valgrind runs for `simulate=True`."""

import pickle
import sys
from typing import Any

from truecycles import _core
from truecycles.runners.workers.counting import serve_counts
from truecycles.targets.recipes import Recipe
from truecycles.workers.child import main
from truecycles.workers.protocol import Pipes, Shipment


def work(pipes: Pipes[Any], shipment: Shipment) -> None:
    sys.path[:] = pickle.loads(shipment.path)
    recipe: Recipe = pickle.loads(shipment.recipe)
    _filling = _core.fill_heap()  # so that the setup lays its data out alike in every run
    recipe.cook(lambda targets: serve_counts(pipes.ask, targets, recipe.options))


if __name__ == "__main__":
    main(Shipment, work)
