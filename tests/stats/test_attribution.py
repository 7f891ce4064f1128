"""Changes in own time, from made-up samples whose truth is known."""

import random
from collections import Counter

import pytest

from truecycles.results.profiles import FIXED_PLACES, OwnTimes, Place, TurnTimes
from truecycles.stats import attribution
from truecycles.stats.matching import match_places


def side(seconds, *, waiting=0, calls=None, luck=None, turns=80):
    """`seconds` has each function's own time in a call. With `luck`, samples fall at random."""
    places = [*FIXED_PLACES, *(Place(name, file="lib.py", line=1) for name in seconds)]
    own = dict(enumerate(seconds.values(), len(FIXED_PLACES)))
    made = [
        Counter(luck.choices(list(own), list(own.values()), k=100)) if luck else own for _ in range(turns)
    ]
    return OwnTimes(
        places=places,
        turns=[TurnTimes(2, 2 * sum(own.values()), 2 * waiting, dict(weights)) for weights in made],
        stacks=[((0, place), weight) for place, weight in own.items()],
        calls=calls and dict(zip(own, calls, strict=True)),
        samples=100 * turns,
        notes=[],
    )


def rows(before, after, cycles=3000):
    profile = attribution.attribute(before, after, baseline="old", seconds=1e-6, cycles=cycles)
    return {f.name: f for f in profile.functions}


def test_a_change_is_a_share_of_the_baseline():
    found = rows(side({"f": 6, "g": 4}, calls=[1, 5]), side({"f": 6, "g": 9}, calls=[1, 15]))
    g = next(iter(found.values()))
    assert (g.name, g.calls_before, g.calls_after, g.verdict) == ("g", 5, 15, "slower")
    assert (g.before, g.after, g.change, g.cycles, g.seconds) == pytest.approx((0.4, 0.9, 0.5, 1500, 5e-7))
    assert 0.47 < g.low < 0.5 < g.high < 0.53
    assert (found["f"].change, found["f"].verdict) == (pytest.approx(0), None)


def test_new_and_removed_functions_are_ranked_by_size():
    found = rows(side({"f": 5, "gone": 5}, calls=[1, 2]), side({"f": 5, "come": 1}, calls=[1, 3]))
    assert [(f.name, f.only, f.calls_before, f.calls_after, f.verdict) for f in found.values()][:2] == [
        ("gone", "removed", 2, 0, "faster"),
        ("come", "new", 0, 3, "slower"),
    ]


def test_an_interval_allows_for_code_that_samples_did_not_slow():
    before, after = side({"f": 12}), side({"f": 12, "tight": 1})
    before.disturbance = 0.2
    tight = rows(before, after)["tight"]
    assert tight.low < 1 / 12 < 1 / 10 < tight.high < 0.11


def test_waiting_takes_time_and_no_cycles():
    found = rows(side({"f": 1}, waiting=1), side({"f": 2}, waiting=3))
    assert (found["(waiting)"].change, found["(waiting)"].cycles) == (pytest.approx(1), None)
    assert (found["f"].change, found["f"].cycles) == pytest.approx((0.5, 3000))


def test_one_target_gives_shares():
    found = rows(side({"f": 1, "g": 3}), None, cycles=None)
    assert [(f.name, round(f.change, 6), f.cycles, f.verdict) for f in found.values()][:2] == [
        ("g", 0.75, None, None),
        ("f", 0.25, None, None),
    ]


def test_the_intervals_of_many_functions_hold_together():
    luck, seconds = random.Random(1), {f"f{number}": 1 / number for number in range(1, 101)}
    runs = [rows(side(seconds, luck=luck), side(seconds, luck=luck)) for _ in range(20)]
    assert sum(any(not f.low <= 0 <= f.high for f in run.values()) for run in runs) <= 1
    slower = rows(side(seconds, luck=luck), side(seconds | {"f50": 0.02 + 0.26}, luck=luck))
    assert [name for name, f in slower.items() if f.verdict] == ["f50"]
    assert slower["f50"].low < 0.26 / sum(seconds.values()) < slower["f50"].high


def test_stacks_are_bounded_and_still_add_up(monkeypatch):
    monkeypatch.setattr(attribution, "MAX_STACKS", 5)
    deep = side({"f": 1})
    deep.stacks = [((0, *[4] * depth), 1) for depth in range(1, 100)]
    profile = attribution.attribute(deep, None, baseline=None, seconds=1, cycles=None)
    assert len(profile.stacks) == 6
    assert sum(stack.after for stack in profile.stacks) == pytest.approx(1)


def test_functions_match_although_lines_and_folders_differ():
    def places(root, *rows):
        return [Place(name, "python", f"{root}/{file}", line, digest) for name, file, line, digest in rows]

    before = places(
        "/old",
        ("parse", "a/__init__.py", 1, 1),
        ("parse", "b/__init__.py", 1, 2),
        ("<lambda>", "c.py", 5, 3),
        ("moved", "c.py", 9, 4),
        ("gone", "c.py", 20, 5),
    )
    after = places(
        "/new/src",
        ("parse", "b/__init__.py", 8, 7),
        ("parse", "a/__init__.py", 9, 8),
        ("<lambda>", "c.py", 5, 9),
        ("<lambda>", "c.py", 6, 3),
        ("moved", "d.py", 1, 6),
    )
    assert set(match_places(before, after)) == {(0, 1), (1, 0), (2, 3), (3, 4), (4, None), (None, 2)}
