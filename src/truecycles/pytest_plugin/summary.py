"""The end of a run: files written, the comparison with a stored run, and what is printed."""

from __future__ import annotations

import argparse
import json
import platform
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import pytest

from truecycles.errors import InputError
from truecycles.gate.sides.git import commit_info
from truecycles.pytest_plugin.history import History, breaches
from truecycles.pytest_plugin.metadata import Metadata
from truecycles.pytest_plugin.tables import tables
from truecycles.report.content.contrast import contrast_document
from truecycles.report.document import Document, Note
from truecycles.report.export.harnesses import Json, pytest_benchmark
from truecycles.report.terminal import as_text
from truecycles.results.naming import by_name
from truecycles.results.records import Comparison, Result, Suite
from truecycles.results.storage import write_atomically
from truecycles.stats.contrast import Contrast, SavedRun, contrast
from truecycles.text import printable

_SIDE_BY_SIDE = "xdist ran tests side by side, which disturbs them. For figures to quote, use `-n 0`."
_LISTED = 10


def show_unmeasured(reporter: pytest.TerminalReporter, reasons: dict[str, str]) -> None:
    """By test. `-v` lists them all."""
    most = None if reporter.verbosity > 0 else _LISTED
    for reason in dict.fromkeys(reasons.values()):
        tests = [test for test, own in reasons.items() if own == reason]
        reporter.line(printable(f"truecycles did not measure {len(tests)} ({reason}):"))
        for test in tests[:most]:
            reporter.line(printable(f"  {test}"))
        if rest := len(tests) - len(tests[:most]):
            reporter.line(f"  and {rest} more, which -v lists")


class Summary:
    def __init__(self, config: pytest.Config, flags: argparse.Namespace) -> None:
        self._config, self._flags = config, flags
        self._start = config.invocation_params.dir  # tests may change directory
        self._records: Sequence[Result | Comparison] = ()
        self._contrast: Contrast | None = None
        self._notes: list[str] = []
        self._failures: list[str] = []
        storage = flags.storage.removeprefix("file://")
        self._history = History(self._start / storage)
        try:
            if "://" in storage:
                raise InputError("--benchmark-storage takes only a folder")
            self._baseline = self._find_baseline()
        except (InputError, OSError) as error:
            raise pytest.UsageError(printable(str(error))) from None

    def conclude(self, records: Sequence[Result | Comparison]) -> int:
        """Returns the exit status that the benchmarks call for."""
        self._records = records
        if not records:
            if not self._flags.compare_fail:
                self._notes.append("No benchmark was measured, so nothing is saved.")
                return 0
            self._failures.append("no benchmark was measured, so none can pass")
            return 1
        suite = Suite(records=[*records])
        self._write_files(suite)
        if self._baseline:
            self._contrast = contrast(self._baseline, SavedRun("this run", suite))
            if not self._contrast.matches:
                self._notes.append(f"{self._baseline.label} has no benchmark in common with this run.")
            if self._flags.compare_fail:
                self._failures += breaches(self._contrast, self._flags.compare_fail)
        return 1 if self._failures else 0

    def show(self, reporter: pytest.TerminalReporter) -> None:
        document: Document = []
        if self._records and not self._flags.quiet:
            document += tables(self._records, self._flags)
            if self._config.pluginmanager.has_plugin("dsession"):
                document.append(Note("remark", _SIDE_BY_SIDE))
            if self._contrast and self._contrast.matches:
                document += contrast_document(self._contrast)
        document += [Note("footnote", note) for note in self._notes]
        reporter.section("truecycles")
        if document:
            reporter.line(as_text(document))
        for failure in self._failures:
            reporter.line(printable(f"FAILED {failure}"), red=True)

    def _find_baseline(self) -> SavedRun | None:
        wanted = self._flags.compare
        if wanted is None:
            if self._flags.compare_fail:
                raise InputError("--benchmark-compare-fail needs --benchmark-compare")
            return None
        baseline = self._history.find(wanted)
        if not baseline:
            missing = f"no stored run {f'matches {wanted!r} ' if wanted else 'is '}in {self._history.folder}"
            if self._flags.compare_fail:
                raise InputError(missing)
            self._notes.append(f"Nothing to compare with: {missing}.")
        return baseline

    def _write_files(self, suite: Suite) -> None:
        flags = self._flags
        if own := self._config.getoption("truecycles_save"):
            self._write(self._start / own, suite.save)
        if flags.json:
            self._write(self._start / flags.json, lambda path: self._export(suite, path, samples=True))
        if flags.save or flags.autosave:
            commit = commit_info(self._start).get("id", "unversioned")
            stored = self._history.next_path(flags.save or f"{commit}_{time.strftime('%Y%m%d_%H%M%S')}")
            self._write(stored, suite.save)
            twin = stored.with_suffix(".json")
            self._write(twin, lambda path: self._export(suite, path, samples=flags.save_data))

    def _write(self, path: Path, write: Callable[[Path], None]) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write(path)
        except (InputError, OSError) as error:
            self._failures.append(f"to write {path}: {error}")
        else:
            self._notes.append(f"Wrote {path}")

    def _export(self, suite: Suite, path: Path, *, samples: bool) -> None:
        results, config, hook = by_name(suite), self._config, self._config.hook
        benchmarks = [Metadata(name, result) for name, result in results.items()]
        own = _Generators(pytest_benchmark(results), self._start)
        config.pluginmanager.register(own)
        try:
            machine = hook.pytest_benchmark_generate_machine_info(config=config)
            hook.pytest_benchmark_update_machine_info(config=config, machine_info=machine)
            commit = hook.pytest_benchmark_generate_commit_info(config=config)
            hook.pytest_benchmark_update_commit_info(config=config, commit_info=commit)
            document = hook.pytest_benchmark_generate_json(
                config=config,
                benchmarks=benchmarks,
                include_data=samples,
                machine_info=machine,
                commit_info=commit,
            )
        finally:
            config.pluginmanager.unregister(own)
        hook.pytest_benchmark_update_json(config=config, benchmarks=benchmarks, output_json=document)
        write_atomically(path, json.dumps(document, indent=2, default=repr).encode())


class _Generators:
    """What a JSON file holds, unless a project's own hooks say otherwise."""

    def __init__(self, document: Json, folder: Path) -> None:
        self._document, self._folder = document, folder

    @pytest.hookimpl(trylast=True)
    def pytest_benchmark_generate_machine_info(self) -> Json:
        python = {"python_compiler": platform.python_compiler(), "python_build": platform.python_build()}
        return {**self._document["machine_info"], **python}

    @pytest.hookimpl(trylast=True)
    def pytest_benchmark_generate_commit_info(self) -> object:
        return commit_info(self._folder)

    @pytest.hookimpl(trylast=True)
    def pytest_benchmark_generate_json(
        self, benchmarks: list[Metadata], include_data: bool, machine_info: Json, commit_info: Json
    ) -> Json:
        entries = [each.as_dict(include_data) for each in benchmarks if not each.has_error]
        return self._document | {
            "machine_info": machine_info,
            "commit_info": commit_info,
            "benchmarks": entries,
        }
