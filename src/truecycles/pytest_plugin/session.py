"""The plugin's part in one pytest run: the fixture, the choice of tests, and the results' way out."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Generator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from truecycles.analysis.callgrind import valgrind_missing
from truecycles.analysis.memory_trace import memray_missing
from truecycles.gate.suites.pytest.link import (
    LINK,
    MEMORY_ONLY,
    TIMES_TESTS,
    is_benchmark,
    is_marked,
    uses_fixture,
)
from truecycles.pytest_plugin.asv import AsvFile, AsvFinder
from truecycles.pytest_plugin.codspeed import measured_whole
from truecycles.pytest_plugin.hooks import BenchmarkSession
from truecycles.pytest_plugin.log_levels import mark_imposed_levels

if TYPE_CHECKING:
    from truecycles.pytest_plugin.fixture import Benchmark
    from truecycles.pytest_plugin.summary import Summary
    from truecycles.results.records import Comparison, Result
    from truecycles.sampling.laps import Pacer

_SWITCHES = ("only", "skip", "disable", "enable")
_BENCHMARK = pytest.StashKey["Benchmark"]()


class Session:
    def __init__(
        self, read_flags: Callable[[], argparse.Namespace], *, asked: bool, beside_codspeed: bool
    ) -> None:
        """`asked` is whether the command line asks for benchmarks."""
        self.records: list[Result | Comparison] = []
        self.turns: Pacer | None = None
        """Set in a worker of the gate."""
        self._read_flags, self._asked, self._beside_codspeed = read_flags, asked, beside_codspeed
        self._unmeasured: dict[str, str] = {}
        self._summary: Summary | None = None

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", "benchmark(group, threshold, max_time, memory, ...): settings")
        config.addinivalue_line("markers", "codspeed_benchmark: as benchmark")
        self._config, self._asv = config, AsvFinder(config)
        if link := config.stash.get(LINK, None):
            self.turns, self.records = link
            import truecycles.pytest_plugin.fixture  # noqa: F401 (early, so that later workers inherit it)
        if config.stash.get(TIMES_TESTS, False):
            config.pluginmanager.import_plugin("truecycles.pytest_plugin.ordinary")
        self.flags = self._read_flags()
        for name in _SWITCHES:  # conftest files set these
            setattr(self.flags, name, config.getoption(f"benchmark_{name}", False))
        if config.getoption("codspeed", False):
            if self._beside_codspeed:
                raise pytest.UsageError("--truecycles and --codspeed exclude each other")
            self.flags.only = True
        if self.flags.only and self.flags.disable and not self.flags.enable:
            raise pytest.UsageError("--benchmark-only and --benchmark-disable exclude each other")
        config._benchmarksession = BenchmarkSession(config, self.flags, self.records)  # type: ignore[attr-defined]

    def pytest_sessionstart(self) -> None:
        """A mistake in the flags shows before anything is measured."""
        flags = self.flags
        if self._config.getoption("truecycles_memory") and (missing := memray_missing()):
            raise pytest.UsageError(missing)
        if self._config.getoption("truecycles_simulate") and (missing := valgrind_missing()):
            raise pytest.UsageError(missing)
        files = flags.json, flags.save, flags.autosave, self._config.getoption("truecycles_save")
        if any(files) or flags.compare is not None or flags.compare_fail:
            self._summarize()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Generator[None, Any, None]:
        mark_imposed_levels(self._config)
        yield

    @pytest.fixture
    def benchmark(self, request: pytest.FixtureRequest) -> Benchmark:
        """Measures a function in cycles and time: `benchmark(function, *args, **kwargs)`."""
        return self._benchmark_for(request.node)

    @pytest.fixture
    def codspeed_benchmark(self, request: pytest.FixtureRequest) -> Benchmark:
        """As `benchmark`."""
        return self._benchmark_for(request.node)

    @pytest.fixture
    def benchmark_weave(self, benchmark: Benchmark) -> Callable[..., None]:
        """As `benchmark.weave`."""
        return benchmark.weave

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> AsvFile | None:
        return AsvFile.from_parent(parent, path=file_path) if self._asv.wants(file_path) else None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None, Any, None]:
        """Before `-k` and `-m` choose."""
        if not self._asv.named and (not any(map(is_benchmark, items)) if self._asked else not items):
            items += self._asv.configured(session)
        if self.flags.only or self.flags.skip:
            unwanted = not self.flags.only
            skip = pytest.mark.skip(reason=f"--benchmark-{'only' if self.flags.only else 'skip'}")
            for item in items:
                if (is_benchmark(item) if self._asked else uses_fixture(item)) == unwanted:
                    item.add_marker(skip)
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: pytest.Function) -> Generator[None, Any, None]:
        whole = self._asked and is_marked(item) and _BENCHMARK not in item.stash and not uses_fixture(item)
        with measured_whole(item, lambda: self._benchmark_for(item)) if whole else nullcontext():
            yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        """An xdist worker's records travel to the controller on a report."""
        outcome = yield
        report = outcome.get_result()
        if (report.skipped or report.when == "call") and (reason := self._why_unmeasured(item, report)):
            report.truecycles_unmeasured = reason
        if report.skipped and _BENCHMARK in item.stash:
            item.stash[_BENCHMARK].skipped = True
        if report.when == "teardown" and _BENCHMARK in item.stash:
            del item.stash[_BENCHMARK]
        if self.records and hasattr(self._config, "workerinput"):
            from truecycles.results.storage import encode

            report.truecycles = [encode(record) for record in self.records]
            self.records.clear()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "truecycles_unmeasured"):
            self._unmeasured[report.nodeid] = report.truecycles_unmeasured
        if hasattr(report, "truecycles") and not hasattr(self._config, "workerinput"):
            from truecycles.results.storage import decode

            self.records.extend(decode(data, report.nodeid) for data in report.truecycles)  # type: ignore[misc]

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if (self.records or self._summary) and (summary := self._summarize()):
            from truecycles.pytest_plugin.simulating import with_session_counts

            stopped = session.exitstatus == pytest.ExitCode.INTERRUPTED
            status = summary.conclude(with_session_counts(self.records, self._config, stopped=stopped))
            session.exitstatus = session.exitstatus or status

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._summary:
            self._summary.show(terminalreporter)
        self._unmeasured |= self._asv.unread
        if self._unmeasured and not self.flags.quiet:
            from truecycles.pytest_plugin.summary import show_unmeasured

            show_unmeasured(terminalreporter, self._unmeasured)

    def _benchmark_for(self, item: pytest.Item) -> Benchmark:
        from truecycles.pytest_plugin.fixture import fixture_class

        if _BENCHMARK not in item.stash:
            events, memory = map(self._config.getoption, ("truecycles_events", "truecycles_memory"))
            if item.stash.get(MEMORY_ONLY, False) and (missing := memray_missing()):
                pytest.skip(missing)
            memory = memory or item.stash.get(MEMORY_ONLY, False)
            item.stash[_BENCHMARK] = fixture_class()(
                item,
                self.flags,
                events,
                self.records.append,
                self.turns,
                memory=memory,
                simulate=self._config.getoption("truecycles_simulate"),
            )
        return item.stash[_BENCHMARK]

    def _why_unmeasured(self, item: pytest.Item, report: pytest.TestReport) -> str | None:
        flags, benchmark = self.flags, item.stash.get(_BENCHMARK, None)
        if report.failed or flags.skip or (flags.disable and not flags.enable):
            return None
        if benchmark.has_measured if benchmark else not is_benchmark(item):
            return None
        if report.skipped:
            said = report.longrepr[2] if isinstance(report.longrepr, tuple) else "expected to fail"
            return str(said).removeprefix("Skipped: ")
        if benchmark or uses_fixture(item):
            return "the fixture was never called"
        return "a test with only the marker runs once, unless you pass --truecycles"

    def _summarize(self) -> Summary | None:
        if not (self._summary or self.turns or hasattr(self._config, "workerinput")):
            from truecycles.pytest_plugin.summary import Summary

            self._summary = Summary(self._config, self.flags)
        return self._summary
