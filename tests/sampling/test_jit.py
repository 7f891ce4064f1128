"""Under CPython's JIT, moved code runs in the interpreter until it has been compiled again."""

import itertools
import sys
from types import SimpleNamespace

import pytest
from support.scripted import codes

import truecycles as tc


@pytest.mark.parametrize(("cycles", "hot"), [(3000, 4000), (300_000, 20)], ids=["own loop", "inner loop"])
def test_compiling_moved_code_is_in_no_figure(machine, monkeypatch, cycles, hot):
    since_move, moves = itertools.count(hot + 1), []

    def relocate(*_):
        nonlocal since_move
        since_move = itertools.count()
        moves.append(1)

    def target():
        age = next(since_move)
        machine.spend(cycles * (1 + (age < hot)) + 10**6 * (age == hot))

    monkeypatch.setattr(sys, "_jit", SimpleNamespace(is_enabled=lambda: True), raising=False)
    monkeypatch.setattr("truecycles.targets.python.LoopTarget.relocate", relocate)
    result = tc.bench(target, budget=0.2, ignore="mutated-input")
    assert len(moves) > 2
    assert (result.cycles.max, result.cycles.mean) == pytest.approx((cycles, cycles), rel=0.01)


@pytest.mark.parametrize("statement", ["pass", "1; 'two'", "..."])
def test_an_empty_statement_is_below_the_floor_however_its_loop_is_compiled(machine, monkeypatch, statement):
    read = machine.read

    def unlucky(call, *, probed, scheduled=True):
        def slower(items):
            machine.spend(50 * items.__length_hint__() * scheduled)
            return call.function(items)

        return read(call._replace(function=slower), probed=probed, scheduled=scheduled)

    monkeypatch.setattr(machine, "read", unlucky)
    result = tc.bench(statement, budget=0.005)
    assert (round(result.cycles.mean), codes(result)) == (50, ["below-floor"])


@pytest.mark.parametrize("period", [1000, 5000])
def test_a_rare_cost_counts_although_the_calls_that_compile_do_not(machine, monkeypatch, period):
    monkeypatch.setattr(sys, "_jit", SimpleNamespace(is_enabled=lambda: True), raising=False)
    calls = itertools.count(1)
    result = tc.bench(lambda: machine.spend(6000 + 6000 * period * (next(calls) % period == 0)), budget=0.5)
    assert result.cycles.mean == pytest.approx(12_000, rel=0.05)
