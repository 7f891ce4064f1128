"""Telling a core that is ours alone from one that an SMT sibling shares, at any width."""

from types import SimpleNamespace

import pytest

from truecycles.sampling import selection
from truecycles.sampling.samples import Sibling


@pytest.fixture
def choose(monkeypatch):
    """Only the wide chain shows the sibling: the clock's chains run undisturbed."""

    def choose(design, *targets, kinds=1):
        processor = SimpleNamespace(microarchitecture=design, core_types=[{}] * kinds)
        monkeypatch.setattr(selection, "identify", lambda: processor)
        return selection.choose_rounds([[Sibling(cycles, True) for cycles in wide] for wide in targets])

    return choose


@pytest.mark.parametrize(
    ("design", "alone", "shared"), [("Skylake", 6, 12), ("Zen 3", 4, 8), (None, 3, 6), ("Zen 4", 2.2, 3.5)]
)
def test_only_the_samples_that_had_the_core_alone_are_kept(choose, design, alone, shared):
    wide = [alone if index % 100 < 12 else shared for index in range(1, 701)]
    rounds = choose(design, wide)
    assert not rounds.shared
    assert selection.quietest([0.0] * 700, rounds.idle) == [
        set(wide[max(index - 1, 0) : index + 2]) == {alone} for index in range(700)
    ]


def test_rivals_keep_the_rounds_in_which_all_were_alone(choose):
    rounds = choose("Skylake", [12, 6, 6, 6, 6, 12] * 100, [12, 6, 6, 6, 12, 6] * 100)
    assert rounds == ([False, False, True, False, False, False] * 100, False)


@pytest.mark.parametrize(("idle", "shared", "marked"), [(20, 600, True), (20, 15, False), (8, 4, True)])
def test_too_few_idle_rounds_give_marked_figures_of_all(choose, idle, shared, marked):
    rounds = choose("Skylake", [6] * idle + [12] * shared)
    assert (rounds.shared, rounds.idle is None) == (marked, marked)


def test_a_sibling_that_comes_and_goes_every_round_leaves_none_idle(choose):
    assert choose("Skylake", [6, 6, 12] * 300) == (None, True)


def test_an_interrupt_in_a_probe_marks_nothing(choose):
    assert choose("Skylake", [6] * 9 + [30]) == (None, False)


@pytest.mark.parametrize(
    ("design", "cycles", "expected"),
    [
        ("Skylake", 6, False),
        ("Sapphire Rapids", 8, True),
        ("Sapphire Rapids", 4.3, False),
        ("Sapphire Rapids", 5.5, True),
        ("Ice Lake", 5, False),
        ("Ice Lake", 5.6, True),
        ("Alder Lake", 8, None),
        ("Gracemont", 8, None),
        ("Sierra Forest", 8, None),
        (None, 6, None),
        ("Zen+", 4.8, False),
        ("Zen 3", 4.1, False),
        ("Zen 3", 4.35, True),
        ("Zen 3+", 8, True),
        ("Zen 4", 2.3, False),
        ("Zen 4", 3.5, True),
        ("Zen 5", 4.0, False),
        ("Zen 5", 4.3, True),
        ("Zen 5", 6, True),
        ("Excavator", 8, None),
        ("Neoverse N1", 6, None),
    ],
)
def test_a_shared_core_is_judged_by_the_width_of_its_design(choose, design, cycles, expected):
    assert choose(design, [cycles] * 40).shared is expected


@pytest.mark.parametrize(
    ("design", "kinds", "expected"),
    [("Zen 2", 1, True), ("Neoverse V9", 1, True), ("Zen 3", 1, False), ("Alder Lake", 2, None)],
)
def test_the_idle_level_comes_from_the_machine_where_none_was_measured(choose, design, kinds, expected):
    assert choose(design, [3.0] * 20 + [3.6] * 40, kinds=kinds).shared is expected


def test_on_an_idle_core_every_part_of_the_run_is_kept_alike():
    disturbance = [(0 if index < 100 else 0.005) + index % 20 * 1e-5 for index in range(400)]
    assert selection.quietest(disturbance, None) == [index % 20 < 5 for index in range(400)]
