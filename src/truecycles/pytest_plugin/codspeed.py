"""What a suite needs of pytest-codspeed once that package is gone, and the measuring of whole tests."""

from __future__ import annotations

import functools
import importlib.abc
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from truecycles.pytest_plugin.fixture import Benchmark

_MODULES = ("pytest_codspeed", "pytest_codspeed.plugin")
_REPEATED = "Its benchmark marker has the whole test called many times, so it must be able to repeat."


class CodspeedStandIn(importlib.abc.Loader):
    """The last finder of modules, so it serves only where the package is not installed."""

    def __init__(self, config: pytest.Config, asked: Callable[[], bool]) -> None:
        self._asked = asked
        sys.meta_path.append(self)
        config.add_cleanup(functools.partial(sys.meta_path.remove, self))

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in _MODULES:
            return None
        callers = (frame.f_code.co_name for frame, _ in traceback.walk_stack(sys._getframe()))
        if "importorskip" in callers and not self._asked():
            return None  # the project means to skip these tests without the package
        return importlib.util.spec_from_loader(name, self, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        from truecycles.pytest_plugin.fixture import Benchmark

        vars(module).update(BenchmarkFixture=Benchmark)


def offer_flags(parser: pytest.Parser) -> None:
    if "codspeed" not in vars(parser.parse_known_args([])):
        add = parser.getgroup("truecycles").addoption
        add("--codspeed", action="store_true", help="as --truecycles --benchmark-only")
        for name in "mode", "warmup-time", "max-time", "max-rounds":
            add(f"--codspeed-{name}", metavar="VALUE", help="accepted, with no effect")


@contextmanager
def measured_whole(item: pytest.Function, benchmark: Callable[[], Benchmark]) -> Iterator[None]:
    """Whichever plugin calls the test then calls one that measures it. Its fixtures are set up once."""
    test = item.obj

    @contextmanager
    def explained() -> Iterator[None]:
        try:
            yield
        except Exception as error:
            error.add_note(_REPEATED)
            raise

    def plain(*args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        with explained():
            benchmark()(test, *args, **kwargs)

    async def awaiting(*args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        with explained():
            await benchmark()(test, *args, **kwargs)

    item.obj = functools.wraps(test)(awaiting if inspect.iscoroutinefunction(test) else plain)
    try:
        yield
    finally:
        item.obj = test
