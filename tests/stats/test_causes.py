"""Which function is named for a change."""

import pytest

from truecycles.report.content.profiles import headline
from truecycles.results.profiles import FIXED_PLACES, OwnTimes, Place, TurnTimes
from truecycles.stats.attribution import attribute

NAMES = ["render", "widths", "measure", "length", "clamp", "draw", "wrapper"]
BEFORE = {
    "render widths measure length": 15,
    "render widths measure clamp": 5,
    "render draw": 60,
    "render draw length": 20,
}
CALLS = {"render": 1, "widths": 1, "measure": 10, "length": 100, "clamp": 10, "draw": 1}


def side(stacks, calls, samples=20_000):
    index = {name: len(FIXED_PLACES) + at for at, name in enumerate(NAMES)}
    frames = [((0, *map(index.get, stack.split())), float(cost)) for stack, cost in stacks.items()]
    own = {}
    for stack, cost in frames:
        own[stack[-1]] = own.get(stack[-1], 0) + cost
    return OwnTimes(
        places=[*FIXED_PLACES, *(Place(name, file="table.py", line=1) for name in NAMES)],
        turns=[TurnTimes(1, sum(own.values()) * 1e-6, 0, dict(own)) for _ in range(40)],
        stacks=frames,
        calls={at: calls.get(name, 0) for name, at in index.items()},
        samples=samples,
        notes=[],
    )


def explained(stacks, calls=None, ratio=None):
    before, after = side(BEFORE, CALLS), side(stacks, CALLS | (calls or {}))
    profile = attribute(before, after, baseline="before", seconds=1e-4, cycles=None, ratio=ratio)
    return profile.functions[0], "".join(headline(profile))


def scaled(factor, part="widths"):
    return {stack: cost * (factor if part in stack else 1) for stack, cost in BEFORE.items()}


def test_a_function_that_is_called_twice_is_named_and_not_its_callees():
    first, text = explained(scaled(2), {"widths": 2, "measure": 20, "length": 143, "clamp": 20})
    assert (first.name, first.cause, first.change, first.total_change) == (
        "widths",
        True,
        0,
        pytest.approx(0.2),
    )
    assert text.endswith("accounts for +20.0% with its callees: it is called 2.00× as often.")


def test_the_deepest_function_with_most_of_the_change_is_named():
    spread = BEFORE | {
        "render widths measure length": 20,
        "render widths measure clamp": 10,
        "render widths measure": 5,
    }
    assert explained(spread)[0].name == "measure"
    assert explained(scaled(1.5, "length"))[0].name == "length"


def test_a_new_wrapper_is_not_blamed_for_what_was_always_below_it():
    wrapped = {stack.replace("render", "render wrapper"): cost for stack, cost in scaled(3, "clamp").items()}
    assert explained(wrapped, {"wrapper": 1})[0].name == "clamp"


def test_the_headline_goes_the_way_of_the_whole():
    mixed = BEFORE | {
        "render draw": 48,
        "render widths measure clamp": 15,
        "render widths measure length": 24,
    }
    first, text = explained(mixed)
    assert (first.total_change > 0, text.startswith(first.name), "accounts for +" in text) == (
        True,
        True,
        True,
    )
    only_faster = BEFORE | {"render draw": 50}
    assert explained(only_faster, ratio=1.07)[1] == "No function's change stands out from the noise."
    assert explained(only_faster)[1].startswith("draw in table.py:1 accounts for -10.0%")


def test_nothing_is_named_for_unchanged_code():
    assert not explained(BEFORE)[0].cause


def test_a_recursive_function_is_named_and_not_the_one_that_it_recurses_through():
    first, _ = explained(BEFORE | {"render draw": 61, "render draw wrapper draw": 9})
    assert first.name == "draw"


def test_a_function_that_no_sample_met_until_it_was_called_far_more_often_is_named():
    before = side({"render": 100}, {"measure": 1, "length": 2}, samples=1000)
    after = side(
        {"render": 100, "render measure": 5, "render measure length": 175}, {"measure": 800, "length": 801}
    )
    profile = attribute(before, after, baseline="before", seconds=1e-4, cycles=None)
    assert (profile.functions[0].name, profile.functions[0].cause) == ("measure", True)
