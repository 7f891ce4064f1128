"""The modules that suites import from pytest-benchmark and pytest-codspeed, once those packages are gone."""

from __future__ import annotations

import functools
import importlib.abc
import importlib.util
import sys
import traceback
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType

import pytest

from truecycles.pytest_plugin.hooks import BenchmarkSession

_MODULES = {
    "pytest_codspeed": ["BenchmarkFixture"],
    "pytest_codspeed.plugin": ["BenchmarkFixture"],
    "pytest_benchmark": ["__version__"],
    "pytest_benchmark.fixture": ["BenchmarkFixture", "FixtureAlreadyUsed", "Metadata"],
    "pytest_benchmark.plugin": ["BenchmarkFixture", "BenchmarkSession"],
    "pytest_benchmark.session": ["BenchmarkFixture", "BenchmarkSession"],
    "pytest_benchmark.stats": ["Metadata", "Stats"],
}
_FOLLOWED_VERSION = "5.3.1"


class StandIns(importlib.abc.Loader):
    """The last finder of modules, so it serves only where a package is not installed."""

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
        from truecycles.pytest_plugin import fixture, metadata

        offered = {
            "__version__": _FOLLOWED_VERSION,
            "BenchmarkFixture": fixture.Benchmark,
            "FixtureAlreadyUsed": fixture.FixtureAlreadyUsed,
            "BenchmarkSession": BenchmarkSession,
            "Metadata": metadata.Metadata,
            "Stats": metadata.Stats,
        }
        vars(module).update({name: offered[name] for name in _MODULES[module.__name__]})
        for name in _MODULES:  # as the real package's plugin has imported them by now
            if name.rpartition(".")[0] == module.__name__:
                importlib.import_module(name)


def is_stand_in(module: object) -> bool:
    return isinstance(getattr(module, "__loader__", None), StandIns)
