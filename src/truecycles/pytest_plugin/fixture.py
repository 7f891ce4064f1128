"""The `benchmark` fixture: pytest-benchmark's interface on the one sampler."""

import argparse
import dataclasses
import functools
import sys
from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast

import pytest
from msgspec.structs import replace

from truecycles import _core
from truecycles.analysis.memory import EXACT_COUNT, without_memory
from truecycles.analysis.simulation import without_counts
from truecycles.counters.perf.events import split_events
from truecycles.errors import InputError
from truecycles.gate.suites.pytest.asv import takes_nothing
from truecycles.options import Options, check_number, parse_percentage
from truecycles.pytest_plugin.capture import Uncaptured
from truecycles.results.labels import encodable
from truecycles.results.records import BenchmarkTest, Comparison, Result, attach
from truecycles.results.simulation import AWAITED
from truecycles.runners.benchmarking import compare, make_options
from truecycles.runners.interpreters import ELSEWHERE, RawCode, measure_raw
from truecycles.runners.pedantic import Arguments, Stage, measure_staged
from truecycles.runners.session import Measured, measure_code
from truecycles.sampling.laps import Pacer
from truecycles.targets.base import Target
from truecycles.targets.eventloops import on_callers_loop
from truecycles.targets.making import Benchable
from truecycles.targets.python import is_async
from truecycles.targets.source import parse
from truecycles.targets.tracebacks import from_user_frames
from truecycles.targets.workspace import Workspace

if TYPE_CHECKING:
    from truecycles.pytest_plugin.metadata import Metadata

P = ParamSpec("P")
T = TypeVar("T")

_SHORTEST_BUDGET = 1e-6
_COMPARED = "`benchmark.compare` has them only with `simulate=True`."
_MARKER_KEYS = {
    *("group", "threshold", "max_time", "disable_gc", "ignore", "wait", "memory", "simulate"),
    # Accepted for the suites of pytest-benchmark and pytest-codspeed, with no effect:
    *("min_time", "min_rounds", "max_rounds", "warmup", "warmup_iterations", "timer", "cprofile"),
    *("calibration_precision", "precision", "confidence"),
}


def _on_test_loop(method: Callable[P, T]) -> Callable[P, T]:
    """Coroutines run on the test's own event loop, and an async test may await the method."""

    @functools.wraps(method)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        __tracebackhide__ = True

        def noting_errors() -> T:
            __tracebackhide__ = True
            try:
                return method(*args, **kwargs)
            except Exception:
                cast(Benchmark, args[0]).has_error = True
                raise

        return cast(T, on_callers_loop(noting_errors, sys._getframe(1)))

    return call


class FixtureAlreadyUsed(InputError):
    pass


class _NoCount(InputError, TypeError):
    """pytest-benchmark raises a ValueError."""


