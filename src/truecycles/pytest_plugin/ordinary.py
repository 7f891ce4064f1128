"""The gate's `--tests`: an ordinary test as a benchmark, with its fixtures set up anew for each call."""

from __future__ import annotations

import functools
import inspect
import unittest
from collections.abc import Callable, Generator
from typing import Any

import pytest

from truecycles.gate.suites.pytest.link import is_benchmark
from truecycles.pytest_plugin.codspeed import measured_whole
from truecycles.pytest_plugin.fixture import Benchmark


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: Any) -> Generator[None, Any, None]:
    if not isinstance(item, pytest.Function) or is_benchmark(item):
        yield
        return
    session: Any = item.config.pluginmanager.get_plugin("truecycles-session")
    benchmark = session._benchmark_for(item)
    case = item.instance if isinstance(item.instance, unittest.TestCase) else None
    # A coroutine's fixtures belong to the event loop that is running it.
    awaits = inspect.iscoroutinefunction(item.obj)
    renews = not awaits and (case or _has_own_fixtures(item))
    measure: Any = functools.partial(_measure_renewing, item, case, benchmark) if renews else benchmark
    with measured_whole(item, lambda: measure), pytest.MonkeyPatch.context() as patch:
        if case and awaits:  # unittest looks that up itself
            patch.setattr(case, item.name, item.obj)
        yield


def _measure_renewing(
    item: Any,
    case: unittest.TestCase | None,
    benchmark: Benchmark,
    test: Callable[..., object],
    /,
    *args: Any,
    **kwargs: Any,
) -> None:
    __tracebackhide__ = True
    used = False

    def arrange() -> tuple[tuple[Any, ...], dict[str, Any]]:
        nonlocal used
        if used and case:
            _renew_case(case)
        elif used:
            _renew_fixtures(item)
        used = True
        return args, {name: item.funcargs.get(name, value) for name, value in kwargs.items()}

    # With no outcome to report to, a subtest is a plain block, and its failure is raised.
    with pytest.MonkeyPatch.context() as patch:
        if case:
            patch.setattr(case, "_outcome", None)
        benchmark._staged(test, arrange, lambda *_, **__: None)
    if not case and benchmark.result and benchmark.result.calls > 1:
        item.addfinalizer(benchmark._hand_in)  # the first went with the first fixtures


def _has_own_fixtures(item: Any) -> bool:
    """Those that last for one test. pytest passes parameters as such fixtures too."""
    definitions = (each[-1] for each in item._fixtureinfo.name2fixturedefs.values())
    return any(
        each.scope == "function" and each.func.__name__ != "get_direct_param_fixture_func"
        for each in definitions
    )


def _renew_case(case: unittest.TestCase) -> None:
    case.tearDown()
    case.doCleanups()
    case.setUp()


def _renew_fixtures(item: Any) -> None:
    state = item.session._setupstate
    state.teardown_exact(item.parent)
    item._initrequest()
    state.setup(item)
    # Some fixtures, such as tmp_path, look for the report of their set-up.
    item.ihook.pytest_runtest_makereport(item=item, call=pytest.CallInfo.from_call(lambda: None, "setup"))
    if log := item.funcargs.get("caplog"):
        log.clear()
