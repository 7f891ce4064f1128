"""The ratio estimator on seeded series whose truth is known: its coverage, and its power."""

import functools
import random

import numpy
import pytest

from truecycles.stats.intervals import mean_interval
from truecycles.stats.ratios import Amounts, blocks, for_ratios
from truecycles.stats.verdicts import judge

ROUNDS, TRIES, MARGIN = 1000, 60, 0.01


@functools.lru_cache(8 * TRIES)
def draws(state, period, spread, rounds):
    """A series' luck, and the generator's state after it. Cases that differ only in their costs share it."""
    (noise := random.Random()).setstate(state)
    phase, mean = noise.randrange(period), -(spread**2) / 2
    luck = [
        (noise.lognormvariate(mean, spread), noise.expovariate(1) * (noise.random() < 0.001))
        for _ in range(rounds)
    ]
    return phase, *map(numpy.array, zip(*luck, strict=True)), noise.getstate()


def series(noise, cost=1.0, *, rare=0.0, period=100, spread=0.01, steal=0.0, slowdown=None, rounds=ROUNDS):
    """`rare` is the share that one call of each `period` adds, and `steal` the size of the host's stalls."""
    phase, factors, stalls, state = draws(noise.getstate(), period, spread, rounds)
    noise.setstate(state)
    costs = cost * (1 + rare * period * (numpy.arange(rounds) % period == phase)) * (slowdown or 1)
    return Amounts.of_calls((costs * factors + steal * stalls).tolist())


def neighbour(noise):
    """Whether the core is shared in each round. That changes about every twentieth."""
    shared = [noise.random() < 0.5]
    while len(shared) < ROUNDS:
        shared.append(shared[-1] != (noise.random() < 0.05))
    return shared


def judged(make):
    return [judge(blocks(*make(random.Random(seed))), MARGIN) for seed in range(TRIES)]


def covered(judgements, truth):
    return sum(each.ratio.low <= truth <= each.ratio.high for each in judgements) / TRIES


def share(judgements, verdict):
    return sum(each.verdict == verdict for each in judgements) / TRIES


@pytest.mark.parametrize("steal", [0, 1])
@pytest.mark.parametrize(
    ("truth", "verdict"), [(1, "same"), (1.02, "slower"), (0.98, "faster"), (3, "slower")]
)
def test_steady_code_is_sized_sharply(truth, verdict, steal):
    found = judged(lambda noise: (series(noise, steal=steal), series(noise, truth, steal=steal)))
    assert (covered(found, truth) >= 0.93, share(found, verdict) >= 0.95) == (True, True)
    assert sorted(abs(each.ratio.value / truth - 1) for each in found)[-4] < 0.002


@pytest.mark.parametrize("period", [2, 10, 100, 300])
@pytest.mark.parametrize("rare", [0.015, 0.1, 1])
@pytest.mark.parametrize("side", [0, 1])
def test_a_rare_cost_of_any_size_is_covered_and_never_the_same(rare, period, side):
    def make(noise):
        return [series(noise, rare=rare * (own == side), period=period, rounds=3000) for own in (0, 1)]

    found = judged(make)
    assert covered(found, (1 + rare) if side else 1 / (1 + rare)) >= 0.9
    assert share(found, "slower" if side else "faster") >= 0.95


@pytest.mark.parametrize("spread", [0.05, 0.15])
def test_noise_that_hides_a_rare_cost_widens_the_interval(spread):
    found = judged(lambda noise: (series(noise, spread=spread), series(noise, rare=0.015, spread=spread)))
    assert (covered(found, 1.015) >= 0.9, share(found, "same")) == (True, 0)


def test_noisy_totals_do_not_hide_a_steady_change():
    """A third of the turns meet a neighbour that the other side's turn did not."""

    def make(noise):
        bursts = [[1 + 0.6 * (noise.random() < 0.15) for _ in range(ROUNDS)] for _ in range(2)]
        return series(noise, slowdown=bursts[0]), series(noise, 1.02, slowdown=bursts[1])

    found = judged(make)
    assert (covered(found, 1.02) >= 0.9, share(found, "slower") >= 0.9) == (True, True)


def test_a_cost_in_the_baselines_rare_calls_outweighs_a_slower_typical_call():
    found = judged(lambda noise: (series(noise, rare=0.1, spread=0.05), series(noise, 1.03, spread=0.05)))
    assert (covered(found, 1.03 / 1.1) >= 0.93, share(found, "faster") >= 0.95) == (True, True)


@pytest.mark.parametrize("rare", [0, 0.2])
def test_idle_rounds_give_the_idle_cores_figures(rare):
    """The neighbour slows one side by 1.9 times, and the other by 1.6."""
    means = []

    def make(noise):
        shared = neighbour(noise)
        before = series(noise, slowdown=[1.9 if each else 1 for each in shared])
        after = series(noise, 2, rare=rare, period=20, slowdown=[1.6 if each else 1 for each in shared])
        sides = for_ratios([before, after], [not each for each in shared])
        means.append(mean_interval(sides[1].totals, sides[1].calls).value)
        return sides

    found = judged(make)
    assert (covered(found, 2 * (1 + rare)) >= 0.9, share(found, "slower")) == (True, 1)
    assert sum(abs(mean / 2 / (1 + rare) - 1) < 0.03 for mean in means) >= 0.9 * TRIES


@pytest.mark.parametrize(("rare", "verdict"), [(0, "same"), (0.03, "slower")])
def test_every_round_gives_the_ratio_where_a_neighbour_slows_both_sides_alike(rare, verdict):
    """The idle tenth alone is too few to find the rare cost, or to rule it out."""

    def make(noise):
        idle = [at % 100 < 10 for at in range(4000)]
        alike = {"spread": 0.03, "slowdown": [1 if each else 1.5 for each in idle], "rounds": len(idle)}
        return for_ratios([series(noise, **alike), series(noise, rare=rare, period=47, **alike)], idle)

    found = judged(make)
    assert (covered(found, 1 + rare) >= 0.9, share(found, verdict) >= 0.9) == (True, True)


def test_rivals_keep_the_same_rounds_when_one_costs_nothing():
    series = [Amounts([cost] * 40, [1] * 40, [cost] * 40) for cost in (1.0, 0.0)]
    assert [len(each.calls) for each in for_ratios(series, [True, False] * 20)] == [40, 40]
