"""The pytest plugin. This module decides whether it takes part; measuring code loads on first use."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pytest

from truecycles.pytest_plugin import codspeed, flags, stand_ins

_PYTEST_BENCHMARK = "pytest_benchmark.plugin"
_CODSPEED = "pytest_codspeed.plugin"


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("truecycles").addoption
    add(
        "--truecycles",
        action="store_true",
        help="measure tests that have only a benchmark marker too, in place of any other benchmark plugin",
    )
    add("--truecycles-save", metavar="FILE", help="keep the benchmarks' results, for `truecycles show`")
    add("--truecycles-events", metavar="NAMES", default="", help="perf events to count too, joined by commas")
    text = "also find each call's peak memory, retained bytes and allocations (needs the `memory` extra)"
    add("--truecycles-memory", action="store_true", help=text)
    text = "also count each call's instructions, branches and cache misses, in a second run under Valgrind"
    add("--truecycles-simulate", action="store_true", help=text)
    text = "run an asv benchmark's setup only once unless it sets `number`, which measures short calls better"
    add("--truecycles-setup-once", action="store_true", help=text)
    text = "run an asv benchmark's setup and teardown around every call, even if it has only a teardown"
    add("--truecycles-setup-each", action="store_true", help=text)


class _StandingBack:
    def __init__(self, unused: list[str]) -> None:
        self._unused = unused

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        cause = "another benchmark plugin is installed. Add --truecycles."
        terminalreporter.write_line(f"{', '.join(self._unused)} did nothing: {cause}", yellow=True)


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, Any, None]:
    """The flags are added after the first conftest files have loaded, so that nobody's options clash."""
    early = early_config.known_args_namespace
    early.file_or_dir = flags.without_values(early.file_or_dir, args)
    stand_ins.StandIns(early_config, lambda: flags.asks_for_benchmarks(early, args))
    yield
    manager = early_config.pluginmanager
    real = (plugin for plugin in manager.get_plugins() if not stand_ins.is_stand_in(plugin))
    loaded = {getattr(plugin, "__name__", None): plugin for plugin in real}
    if loaded.keys() & {_PYTEST_BENCHMARK, _CODSPEED} and not (early.truecycles or early.truecycles_simulate):
        if unused := flags.own(early):
            manager.register(_StandingBack(unused))
        return
    from truecycles.pytest_plugin import hooks
    from truecycles.pytest_plugin.session import Session

    if _PYTEST_BENCHMARK in loaded:
        manager.unregister(loaded[_PYTEST_BENCHMARK])  # its options and hook specifications stay
    else:
        manager.add_hookspecs(hooks)
    codspeed.offer_flags(parser)
    session = Session(
        flags.offer(parser, args),
        asked=flags.asks_for_benchmarks(early, args),
        beside_codspeed=_CODSPEED in loaded,
    )
    manager.register(session, "truecycles-session")
