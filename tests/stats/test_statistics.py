import random

import numpy
import pytest
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st

from truecycles import units
from truecycles.results.records import Stat
from truecycles.stats import intervals
from truecycles.stats.decision import verdict
from truecycles.stats.fitting import fit_line

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
values = st.lists(st.floats(0, 1e12), min_size=1, max_size=200)


@seeded
@given(st.floats(0.5, 0.9999), st.integers(1, 300))
def test_student_t_agrees_with_scipy(confidence, degrees):
    expected = scipy.stats.t.ppf((1 + confidence) / 2, degrees)
    assert intervals.student_t(confidence, degrees) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("count", range(1, 40))
def test_the_sign_test_rank_is_the_tightest_that_covers(count):
    rank = intervals.sign_test_rank(count, 0.95)
    assert scipy.stats.binom.cdf(rank - 1, count, 0.5) <= 0.025 < scipy.stats.binom.cdf(rank, count, 0.5)


@seeded
@given(values, st.floats(0, 1))
def test_quantiles_agree_with_numpy(data, q):
    assert intervals.quantile(data, q) == pytest.approx(numpy.quantile(data, q), abs=1e-3)


@seeded
@given(values)
def test_a_summary_is_in_order(data):
    stat = intervals.summarize(data)
    assert 0 <= stat.low <= stat.median <= stat.high
    assert stat.min <= stat.mean <= stat.max
    assert stat.median == pytest.approx(numpy.median(data))


@seeded
@given(st.lists(st.integers(0, 10**6), min_size=2, max_size=30, unique=True))
def test_the_spread_interval_agrees_with_scipy(data):
    expected = scipy.stats.t.interval(0.95, len(data) - 1, numpy.mean(data), scipy.stats.sem(data))
    assert intervals.spread_interval(numpy.mean(data), data)[1:] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("count", "memory"), [(3, 0), (8, 0), (25, 0), (100, 0), (1000, 0.9)])
def test_median_intervals_cover_also_when_neighbours_are_alike(count, memory):
    noise, covered = random.Random(count), 0
    for _ in range(300):
        series = [noise.gauss()]
        while len(series) < count:
            series.append(memory * series[-1] + noise.gauss())
        _, low, high = intervals.median_interval(series)
        covered += low <= 0 <= high
    assert covered / 300 >= 0.93


@seeded
@given(st.lists(st.floats(0.9, 1.1), min_size=6, max_size=6))
def test_the_line_agrees_with_numpy(errors):
    sizes = [10, 30, 100, 300, 1000, 3000]
    costs = [(50 + 3 * size) * error for size, error in zip(sizes, errors, strict=True)]
    expected, covariance = numpy.polyfit(sizes, costs, 1, w=[1 / cost for cost in costs], cov=True)
    fitted = fit_line(sizes, [Stat(*[cost] * 6) for cost in costs])
    assert [estimate.value for estimate in fitted] == pytest.approx(expected)
    halves = scipy.stats.t.ppf(0.975, 4) * numpy.sqrt(covariance.diagonal())
    assert [estimate.high - estimate.value for estimate in fitted] == pytest.approx(halves, abs=1e-6)


@pytest.mark.parametrize(
    ("interval", "expected"),
    [
        ((1.02, 1.001, 1.04), "slower"),
        ((0.98, 0.96, 0.999), "faster"),
        ((1.005, 1.004, 1.006), "same"),
        ((1.0, 0.991, 1.009), "same"),
        ((1.02, 0.999, 1.04), "inconclusive"),
        ((1.008, 1.002, 1.014), "inconclusive"),
    ],
)
def test_verdicts(interval, expected):
    assert verdict(*interval, margin=0.01) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (units.format_count(12345.6), "12,346"),
        (units.format_count(99.96), "100"),
        (units.format_count(3), "3.00"),
        (units.format_count(None), "n/a"),
        (units.format_seconds(0.99999e-3), "1.00 ms"),
        (units.format_seconds(4e-10), "0.400 ns"),
        (units.format_bytes(1023.9 * 1024), "1024 KiB"),
        (units.format_ratio(1.0203), "+2.03%"),
        (units.format_ratio(1.99, like=2.01), "1.99×"),
    ],
)
def test_numbers_read_well(text, expected):
    assert text == expected
