"""One process of the gate: a pytest session that runs the tests, and takes the turns, that it is told to."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import pytest

from truecycles import _core
from truecycles.gate.messages import Brief, Collected, Finished, Loaded, Order, RunTest
from truecycles.gate.sides.imports import OwnTree
from truecycles.gate.suites.in_process import enter_tree, failure_message, newly_loaded
from truecycles.gate.suites.pacers import OrderPacer
from truecycles.gate.suites.pytest.link import (
    LINK,
    MEMORY_ONLY,
    TIMES_TESTS,
    GateLink,
    is_benchmark,
    wants_memory,
)
from truecycles.gate.suites.pytest.parameters import describe
from truecycles.options import Options
from truecycles.results.labels import encodable
from truecycles.results.records import Result
from truecycles.runners.workers.counting import serve_counts
from truecycles.sampling.heap import stir_heap
from truecycles.targets.base import Target
from truecycles.workers.child import leave, main
from truecycles.workers.protocol import Pipes
from truecycles.workers.serving import Parent

_OVERRIDES = {
    "numprocesses": 0,
    "dist": "no",
    "tx": [],
    "looponfail": False,
    "usepdb": False,
    "maxfail": 0,
    "xmlpath": None,
    "timeout": 0,
    "codspeed": False,
    "benchmark_skip": False,
    "benchmark_enable": True,
}
_FOR_TESTS = {"benchmark_only": False}


class GateWorker:
    compares_values = False

    def __init__(self, parent: Parent, brief: Brief, tree: OwnTree) -> None:
        self._parent, self._brief, self._tree = parent, brief, tree
        self._root = Path(brief.root)
        self._link = GateLink(self, [])
        self._plugins: list[str] | None = None
        self._errors: dict[str, str] = {}
        self._reports: list[pytest.TestReport] = []

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Any:
        """Plugins have loaded, conftest files have not, and coverage is about to start."""
        early_config.known_args_namespace.no_cov = True
        early_config.stash[LINK] = self._link
        early_config.stash[TIMES_TESTS] = self._brief.tests
        self._list_plugins(early_config)
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Any:
        """Undo what a project's `addopts` asks of its ordinary test runs."""
        for name, value in (_OVERRIDES | _FOR_TESTS if self._brief.tests else _OVERRIDES).items():
            if hasattr(config.option, name):
                setattr(config.option, name, value)
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._list_plugins(session.config)

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """Once the benchmarks are known, the rest of the project's tests would only cost time."""
        files = self._brief.files
        if files and collection_path.name != "__init__.py" and collection_path.is_file():
            return self._relative(collection_path) not in files or None
        return None

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._errors[encodable(report.nodeid)] = failure_message(report.longreprtext, self._tree)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        items = {encodable(it.nodeid): it for it in session.items if self._brief.tests or is_benchmark(it)}
        for former, name in self._brief.aliases.items():
            if former in items and name not in items:
                items[name] = items.pop(former)
        self._tree.share_path()
        files = {test: self._relative(item.path) for test, item in items.items()}
        configuration = self._relative(path) if (path := session.config.inipath) else None
        values = {test: describe(it.callspec.params) for test, it in items.items() if hasattr(it, "callspec")}
        collected = Collected(
            files, self._errors, configuration, self._plugins, newly_loaded(self._tree), values
        )
        collected.others = len(session.items) - len(items)
        order = self._parent.ask(collected)
        while isinstance(order, RunTest):
            item, following = items[order.test], items.get(order.following or "")
            self._pacer = OrderPacer(self._parent, order, self._root)
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
            order = self._parent.ask(self._outcome(item))
        return True

    @property
    def inspects(self) -> bool:
        return self._pacer.inspects

    def serve(self, contender: Any) -> None:
        """The fixture calls this with its target's track."""
        self._pacer.serve(contender)

    def count(self, targets: Sequence[Target], options: Options) -> None:
        """The fixture calls this first. Under Callgrind there is no timing for the test to go on with."""
        if self._pacer.order.count:
            serve_counts(self._parent.ask, targets, options)
            pytest.skip("its calls were counted")

    def _list_plugins(self, config: pytest.Config) -> None:
        """The modules of pytest and its installed plugins, while none can have loaded the project."""
        own = (file for file in self._tree.modules().values() if file.startswith(self._brief.root + os.sep))
        if all(file.endswith("conftest.py") for file in own):
            installed = (
                getattr(plugin, "__name__", "") for plugin, _ in config.pluginmanager.list_plugin_distinfo()
            )
            packages = {"_pytest", *(name.partition(".")[0] for name in installed)}
            self._plugins = [name for name in sys.modules if name.partition(".")[0] in packages]

    def _outcome(self, item: pytest.Item) -> Finished:
        reports, self._reports = self._reports, []
        results = [record for record in self._link.records if isinstance(record, Result)]
        self._link.records.clear()
        order = self._pacer.order
        return Finished(
            result=results[0] if results else None,
            failure=next(
                (failure_message(report.longreprtext, self._tree) for report in reports if report.failed),
                None,
            ),
            skipped=any(report.skipped for report in reports),
            loaded=newly_loaded(self._tree) if order.inspect or not order.following else Loaded(),
            memory_only=item.stash.get(MEMORY_ONLY, False),
            wants_memory=wants_memory(item),
            memory=self._pacer.memory,
        )

    def _relative(self, path: Path) -> str:
        root = self._root
        return encodable((path.relative_to(root) if path.is_relative_to(root) else path).as_posix())


def work(pipes: Pipes[Any], brief: Brief) -> NoReturn:
    tree = enter_tree(brief)
    if not _core.under_valgrind():
        stir_heap(brief.pair)  # both sides get the same padding, and the next pair another
    arguments = ["-p", "truecycles", "--truecycles", "--assert=plain", "--tb=short", "-qq", "--color=no"]
    arguments += ["-o", "tmp_path_retention_policy=failed"] * brief.tests  # each call has a folder
    arguments += ["--basetemp", f"{brief.log}.tmp", *brief.arguments]
    status = pytest.main(arguments, plugins=[GateWorker(Parent(pipes), brief, tree)])
    leave(status)


if __name__ == "__main__":
    main(Order, work)
