import gc
import itertools
import random
import statistics
import sys
import weakref
from functools import partial

import pytest
from support.scripted import TICK_HZ, ScriptedMeter, codes

import truecycles as tc
from truecycles.sampling import laps

exactly = partial(pytest.approx, rel=2e-4)


@pytest.mark.parametrize("cycles", [30, 3000, 3e5, 3e7, 3e10])
def test_cycles_time_and_ticks_are_per_call_without_the_loop(machine, cycles):
    result = tc.bench(partial(machine.spend, cycles), budget=0.01)
    assert result.cycles.median == exactly(cycles)
    assert result.cycles.low == result.cycles.high == exactly(cycles)
    assert result.seconds.median == exactly(cycles / 3e9)
    assert result.ticks.median == exactly(cycles / 3e9 * TICK_HZ)
    assert (result.cycle_source, result.hz, result.warnings) == ("estimated", exactly(3e9), [])
    assert result.reasons == {"cycles": "no PMU in this script"}


def test_cycles_hold_still_while_the_clock_moves(machine):
    machine.clock = lambda seconds: 2.5e9 if int(seconds * 200) % 2 else 3e9
    result = tc.bench(partial(machine.spend, 30_000), budget=0.05)
    assert (result.cycles.low, result.cycles.high) == (exactly(30_000), exactly(30_000))
    assert result.seconds.max / result.seconds.min == pytest.approx(1.2, abs=0.005)


def test_samples_beside_a_busy_sibling_are_left_out_but_stored(machine):
    machine.sibling = lambda seconds: 1.0 if int(seconds * 1000) % 5 == 0 else 1.3
    result = tc.bench(partial(machine.spend, 90_000), budget=0.1)
    assert result.cycles.median == pytest.approx(90_000, rel=2e-3)
    assert max(result.samples.cycles) == pytest.approx(117_000, rel=2e-3)
    assert 0.1 < sum(result.samples.kept) / len(result.samples) < 0.3
    assert result.shared_core is False


def test_a_core_that_is_shared_throughout_is_reported(machine):
    machine.sibling = lambda seconds: 1.8
    result = tc.bench(partial(machine.spend, 90_000), budget=0.01)
    assert (result.shared_core, result.warnings) == (True, [])
    assert "on a shared core" in repr(result)


def test_the_median_of_a_tight_cluster_with_outliers_is_true_and_so_is_the_mean(machine, seeded):
    noise, costs = random.Random(1), []

    def work():
        costs.append(1e5 * (1 + 0.01 * noise.random()) * (3 if noise.random() < 0.02 else 1))
        machine.spend(costs[-1])

    cycles = tc.bench(work).cycles
    assert cycles.median == pytest.approx(statistics.median(costs), abs=60)
    assert cycles.mean == pytest.approx(statistics.fmean(costs), rel=0.005)
    assert cycles.mean_low < cycles.mean < cycles.mean_high
    assert 0 < cycles.mean_error < 0.03 * cycles.mean
    assert cycles.max > 1.5e5  # one such call in a batch of four


def test_interrupts_in_a_long_batch_are_time_but_not_cycles(machine):
    machine.interrupt_share = 0.03
    result = tc.bench(partial(machine.spend, 6e6))
    assert result.cycles.median == exactly(6e6)
    assert result.seconds.median == exactly(2e-3 * 1.03)


@pytest.mark.parametrize("coarse", [False, True])
def test_sleep_is_time_but_not_cycles(machine, coarse):
    machine.coarse_cpu_clock = coarse
    result = tc.bench(lambda: (machine.spend(9000), machine.sleep(0.005)))
    assert result.seconds.median == exactly(0.005003)
    assert result.cycles.median <= 9010 if coarse else result.cycles.median == pytest.approx(9000, rel=0.01)
    assert codes(result) == ["off-cpu"]


