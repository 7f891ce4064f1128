"""What a worker of the gate offers the `benchmark` fixture. The plugin finds it in the session's stash."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import pytest

if TYPE_CHECKING:
    from truecycles.results.records import Comparison, Result
    from truecycles.sampling.turns import Pacer


class GateLink(NamedTuple):
    pacer: Pacer
    records: list[Result | Comparison]


LINK = pytest.StashKey[GateLink]()


def is_benchmark(item: pytest.Item) -> bool:
    return "benchmark" in getattr(item, "fixturenames", ())