class Benchmark:
    """Measures one target for each test. Set `group`, `extra_info` or `threshold` before or after."""

    has_error = skipped = False
    cprofile = cprofile_stats = None

    def __init__(
        self,
        node: pytest.Item,
        flags: argparse.Namespace,
        events: str,
        keep: Callable[[Result | Comparison], None],
        turns: Pacer | None,
        *,
        memory: bool = False,
        simulate: bool = False,
    ) -> None:
        marker = node.get_closest_marker("codspeed_benchmark") or node.get_closest_marker("benchmark")
        settings = dict(marker.kwargs) if marker else {}
        if unknown := settings.keys() - _MARKER_KEYS:
            raise TypeError(f"the benchmark marker has no setting {min(unknown)!r}")
        callspec = getattr(node, "callspec", None)
        self.name, self.fullname = node.name, node.nodeid
        self.param: str | None = callspec.id if callspec else None
        self.params: dict[str, Any] | None = callspec.params if callspec else None
        self.group = settings.get("group")
        self.threshold = settings.get("threshold")
        self.extra_info: dict[str, Any] = {}
        self.disabled = bool(flags.disable and not flags.enable and not turns)
        self.result: Result | None = None
        self._defaults: dict[str, Any] = {
            "gc": not settings.get("disable_gc", flags.disable_gc),
            "events": split_events(events) if events else (),
            "ignore": settings.get("ignore", ()),
            "wait": settings.get("wait"),
        }
        self._memory = settings.get("memory", memory) and not turns  # the gate has a pass for it
        self._simulate = settings.get("simulate", simulate)
        if isinstance(self._defaults["wait"], str):  # there is no setup, so it sees the test's module
            self._defaults["wait"] = _in_module(self._defaults["wait"], node)
        if (budget := settings.get("max_time", flags.max_time)) is not None:
            self._defaults["budget"] = max(float(budget), _SHORTEST_BUDGET)
        self._node, self._keep, self._turns = node, keep, turns
        self._used = False
        self._comparisons: list[Comparison] = []
        node.addfinalizer(self._hand_in)

    @property
    def enabled(self) -> bool:
        return not self.disabled

    @property
    def has_measured(self) -> bool:
        return bool(self.result or self._comparisons)

    @property
    def threshold(self) -> float | None:
        """The slowdown that counts as a regression. Set it to a fraction, or to text such as "5%"."""
        return self._threshold

    @threshold.setter
    def threshold(self, value: float | str | None) -> None:
        if isinstance(value, str):
            value = parse_percentage(value)
        elif value is not None:
            check_number('threshold, a fraction or text such as "5%",', value, 0, 0.99)
        self._threshold = None if value is None else float(value)

    @property
    def stats(self) -> "Metadata | None":
        from truecycles.pytest_plugin.metadata import Metadata

        if not self.result:
            return None
        stats = Metadata(self.fullname, attach(self.result, self._test()))
        vars(stats).update(extra_info=self.extra_info, has_error=self.has_error, fixture=self)
        return stats

    @_on_test_loop
    def __call__(self, function: Callable[..., Any] | Target, /, *args: Any, **kwargs: Any) -> Any:
        """Measure `function(*args, **kwargs)`, and return its value. A coroutine function is awaited."""
        __tracebackhide__ = True
        self._claim()
        if isinstance(function, Target):
            if args or kwargs:
                raise TypeError("give a C function's arguments to native() itself")
            return self._measure_code(function, self._options()).value
        call = functools.partial(function, *args, **kwargs)
        if self.disabled or sys.gettrace():  # a tracer is paused for the measurement, so it sees this call
            value = _call_once(call)
            if self.disabled:
                return value
        return self._measure_code(call, self._options()).value

    @_on_test_loop
    def pedantic(
        self,
        target: Callable[..., Any],
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
        setup: Callable[..., Any] | None = None,
        teardown: Callable[..., object] | None = None,
        rounds: int = 1,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> Any:
        """Make exactly (warmup_rounds + rounds) × iterations calls, and return the last one's value.

        `setup` runs before each round and may return `(args, kwargs)`; `teardown` receives them after it.
        """
        __tracebackhide__ = True
        self._claim()
        try:
            options = self._options(rounds=rounds, warmup=warmup_rounds, batch=iterations)
        except TypeError as error:
            raise _NoCount(error) from None
        if setup and iterations > 1:
            raise InputError("with a setup, iterations must be 1: later calls would miss it")

        def arrange() -> Arguments:
            # pytest-codspeed gives a setup the arguments, and pytest-benchmark does not.
            made = setup and (setup() if takes_nothing(setup) else setup(*args, **kwargs or {}))
            if made and (args or kwargs):
                raise TypeError("setup returns the arguments, so args and kwargs cannot be given too")
            positional, named = made or (args, kwargs or {})
            return tuple(positional), named

        if self.disabled:
            positional, named = arrange()
            value = _call_once(functools.partial(target, *positional, **named))
            if teardown:
                teardown(*positional, **named)
            return value
        if not (setup or teardown):
            return self._measure_code(functools.partial(target, *args, **kwargs or {}), options).value
        stage = Stage(target, arrange, teardown)
        return self._measure(options, lambda: measure_staged(stage, options, self.name, self._turns)).value

    @_on_test_loop
    def bench(self, target: Benchable, **options: Any) -> Result:
        """As `truecycles.bench`, for `fresh=`, `per=` and the like."""
        __tracebackhide__ = True
        self._claim()
        chosen = self._options(**options)
        self._simulate = options.get("simulate", self._simulate)
        if chosen.processes > 1:
            raise InputError("processes does not apply inside pytest")
        return self._measure_code(target, chosen).result

    @_on_test_loop
    def compare(
        self, baseline: Benchable, candidate: Benchable, *others: Benchable, **options: Any
    ) -> Comparison:
        """As `truecycles.compare`. It is there for assertions, so it measures even if benchmarks are off."""
        __tracebackhide__ = True
        chosen = self._chosen(options)
        capture = Uncaptured(self._node, exact=chosen.get("rounds") is not None and not chosen.get("warmup"))
        with capture.measuring():
            comparison = _run(lambda: compare(baseline, candidate, *others, **chosen))
        noted = [capture.noted_in(result, chosen["ignore"]) for result in comparison.results]
        comparison = replace(comparison, results=noted)
        if self.enabled:
            lacking = self._simulate and "simulate" not in options
            results = [without_counts(r, _COMPARED) if lacking else r for r in comparison.results]
            self._comparisons.append(replace(comparison, results=results))
        return comparison

    def weave(self, target: object, **options: Any) -> None:
        """Measure `target` when the test's code calls it. This needs the aspectlib package."""
        import aspectlib

        def measuring(function: Callable[..., Any]) -> Callable[..., Any]:
            return lambda *args, **kwargs: self(function, *args, **kwargs)

        self._node.addfinalizer(aspectlib.weave(target, measuring, **options).rollback)

    patch = weave

    def _staged(
        self, function: Callable[..., Any], arrange: Callable[[], Arguments], clear: Callable[..., object]
    ) -> None:
        """As many calls as the budget allows, each between an `arrange` and a `clear`."""
        __tracebackhide__ = True
        self._claim()
        # With no room for a second input, one call's setup never comes before another call.
        options = self._options(batch=1, fresh_memory=1, rounds=1 if self.disabled else None)
        self._measure(
            options, lambda: measure_staged(Stage(function, arrange, clear), options, self.name, self._turns)
        )

    def _raw(self, code: RawCode) -> None:
        __tracebackhide__ = True
        self._claim()
        if self._turns and _core.under_valgrind():  # a pass that counts this process's instructions
            pytest.skip(ELSEWHERE)
        options = self._options(rounds=1 if self.disabled else None)
        self._measure(options, lambda: measure_raw(code, options, self.name, self._turns))
        if self.result and self._simulate:
            self.result, self._simulate = without_counts(self.result, ELSEWHERE), False

    def _chosen(self, options: dict[str, Any]) -> dict[str, Any]:
        memory = self._memory and self.enabled and options.get("rounds") is None
        return self._defaults | {"memory": memory} | options

    def _options(self, **options: Any) -> Options:
        return make_options("bench", **self._chosen(options))

    def _claim(self) -> None:
        __tracebackhide__ = True
        if self._used:
            raise FixtureAlreadyUsed(
                "the benchmark fixture measures one target for each test: parametrize the test"
            )
        self._used = True

    def _measure_code(self, target: Benchable, options: Options) -> Measured:
        __tracebackhide__ = True
        if self.disabled:
            options = dataclasses.replace(options, rounds=1, warmup=0, batch=1, memory=False)
        return self._measure(options, lambda: measure_code([target], options, [self.name], self._turns)[0])

    def _measure(self, options: Options, measure: Callable[[], Measured]) -> Measured:
        __tracebackhide__ = True
        capture = Uncaptured(self._node, exact=options.rounds is not None and not options.warmup)
        with capture.measuring() if self.enabled else nullcontext():
            measured = _run(measure)
        measured = measured._replace(result=capture.noted_in(measured.result, options.ignore))
        if self._memory and measured.result.settings.rounds:
            measured = measured._replace(result=without_memory(measured.result, EXACT_COUNT))
        self.result = measured.result if self.enabled else None
        return measured

    def _test(self) -> BenchmarkTest:
        return BenchmarkTest(**{name: getattr(self, name) for name in BenchmarkTest.__struct_fields__})

    def _hand_in(self) -> None:
        test = self._test()
        if self.result:
            result = without_counts(self.result, AWAITED) if self._simulate else self.result
            self._keep(attach(replace(result, name=encodable(self.name)), test))
        for comparison in self._comparisons:
            self._keep(replace(comparison, results=[attach(result, test) for result in comparison.results]))


def fixture_class() -> type[Benchmark]:
    """It derives from those of the other plugins that are installed, since suites check for them."""
    modules = map(sys.modules.get, ("pytest_benchmark.fixture", "pytest_codspeed.plugin"))
    others = [getattr(module, "BenchmarkFixture", Benchmark) for module in modules]
    bases = tuple(dict.fromkeys([Benchmark, *others]))
    return type("Benchmark", bases, {}) if bases[1:] else Benchmark


def _in_module(wait: str, node: pytest.Item) -> Callable[[], object]:
    namespace = vars(node.module) if hasattr(node, "module") else {}
    return functools.partial(eval, parse(wait, "wait").code, namespace)


def _run(measure: Callable[[], T]) -> T:
    """With tracers paused, or coverage would be most of what is measured.

    They stop and start in this one frame, since coverage counts calls against returns.
    """
    __tracebackhide__ = True
    tracer, profiler = sys.gettrace(), sys.getprofile()
    try:
        if tracer:
            sys.settrace(None)
        if callable(profiler):  # cProfile's cannot be put back
            sys.setprofile(None)
        return measure()
    except BaseException as error:
        error.__traceback__ = from_user_frames(error.__traceback__)
        raise
    finally:
        if tracer:
            sys.settrace(tracer)
        if callable(profiler):
            sys.setprofile(profiler)


def _call_once(call: functools.partial[Any]) -> Any:
    __tracebackhide__ = True
    if not is_async(call.func):
        return call()
    workspace = Workspace()
    return workspace.conduct(lambda: workspace.run_coroutine(call), awaits=True)
