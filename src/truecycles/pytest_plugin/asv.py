"""Collects an asv suite as pytest items that use the `benchmark` fixture."""

from __future__ import annotations

import contextlib
import functools
import pickle
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from truecycles.errors import InputError
from truecycles.gate.suites.pytest import asv as asv_suites
from truecycles.gate.suites.pytest.asv import AsvBenchmark, AsvCall
from truecycles.gate.suites.pytest.link import MEMORY_ONLY
from truecycles.text import printable

if TYPE_CHECKING:
    from truecycles.pytest_plugin.fixture import Benchmark

_EACH = "For a setup before every call, set `number = 1` or leave out --truecycles-setup-once."
_NO_SETUP = "Restore the input in a `setup`, which runs before every call."
_FINDER = pytest.StashKey["AsvFinder"]()
_CACHES = pytest.StashKey[dict[object, tuple[Path, bytes]]]()


class AsvFinder:
    """An ordinary module can have a `time_ago`, so only what was asked for is collected."""

    def __init__(self, config: pytest.Config) -> None:
        self._config, start = config, config.invocation_params.dir
        given = config.args if config.args_source == pytest.Config.ArgsSource.ARGS else []
        self.named = [(start / argument.partition("::")[0]).resolve() for argument in given]
        self._projects = {start.resolve(), config.rootpath.resolve()}
        self._suites_of = functools.cache(self._read)
        config.stash[_FINDER] = self
        self.unread: dict[str, str] = {}
        """By folder, what is wrong with its configuration. That must not stop the ordinary tests."""

    def wants(self, path: Path) -> bool:
        if path.suffix != ".py" or path.name == "conftest.py" or not self.named:
            return False
        path = path.resolve()
        folders = [named for named in self.named if named in path.parents and named not in self._projects]
        if path not in self.named and not folders:
            return False
        if found := self.suite_of(path):
            return asv_suites.belongs_to(found[1], path)
        if any(map(path.match, self._config.getini("python_files"))):
            return False
        asked = any("bench" in folder.name.lower() for folder in folders) or (
            path in self.named and not self._config.getoption("doctestmodules", False)
        )
        return asked and asv_suites.defines_benchmarks(path)

    def suite_of(self, path: Path) -> tuple[Path, Path] | None:
        """The folder of the configuration that covers this file, and that of its suite."""
        pairs = ((home, suite) for home in path.parents for suite in self._suites_of(home))
        return next((pair for pair in pairs if pair[1] in path.parents), None)

    def configured(self, session: pytest.Session) -> list[pytest.Item]:
        """The suites of the asv.conf.json files in the project's folder and directly below it."""
        homes = {home for top in self._projects for home in [top, *top.glob("[!.]*/")]}
        suites = {suite for home in homes for suite in self._suites_of(home)}
        files = {
            path for suite in suites for path in suite.rglob("*.py") if asv_suites.belongs_to(suite, path)
        }
        if self.unread and not files:
            raise pytest.UsageError(*map(printable, self.unread.values()))
        nodes = [AsvFile.from_parent(session, path=p) for p in sorted(files) if p.name != "conftest.py"]
        return [item for node in nodes for item in session.genitems(node)]

    def _read(self, home: Path) -> list[Path]:
        try:
            return asv_suites.suite_folders(home)
        except InputError as error:
            self.unread[str(home)] = str(error)
            return []


class AsvFile(pytest.Module):
    def collect(self) -> Iterator[pytest.Item | pytest.Collector]:
        with _under_asv(self):
            benchmarks = list(asv_suites.benchmarks_in(self.obj))
        for owner, found in groupby(benchmarks, lambda each: each.owner):
            if owner:
                name = next(name for name, value in vars(self.obj).items() if value is owner)
                yield AsvClass.from_parent(self, name=name, found=list(dict.fromkeys(found)))
            else:
                yield from (item for each in found for item in _items(self, each))


class AsvClass(pytest.Collector):
    def __init__(self, *, found: list[AsvBenchmark], **more: Any) -> None:
        super().__init__(**more)
        self._found = found

    def collect(self) -> list[pytest.Item]:
        return [item for each in self._found for item in _items(self, each)]


@contextlib.contextmanager
def _under_asv(node: pytest.Collector | pytest.Item) -> Iterator[None]:
    """Benchmarks run in a temporary folder, and find their data by `ASV_CONF_DIR`."""
    found = node.config.stash[_FINDER].suite_of(node.path.resolve())
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ASV", "true")
        patch.setenv("ASV_CONF_DIR", str(found[0] if found else node.config.rootpath))
        yield


