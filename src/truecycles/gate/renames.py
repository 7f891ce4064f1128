"""Matches the benchmarks of two revisions by their source, where their names differ."""

import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple

from truecycles.gate.messages import UNTOLD
from truecycles.gate.sides.trees import Tree
from truecycles.gate.suites.base import BenchmarkSuite


class _Identity(NamedTuple):
    function: str
    parameters: str
    """Their part of its id."""
    body: str | None
    values: tuple[str, ...] = ()
    """Of its parameters, if all can be told."""


_LIKENESSES: list[Callable[[_Identity], object]] = [
    lambda each: each.body and (each.body, each.function, each.parameters),
    lambda each: each.body and (each.body, each.parameters),
    lambda each: each.body and each.values and (each.body, each.function, each.values),
    lambda each: (each.function, each.parameters),
    lambda each: each.body and each.values and (each.body, each.values),
]
"""From the closest to the loosest. Other parameters make another benchmark."""


def find_renames(
    suite: BenchmarkSuite,
    old: Tree,
    gone: dict[str, str],
    new: Tree,
    added: dict[str, str],
    values: Mapping[str, dict[str, str]],
) -> dict[str, str]:
    """The added name for each that is gone and has one. Both give the file of each name."""
    read = functools.cache(suite.bodies)
    before, after = (
        {
            name: _identity(name, read(tree.original(file)), values.get(name, {}))
            for name, file in tests.items()
        }
        for tree, tests in ((old, gone), (new, added))
    )
    renames = {}
    for likeness in _LIKENESSES:
        waiting: dict[object, list[str]] = {}
        for name, identity in after.items():
            waiting.setdefault(likeness(identity), []).append(name)
        for name, identity in list(before.items()):
            if (key := likeness(identity)) and waiting.get(key):
                renames[name] = waiting[key].pop(0)
                del before[name], after[renames[name]]
    return renames


def defines(tree: Tree, name: str, file: str) -> bool:
    """Whether the revision has that benchmark's function, for when it cannot be collected."""
    if file not in tree.files:
        return False
    return _identity(name, {}, {}).function.encode() in tree.original(file).read_bytes()


def _identity(name: str, bodies: dict[str, str], values: dict[str, str]) -> _Identity:
    path, _, parameters = name.partition("::")[2].partition("[")
    told = () if any(UNTOLD in value for value in values.values()) else tuple(values.values())
    return _Identity(path.rpartition("::")[2], parameters, bodies.get(path), told)
