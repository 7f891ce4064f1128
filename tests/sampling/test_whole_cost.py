"""Means and verdicts are about every call, and about nothing that a rival or another process did."""

import gc
import itertools
import random
import sys
from functools import partial
from types import SimpleNamespace

import pytest
from support.scripted import codes

import truecycles as tc
from truecycles.trials.local import Sampled
from truecycles.trials.sides import shuffler

pytestmark = pytest.mark.usefixtures("seeded")


def rarely(machine, usual, period, extra):
    """Costs `usual` cycles, and `extra` more in one call of each `period`."""
    calls = itertools.count(1)
    return lambda: machine.spend(usual + extra * (next(calls) % period == 0))


def change_of(*targets, **options):
    return tc.compare(*targets, **options).changes[0]


@pytest.mark.parametrize("usual", [2e4, 2e5, 8e5])
@pytest.mark.parametrize("period", [2, 3, 30, 300])
def test_a_rare_cost_that_adds_a_tenth_is_slower(machine, usual, period):
    change = change_of(partial(machine.spend, usual), rarely(machine, usual, period, usual * period / 10))
    assert (change.verdict, change.ratio) == ("slower", pytest.approx(1.1, abs=0.025))
    assert change.low - 1e-6 <= 1.1 <= change.high + 1e-6


@pytest.mark.parametrize("period", [2, 4, 200, 1000])
def test_a_quicker_typical_call_does_not_hide_a_slower_whole(machine, period):
    comparison = tc.compare(partial(machine.spend, 2e5), rarely(machine, 1.6e5, period, 3e5 * period))
    (change,) = comparison.changes
    assert (change.verdict, change.ratio) == ("slower", pytest.approx(2.3, rel=0.06))
    assert comparison.results[1].cycles.mean == pytest.approx(4.6e5, rel=0.06)
    if period > 4:
        assert change.typical_ratio == pytest.approx(0.8, rel=1e-3)


def test_a_rare_wait_is_cost_but_not_cycles(machine):
    calls = itertools.count(1)
    result = tc.bench(lambda: machine.spend(3e5) if next(calls) % 20 else machine.sleep(0.0021), budget=1)
    assert (result.seconds.mean, result.cycles.mean) == pytest.approx((2e-4, 2.85e5), rel=0.02)


@pytest.mark.parametrize("waits", [False, True])
def test_time_lost_to_other_processes_is_not_cost(machine, waits):
    noise = random.Random(1)

    def work(lost):
        machine.spend(1.5e5)
        machine.sleep(1e-4) if waits else None
        machine.lose(lost * (noise.random() < 0.05))

    comparison = tc.compare(partial(work, 0), partial(work, 0.004), budget=0.2)
    assert (comparison.changes[0].verdict, comparison.changes[0].ratio) == (
        "same",
        pytest.approx(1, abs=1e-3),
    )
    assert comparison.results[1].seconds.mean == pytest.approx(5e-5 + 1e-4 * waits, rel=1e-3)


@pytest.mark.parametrize("call", range(9000, 9400, 57))
def test_the_mean_has_a_single_slow_call_wherever_it_falls(machine, call):
    calls = itertools.count()
    result = tc.bench(lambda: machine.spend(3e4 + 1.5e8 * (next(calls) == call)))
    assert result.cycles.median == pytest.approx(3e4, rel=1e-3)
    assert 1.5e8 / result.calls <= result.cycles.mean - 3e4 <= 1.2 * 1.5e8 / result.calls
    assert codes(result) == ["uneven"]


def test_the_mean_keeps_the_calls_of_samples_that_were_thinned_out(machine, monkeypatch):
    monkeypatch.setattr("truecycles.sampling.laps.MAX_KEPT_TURNS", 32)
    result = tc.bench(rarely(machine, 1e5, 100, 1e7), budget=1)
    assert (len(result.samples) <= 32, result.cycles.mean) == (True, pytest.approx(2e5, rel=0.01))


def test_a_cost_too_rare_to_size_gives_no_verdict(machine):
    comparison = tc.compare(partial(machine.spend, 3e5), rarely(machine, 1.5e5, 1500, 6e8), budget=0.8)
    assert (comparison.changes[0].verdict, codes(comparison)) == ("inconclusive", ["uneven"])


def test_a_costly_first_call_that_may_come_again_is_waited_for(machine):
    calls = itertools.count()
    change = change_of(
        partial(machine.spend, 3e5), lambda: machine.spend(1e5 + 3e8 * (next(calls) % 3000 == 0))
    )
    assert change.low <= 2 / 3 <= change.high
    assert (change.typical_ratio, change.ratio) == pytest.approx((1 / 3, 2 / 3), rel=0.15)


