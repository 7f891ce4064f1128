"""The gate's statistics, on made-up pairs."""

import itertools
import math
import random

import pytest
from msgspec.structs import replace
from scipy import stats

import truecycles as tc
from truecycles.records import Caveat
from truecycles.stats import gating
from truecycles.stats.intervals import TRIMMED, Estimate, trimmed_interval
from truecycles.stats.ratios import Amounts, Block, block
from truecycles.validity.samples import UNEVEN


@pytest.mark.parametrize(
    ("ratio", "low", "high", "verdict"),
    [
        (1.03, 1.001, 1.06, "regression"),
        (1.03, 0.999, 1.06, "inconclusive"),
        (1.015, 1.005, 1.025, "inconclusive"),
        (1.015, 1.011, 1.019, "pass"),
        (0.5, 0.1, 0.9, "pass"),
    ],
)
def test_a_verdict(ratio, low, high, verdict):
    assert gating.gate_verdict(Estimate(ratio, low, high), 0.02) == verdict


@pytest.mark.filterwarnings("ignore:Precision loss")
@pytest.mark.parametrize("count", [6, 7, 15, 50])
def test_the_trimmed_interval_agrees_with_scipy(count):
    values = [random.Random(count + n).gauss(0, 1) for n in range(count)]
    centre, low, _ = trimmed_interval(values, 0.99)
    assert centre == pytest.approx(stats.trim_mean(values, TRIMMED))
    # Yuen's test against a constant at the interval's end is on the edge of significance.
    test = stats.ttest_ind(values, [low] * count, equal_var=False, trim=TRIMMED)
    assert test.pvalue == pytest.approx(0.01)


@pytest.fixture
def simulate(machine):
    """Runs one benchmark of a suite to its finding, with each pair off by `noise()`."""
    base = tc.bench(lambda: machine.spend(30_000), rounds=2, batch=1)

    def simulate(change, noise, most=30, benchmarks=5):
        evidence = gating.Evidence("name", 0.02, UNEVEN)
        for _ in range(most):
            factor = (1 + change) * math.exp(noise())
            evidence.add(base, base, Block(1e-5, 1, 1e-5 * factor, 1, math.log(factor)))
            if finding := evidence.early_finding(benchmarks):
                return finding
        return evidence.last_finding(benchmarks)

    return simulate


def test_a_clear_answer_stops_at_the_first_look(simulate):
    shuffler = random.Random(1)
    for change, verdict in (0, "pass"), (0.1, "regression"):
        finding = simulate(change, lambda: shuffler.gauss(0, 0.002))
        assert (finding.verdict, finding.pairs) == (verdict, gating.LOOKS[0])


def test_a_large_suite_asks_more_of_an_alarm_but_not_of_a_pass(simulate):
    def found(change, benchmarks):
        noise = itertools.cycle([0.01, -0.01]).__next__
        finding = simulate(change, noise, most=6, benchmarks=benchmarks)
        return finding.verdict, finding.improved

    assert found(-0.005, 5) == found(-0.005, 1000) == ("pass", False)
    assert found(0.005, 5) == found(0.005, 1000) == ("inconclusive", False)
    assert (found(0.03, 5), found(0.03, 1000)) == (("regression", False), ("inconclusive", False))


def test_an_improvement_in_a_large_suite_goes_on_until_it_is_proved(simulate):
    findings = [simulate(-0.05, itertools.cycle([0.01, -0.01]).__next__, benchmarks=n) for n in (5, 1000)]
    assert [finding.improved for finding in findings] == [True, True]
    assert findings[0].pairs == 6 < findings[1].pairs


def test_looking_early_keeps_wrong_verdicts_rare(simulate):
    shuffler = random.Random(2)

    def noise():
        return shuffler.gauss(0, 0.08 if shuffler.random() < 0.1 else 0.03)

    # Each of five benchmarks may spend 1% on intervals that miss, so 0.5% on either side.
    for change, wrong in (0, "regression"), (0.02, "pass"):
        verdicts = [simulate(change, noise).verdict for _ in range(4000)]
        assert verdicts.count(wrong) <= 0.005 * len(verdicts)


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (20e-3, 22e-3, "regression"),
        (20e-3, 20e-3, "pass"),
        (20e-6, 26e-6, "pass"),
        (20e-6, 200e-6, "regression"),
    ],
)
def test_noisy_first_calls_count_where_they_do_the_work(machine, before, after, verdict):
    base, shuffler = tc.bench(lambda: machine.spend(30_000), rounds=2, batch=1), random.Random(3)
    for codes, expected in (["first-call"], verdict), ([], "pass"):
        evidence, warnings = gating.Evidence("name", 0.02, UNEVEN), [Caveat(code, "", "") for code in codes]
        for _ in range(17):
            times = (each * shuffler.gauss(1, 0.03) for each in (before, after))
            pair = [replace(base, first_call=seconds, warnings=warnings) for seconds in times]
            evidence.add(*pair, Block(1e-5, 1, 1e-5, 1, 0))
        assert evidence.early_finding(5).verdict == expected


def test_more_benchmarks_widen_each_interval(machine):
    evidence = gating.Evidence("name", 0.02, UNEVEN)
    for cycles in range(30_000, 30_600, 100):
        pair = [tc.bench(f"spend({n})", rounds=2, globals={"spend": machine.spend}) for n in (30_000, cycles)]
        evidence.add(*pair, block(*(Amounts.of_calls(side.samples.seconds) for side in pair)))
    assert evidence.last_finding(50).resolution > 2 * evidence.last_finding(1).resolution
