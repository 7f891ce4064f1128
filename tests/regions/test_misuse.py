"""Misuse raises, and nothing leaks either way."""

import contextlib
import gc
import sys

import pytest

import truecycles as tc
from truecycles import _core
from truecycles.regions import _Registry, _registry

TOKEN = object()
NAME = "".join(["mis", "use"])
KEPT = tc.region(NAME)
TALLY = _registry.tallies()[NAME]
Region = type(KEPT)
SPECIAL_EXIT = vars(Region)["__exit__"]
clear_caches = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache


class Ownerless(_Registry):
    def owner(self):
        return TOKEN


def block(region, error=None):
    with region:
        if error:
            raise error(TOKEN)


def nest(depth):
    with tc.region(NAME):
        return depth and nest(depth - 1)


def explicit():
    KEPT.__enter__()
    KEPT.__exit__(TOKEN, TOKEN, TOKEN)


def enter_twice(region):
    region.__enter__()
    region.__enter__()


REFUSED = {
    "block raises": (KeyError, "object", lambda: block(tc.region(NAME), KeyError)),
    "exit alone": (RuntimeError, "without having been entered", lambda: KEPT.__exit__(None, None, None)),
    "no name": (TypeError, "one argument", tc.region),
    "two names": (TypeError, "one argument", lambda: tc.region(NAME, name=NAME)),
    "wrong keyword": (TypeError, "one argument", lambda: tc.region(title=NAME)),
    "not a string": (TypeError, "must be a string, not object", lambda: tc.region(TOKEN)),
    "unhashable": (TypeError, "not list", lambda: tc.region([TOKEN])),
    "a tuple": (TypeError, "not tuple", lambda: tc.region((NAME,))),
    "bare decorator": (TypeError, r'@region\("name"\)', lambda: tc.region(block)),
    "decorates a class": (TypeError, "not a class", lambda: KEPT(int)),
    "decorates a property": (TypeError, "not property", lambda: KEPT(property())),
    "decorates nothing": (TypeError, "argument", KEPT),
    "made directly": (TypeError, "cannot create", Region),
    "made by object": (TypeError, "not safe|cannot create", lambda: object.__new__(type(TALLY))),
    "another self": (TypeError, "apply to", lambda: Region.__exit__(TOKEN)),
    "bound to another": (TypeError, "argument", lambda: SPECIAL_EXIT.__get__(TOKEN)()),
    "bare registry": (AttributeError, "admit", lambda: _core.Registry().region(NAME)),
    "bad owner": (TypeError, "integer", lambda: enter_twice(Ownerless().region(NAME))),
    "not ticks": (TypeError, "integer", lambda: TALLY.add(TOKEN)),
}
ACCEPTED = {
    "with": lambda: block(tc.region(NAME)),
    "nested": lambda: nest(20),
    "explicit": explicit,
    "never left": lambda: tc.region(NAME).__enter__(),
    "exit looked up only": lambda: SPECIAL_EXIT.__get__(KEPT),
    "decorated": lambda: KEPT(id)(TOKEN),
    "read": lambda: TALLY.read(True),
    "described": lambda: (repr(KEPT), KEPT.__reduce__()),
    "another registry": lambda: block(_Registry().region(NAME)),
}


@pytest.mark.parametrize(("error", "message", "call"), REFUSED.values(), ids=REFUSED)
def test_misuse_raises(error, message, call):
    with pytest.raises(error, match=message):
        call()


def test_an_exit_called_twice_counts_once():
    leave = SPECIAL_EXIT.__get__(KEPT)
    leave()
    leave()
    assert tc.regions()[NAME].count == 1


def test_a_reused_region_inherits_nothing():
    tc.region("dropped").__enter__()
    first, second = tc.region("first"), tc.region("second")
    with pytest.raises(RuntimeError, match="'first'"):
        first.__exit__(None, None, None)
    block(first)
    block(second)
    assert {name: found.count for name, found in tc.regions().items()} == {"first": 1, "second": 1}


def test_a_region_outlives_its_registry():
    region = _Registry().region(NAME)
    gc.collect()
    block(region)
    assert repr(region) == "region('misuse')"
    assert not tc.regions()


@pytest.mark.parametrize("name", [*REFUSED, *ACCEPTED])
def test_nothing_leaks(name):
    call = ACCEPTED.get(name) or REFUSED[name][2]
    watched = [TOKEN, NAME, KEPT, TALLY, Region, type(TALLY), _registry]

    def usage_after(times):
        for _ in range(times):
            with contextlib.suppress(AttributeError, KeyError, RuntimeError, TypeError):
                call()
        nest(20)  # reuses every spare exit
        while gc.collect():
            pass
        clear_caches()
        return *map(sys.getrefcount, watched), sys.getallocatedblocks()

    *references, blocks = usage_after(500)
    *later_references, later_blocks = usage_after(500)
    assert later_references == references
    assert later_blocks - blocks < 200
