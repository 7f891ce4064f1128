"""The gate's statistics, on made-up pairs."""

import itertools
import math
import random
from functools import partial

import pytest
import scipy
from msgspec.structs import replace

import truecycles as tc
from truecycles.records import Caveat
from truecycles.stats import gating
from truecycles.stats.intervals import TRIMMED, Estimate, trimmed_interval
from truecycles.stats.trials import Costs, Trial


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
    assert centre == pytest.approx(scipy.stats.trim_mean(values, TRIMMED))
    # Yuen's test against a constant at the interval's end is on the edge of significance.
    test = scipy.stats.ttest_ind(values, [low] * count, equal_var=False, trim=TRIMMED)
    assert test.pvalue == pytest.approx(0.01)


def trial(ratio, alone=None, method="turns"):
    costs = [
        None if each is None else Costs([1e-5, 1e-5 * each], [1e-5, 1e-5 * each]) for each in (ratio, alone)
    ]
    return Trial(method, costs[0], costs[0].seconds, costs[1])


@pytest.fixture
def base(machine):
    return tc.bench(lambda: machine.spend(30_000), rounds=2, batch=1)


@pytest.fixture
def simulate(base):
    """Runs one benchmark of a suite for `most` pairs, or all that it is owed. Each is off by `noise()`."""

    def simulate(change, noise, most=30, benchmarks=5, result=base):
        evidence = gating.Evidence("name", 0.02)
        while True:
            evidence.add(result, result, trial((1 + change) * math.exp(noise())))
            if (count := len(evidence.pairs)) >= gating.FEWEST_PAIRS:
                outlook = evidence.outlook(benchmarks)
                if not outlook.wanted or (count >= most and not outlook.owed):
                    return evidence.with_costs(outlook.finding)

    return simulate


def test_a_clear_answer_stops_at_the_first_look(simulate):
    shuffler = random.Random(1)
    for change, verdict in (0, "pass"), (0.1, "regression"):
        finding = simulate(change, lambda: shuffler.gauss(0, 0.002))
        assert (finding.verdict, finding.pairs) == (verdict, gating.FEWEST_PAIRS)


def test_a_large_suite_asks_more_of_an_alarm_but_not_of_a_pass(simulate):
    def found(change, benchmarks):
        noise = itertools.cycle([0.01, -0.01]).__next__
        finding = simulate(change, noise, most=6, benchmarks=benchmarks)
        return finding.verdict, finding.improved

    assert found(-0.005, 1) == found(-0.005, 1000) == ("pass", False)
    assert found(0.005, 1) == found(0.005, 1000) == ("inconclusive", False)
    assert (found(0.035, 5), found(0.035, 1000)) == (("regression", False), ("inconclusive", False))


def test_an_improvement_in_a_large_suite_goes_on_until_it_is_proved(simulate):
    findings = [simulate(-0.05, itertools.cycle([0.01, -0.01]).__next__, benchmarks=n) for n in (5, 1000)]
    assert [finding.improved for finding in findings] == [True, True]
    assert findings[0].pairs == 6 < findings[1].pairs


@pytest.mark.parametrize(("change", "wrong", "share"), [(0, "regression", 0.05 / 5), (0.02, "pass", 1 / 40)])
def test_looking_after_every_pair_keeps_wrong_verdicts_rare(simulate, change, wrong, share):
    shuffler = random.Random(2)

    def noise():
        return shuffler.gauss(0, 0.08 if shuffler.random() < 0.1 else 0.03)

    verdicts = [simulate(change, noise, most=20).verdict for _ in range(600)]
    assert verdicts.count(wrong) <= share * len(verdicts)


@pytest.mark.parametrize("factor", [1.3, 8, 190])
def test_a_large_slowdown_is_a_regression_whatever_its_noise_warnings_and_budget(simulate, base, factor):
    shuffler = random.Random(4)
    warned = replace(base, warnings=[Caveat(code, "", "") for code in ("uneven", "unstable", "off-cpu")])
    for _ in range(10):
        noise = partial(shuffler.gauss, 0, math.log(factor) / 3)
        assert simulate(factor - 1, noise, most=6, benchmarks=100, result=warned).verdict == "regression"