def _items(parent: pytest.Collector, found: AsvBenchmark) -> Iterator[pytest.Item]:
    call = found.bound()
    for label, params in call.cases():
        item = pytest.Function.from_parent(
            parent,
            name=f"{found.name}[{label}]" if params else found.name,
            callobj=_test(found, label, params),
        )
        item.stash[MEMORY_ONLY] = found.kind == "peakmem"
        if found.kind not in ("time", "timeraw", "peakmem"):
            item.add_marker(pytest.mark.skip(reason=f"asv's {found.kind}_ benchmarks are not supported"))
        elif call.is_skipped(tuple(params.values())):
            item.add_marker(pytest.mark.skip(reason="the suite skips it"))
        yield item


def _test(found: AsvBenchmark, label: str, params: dict[str, Any]) -> Any:
    def test(
        benchmark: Benchmark, request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
    ) -> None:
        __tracebackhide__ = True
        if params:
            benchmark.param, benchmark.params = label, params
        call, arguments = found.bound(), tuple(params.values())
        try:
            with _under_asv(request.node):
                folder, cache = _cache(found, request.config, tmp_path_factory)
                arguments = arguments if cache is None else (cache, *arguments)
                with contextlib.chdir(folder):
                    _measure(benchmark, call, arguments, found.kind, request.config)
        except NotImplementedError as error:
            if {kind.__name__ for kind in type(error).__mro__}.isdisjoint(["_Skipped", "SkipNotImplemented"]):
                raise
            pytest.skip(f"the suite skips it: {error}".removesuffix(": "))

    return test


class _Skipped(NotImplementedError):
    """By a setup."""


def _cache(found: AsvBenchmark, config: pytest.Config, folders: pytest.TempPathFactory) -> tuple[Path, Any]:
    """The folder that `setup_cache` ran in, and a copy of what it returned. With none, a new folder."""
    call, caches = found.bound(), config.stash.setdefault(_CACHES, {})
    if not call.setting("setup_cache"):
        return folders.mktemp("asv"), None
    if (key := call.cache_key()) not in caches:
        folder = folders.mktemp("asv")
        try:
            with contextlib.chdir(folder):
                caches[key] = folder, pickle.dumps(call.make_cache())
        except NotImplementedError as error:
            raise _Skipped(error) from None
    return caches[key][0], pickle.loads(caches[key][1])


def _measure(
    benchmark: Benchmark, call: AsvCall, arguments: tuple[Any, ...], kind: str, config: pytest.Config
) -> None:
    __tracebackhide__ = True
    from msgspec.structs import replace

    from truecycles.runners.interpreters import RawCode

    pending = False

    def set_up() -> tuple[tuple[Any, ...], dict[str, Any]]:
        nonlocal pending
        if not pending:
            pending = True
            try:
                for setup in call.setups:
                    setup(*arguments)
            except NotImplementedError as error:
                raise _Skipped(error) from None
        return arguments, {}

    def tear_down(*_: object) -> None:
        nonlocal pending
        pending = False
        for teardown in call.teardowns:
            teardown(*arguments)

    try:
        set_up()
        number = int(call.setting("number", 0))  # only now, since a setup may set it
        if kind == "timeraw":
            source = functools.partial(call.raw_source, *arguments)
            benchmark._raw(RawCode(source, max(number, 1), call.raw_variables()))
            tear_down()
        elif _is_staged(call, config, asked=bool(number) or kind == "peakmem"):
            benchmark._staged(call.function, set_up, tear_down)
        else:
            benchmark(call.function, *arguments)
            tear_down()
            if result := benchmark.result:
                remedy = _EACH if call.setups else _NO_SETUP
                advised = [
                    replace(w, remedy=remedy) if w.code == "mutated-input" else w for w in result.warnings
                ]
                benchmark.result = replace(result, warnings=advised)
    finally:
        if pending:
            with contextlib.suppress(Exception):  # the first error is the one to show
                tear_down()


def _is_staged(call: AsvCall, config: pytest.Config, *, asked: bool) -> bool:
    """Whether the setup and teardown run around every call."""
    if asked or config.getoption("truecycles_setup_each"):
        return bool(call.setups or call.teardowns)
    return bool(call.setups) and not config.getoption("truecycles_setup_once")
