"""Which loop a coroutine runs on, and what happens when it cannot."""

import asyncio
import contextvars
import threading

import pytest

import truecycles as tc


@pytest.mark.parametrize("statement", ["note(v.get())", "await asyncio.sleep(0); note(v.get())"])
def test_a_context_variable_set_by_an_awaiting_setup_stays_set(statement):
    seen = []
    names = {"v": contextvars.ContextVar("v"), "note": seen.append, "asyncio": asyncio}
    tc.bench(statement, "await asyncio.sleep(0); v.set(7)", globals=names, rounds=2)
    assert seen == [7, 7]


def test_a_context_variable_lasts_from_batch_to_batch():
    v = contextvars.ContextVar("v", default=0)

    async def count():
        v.set(v.get() + 1)

    tc.bench(count, rounds=3, batch=2)
    assert v.get() == 6


@pytest.mark.parametrize("seconds", [0, 0.001])
def test_trio_is_refused_with_the_remedy(seconds):
    pytest.importorskip("trio")
    with pytest.raises(tc.InputError, match=r"not asyncio's.*await benchmark"):
        tc.bench(f"await trio.sleep({seconds})", "import trio")


@pytest.mark.parametrize("threads", [2, 3])
def test_waiting_for_the_callers_loop_is_never_silent(monkeypatch, threads):
    """With another thread about, something might still wake it, so it is told and not stopped."""
    monkeypatch.setattr("truecycles.targets.eventloops._PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr(threading, "active_count", lambda: threads)

    def notice(text, file):
        raise TimeoutError(text)

    async def notebook():
        event = asyncio.Event()
        asyncio.get_running_loop().call_soon(event.set)
        tc.bench(event.wait)

    monkeypatch.setattr("truecycles.targets.eventloops.print", notice, raising=False)
    with pytest.raises(tc.InputError if threads == 2 else TimeoutError, match="stands still"):
        asyncio.run(notebook())