def test_a_clear_answer_takes_half_a_second_and_a_noisy_one_longer_unless_there_is_a_budget(machine):
    noise = random.Random(1)

    def seconds(spread, **options):
        started = machine.now()
        work = lambda: machine.spend(3e5 * noise.lognormvariate(0, spread))  # noqa: E731
        return change_of(work, work, **options).verdict, round(machine.now() - started, 1)

    assert seconds(0) == ("same", 0.5)
    assert seconds(0.8, budget=0.5) == ("inconclusive", pytest.approx(0.55, abs=0.051))
    assert seconds(0.8) == ("inconclusive", pytest.approx(3.1, abs=0.15))
    verdict, taken = seconds(0.12)
    assert (verdict, taken > 0.5) == ("same", True)


class Cache:
    """Holds one user's data. After the other has run, the first calls are `penalty` times as slow."""

    def __init__(self, machine, refill_calls, penalty):
        self._machine, self._refill_calls, self._penalty = machine, refill_calls, penalty
        self._user, self._calls = None, 0

    def use(self, user, cycles):
        self._user, self._calls = user, self._calls + 1 if user == self._user else 0
        self._machine.spend(
            cycles * (self._penalty if user == "lookups" and self._calls < self._refill_calls else 1)
        )


@pytest.mark.parametrize("refill_calls", [1, 3, 10, 20])
def test_plain_loops_stand_in_where_a_rival_empties_the_cache(machine, refill_calls):
    cache = Cache(machine, refill_calls, 5)
    comparison = tc.compare(partial(cache.use, "lookups", 3e5), partial(cache.use, "scan", 9e5))
    assert (comparison.changes[0].verdict, comparison.changes[0].ratio) == (
        "slower",
        pytest.approx(3, rel=0.03),
    )
    assert comparison.results[0].seconds.mean == pytest.approx(1e-4, rel=0.03)


def test_a_sweep_gives_each_size_its_cost_in_a_plain_loop(machine):
    """A pointer chase that fits the cache is far slower while it refills it after another size."""
    cache = Cache(machine, 30, 27)
    sweep = tc.sweep(lambda n: cache.use("lookups" if n == 2 else "scan", 6000 * n), int, [1, 2, 50])
    assert [result.cycles.mean for result in sweep.results] == pytest.approx([6e3, 12e3, 3e5], rel=0.02)


@pytest.mark.parametrize("seed", range(10))
def test_a_refill_in_every_thousandth_call_has_its_size(machine, seed):
    """Nearly all of the candidate's time goes into a cost that takes ten turns."""
    shuffler.seed(seed)
    change = change_of(partial(machine.spend, 1500), rarely(machine, 200, 1000, 1e7), budget=0.5)
    assert change.low <= 6.8 <= change.high
    assert change.ratio == pytest.approx(6.8, rel=0.06)


@pytest.mark.parametrize("factor", [0.1, 0.7, 1.5])
def test_a_lasting_effect_of_the_rival_gives_no_verdict(machine, factor):
    state = {"factor": 1}

    def rival():
        state["factor"] = factor
        machine.spend(2e5)

    comparison = tc.compare(lambda: machine.spend(3e5 * state["factor"]), rival, ignore="mutated-input")
    assert (comparison.changes[0].verdict, codes(comparison)) == ("inconclusive", ["interference"])


def test_a_sibling_that_arrives_with_the_rival_is_not_interference(machine):
    machine.sibling = lambda seconds: 1.0 if seconds < 0.025 else 1.6
    assert codes(tc.compare(partial(machine.spend, 3e5), partial(machine.spend, 3e5))) == []


@pytest.mark.parametrize("lifetime", [0.02, 0.1])
def test_a_cache_that_expires_by_the_clock_does_not_pay_for_the_rivals_time(machine, monkeypatch, lifetime):
    monkeypatch.setattr("truecycles.validity.samples._drift", lambda *_: None)
    expiry = 0

    def cached():
        nonlocal expiry
        if machine.now() > expiry:
            machine.spend(3e9 * lifetime / 2)
            expiry = machine.now() + lifetime
        machine.spend(6e4)

    assert change_of(partial(machine.spend, 6e4), cached).ratio == pytest.approx(1.5, rel=0.03)
    assert tc.bench(cached, budget=1.5).cycles.mean == pytest.approx(9e4, rel=0.03)


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="this collector is incremental")
def test_full_collections_fall_on_the_target_that_made_the_garbage(machine, monkeypatch):
    """Both keep objects alive for a while, and so bring full collections on; one's are dear to free."""
    garbage, kept, full = [0], [], [0]

    def work(litters):
        kept[:] = [[] for _ in range(1500)]
        garbage[0] += litters
        machine.spend(3e6)
        if next(calls) % 10 == 9:
            machine.spend(3e6 * garbage[0])
            garbage[0] = 0
            full[0] += 1

    calls = itertools.count()
    monkeypatch.setattr("truecycles.trials.local.collections", lambda: [0, 0, full[0]])
    monkeypatch.setattr("truecycles.sampling.track.set_collector", lambda _: None)
    change = change_of(partial(work, 0), partial(work, 1))
    assert (change.verdict, change.ratio) == ("slower", pytest.approx(2, rel=0.03))
    assert change.low < 2 < change.high


