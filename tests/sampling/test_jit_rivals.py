"""Under CPython's JIT, identical rivals must both be compiled whenever they are sampled."""

import sys
from types import SimpleNamespace

import pytest

import truecycles as tc

HOT = 4000


class Jitted:
    """Takes `gain` times longer for its first calls at each address."""

    def __init__(self, machine, cycles, gain, mishap):
        self.machine, self.cycles, self.gain, self.mishap = machine, cycles, gain, mishap
        self.moves = self.age = 0

    def __call__(self):
        self.age += 1
        self.machine.spend(self.cycles * (self.gain if self.age < HOT else 1))
        self.mishap(self)


@pytest.fixture
def compare(machine, monkeypatch):
    def relocate(target, *_):
        target._function.age, target._function.moves = 0, target._function.moves + 1

    monkeypatch.setattr(sys, "_jit", SimpleNamespace(is_enabled=lambda: True), raising=False)
    monkeypatch.setattr("truecycles.targets.python.LoopTarget.relocate", relocate)

    def compare(cycles, *, mishap=lambda _: None, gain=1.6, **options):
        compare.rivals = (
            Jitted(machine, cycles[0], gain, lambda _: None),
            Jitted(machine, cycles[1], gain, mishap),
        )
        return tc.compare(*compare.rivals, ignore="mutated-input", **options).changes[0]

    return compare


def test_a_stall_while_one_is_compiled_does_not_leave_it_interpreted(machine, compare):
    def stall(rival):
        machine.spend(6e7 * ((rival.moves, rival.age) == (1, 100)))

    change = compare((6000, 6000), mishap=stall, budget=0.3)
    assert change.typical_ratio == pytest.approx(1, abs=0.005)
    assert change.verdict in ("same", "inconclusive")


def test_time_lost_to_other_processes_does_not_cut_compiling_short(machine, compare):
    change = compare((6000, 6000), mishap=lambda rival: machine.lose(0.03 * (rival.age == 100)), budget=0.5)
    assert change.verdict == "same"


@pytest.mark.parametrize("cycles", [10_700, 21_400])
def test_like_rivals_on_either_side_of_a_limit_are_compiled_alike(compare, cycles):
    change = compare((0.998 * cycles, 1.002 * cycles), gain=1.1, budget=0.4)
    assert change.ratio == pytest.approx(1.004, abs=0.005)


def test_compiling_between_two_warm_ups_is_no_interference(compare):
    assert compare((9000, 9000), budget=0.45).verdict == "same"


def test_an_early_verdict_waits_for_a_layout_in_each_of_six_trials(compare):
    assert compare((18_000, 18_000)).verdict == "same"
    assert compare.rivals[0].moves >= 5
