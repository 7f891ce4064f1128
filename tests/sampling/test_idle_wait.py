"""With no budget, a lone run waits for an idle core."""

import itertools
import os

import pytest

import truecycles as tc
from truecycles.report.content.conditions import conditions_text
from truecycles.sampling.instrument import open_instrument
from truecycles.stats.intervals import process_interval
from truecycles.stats.pooling import pool_results

pytestmark = pytest.mark.usefixtures("seeded")

CYCLES = 900_000


def timed(machine, cycles=CYCLES, **options):
    began = machine.now()
    return tc.bench(lambda: machine.spend(cycles), **options), machine.now() - began


def test_an_idle_core_takes_no_longer(machine):
    result, seconds = timed(machine)
    assert (result.shared_core, machine.moves) == (False, 0)
    assert seconds == pytest.approx(0.25, abs=0.02)


def test_the_mean_and_the_median_come_from_the_idle_stretch(machine):
    machine.sibling = lambda seconds: 1.7 if seconds < 1 else 1
    result, seconds = timed(machine)
    assert result.shared_core is False
    assert result.cycles.median == pytest.approx(CYCLES, rel=0.002)
    assert result.cycles.mean == pytest.approx(CYCLES, rel=0.035)
    assert 1.1 < seconds < 1.35


def test_another_cpu_is_tried_until_one_is_idle(machine):
    machine.sibling = lambda _: 1 if machine.moves == 3 else 1.7
    result, seconds = timed(machine)
    assert (result.shared_core, machine.moves) == (False, 3)
    assert seconds < 0.7


def test_a_rare_cost_stays_in_the_mean(machine):
    machine.sibling, calls = (lambda seconds: 1.7 if seconds < 0.6 else 1), itertools.count()
    result = tc.bench(lambda: machine.spend(CYCLES * (1 if next(calls) % 29 else 30)))
    assert result.cycles.mean == pytest.approx(2 * CYCLES, rel=0.1)


def test_a_suite_stops_waiting_until_it_meets_an_idle_core_again(machine):
    machine.sibling = lambda _: 1.7
    runs = [timed(machine) for _ in range(4)]
    assert [round(seconds) for _, seconds in runs] == [2, 2, 2, 0]
    assert all(result.shared_core for result, _ in runs)
    machine.sibling = lambda _: 1
    timed(machine)
    machine.sibling = lambda _: 1.7
    assert round(timed(machine)[1]) == 2


@pytest.mark.parametrize(
    "options", [{"budget": 0.25}, {"rounds": 20}, {"cycles": 600_000_000}], ids=["budget", "rounds", "slow"]
)
def test_these_never_wait(machine, options):
    machine.sibling = lambda _: 1.7
    assert timed(machine, **options)[0].shared_core
    assert machine.moves == 0


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs affinity")
def test_trying_other_cpus_leaves_the_affinity_as_it_was():
    allowed = os.sched_getaffinity(0)
    with open_instrument() as instrument:
        for _ in range(3):
            instrument.try_another_cpu()
            assert os.sched_getaffinity(0) == allowed


def test_an_interval_over_processes_reaches_a_second_cluster():
    _, low, high = process_interval(100, [100] * 5 + [170])
    assert (low < 100, high) == (True, 170)


def test_a_table_says_what_its_intervals_cover(machine):
    runs = [timed(machine)[0] for _ in range(3)]
    assert "intervals allow for other runs" in conditions_text(runs)[0]
    assert "intervals cover 3 processes" in conditions_text([pool_results(runs)])[0]
