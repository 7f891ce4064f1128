"""Entries made by calling __enter__ pair up by task, whatever runs the tasks."""

import contextlib
import time
import types

import pytest

import truecycles as tc


class Overlap:
    """Two tasks enter one region in turn, and the first one in is the first one out."""

    def __init__(self):
        self.region, self.bounds = tc.region("shared"), []

    @contextlib.contextmanager
    def entry(self):
        with tc.Timer() as outside, contextlib.ExitStack() as stack:
            stack.enter_context(self.region)
            inside = tc.Timer()
            time.sleep(0.003)
            yield
            inside.stop()
        self.bounds.append((inside.ticks, tc.regions(reset=True)["shared"].total, outside.ticks))

    @contextlib.asynccontextmanager
    async def async_entry(self):
        with self.entry():
            yield


@pytest.fixture
def overlap():
    return Overlap()


def assert_each_kept_its_start(overlap):
    assert [least <= found <= most for least, found, most in overlap.bounds] == [True, True]


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_tasks_of_an_event_loop(overlap, backend):
    pytest.importorskip(backend)
    anyio = pytest.importorskip("anyio")

    async def task(after, entered, leave, left):
        await after.wait()
        async with overlap.async_entry():
            entered.set()
            await leave.wait()
        left.set()

    async def main():
        events = [anyio.Event() for _ in range(5)]
        async with anyio.create_task_group() as group:
            group.start_soon(task, *events[:4])
            group.start_soon(task, *events[1:])
            events[0].set()

    anyio.run(main, backend=backend)
    assert_each_kept_its_start(overlap)


def test_coroutines_with_no_event_loop(overlap):
    @types.coroutine
    def pause():
        yield

    async def call(method, *arguments):
        method(*arguments)

    async def task():
        entry = overlap.entry()
        await call(entry.__enter__)
        await pause()
        await call(entry.__exit__, None, None, None)

    for running in [task(), task()] * 2:
        with contextlib.suppress(StopIteration):
            running.send(None)
    assert_each_kept_its_start(overlap)


def test_greenlets(overlap):
    greenlet = pytest.importorskip("greenlet")

    def task():
        with overlap.entry():
            greenlet.getcurrent().parent.switch()

    for running in [greenlet.greenlet(task), greenlet.greenlet(task)] * 2:
        running.switch()
    assert_each_kept_its_start(overlap)
