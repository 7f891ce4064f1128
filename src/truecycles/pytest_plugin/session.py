"""The plugin's part in one pytest run: the fixture, the choice of tests, and the results' way out."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any

import pytest

from truecycles.gate.pytest_link import LINK, is_benchmark

if TYPE_CHECKING:
    from truecycles.pytest_plugin.fixture import Benchmark
    from truecycles.pytest_plugin.summary import Summary
    from truecycles.results.records import Comparison, Result
    from truecycles.sampling.turns import Pacer

_SWITCHES = ("only", "skip", "disable", "enable")


class Session:
    def __init__(self, read_flags: Callable[[], argparse.Namespace]) -> None:
        self.records: list[Result | Comparison] = []
        self.turns: Pacer | None = None
        """Set in a worker of the gate."""
        self._read_flags = read_flags
        self._summary: Summary | None = None

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", "benchmark(group, threshold, max_time, disable_gc): settings")
        self._config = config
        if link := config.stash.get(LINK, None):
            self.turns, self.records = link
            import truecycles.pytest_plugin.fixture  # noqa: F401 (early, so that later workers inherit it)
        self.flags = self._read_flags()
        for name in _SWITCHES:  # conftest files set these
            setattr(self.flags, name, config.getoption(f"benchmark_{name}", False))
        if config.getoption("truecycles") and config.getoption("codspeed", False):
            raise pytest.UsageError("--truecycles and --codspeed exclude each other")
        if self.flags.only and self.flags.disable and not self.flags.enable:
            raise pytest.UsageError("--benchmark-only and --benchmark-disable exclude each other")

    def pytest_sessionstart(self) -> None:
        """A mistake in the flags shows before anything is measured."""
        flags = self.flags
        files = flags.json, flags.save, flags.autosave, self._config.getoption("truecycles_save")
        if any(files) or flags.compare is not None or flags.compare_fail:
            self._summarize()

    @pytest.fixture
    def benchmark(self, request: pytest.FixtureRequest) -> Benchmark:
        """Measures a function in cycles and time: `benchmark(function, *args, **kwargs)`."""
        from truecycles.pytest_plugin.fixture import Benchmark

        events = self._config.getoption("truecycles_events")
        return Benchmark(request.node, self.flags, events, self.records.append, self.turns)

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if self.flags.only or self.flags.skip:
            unwanted = not self.flags.only
            skip = pytest.mark.skip(reason=f"--benchmark-{'only' if self.flags.only else 'skip'}")
            for item in items:
                if is_benchmark(item) == unwanted:
                    item.add_marker(skip)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        """An xdist worker's records travel to the controller on a report."""
        outcome = yield
        if self.records and hasattr(self._config, "workerinput"):
            from truecycles.results.storage import encode

            outcome.get_result().truecycles = [encode(record) for record in self.records]
            self.records.clear()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "truecycles") and not hasattr(self._config, "workerinput"):
            from truecycles.results.storage import decode

            self.records.extend(decode(data, report.nodeid) for data in report.truecycles)  # type: ignore[misc]

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if (self.records or self._summary) and (summary := self._summarize()):
            status = summary.conclude(self.records)
            session.exitstatus = session.exitstatus or status

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._summary:
            self._summary.show(terminalreporter)

    def _summarize(self) -> Summary | None:
        if not (self._summary or self.turns or hasattr(self._config, "workerinput")):
            from truecycles.pytest_plugin.summary import Summary

            self._summary = Summary(self._config, self.flags)
        return self._summary