def test_a_coarse_cpu_clock_does_not_shrink_busy_code(machine):
    machine.coarse_cpu_clock = True
    assert tc.bench(partial(machine.spend, 90_000)).cycles.median == exactly(90_000)


def test_preemption_is_time_but_not_cycles(machine):
    result = tc.bench(lambda: (machine.spend(3e7), machine.lose(0.02)))
    assert (result.cycles.median, result.seconds.median) == (exactly(3e7), exactly(0.03))
    assert codes(result) == ["preempted"]


def test_per_divides_every_figure(machine):
    result = tc.bench(partial(machine.spend, 30_000), per=100, budget=0.01)
    assert (result.cycles.median, result.seconds.median) == (exactly(300), exactly(1e-7))


def test_the_budget_is_kept_and_every_call_is_reported(machine):
    counter = itertools.count()
    result = tc.bench(lambda: machine.spend(30_000) or next(counter), budget=0.1)
    assert machine.now() == pytest.approx(0.1, abs=0.003)  # half of a trial
    assert result.calls == next(counter)


def test_a_slow_target_gets_few_calls(machine):
    result = tc.bench(partial(machine.spend, 3e10))
    assert (result.calls, len(result.samples)) == (3, 2)


@pytest.mark.parametrize(("slow_calls", "cycles"), [(1, 6e9), (3, 2e8), (40, 5e6), (400, 5e5)])
def test_a_jit_is_waited_out(machine, slow_calls, cycles):
    calls = itertools.count()
    result = tc.bench(lambda: machine.spend(cycles if next(calls) < slow_calls else 30_000))
    assert result.cycles.max == exactly(30_000)
    assert len(result.samples) > 500


def test_exact_count_mode_makes_no_other_call(machine):
    costs = iter([9e6] * 6 + [3000] * 15)
    result = tc.bench(lambda: machine.spend(next(costs)), rounds=5, batch=3, warmup=2)
    assert (result.calls, len(result.samples), next(costs, None)) == (21, 5, None)
    assert result.cycles.max == pytest.approx(3000, rel=1e-3)


def test_a_tiny_budget_still_batches_a_tiny_target(machine):
    assert tc.bench(partial(machine.spend, 30), budget=1e-6).samples.batch > 1000


def test_a_tiny_target_in_single_cold_calls_is_below_the_floor(machine):
    assert codes(tc.bench(partial(machine.spend, 900), rounds=5)) == ["below-floor"]


def test_one_sample_is_flagged(machine):
    assert codes(tc.bench(partial(machine.spend, 3000), rounds=1)) == ["few-samples"]


def test_samples_stay_bounded_and_span_a_long_run(machine, monkeypatch):
    monkeypatch.setattr(laps, "MAX_KEPT_TURNS", 128)
    samples = tc.bench(partial(machine.spend, 6e5), budget=1).samples
    assert 64 <= len(samples) <= 128
    assert samples.start[-1] > 0.88


def test_counted_cycles_and_events(machine):
    machine.meter = ScriptedMeter(["cycles", "instructions"], {"branches": "not on this PMU"})
    machine.interrupt_share = 0.5
    result = tc.bench(partial(machine.spend, 6e5), events=["instructions", "branches"], budget=0.02)
    assert (result.cycle_source, result.cycles.median, result.ipc) == ("counted", exactly(6e5), exactly(2))
    assert (result.events["branches"], result.reasons) == (None, {"branches": "not on this PMU"})


def test_estimation_can_be_forced(machine):
    machine.meter = ScriptedMeter(["cycles"])
    assert tc.bench(partial(machine.spend, 3e4), cycles="estimated", budget=0.01).cycle_source == "estimated"


def test_a_counter_that_never_runs_is_none_with_a_reason(machine):
    machine.meter = ScriptedMeter(["cycles", "instructions"])
    machine.meter.hides = lambda name, cycles: True
    result = tc.bench(partial(machine.spend, 3e4), events=["instructions"], budget=0.01)
    assert (result.cycle_source, result.cycles.median) == ("estimated", exactly(3e4))
    assert result.events == {"instructions": None}
    assert "never got a counter" in result.reasons["instructions"]


