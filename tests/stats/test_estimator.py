"""The ratio estimator on seeded observations whose truth is known: its coverage, and its power."""

import math
import random

import pytest
import scipy

from truecycles.stats.decision import MISS, judge
from truecycles.stats.ratios import Observation, estimate_ratio

TRIES, MARGIN = 200, 0.01


def pair(typical, extra=0.0):
    """The candidate's median call takes `typical` times as long, and rare costs add `extra` to its mean."""
    return Observation(1.0, typical + extra, math.log(typical))


def judged(make, count=20):
    luck = random.Random(0)
    return [judge([make(luck) for _ in range(count)], MARGIN) for _ in range(TRIES)]


def covered(judgements, truth):
    return sum(each.ratio.low <= truth <= each.ratio.high for each in judgements) / TRIES


def share(judgements, verdict):
    return sum(each.verdict == verdict for each in judgements) / TRIES


def test_with_nothing_odd_it_is_students_interval():
    values = [1 + step * 1e-4 for step in (-3, -1, 0, 1, 2, 4)]
    ratio = estimate_ratio([Observation(1, value) for value in values], MISS)
    assert (ratio.low, ratio.high) == pytest.approx(scipy.stats.ttest_1samp(values, 1).confidence_interval())


@pytest.mark.parametrize(
    ("truth", "verdict"), [(1, "same"), (1.02, "slower"), (0.98, "faster"), (3, "slower")]
)
def test_steady_code_is_sized_sharply(truth, verdict):
    found = judged(lambda luck: pair(truth * (1 + luck.gauss(0, 0.002)), truth * luck.gauss(0, 0.005)))
    assert (covered(found, truth) >= 0.93, share(found, verdict)) == (True, 1)
    assert sorted(abs(each.ratio.value / truth - 1) for each in found)[TRIES * 9 // 10] < 0.0015


@pytest.mark.parametrize("rare", [0.03, 0.1, 1])
@pytest.mark.parametrize("often", [0.5, 0.9])
def test_a_rare_cost_of_any_size_is_covered_and_never_the_same(rare, often):
    found = judged(lambda luck: pair(1 + luck.gauss(0, 0.002), rare / often * (luck.random() < often)), 40)
    assert (covered(found, 1 + rare) >= 0.9, share(found, "slower")) == (True, 1)


def test_one_pair_with_a_rare_cost_keeps_six_quiet_ones_from_passing():
    ratio = estimate_ratio([pair(1.016)] * 6 + [pair(1.016, 0.06)], MISS)
    assert (ratio.high > 1.02, ratio.typical) == (True, pytest.approx(1.016))


def test_one_odd_process_does_not():
    ordinary = [pair(1.016 + step * 1e-4) for step in range(6)]
    ratio = estimate_ratio([*ordinary, pair(1.076)], MISS)
    assert (ratio.value, ratio.high < 1.02) == (pytest.approx(1.016, abs=1e-3), True)


def test_a_cost_in_the_baselines_rare_calls_outweighs_a_slower_typical_call():
    found = judged(lambda luck: Observation(1 + 0.2 * luck.random(), 1.03, math.log(1.03)))
    assert (covered(found, 1.03 / 1.1) >= 0.9, share(found, "faster") >= 0.95) == (True, True)


def test_luck_in_some_layouts_widens_the_interval_and_gives_no_verdict():
    costs = [[1.3 if layout % 4 == unlucky else 1 for unlucky in (1, 0)] for layout in range(8)]
    ratio, verdict = judge([Observation.of_process(*each) for each in costs], MARGIN)
    assert (verdict, ratio.value, ratio.high > 1.05) == ("inconclusive", pytest.approx(1), True)


def test_a_longer_trial_counts_for_more():
    observed = [Observation(1, 2, weight=1), Observation(1, 1, weight=9)]
    assert estimate_ratio(observed, MISS).value == pytest.approx(1.1)


@pytest.mark.parametrize("doubt", [-0.5, 0.5])
def test_doubt_moves_one_end_of_the_interval(doubt):
    ratio = estimate_ratio([Observation(1, 1, doubt=doubt)] * 4, MISS)
    assert (ratio.low, ratio.value, ratio.high) == pytest.approx(sorted([1, 1, math.exp(doubt)]))


def test_only_a_benchmark_as_quiet_as_its_suite_borrows_from_it():
    def high(spread, usual):
        return estimate_ratio([pair(1 + spread * sign) for sign in (1, -1, 1, -1)], 0.005, usual).high

    assert high(0.005, 0.006) < 1.012 < high(0.005, 0)
    assert high(0.02, 0.006) == high(0.02, 0)
    assert high(0, 0.006) > 1.005  # four pairs can agree by luck
