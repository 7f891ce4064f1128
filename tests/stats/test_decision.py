"""When the one decision rule looks, and the two promises that it keeps."""

import math

import pytest

from benchmarks import promises
from truecycles.stats.decision import MISS, Rule, alarm_chance, gate_verdict


def looks(rule):
    counts = [0]
    while wanted := rule.wanted(counts[-1], settled=False):
        counts.append(counts[-1] + wanted)
    return counts[1:]


@pytest.mark.parametrize("rule", [Rule(4, 400), Rule(4, 12), Rule(6, 6), Rule(19, 114)])
def test_the_looks_divide_the_chance_of_an_error(rule):
    counts = looks(rule)
    assert (counts[0], counts[-1]) == rule
    assert math.fsum(map(rule.chance, counts)) == pytest.approx(MISS)
    # Time, first calls and memory have one chance of 5% between them.
    assert 3 * 50 * math.fsum(alarm_chance(rule, count, 50) for count in counts) == pytest.approx(0.05)


def test_a_settled_run_stops_only_at_a_look():
    rule = Rule(4, 400)
    assert [count for count in range(20) if not rule.wanted(count, settled=True)] == [4, 6, 8, 12, 16]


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
    assert gate_verdict(ratio, low, high, 0.02) == (verdict, ratio == 0.5)


@pytest.mark.parametrize(
    "name", ["with one odd process in ten", "mostly from a rare cost", "5 times as noisy as its suite"]
)
def test_a_slowdown_at_the_threshold_seldom_passes_in_400_pairs(name):
    assert promises.passes(name, 120) <= 1 / 40


@pytest.mark.parametrize("name", ["One noisy among 19 quiet", "20 with one odd process in ten"])
def test_unchanged_code_seldom_gets_a_false_alarm(name):
    assert promises.false_alarms(name, 60) <= 0.05 / 3
