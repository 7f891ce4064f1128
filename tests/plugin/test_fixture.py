"""The `benchmark` fixture, as a suite written for pytest-benchmark uses it."""

import argparse
import asyncio
import sys
from types import SimpleNamespace

import pytest
from support.scripted import codes

import truecycles as tc
from truecycles.pytest_plugin.fixture import Benchmark


@pytest.fixture
def make(machine):
    def make(*, disable=False, **settings):
        node = SimpleNamespace(
            name="test_it",
            module=sys.modules[__name__],
            nodeid="test_a.py::test_it",
            get_closest_marker=lambda name: SimpleNamespace(kwargs=settings),
            addfinalizer=lambda finalizer: None,
        )
        flags = argparse.Namespace(disable=disable, enable=False, disable_gc=False, max_time=0.01)
        return Benchmark(node, flags, "", print, None)

    return make


def test_it_measures_the_call_and_returns_its_value(make, machine):
    def work(cycles, *, function):
        machine.spend(cycles)
        return function

    benchmark = make()
    assert benchmark(work, 3000, function="value") == "value"
    assert benchmark.result.cycles.median == pytest.approx(3000, rel=1e-3)
    assert benchmark.stats.stats.median == benchmark.stats["median"] == pytest.approx(1e-6, rel=1e-3)


def test_disabled_it_calls_once(make):
    calls = []
    benchmark = make(disable=True)
    assert benchmark(lambda: calls.append(1) or 7) == 7
    assert (calls, benchmark.stats, benchmark.enabled) == ([1], None, False)


@pytest.mark.parametrize("disable", [False, True])
@pytest.mark.parametrize("inside_a_loop", [False, True])
def test_a_coroutine_function_is_awaited(make, machine, disable, inside_a_loop):
    async def work(value):
        machine.spend(30_000)
        return value

    async def from_a_coroutine():
        return benchmark(work, 5)

    benchmark = make(disable=disable)
    assert (asyncio.run(from_a_coroutine()) if inside_a_loop else benchmark(work, 5)) == 5


def test_pedantic_makes_exactly_the_calls_asked_for(make):
    calls = []
    last = make().pedantic(
        lambda a, b: calls.append(a + b) or len(calls),
        (1,),
        {"b": 2},
        rounds=5,
        warmup_rounds=2,
        iterations=3,
    )
    assert (calls, last) == ([3] * 21, 21)


@pytest.mark.parametrize(("disable", "rounds"), [(False, 4), (True, 1)])
def test_pedantic_runs_setup_and_teardown_around_each_round_untimed(make, machine, disable, rounds):
    log = []

    def setup():
        machine.spend(1e6)
        log.append("setup")
        return (len(log),), {"key": 0}

    def work(number, key):
        machine.spend(3000)
        log.append(number)

    def teardown(number, key):
        machine.spend(1e6)
        log.append(-number)

    benchmark = make(disable=disable)
    benchmark.pedantic(work, setup=setup, teardown=teardown, rounds=3, warmup_rounds=1)
    assert log == [entry for n in range(1, 3 * rounds, 3) for entry in ("setup", n, -n)]
    if not disable:
        assert benchmark.result.cycles.median == pytest.approx(3000, rel=1e-3)
        assert codes(benchmark.result) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rounds": 0}, "rounds"),
        ({"setup": list, "iterations": 2}, "iterations must be 1"),
        ({"setup": lambda: ((1,), {}), "args": (2,)}, "cannot be given too"),
    ],
)
def test_pedantic_refuses_what_cannot_work(make, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make().pedantic(print, **options)


def test_a_mutated_input_is_flagged_and_bench_takes_fresh(make, machine):
    def sort(values):
        machine.spend(30_000)
        values.sort()

    benchmark = make()
    benchmark(sort, [3, 1, 2])
    assert codes(benchmark.result) == ["mutated-input"]
    assert codes(make().bench(sort, fresh=[3, 1, 2].copy)) == []


def test_compare_gives_a_verdict_even_when_disabled(make, machine):
    comparison = make(disable=True).compare(lambda: machine.spend(30_000), lambda: machine.spend(15_000))
    assert comparison.changes[0].verdict == "faster"


def test_a_second_target_is_refused(make):
    benchmark = make(disable=True)
    benchmark(list)
    with pytest.raises(tc.InputError, match="one target"):
        benchmark(list)


@pytest.mark.parametrize(("given", "expected"), [("5%", 0.05), ("1.5 %", 0.015), (0.1, 0.1), (None, None)])
def test_a_threshold_is_a_percentage_or_a_fraction(make, given, expected):
    assert make(threshold=given).threshold == expected


@pytest.mark.parametrize("settings", [{"threshold": 5}, {"threshold": "much"}, {"treshold": "5%"}])
def test_a_doubtful_setting_is_refused(make, settings):
    with pytest.raises((tc.InputError, TypeError), match=r"threshold|percentage|treshold"):
        make(**settings)


def test_a_tracer_sees_one_call_and_is_put_back(make, machine):
    def work():
        machine.spend(30_000)

    def tracer(frame, event, argument):
        seen.extend([event] * (frame.f_code.co_name == "work"))

    seen, before = [], sys.gettrace()
    sys.settrace(tracer)
    try:
        make()(work)
        after = sys.gettrace()
    finally:
        sys.settrace(before)
    assert (seen, after) == (["call"], tracer)


def test_the_marker_can_ignore_a_warning(make, machine):
    benchmark = make(ignore=["mutated-input"])
    benchmark(lambda values: (machine.spend(30_000), values.sort()), [3, 1, 2])
    assert codes(benchmark.result) == []


QUEUED = []


@pytest.mark.parametrize("wait", [lambda: QUEUED.pop()(), "QUEUED.pop()()"])
@pytest.mark.parametrize("setup", [None, list])
def test_the_marker_can_wait_for_queued_work(make, machine, wait, setup):
    benchmark = make(wait=wait)
    benchmark.pedantic(lambda: QUEUED.append(lambda: machine.spend(3e5)), setup=setup, rounds=3)
    assert benchmark.result.seconds.mean == pytest.approx(1e-4, rel=1e-3)
