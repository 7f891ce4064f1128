"""A first call that did the work, and one that was only cold."""

import asyncio
import functools
import itertools
import re
import sys
import types

import pytest
from support.scripted import codes

import truecycles as tc
from truecycles.validity import first_call

HZ = 3e9


def costing(machine, first, later, once=lambda: None):
    """A target whose calls take these seconds."""
    calls = itertools.count()

    def target():
        if not next(calls):
            once()
            machine.spend(HZ * (first - later))
        machine.spend(HZ * later)

    return target


@pytest.mark.parametrize("options", [{"budget": 0.01}, {"rounds": 5}, {"rounds": 2, "batch": 20, "per": 99}])
@pytest.mark.parametrize(
    ("first", "later", "expected"),
    [
        (0.3, 1e-6, True),
        (0.021, 1e-6, True),
        (0.5, 0.02, True),
        (0.5, 0.1, False),
        (3e-4, 1e-6, False),
        (3e-3, 2e-4, False),
    ],
)
def test_a_first_call_that_dwarfs_the_others_is_flagged(machine, options, first, later, expected):
    assert ("first-call" in codes(tc.bench(costing(machine, first, later), **options))) == expected


def test_the_warning_gives_both_figures(machine):
    (warning,) = tc.bench(costing(machine, 0.3, 2e-5), budget=0.01).warnings
    assert re.match(r"Its first call took 300 ms and later ones 20\S* µs, so the result", warning.message)


def test_ignore_silences_it(machine):
    assert codes(tc.bench(costing(machine, 0.3, 2e-5), budget=0.01, ignore="first-call")) == []


def test_a_preempted_first_call_is_not_flagged(machine):
    assert codes(tc.bench(costing(machine, 2e-5, 2e-5, lambda: machine.lose(0.3)), budget=0.01)) == []


def test_a_single_batch_has_nothing_to_be_compared_with(machine):
    assert "first-call" not in codes(tc.bench(costing(machine, 0.3, 1e-6), rounds=1))


def test_a_cost_that_comes_back_is_not_left_out(machine):
    calls = itertools.count()
    result = tc.bench(lambda: machine.spend(3e4 if next(calls) % 2000 else 3e7), budget=0.25)
    assert "first-call" not in codes(result)


def test_a_cache_is_flagged_however_little_it_saves(machine):
    work = functools.cache(lambda: machine.spend(3e5))
    assert codes(tc.bench(lambda: machine.spend(3e3) or work(), budget=0.01)) == ["first-call"]


def test_a_cache_that_is_cleared_on_purpose_is_not_flagged(machine):
    work = functools.cache(lambda: machine.spend(3e7))
    assert codes(tc.bench(lambda: work.cache_clear() or work(), budget=0.1)) == []


@pytest.mark.parametrize(("first", "expected"), [(0.01, False), (0.03, True)])
@pytest.mark.parametrize("loads", ["module", "pattern"])
def test_a_library_may_load_its_parts(machine, monkeypatch, loads, first, expected):
    re.purge()
    once = {
        "module": functools.partial(monkeypatch.setitem, sys.modules, "a_part", types.ModuleType("a_part")),
        "pattern": functools.partial(re.compile, "a new pattern"),
    }[loads]
    assert ("first-call" in codes(tc.bench(costing(machine, first, 2e-5, once), budget=0.01))) == expected


def test_the_targets_own_import_is_flagged(machine, tmp_path, monkeypatch):
    (tmp_path / "heavy.py").write_text("import sys\nsys.spend(9e7)")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "spend", machine.spend, raising=False)
    try:
        result = tc.bench("spend(3e4); import heavy", globals={"spend": machine.spend}, budget=0.01)
    finally:
        del sys.modules["heavy"]
    assert codes(result) == ["first-call"]


@pytest.mark.parametrize(
    ("used", "expected"),
    [
        ({"cpu": 0.03}, True),
        ({}, True),
        ({"disk_reads": 9}, False),
        ({"cpu": 0.03, "faults": 5000}, False),
        ({"cpu": 0.03, "faults": 9, "in_kernel": 0.029}, False),
    ],
    ids=["working", "sleeping", "cold disk", "page faults", "huge pages"],
)
def test_time_that_the_machine_took_is_not_the_targets(machine, monkeypatch, used, expected):
    before = first_call._Meters(*[0] * len(first_call._Meters._fields))
    readings = iter([before, before._replace(wall=0.031, **used)])
    monkeypatch.setattr(first_call._Meters, "read", lambda _: next(readings))
    assert ("first-call" in codes(tc.bench(costing(machine, 0.03, 2e-5), budget=0.01))) == expected


@pytest.mark.parametrize("code", ["bench(nothing)", "bench('await nothing()')", "bench(int, wait=nothing)"])
def test_the_event_loop_has_started_before_the_first_call(machine, monkeypatch, code):
    async def nothing():
        machine.spend(3000)

    def slow_start(make=asyncio.new_event_loop):
        machine.spend(0.3 * HZ)
        return make()

    monkeypatch.setattr(asyncio, "new_event_loop", slow_start)
    bench = functools.partial(tc.bench, budget=0.01, globals={"nothing": nothing})
    result = eval(code, {"bench": bench, "nothing": nothing})
    assert result.first_call < 1e-4
    assert "first-call" not in codes(result)
