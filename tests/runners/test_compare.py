import random
from functools import partial

import pytest
from support.scripted import codes

import truecycles as tc


@pytest.mark.parametrize(
    ("ratio", "verdict"), [(1, "same"), (1.005, "same"), (1.02, "slower"), (0.97, "faster"), (40, "slower")]
)
def test_a_change_is_sized_and_judged(machine, ratio, verdict):
    change = tc.compare(
        partial(machine.spend, 6e4), partial(machine.spend, 6e4 * ratio), budget=0.05
    ).changes[0]
    assert (change.ratio, change.verdict) == (pytest.approx(ratio, rel=1e-4), verdict)


def test_the_margin_decides_what_counts(machine):
    targets = partial(machine.spend, 6e4), partial(machine.spend, 6e4 * 1.02)
    assert tc.compare(*targets, margin=0.05, budget=0.02).changes[0].verdict == "same"


def test_drift_cancels_between_interleaved_targets(machine):
    machine.clock = lambda seconds: 3e9 - seconds * 1e10
    change = tc.compare(partial(machine.spend, 6e4), partial(machine.spend, 6e4), budget=0.1).changes[0]
    assert (change.ratio, change.verdict) == (pytest.approx(1, abs=1e-3), "same")


def test_too_much_noise_is_inconclusive(machine):
    costs = iter([1, 1, 1, 1, 0.5, 2, 2, 0.5])
    targets = partial(machine.spend, 6e4), lambda: machine.spend(6e4 * next(costs))
    assert tc.compare(*targets, rounds=8).changes[0].verdict == "inconclusive"


def test_the_order_is_shuffled(machine):
    order = []
    tc.compare(partial(order.append, "a"), partial(order.append, "b"), rounds=100)
    assert set(zip(order[::2], order[1::2], strict=True)) == {("a", "b"), ("b", "a")}


def test_sleep_is_slower_although_it_takes_fewer_cycles(machine):
    comparison = tc.compare(partial(machine.spend, 3e6), partial(machine.sleep, 0.005))
    assert comparison.changes[0].verdict == "slower"
    assert comparison.results[1].cycles.median < comparison.results[0].cycles.median


def test_a_quick_target_beside_a_slow_one_keeps_all_its_few_samples(machine):
    samples = tc.compare(partial(machine.sleep, 0.3), partial(machine.spend, 3000)).results[1].samples
    assert len(samples.kept_cycles) == len(samples) > 1


def test_every_candidate_is_set_against_the_first(machine):
    comparison = tc.compare(*(partial(machine.spend, n * 3e4) for n in (2, 4, 1)), budget=0.02)
    assert [change.ratio for change in comparison.changes] == pytest.approx([2, 0.5], rel=1e-3)
    assert len({result.name for result in comparison.results}) == 3


def test_nothing_has_no_ratio(machine):
    comparison = tc.compare("pass", "pass", "spend(3e4)", globals={"spend": machine.spend}, budget=0.005)
    assert [(c.ratio, c.verdict) for c in comparison.changes] == [(None, "inconclusive"), (None, "slower")]
    assert codes(comparison) == ["below-floor", "below-floor"]


def test_intervals_cover_the_truth_in_noise(machine, seeded):
    noise = random.Random(1)

    def noisy(cycles):
        return lambda: machine.spend(cycles * noise.lognormvariate(0, 0.1))

    changes = [tc.compare(noisy(1.6e6), noisy(1.68e6), budget=0.05).changes[0] for _ in range(400)]
    assert sum(change.low <= 1.05 <= change.high for change in changes) >= 0.93 * 400


def test_names_must_match_the_targets():
    with pytest.raises(ValueError, match="2 targets but 1 names"):
        tc.compare("1", "2", names=["one"])


@pytest.mark.parametrize("margin", [-0.1, 5, float("nan")])
def test_a_nonsense_margin_is_refused(margin):
    with pytest.raises(ValueError, match="margin"):
        tc.compare("1", "2", margin=margin)


def test_processes_are_the_observations():
    comparison = tc.compare("sum(x)", "sum(x * 50)", setup="x = [0] * 100", budget=0.02, processes=2)
    result = comparison.results[0]
    medians = sorted(part.seconds.median for part in result.parts)
    assert (result.settings.processes, len(result.samples), comparison.changes[0].pairs) == (2, 2, 2)
    assert result.seconds.low <= medians[0] <= result.seconds.median <= medians[1] <= result.seconds.high


def test_an_error_in_another_process_is_shown():
    with pytest.raises(tc.InputError, match="ZeroDivisionError"):
        tc.bench("1 / 0", processes=2)


def test_processes_need_strings():
    with pytest.raises(tc.InputError, match="must be strings"):
        tc.bench(int, processes=2)


@pytest.mark.parametrize("literal", [r"r'\d+ \w'", "b'a pattern'", "('a pattern', 1)[0]"])
def test_statements_share_their_literals_so_that_no_cache_favours_the_first(machine, literal):
    seen = []
    statement = f"spend(3e4); note({literal})"
    tc.compare(statement, statement, globals={"spend": machine.spend, "note": seen.append}, rounds=3)
    assert len(seen) == 6
    assert len({id(value) for value in seen}) == 1
