"""The gate's statistics, on made-up pairs."""

import itertools
import math
import random
from functools import partial

import pytest
from msgspec.structs import replace

import truecycles as tc
from truecycles.gate.evidence import GATE_RULE, Evidence
from truecycles.records import Caveat
from truecycles.sampling.laps import Pace
from truecycles.stats.decision import Company
from truecycles.trials.pairing import Pairing
from truecycles.trials.taking import Closeness
from truecycles.trials.tallies import SideCost, Trial


def sides(ratio, helpers=(0, 0)):
    """The baseline's call takes 10 µs, while its helpers work for a share of that time."""
    costs = 1e-5, 1e-5 * ratio
    return [SideCost(c, c * (1 + h), c * h, 0, c, c, 1000, []) for c, h in zip(costs, helpers, strict=True)]


def trial(ratio, alone=None, method="turns"):
    return Trial(method, [Pace(1e-5)] * 2, sides(ratio), alone and sides(alone))


def new_evidence():
    evidence = Evidence("name", 0.02)
    evidence.pairing = Pairing(seconds=0.01, look=0.03, longest=1, separate=True)
    return evidence


@pytest.fixture
def base(machine):
    return tc.bench(lambda: machine.spend(30_000), rounds=2, batch=1)


@pytest.fixture
def simulate(base):
    """Runs one benchmark of a suite for `most` pairs, or all that it is owed. Each is off by `noise()`."""

    def simulate(change, noise, most=30, benchmarks=5, result=base):
        evidence = new_evidence()
        while True:
            evidence.add(result, result, trial((1 + change) * math.exp(noise())))
            if (count := len(evidence.pairs)) >= GATE_RULE.fewest:
                outlook = evidence.outlook(Company(benchmarks))
                if not outlook.wanted or (count >= most and not outlook.owed):
                    return evidence.with_costs(outlook.finding)

    return simulate


def test_a_clear_answer_stops_at_the_first_look(simulate):
    shuffler = random.Random(1)
    for change, verdict in (0, "pass"), (0.1, "regression"):
        finding = simulate(change, lambda: shuffler.gauss(0, 0.002))
        assert (finding.verdict, finding.pairs) == (verdict, GATE_RULE.fewest)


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


@pytest.mark.parametrize("factor", [1.3, 8, 190])
def test_a_large_slowdown_is_a_regression_whatever_its_noise_warnings_and_budget(simulate, base, factor):
    shuffler = random.Random(4)
    warned = replace(base, warnings=[Caveat(code, "", "") for code in ("uneven", "unstable", "off-cpu")])
    for _ in range(10):
        noise = partial(shuffler.gauss, 0, math.log(factor) / 3)
        assert simulate(factor - 1, noise, most=6, benchmarks=100, result=warned).verdict == "regression"


def test_an_inconclusive_finding_names_the_threshold_that_would_pass(base):
    evidence = new_evidence()
    for ratio in [0.97, 1.03] * 3:
        evidence.add(base, base, trial(ratio))
    outlook = evidence.outlook(Company(10))
    assert (outlook.finding.verdict, outlook.owed) == ("inconclusive", False)
    assert 1 <= outlook.to_decide < evidence.pairs_to_decide() < 100
    for step, verdict in (-1e-6, "inconclusive"), (1e-6, "pass"):
        evidence.threshold = outlook.finding.passes_at + step
        assert evidence.outlook(Company(10)).finding.verdict == verdict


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
        evidence, warnings = new_evidence(), [Caveat(code, "", "") for code in codes]
        while len(evidence.pairs) < 2 or evidence.outlook(Company(5)).wanted:
            times = (each * shuffler.lognormvariate(0, noise) for each in (before, after))
            evidence.add(*(replace(base, first_call=each, warnings=warnings) for each in times), trial(1))
        assert evidence.outlook(Company(5)).finding.verdict == expected


@pytest.mark.parametrize(
    ("paired", "alone", "noise", "stands"),
    [(1.6, 1.3, 0.03, False), (1.0, 1.1, 0.01, False), (1.05, 1.08, 0.1, True), (1.05, 1.06, 0.001, True)],
)
def test_plain_loops_take_over_where_the_looks_contradict_the_pairs(base, paired, alone, noise, stands):
    evidence = new_evidence()
    for sign in 1, -1, 1, -1:
        evidence.add(base, base, trial(paired, alone * math.exp(sign * noise)))
    assert evidence.pairing.closeness is (Closeness.TURNS if stands else Closeness.PLAIN_LOOPS)
    assert (len(evidence.pairs) == 4) == stands


def test_nothing_passes_while_a_look_disagrees(base):
    evidence = new_evidence()
    for alone in 3, None, None, None:
        evidence.add(base, base, trial(1, alone))
    outlook = evidence.outlook(Company())
    assert (outlook.finding.verdict, outlook.finding.high) == ("inconclusive", pytest.approx(3))
    assert evidence.pairing.plan().look


def test_one_odd_look_does_not_cost_a_benchmark_its_second_job_for_good(base):
    evidence = new_evidence()
    evidence.add(base, base, trial(1)._replace(alone=sides(1, helpers=(0.5, 0))), counts=False)
    assert evidence.pairing.needs_machine
    evidence.add(base, base, trial(1, 1))
    assert not evidence.pairing.needs_machine


@pytest.mark.parametrize(("load", "verdict"), [(0, "pass"), (0.9, "inconclusive")])
def test_a_busy_machine_never_turns_a_lost_thread_into_an_improvement(base, monkeypatch, load, verdict):
    """The baseline's helper did as much as its caller, and the candidate does it all in one thread."""
    monkeypatch.setattr("truecycles.trials.tallies.usable_cpus", lambda: 2)
    threaded, serial = SideCost(1.4, 1, 0.5, 0, 1.4, 1.4, 9, []), SideCost(1, 1, 0, 0, 1, 1, 9, [])
    evidence = new_evidence()
    for _ in range(4):
        evidence.add(base, base, Trial("long turns", [Pace(1)] * 2, [threaded, serial], load=load))
    finding = evidence.outlook(Company()).finding
    assert (finding.verdict, finding.improved) == (verdict, not load)
    assert ["90% of the CPUs" in each.message for each in finding.warnings] == ([True] if load else [])


def test_a_rows_figures_divide_to_its_ratio(simulate):
    shuffler = random.Random(5)
    finding = simulate(0.1, lambda: shuffler.gauss(0, 0.03))
    assert finding.after.seconds / finding.before.seconds == pytest.approx(finding.ratio)
    assert finding.after.cycles / finding.before.cycles == pytest.approx(finding.ratio)


def test_more_benchmarks_widen_an_alarms_interval(base):
    evidence = new_evidence()
    for ratio in 1.20, 1.21, 1.22, 1.23, 1.24, 1.25:
        evidence.add(base, base, trial(ratio))
    assert (
        evidence.outlook(Company(50)).finding.resolution > 2 * evidence.outlook(Company(1)).finding.resolution
    )


def test_only_the_samples_that_are_asked_for_are_held(machine):
    result, evidence = tc.bench(lambda: machine.spend(30_000), budget=0.02), new_evidence()
    for samples in 1, 10, 10**6:
        evidence.add(result, result, trial(1), samples=samples)
    held = [after for _, after in evidence.pairs]
    assert (len(held[0].samples), 5 < len(held[1].samples) <= 10, held[2].samples) == (
        1,
        True,
        result.samples,
    )
    assert {each.cycles for each in held} == {result.cycles}