def test_an_inconclusive_finding_names_the_threshold_that_would_pass(base):
    evidence = gating.Evidence("name", 0.02)
    for ratio in [0.97, 1.03] * 3:
        evidence.add(base, base, trial(ratio))
    outlook = evidence.outlook(10)
    assert (outlook.finding.verdict, outlook.owed) == ("inconclusive", False)
    assert 1 <= outlook.wanted < evidence.pairs_to_decide(luck=0) < 30
    for step, verdict in (-1e-6, "inconclusive"), (1e-6, "pass"):
        evidence.threshold = outlook.finding.passes_at + step
        assert evidence.outlook(10).finding.verdict == verdict


@pytest.mark.parametrize(
    ("before", "after", "noise", "verdict"),
    [
        (20e-3, 22e-3, 0.03, "regression"),
        (20e-3, 20e-3, 0.03, "pass"),
        (20e-3, 20e-3, 1, "pass"),
        (20e-6, 26e-6, 0.03, "pass"),
        (20e-6, 200e-6, 0.03, "regression"),
        (20e-6, 200e-6, 1, "regression"),
    ],
)
def test_first_calls_count_where_they_do_the_work_and_are_clearly_slower(base, before, after, noise, verdict):
    shuffler = random.Random(3)
    for codes, expected in (["first-call"], verdict), ([], "pass"):
        evidence, warnings = gating.Evidence("name", 0.02), [Caveat(code, "", "") for code in codes]
        while len(evidence.pairs) < 2 or evidence.outlook(5).wanted:
            times = (each * shuffler.lognormvariate(0, noise) for each in (before, after))
            evidence.add(*(replace(base, first_call=each, warnings=warnings) for each in times), trial(1))
        assert evidence.outlook(5).finding.verdict == expected


@pytest.mark.parametrize(
    ("paired", "alone", "noise", "ratio", "method"),
    [
        (1.6, 1.3, 0.03, 1.3, "long turns"),
        (1.0, 1.1, 0.01, 1.1, "long turns"),
        (1.05, 1.08, 0.1, 1.05, "together"),
        (1.05, 1.06, 0.001, 1.05, "together"),
    ],
)
def test_long_turns_stand_in_where_they_contradict_the_paired_reading(
    base, paired, alone, noise, ratio, method
):
    evidence = gating.Evidence("name", 0.02)
    for sign in [1, -1] * 4:
        evidence.add(base, base, trial(paired, alone * math.exp(sign * noise), "together"))
    finding = evidence.outlook(1).finding
    assert (finding.verdict, finding.ratio, finding.pairing) == (
        "regression",
        pytest.approx(ratio, 0.01),
        method,
    )


def test_a_rows_figures_divide_to_its_ratio(simulate):
    shuffler = random.Random(5)
    finding = simulate(0.1, lambda: shuffler.gauss(0, 0.03))
    assert finding.after.seconds / finding.before.seconds == pytest.approx(finding.ratio)
    assert finding.after.cycles / finding.before.cycles == pytest.approx(finding.ratio)


def test_more_benchmarks_widen_an_alarms_interval(base):
    evidence = gating.Evidence("name", 0.02)
    for ratio in 1.20, 1.21, 1.22, 1.23, 1.24, 1.25:
        evidence.add(base, base, trial(ratio))
    assert evidence.outlook(50).finding.resolution > 2 * evidence.outlook(1).finding.resolution


def test_only_the_samples_that_are_asked_for_are_held(machine):
    result, evidence = tc.bench(lambda: machine.spend(30_000), budget=0.02), gating.Evidence("name", 0.02)
    for samples in 1, 10, 10**6:
        evidence.add(result, result, trial(1), samples)
    held = [after for _, after in evidence.pairs]
    assert (len(held[0].samples), 5 < len(held[1].samples) <= 10, held[2].samples) == (
        1,
        True,
        result.samples,
    )
    assert {each.cycles for each in held} == {result.cycles}
