"""The sampler's C functions refuse bad arguments, and leak nothing when they do."""

import contextlib
import gc
import sys

import pytest

import truecycles as tc
from truecycles import _core

CHAIN = _core.MULTIPLY_CHAIN
TOKEN = object()


def fail():
    raise KeyError


REFUSED = {
    "target raises": (KeyError, lambda: _core.sample(fail, (), 10, None, True, -1)),
    "not callable": (TypeError, lambda: _core.sample(TOKEN, (), 10, None, True, -1)),
    "not a tuple": (TypeError, lambda: _core.sample(id, [TOKEN], 10, None, True, -1)),
    "not a meter": (ValueError, lambda: _core.sample(id, (TOKEN,), 10, TOKEN, True, -1)),
    "null function": (ValueError, lambda: _core.call_repeatedly(0, (), 0, False, 1)),
    "nine arguments": (ValueError, lambda: _core.call_once(CHAIN, (1,) * 9, 0, False)),
    "not a word": (TypeError, lambda: _core.call_repeatedly(CHAIN, (TOKEN,), 0, False, 1)),
    "not an address": (TypeError, lambda: _core.call_once(TOKEN, (), 0, False)),
    "not a buffer": (TypeError, lambda: _core.buffer_address(TOKEN)),
    "no loops": (ValueError, lambda: _core.time_chains(0)),
    "timer argument": (TypeError, lambda: tc.Timer(TOKEN)),
}
ACCEPTED = {
    "sample": lambda: _core.sample(lambda: TOKEN, (), 10, None, True, -1),
    "unprobed sample": lambda: _core.sample(id, (TOKEN,), -1, None, True, -1),
    "calls": lambda: _core.call_repeatedly(CHAIN, (1,), 0, True, 70),
    "one call": lambda: _core.call_once(CHAIN, (0,), 0, True),
    "buffer": lambda: _core.buffer_address(memoryview(b"abc")),
    "chains": lambda: _core.time_chains(1),
    "kernels": _core.kernels,
    "clock pair": _core.clock_pair,
    "timer": lambda: repr(tc.Timer()) and tc.Timer().seconds,
}


@pytest.mark.parametrize(("error", "call"), REFUSED.values(), ids=REFUSED)
def test_bad_arguments_raise(error, call):
    with pytest.raises(error):
        call()


@pytest.mark.parametrize("name", [*REFUSED, *ACCEPTED])
def test_nothing_leaks(name):
    call = ACCEPTED.get(name) or REFUSED[name][1]
    # Held here, since a free-threaded build counts `tc.Timer` differently once that load is specialised.
    watched = (TOKEN, tc.Timer)

    def usage_after(times):
        for _ in range(times):
            with contextlib.suppress(KeyError, TypeError, ValueError):
                call()
        gc.collect()
        return *map(sys.getrefcount, watched), sys.getallocatedblocks()

    *references, blocks = usage_after(50)
    *later_references, later_blocks = usage_after(1000)
    assert later_references == references
    assert later_blocks - blocks < 200
