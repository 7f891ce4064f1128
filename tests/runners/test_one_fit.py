"""Tables, verdicts and exports show one set of figures."""

import itertools
import random
from functools import partial

import pytest

import truecycles as tc
from truecycles.report.export.harnesses import pytest_stats
from truecycles.report.terminal import record_text

pytestmark = pytest.mark.usefixtures("seeded")


def noisy(machine, cycles, rare=0):
    noise, calls = random.Random(cycles), itertools.count(1)
    return lambda: machine.spend(cycles * noise.lognormvariate(0, 0.1) + rare * (next(calls) % 50 == 0))


def assert_one_fit(comparison):
    baseline, *candidates = comparison.results
    for change, candidate in zip(comparison.changes, candidates, strict=True):
        for unit in "seconds", "cycles":
            before, after = getattr(baseline, unit), getattr(candidate, unit)
            assert after.mean / before.mean == pytest.approx(change.ratio, rel=1e-9)
            assert after.min <= after.mean <= after.max
            assert after.mean_low <= after.mean <= after.mean_high


def test_the_quotient_of_the_means_is_the_ratio(machine):
    machine.clock = lambda seconds: 3e9 + 4e8 * (int(seconds * 700) % 2)
    assert_one_fit(
        tc.compare(noisy(machine, 1e5), noisy(machine, 1.1e5), noisy(machine, 3e5, 1e6), budget=0.2)
    )


def test_so_it_is_between_processes():
    assert_one_fit(tc.compare("sum(x)", "sum(x * 3)", setup="x = [1] * 900", budget=0.05, processes=2))


def test_so_it_is_for_every_pair_of_a_race(machine):
    noise = random.Random(1)
    rivals = [lambda n, k=k: machine.spend(k * n * noise.lognormvariate(0, 0.1)) for k in (100, 150, 300)]
    race = tc.sweep(rivals, int, [1000, 2000], names=list("abc"), budget=0.4)
    for size, at in enumerate(race.standings):
        means = {sweep.name: sweep.results[size].cycles.mean for sweep in race.sweeps}
        assert [c.ratio for c in at.changes] == pytest.approx(
            [means[c.candidate] / means[c.baseline] for c in at.changes]
        )


def test_a_wait_is_in_the_time_but_not_in_the_cycles(machine):
    before, after = tc.compare(
        partial(machine.spend, 3e5), lambda: (machine.spend(3e5), machine.sleep(1e-4))
    ).results
    assert (
        after.seconds.mean / before.seconds.mean,
        after.cycles.mean / before.cycles.mean,
        after.on_cpu,
    ) == pytest.approx((2, 1, 0.5), rel=0.01)


def test_max_includes_a_rare_cost(machine):
    calls = itertools.count(1)

    def request():
        machine.spend(1.5e6 + 6e6 * (next(calls) % 50 == 0))

    result = tc.bench(request)
    assert (result.seconds.max, result.cycles.max) == pytest.approx((2.5e-3, 7.5e6), rel=0.01)
    assert pytest_stats(result)["max"] >= result.seconds.max


def test_a_comparison_takes_everything_from_its_idle_rounds(machine):
    machine.sibling = lambda seconds: 1.7 if int(seconds * 10) % 3 else 1
    sensitive = lambda: machine.spend(2e5 * (1.2 if machine._slowdown > 1 else 1))  # noqa: E731
    comparison = tc.compare(partial(machine.spend, 1e5), sensitive, budget=1)
    assert_one_fit(comparison)
    baseline = comparison.results[0]
    assert (comparison.changes[0].ratio, baseline.cycles.mean) == pytest.approx((2, 1e5), rel=0.02)
    assert (baseline.cycles.median, baseline.shared_core) == (pytest.approx(1e5, rel=1e-3), False)
    assert max(baseline.samples.cycles) == pytest.approx(1.7e5, rel=0.01)
    assert "shared core" not in record_text(comparison)


def test_with_too_few_idle_rounds_each_row_is_marked_and_allows_for_an_idle_core(machine):
    machine.sibling = lambda _: 1.7
    comparison = tc.compare(partial(machine.spend, 1e5), partial(machine.spend, 2e5), budget=0.1)
    assert ["shared core" in row for row in record_text(comparison).splitlines()[2:4]] == [True, True]
    assert comparison.results[0].cycles.mean_low < 1e5 < comparison.results[0].cycles.mean
    assert comparison.changes[0].low < 2 / 1.07


def test_intervals_allow_for_another_process_but_not_in_a_wait(machine, tmp_path):
    working, waiting = tc.bench(partial(machine.spend, 3e5)), tc.bench(partial(machine.sleep, 1e-3))
    assert working.seconds.mean_high == pytest.approx(1.04e-4, rel=1e-3)
    assert waiting.seconds.mean_high == pytest.approx(1e-3, rel=1e-3)
    working.save(tmp_path / "saved.json")
    assert tc.load(tmp_path / "saved.json").seconds == working.seconds