def test_the_collector_runs_only_inside_the_calls_that_pay_for_it(machine):
    inside, places = [False], []

    def litter():
        inside[0] = True
        machine.spend(3e4)
        for _ in range(20):
            (node := []).append(node)
        inside[0] = False

    def note(phase, _):
        places.append(inside[0]) if phase == "start" and machine.now() < 0.09 and machine.now() else None

    gc.callbacks.append(note)
    try:
        tc.bench(litter, budget=0.1)
    finally:
        gc.callbacks.remove(note)
    assert sum(places) >= 0.9 * len(places)


def test_all_cycles_add_other_threads(machine):
    alone, helped = (tc.bench(lambda s=s: (machine.spend(3e5), machine.delegate(s))) for s in (0, 2e-4))
    assert alone.all_cycles == alone.cycles
    assert (helped.cycles.mean, helped.all_cycles.mean, helped.all_cycles.median) == pytest.approx(
        (3e5, 9e5, 9e5), rel=1e-3
    )


def test_exact_count_mode_frees_values_inside_its_batches(machine):
    class Value:
        def __del__(self):
            machine.spend(3e5)

    def drops():
        machine.spend(3e5)
        Value()

    def returns():
        machine.spend(3e5)
        return Value()

    assert change_of(drops, returns, rounds=200).verdict == "same"


@pytest.mark.parametrize(("pages", "expected"), [(600, ["interference"]), (1500, []), (20, [])])
def test_a_later_rival_that_malloc_spares_its_page_faults_gives_no_verdict(
    machine, monkeypatch, pages, expected
):
    """The first frees a block of 1,500 pages. One of the same size would have raised the threshold itself."""
    heap = {"threshold": 2**17, "trimmed": False}

    def threshold():
        heap["trimmed"] = True
        return heap["threshold"]

    def large():
        heap["threshold"] = 1500 * 4096
        machine.spend(1e6)

    def later():
        machine.spend(3e5)
        machine.fault(pages * heap["trimmed"])
        heap["trimmed"] = False

    monkeypatch.setattr("truecycles._core.mmap_threshold", threshold)
    assert codes(tc.compare(large, later, ignore=["mutated-input", "first-call"])) == expected


def test_moved_code_is_sampled_only_once_it_is_specialised(machine, monkeypatch):
    since_move = itertools.count(100)

    def relocate(*_):
        nonlocal since_move
        since_move = itertools.count()

    monkeypatch.setattr("truecycles.targets.python.LoopTarget.relocate", relocate)
    result = tc.bench(lambda: machine.spend(1e5 * (1 + (next(since_move) < 8))), ignore="mutated-input")
    assert next(since_move) < result.calls / 2
    assert (result.cycles.max, result.cycles.mean) == pytest.approx((1e5, 1e5), rel=0.01)


def test_a_larger_budget_tries_more_layouts(machine, monkeypatch):
    moves = []
    monkeypatch.setattr("truecycles.targets.python.LoopTarget.relocate", lambda *_: moves.append(1))
    counts = []
    for budget in 0.5, 2:
        tc.bench(lambda: machine.spend(1e5), budget=budget, ignore="mutated-input")
        counts.append(len(moves) - sum(counts))
    assert counts[1] > 3 * counts[0] > 30


def test_time_that_an_empty_loop_loses_to_other_processes_is_not_taken_off(machine, monkeypatch):
    read = machine.read

    def preempted(call, *, probed, scheduled=True):
        if not scheduled and call.arguments[-1].__length_hint__() > 1000:
            call = call._replace(function=lambda _: machine.lose(0.004))
        return read(call, probed=probed, scheduled=scheduled)

    monkeypatch.setattr(machine, "read", preempted)
    comparison = tc.compare(partial(machine.spend, 3000), partial(machine.spend, 3000), budget=0.4)
    assert [result.seconds.mean for result in comparison.results] == pytest.approx([1e-6] * 2, rel=0.01)


def test_rivals_with_unequal_samples_have_no_idle_rounds_in_common():
    sampled, tracks = Sampled(None), [SimpleNamespace(samples=[None] * count) for count in (5, 2)]
    assert sampled.with_idle(tracks, [True] * 5).idle == ()
