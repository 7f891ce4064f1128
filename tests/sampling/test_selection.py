"""Telling a core that is ours alone from one that an SMT sibling shares, at any width."""

from types import SimpleNamespace

import pytest

from truecycles.sampling import selection
from truecycles.sampling.estimation import Conditions


def conditions(wide):
    """Only the wide chain shows the sibling: the clock's chains run undisturbed."""
    return Conditions([3e9] * len(wide), [1e5] * len(wide), [0.0] * len(wide), wide)


@pytest.mark.parametrize(("alone", "shared"), [(6, 12), (4, 8), (3, 6), (2.2, 3.5)])
def test_only_the_samples_that_had_the_core_alone_are_kept(alone, shared):
    wide = [alone if index % 10 == 0 else shared for index in range(200)]
    assert selection.quietest(conditions(wide)) == [cycles == alone for cycles in wide]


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
        ("Zen 5", 3.2, False),
        ("Zen 5", 6, True),
        ("Excavator", 8, None),
        ("Neoverse N1", 6, None),
    ],
)
def test_a_shared_core_is_judged_by_the_width_of_its_design(monkeypatch, design, cycles, expected):
    processor = SimpleNamespace(microarchitecture=design, core_types=[])
    monkeypatch.setattr(selection, "identify", lambda: processor)
    assert selection.shared_core(conditions([cycles] * 40), [True] * 40) is expected


@pytest.mark.parametrize(
    ("design", "kinds", "expected"),
    [("Zen 5", 1, True), ("Neoverse V9", 1, True), ("Zen 3", 1, False), ("Alder Lake", 2, None)],
)
def test_the_idle_level_comes_from_the_machine_where_none_was_measured(monkeypatch, design, kinds, expected):
    processor = SimpleNamespace(microarchitecture=design, core_types=[{}] * kinds)
    monkeypatch.setattr(selection, "identify", lambda: processor)
    wide = [3.0] * 20 + [3.6] * 40
    assert selection.shared_core(conditions(wide), [cycles > 3 for cycles in wide]) is expected


def test_on_an_idle_core_every_part_of_the_run_is_kept_alike():
    disturbance = [(0 if index < 100 else 0.005) + index % 20 * 1e-5 for index in range(400)]
    kept = selection.quietest(Conditions([3e9] * 400, [1e5] * 400, disturbance, [2.2] * 400))
    assert kept == [index % 20 < 5 for index in range(400)]
