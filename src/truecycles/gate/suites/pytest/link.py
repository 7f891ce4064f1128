"""What the gate and the pytest plugin share: which tests are benchmarks, and a worker's turns."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, NamedTuple

import pytest

if TYPE_CHECKING:
    from truecycles.results.records import Comparison, Result
    from truecycles.sampling.laps import Pacer


class GateLink(NamedTuple):
    pacer: Pacer
    records: list[Result | Comparison]


LINK = pytest.StashKey[GateLink]()
TIMES_TESTS = pytest.StashKey[bool]()
"""In the configuration's stash: whether ordinary tests are benchmarks too."""
MEMORY_ONLY = pytest.StashKey[bool]()
"""In the stash of an item that is about memory, and not time."""

NAMES = ("benchmark", "codspeed_benchmark")
"""Of the fixture, and of the marker."""


def is_benchmark(item: pytest.Item) -> bool:
    return uses_fixture(item) or is_marked(item)


def wants_memory(item: pytest.Item) -> bool | None:
    """None if it doesn't say."""
    said = [marker.kwargs.get("memory") for marker in map(item.get_closest_marker, NAMES) if marker]
    return item.stash.get(MEMORY_ONLY, False) or next((bool(each) for each in said if each is not None), None)


def is_marked(item: pytest.Item) -> bool:
    return isinstance(item, pytest.Function) and any(map(item.get_closest_marker, NAMES))


def uses_fixture(item: pytest.Item) -> bool:
    """As an argument, or through `request.getfixturevalue` in the test, its fixtures or their helpers."""
    fixtures = getattr(item, "fixturenames", ())
    if any(name in fixtures for name in NAMES):
        return True
    if "request" not in fixtures or not isinstance(item, pytest.Function):
        return False
    functions = [item.function, *(each[-1].func for each in item._fixtureinfo.name2fixturedefs.values())]
    values = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return any(_asks_for_fixture(function, tuple(values)) for function in functions)


def _asks_for_fixture(function: object, parameters: tuple[object, ...]) -> bool:
    if not isinstance(function := inspect.unwrap(getattr(function, "__func__", function)), FunctionType):  # type: ignore[arg-type]
        return False
    codes = list(_nested(function.__code__))
    helpers = [function.__globals__.get(name) for code in codes for name in code.co_names]
    codes += [code for helper in helpers if type(helper) is FunctionType for code in _nested(helper.__code__)]
    values = [*parameters, *(value for code in codes for value in code.co_consts)]
    return any("getfixturevalue" in code.co_names for code in codes) and any(
        type(value) is str and value in NAMES for value in values
    )


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for value in code.co_consts:
        if isinstance(value, CodeType):
            yield from _nested(value)
