"""A new input for each call, made before the timed batch and freed after it."""

import ast
import copy
import itertools
import sys
import tracemalloc
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, TypeVar

from truecycles.errors import InputError
from truecycles.options import Code
from truecycles.targets import loops, names
from truecycles.targets.source import parse

T = TypeVar("T")

DEFAULT_NAME = "x"
_LARGEST_POOL = 1_000_000


def pool(inputs: Iterable[object], *, copy: bool = True) -> "Pool":
    """For `fresh=`: each call gets a deep copy of the next of these inputs, round and round.

    The processor learns the branches that one repeated input takes, and then runs it faster than a new one.
    Code that doesn't change its input can do without the `copy`.
    """
    items = list(itertools.islice(inputs, _LARGEST_POOL + 1))
    if not 0 < len(items) <= _LARGEST_POOL:
        raise InputError(f"a pool takes from 1 to {_LARGEST_POOL:,} inputs")
    return Pool(items, copy)


class Pool:
    def __init__(self, items: list[object], copies: bool) -> None:
        self._items, self._copies = self.made_from = items, copies
        self._order = itertools.cycle(items)

    def __call__(self) -> object:
        return copy.deepcopy(next(self._order)) if self._copies else next(self._order)

    def restarted(self) -> "Pool":
        return Pool(self._items, self._copies)


class Fresh:
    def __init__(
        self,
        maker: Callable[[], object],
        names: Sequence[str] = (DEFAULT_NAME,),
        rebound: Collection[str] = (),
    ) -> None:
        self.names = tuple(names)
        """What a statement calls the input. With several names, each input is a tuple."""
        self.rebound = rebound
        """Those of the names that the setup has too."""
        self.input_bytes: int | None = None
        """The size of the first input."""
        self._maker = maker

    def make(self, count: int) -> list[object]:
        inputs = []
        if self.input_bytes is None:
            first, self.input_bytes = make_and_size(self._maker)
            inputs.append(first)
        inputs.extend(self._maker() for _ in range(count - len(inputs)))
        return inputs

    def blanks(self, count: int) -> list[object]:
        """Inputs of the same shape, for the empty loop."""
        return [self.names] * count


def resolve_fresh(fresh: Code | None, namespace: dict[str, Any]) -> Fresh | None:
    """A callable or an expression makes `x`. Statements make the names that they assign."""
    if not isinstance(fresh, str):
        # Every target of a comparison gets the same inputs.
        return Fresh(fresh.restarted() if isinstance(fresh, Pool) else fresh) if fresh else None
    source = parse(fresh, "fresh")
    body = source.statements()
    if source.awaits:
        raise InputError("fresh cannot await")
    if isinstance(named := namespace.get(source.text.strip()), Pool):
        return Fresh(named.restarted())
    made = names.assigned(body)
    if made:
        body += ast.parse(", ".join(made)).body
    elif not (body and isinstance(body[-1], ast.Expr)):
        raise InputError("fresh must be an expression, which makes `x`, or assign the input to a name")
    rebound = [name for name in made if name in namespace]
    scope = loops.Scope(body, namespace)
    loop = scope.loop(body, source.filename, keep_value=True)

    def make() -> object:
        outer = {name: namespace[name] for name in rebound}
        try:
            return loop((None,))
        finally:
            scope.kept.clear()
            # Each input starts from the setup's value, which no call gets to change. A number may count on.
            namespace.update({name: old for name, old in outer.items() if type(old) not in (int, float)})

    return Fresh(make, made or (DEFAULT_NAME,), rebound)


def make_and_size(maker: Callable[[], T]) -> tuple[T, int]:
    """An input, and about how many bytes it holds."""
    already_tracing = tracemalloc.is_tracing()
    if not already_tracing:
        tracemalloc.start()
    try:
        before = tracemalloc.get_traced_memory()[0]
        made = maker()
        allocated = tracemalloc.get_traced_memory()[0] - before
    finally:
        if not already_tracing:
            tracemalloc.stop()
    # Memory from other allocators shows only in what the object says of itself.
    declared = getattr(made, "nbytes", 0)
    return made, max(allocated, sys.getsizeof(made, 0), declared if isinstance(declared, int) else 0, 1)
