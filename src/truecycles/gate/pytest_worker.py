"""One process of the gate: a pytest session that runs the tests, and takes the turns, that it is told to."""

from __future__ import annotations

import atexit
import contextlib
import gc
import importlib
import os
import sys
from pathlib import Path
from typing import Any, NoReturn

import pytest

from truecycles.counters.clock.probe import calibrated_probe
from truecycles.gate.imports import OwnTree
from truecycles.gate.messages import Brief, Collected, Ended, Finished, Order, RunTest
from truecycles.gate.pytest_link import LINK, GateLink, is_benchmark
from truecycles.results.labels import encodable
from truecycles.results.records import Result
from truecycles.runners.workers.heap import stir_heap
from truecycles.runners.workers.protocol import Pipes, inherited_descriptors
from truecycles.runners.workers.serving import Parent
from truecycles.sampling.machine import this_machine

_MESSAGE_LENGTH = 2000
_OVERRIDES = {
    "numprocesses": 0,
    "dist": "no",
    "tx": [],
    "looponfail": False,
    "usepdb": False,
    "maxfail": 0,
    "xmlpath": None,
    "timeout": 0,
    "benchmark_skip": False,
    "benchmark_enable": True,
}


class GateWorker:
    def __init__(self, parent: Parent, tree: OwnTree) -> None:
        self._parent, self._tree = parent, tree
        self._link = GateLink(parent, [])
        self._plugins: list[str] | None = None
        self._errors: dict[str, str] = {}
        self._reports: list[pytest.TestReport] = []

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Any:
        """Plugins have loaded, conftest files have not, and coverage is about to start."""
        early_config.known_args_namespace.no_cov = True
        early_config.stash[LINK] = self._link
        self._list_plugins(early_config)
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Any:
        """Undo what a project's `addopts` asks of its ordinary test runs."""
        for name, value in _OVERRIDES.items():
            if hasattr(config.option, name):
                setattr(config.option, name, value)
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._list_plugins(session.config)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._errors[encodable(report.nodeid)] = self._describe(report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        items = {encodable(item.nodeid): item for item in session.items if is_benchmark(item)}
        files = {test: self._relative(item.path) for test, item in items.items()}
        configuration = self._relative(path) if (path := session.config.inipath) else None
        order = self._parent.ask(Collected(files, self._errors, configuration, self._plugins))
        while isinstance(order, RunTest):
            item, following = items[order.test], items.get(order.following or "")
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
            order = self._parent.ask(self._outcome())
        return True

    def _list_plugins(self, config: pytest.Config) -> None:
        """The modules of pytest and its installed plugins, while none can have loaded the project."""
        self._tree.audit()
        if all(path.endswith("conftest.py") for path in self._tree.imported) and not self._tree.stray:
            installed = (
                getattr(plugin, "__name__", "") for plugin, _ in config.pluginmanager.list_plugin_distinfo()
            )
            packages = {"_pytest", *(name.partition(".")[0] for name in installed)}
            self._plugins = [name for name in sys.modules if name.partition(".")[0] in packages]

    def _outcome(self) -> Finished:
        self._tree.audit()
        reports, self._reports = self._reports, []
        results = [record for record in self._link.records if isinstance(record, Result)]
        self._link.records.clear()
        return Finished(
            result=results[0] if results else None,
            failure=next((self._describe(report) for report in reports if report.failed), None),
            skipped=any(report.skipped for report in reports),
            imported=self._tree.imported,
            stray=self._tree.stray,
        )

    def _relative(self, path: Path) -> str:
        root = self._tree.root
        return encodable((path.relative_to(root) if path.is_relative_to(root) else path).as_posix())

    def _describe(self, report: pytest.TestReport | pytest.CollectReport) -> str:
        text = report.longreprtext.replace(f"{self._tree.root}{os.sep}", "")
        return encodable(text[-_MESSAGE_LENGTH:])


def work(pipes: Pipes[Any], brief: Brief) -> NoReturn:
    with open(brief.log, "ab") as log:
        for descriptor in 1, 2:
            os.dup2(log.fileno(), descriptor)
    os.makedirs(brief.folder, exist_ok=True)
    os.chdir(brief.folder)
    os.environ["PWD"] = brief.folder
    tree = OwnTree(brief)
    tree.install()
    stir_heap()
    arguments = ["-p", "truecycles", "--truecycles", "--assert=plain", "--tb=short", "-qq", "--color=no"]
    arguments += ["--basetemp", f"{tree.root}.tmp", *brief.arguments]
    status = pytest.main(arguments, plugins=[GateWorker(Parent(pipes), tree)])
    # The gate is waiting, and taking the interpreter apart would be most of the time left.
    atexit._run_exitfuncs()
    sys.stdout.flush()
    os._exit(status)


def fork_workers(descriptors: list[int], plugins: list[str]) -> None:
    """Split in two, and let each half fork a worker for every brief that comes down its own pipe."""
    for name in plugins:
        with contextlib.suppress(Exception):  # pytest will report it
            importlib.import_module(name)
    calibrated_probe()
    this_machine()
    gc.freeze()
    own, other = (descriptors[:2], descriptors[2:]) if os.fork() else (descriptors[2:], descriptors[:2])
    for descriptor in other:
        os.close(descriptor)
    pipes: Pipes[Brief] = Pipes(own[0], own[1], Order)
    while brief := pipes.receive():
        if not (child := os.fork()):
            work(pipes, brief)
        pipes.send(Ended(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])))


def main(arguments: list[str]) -> None:
    """The descriptors of one pair of pipes; or of two, and the modules to load before forking."""
    descriptors = inherited_descriptors(arguments[:4])
    if len(descriptors) == 4:
        fork_workers(descriptors, arguments[4:])
        return
    pipes: Pipes[Brief] = Pipes(descriptors[0], descriptors[1], Order)
    if brief := pipes.receive():
        work(pipes, brief)


if __name__ == "__main__":
    main(sys.argv[1:])