def test_multiplexed_samples_are_skipped_or_flagged(machine):
    machine.meter, turns = ScriptedMeter(["cycles"]), itertools.count()
    machine.meter.hides, machine.meter.scaled = lambda name, cycles: next(turns) % 3 == 0, True
    result = tc.bench(partial(machine.spend, 3e4), budget=0.01)
    assert (min(result.samples.kept_cycles), codes(result)) == (exactly(3e4), ["multiplexed"])


def test_a_doubtful_probe_marks_the_result(machine):
    machine.probe = type(machine.probe)(1000, 0, 3, "the chains disagree")
    result = tc.bench(partial(machine.spend, 3e4), budget=0.01)
    assert codes(result) == ["untrusted-estimate"]
    assert "not trustworthy" in repr(result)


@pytest.mark.parametrize("enabled", [True, False])
@pytest.mark.parametrize("wanted", [True, False])
def test_the_gc_policy_is_applied_recorded_and_undone(machine, enabled, wanted):
    seen = set()
    (gc.enable if enabled else gc.disable)()
    try:
        result = tc.bench(lambda: machine.spend(3e4) or seen.add(gc.isenabled()), gc=wanted, budget=0.002)
        assert (seen, result.settings.gc, gc.isenabled()) == ({wanted}, wanted, enabled)
    finally:
        gc.enable()


@pytest.mark.skipif("free-threading" in sys.version, reason="this collector waits until memory has grown")
def test_cyclic_garbage_is_collected_between_batches(machine):
    class Node:
        pass

    alive, most = weakref.WeakSet(), 0

    def litter():
        nonlocal most
        machine.spend(3000)
        node = Node()
        node.me = node
        alive.add(node)
        most = max(most, len(alive))

    assert tc.bench(litter, budget=0.1).calls > 50_000 > 5 * most


@pytest.mark.parametrize("error", [KeyboardInterrupt, KeyError])
def test_an_error_reaches_the_caller_and_leaves_the_gc_on(machine, error):
    calls = itertools.count()

    def fail_later():
        machine.spend(3e4)
        if next(calls) == 500:
            raise error

    with pytest.raises(error):
        tc.bench(fail_later)
    assert gc.isenabled()


def test_the_shared_random_generator_is_left_alone(machine):
    state = random.getstate()
    tc.compare(partial(machine.spend, 3e4), partial(machine.spend, 3e4), budget=0.005)
    assert random.getstate() == state


@pytest.mark.parametrize(
    "option",
    [
        {"budget": 0},
        {"budget": float("nan")},
        {"budget": float("inf")},
        {"budget": "1"},
        {"per": -1},
        {"rounds": 0},
        {"rounds": 1.5},
        {"batch": 0},
        {"warmup": 2},
        {"cycles": "guessed"},
        {"processes": 0},
        {"setup": 5},
        {"fresh": [1]},
        {"events": 3},
        {"globals": []},
        {"ignore": ["mutated"]},
        {"colour": "red"},
    ],
    ids=str,
)
def test_nonsense_options_are_refused_by_name(option):
    with pytest.raises((ValueError, TypeError), match=next(iter(option))):
        tc.bench(pytest.fail, **option)


def test_a_value_is_not_a_target():
    with pytest.raises(TypeError, match="without calling it"):
        tc.bench(sorted([]))


def test_the_real_instrument_gives_a_whole_result():
    result = tc.bench("sum(x)", "x = [1] * 1000", budget=0.02)
    assert 0 < result.cycles.min <= result.cycles.median <= result.cycles.max
    assert result.cycles.low <= result.cycles.median <= result.cycles.high
    assert result.cycle_source == ("estimated" if "cycles" in result.reasons else "counted")
    assert result.machine.processor == tc.identify().to_dict()
