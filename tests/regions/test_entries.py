"""Each entry is counted once and paired with its own exit. Bounds come from ticks read around it."""

import asyncio
import contextlib
import enum
import inspect
import os
import pickle
import subprocess
import sys
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor

import pytest

import truecycles as tc

PAUSE = 0.003

live = sys.modules["truecycles.regions"]


@contextlib.contextmanager
def through_a_stack(region):
    with contextlib.ExitStack() as stack:
        stack.enter_context(region)
        yield


either_way = pytest.mark.parametrize("way", [lambda region: region, through_a_stack], ids=["with", "stack"])


def assert_nested(name, inner_at_most, outer_at_least):
    found = tc.regions()[name]
    assert found.count == 2
    assert found.min <= inner_at_most
    assert found.max >= outer_at_least > inner_at_most


@either_way
def test_an_entry_lasts_as_long_as_its_block(way):
    region = tc.region("block")
    time.sleep(PAUSE)
    with tc.Timer() as outside, way(region):
        with tc.Timer() as inside:
            time.sleep(PAUSE)
        assert "block" not in tc.regions()
    found = tc.regions()["block"]
    assert found.count == 1
    assert inside.ticks <= found.min == found.max == found.mean == found.total <= outside.ticks


@either_way
def test_an_exception_is_counted_and_passes(way):
    with pytest.raises(KeyError), way(tc.region("fails")):
        raise KeyError
    assert tc.regions()["fails"].count == 1


@either_way
def test_recursion_times_each_level(way):
    region, inside, outside = tc.region("deep"), [], []

    def descend(depth):
        with tc.Timer() as around, way(region), tc.Timer() as within:
            time.sleep(PAUSE / 30)
            if depth:
                descend(depth - 1)
        inside.append(within.ticks)
        outside.append(around.ticks)

    descend(29)
    found = tc.regions()["deep"]
    assert found.count == 30
    assert sum(inside) <= found.total <= sum(outside)
    assert inside[0] <= found.min <= outside[0]
    assert inside[-1] <= found.max <= outside[-1]


@either_way
@pytest.mark.parametrize("first_out", [0, 1])
@pytest.mark.parametrize("runner", ["tasks", "threads"])
def test_overlapping_entries_of_one_object_keep_their_own_starts(way, first_out, runner):
    region = tc.region("shared")

    async def in_task(entered, leave):
        with way(region):
            entered.set()
            await leave.wait()

    def in_thread(entered, leave, loop):
        with way(region):
            loop.call_soon_threadsafe(entered.set)
            leave.wait()

    async def main():
        running = []
        for _ in range(2):
            entered, leave = asyncio.Event(), asyncio.Event() if runner == "tasks" else threading.Event()
            loop, outside = asyncio.get_running_loop(), tc.Timer()
            work = in_task if runner == "tasks" else lambda *a, to=loop: asyncio.to_thread(in_thread, *a, to)
            task = asyncio.create_task(work(entered, leave))
            await entered.wait()
            running.append((task, leave, outside, tc.Timer()))
            await asyncio.sleep(PAUSE)
        bounds = []
        for task, leave, outside, inside in running[first_out], running[1 - first_out]:
            least = inside.ticks
            leave.set()
            await task
            bounds.append((least, outside.ticks, tc.regions(reset=True)["shared"]))
        return bounds

    for least, most, found in asyncio.run(main()):
        assert found.count == 1
        assert least <= found.total <= most


@either_way
def test_eight_threads_lose_no_entry_while_snapshots_reset(way):
    shared, gate = tc.region("threads"), threading.Barrier(8)

    def work():
        gate.wait()
        for number in range(3000):
            with way(shared), tc.region(f"new {number % 50}"):
                pass

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            jobs, snapshots = [pool.submit(work) for _ in range(8)], []
            while not all(job.done() for job in jobs):
                snapshots.append(tc.regions(reset=True))
    finally:
        sys.setswitchinterval(interval)
    counts = {name: found.count for name, found in tc.regions().merge(*snapshots).items()}
    assert counts == {"threads": 24_000} | {f"new {number}": 480 for number in range(50)}


def test_a_decorated_function_is_still_itself():
    class Shape:
        @tc.region("method")
        def area(self, scale: int = 1, *, function=0):
            """Docs."""
            return self, scale, function

        @tc.region("method")
        @classmethod
        def make(cls):
            return cls()

        @tc.region("method")
        @staticmethod
        def sides():
            return 4

    shape = Shape.make()
    assert shape.area(2, function=3) == (shape, 2, 3)
    assert shape.sides() == 4
    assert (Shape.area.__name__, Shape.area.__doc__) == ("area", "Docs.")
    assert str(inspect.signature(shape.area)) == "(scale: int = 1, *, function=0)"
    assert tc.regions()["method"].count == 3


def test_a_coroutine_is_timed_to_its_end_or_its_cancellation():
    @tc.region("handler")
    async def handle(seconds):
        with tc.Timer() as inside:
            await asyncio.sleep(seconds)
        return inside.ticks

    async def main():
        stuck = asyncio.create_task(handle(1000))
        ticks = await asyncio.gather(*(handle(PAUSE) for _ in range(50)))
        finished = tc.regions(reset=True)["handler"]
        stuck.cancel()
        return ticks, finished

    assert inspect.iscoroutinefunction(handle)
    ticks, finished = asyncio.run(main())
    assert finished.count == 50
    assert finished.min >= min(ticks)
    assert finished.total >= sum(ticks)
    assert tc.regions()["handler"].count == 1


def test_a_generator_is_timed_from_its_first_step_to_its_last():
    @tc.region("generator")
    def echo():
        try:
            yield (yield "first")
        except KeyError:
            return "caught"

    assert inspect.isgeneratorfunction(echo)
    early, late, _never_started = echo(), echo(), echo()
    assert next(early) == "first"
    with tc.Timer() as inside_early:
        time.sleep(PAUSE)
        with tc.Timer() as around_late:
            next(late)
            late.close()
        assert early.send(7) == 7
    with pytest.raises(StopIteration, match="caught"):
        early.throw(KeyError())
    assert_nested("generator", around_late.ticks, inside_early.ticks)


def test_a_generator_based_coroutine_can_still_be_awaited():
    @tc.region("old style")
    @types.coroutine
    def pause():
        yield
        return 5

    async def main():
        return await pause()

    assert asyncio.run(main()) == 5
    assert tc.regions()["old style"].count == 1


def test_an_async_generator_takes_sends_and_throws():
    @tc.region("stream")
    async def echo():
        try:
            yield (yield "first")
        except KeyError:
            yield "caught"

    async def main():
        stream = echo()
        steps = [await anext(stream), await stream.asend(7), await stream.athrow(KeyError())]
        return steps, "stream" in tc.regions(), [item async for item in stream]

    assert inspect.isasyncgenfunction(echo)
    assert asyncio.run(main()) == (["first", 7, "caught"], False, [])
    assert tc.regions()["stream"].count == 1


def test_an_unfinished_async_generator_cleans_up_once_at_shutdown(caplog):
    cleaned, kept = [], []

    @tc.region("abandoned")
    async def rows():
        try:
            yield
        finally:
            await asyncio.sleep(0)
            cleaned.append(True)

    async def main():
        kept.append(rows())
        await anext(kept[0])

    asyncio.run(main())
    assert (cleaned, caplog.records) == ([True], [])
    assert tc.regions()["abandoned"].count == 1


def test_a_name_may_be_a_string_enum_or_a_keyword():
    stage = enum.Enum("Stage", {"PARSE": "parse"}, type=str)
    with tc.region(stage.PARSE), tc.region(name="parse"):
        pass
    assert [(type(name), name, found.count) for name, found in tc.regions().items()] == [(str, "parse", 2)]


def test_a_pickled_region_counts_under_its_name():
    with pickle.loads(pickle.dumps(tc.region("sent"))):
        pass
    assert tc.regions()["sent"].count == 1


def test_names_past_the_limit_share_one_row(monkeypatch):
    monkeypatch.setattr(live, "MAX_NAMES", 2)
    registry = live._Registry()

    def enter_all():
        for name in "abcdea":
            with registry.region(name):
                pass

    with pytest.warns(RuntimeWarning, match="2 region names") as caught:
        enter_all()
    assert [warning.filename for warning in caught] == [__file__]
    counts = {name: found.count for name, found in registry.snapshot(False).items()}
    assert counts == {"a": 2, "b": 1, "(other names)": 3}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_reports_only_its_own_entries():
    code = """if True:
        import os, truecycles as tc
        with tc.region("before"): pass
        with tc.region("across"):
            child = os.fork()
        if child: os.wait()
        with tc.region("after"): pass
        print({name: found.count for name, found in tc.regions().items()})
    """
    lines = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert lines == ["{'after': 1}", "{'before': 1, 'across': 1, 'after': 1}"]


def test_entering_a_region_imports_nothing_heavy():
    code = """if True:
        import os, sys
        old = {*sys.modules}
        import truecycles as tc
        with tc.region("x"): pass
        print(*{*sys.modules} - old)
    """
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert sorted(loaded) == [
        "truecycles",
        *(f"truecycles.{n}" for n in ("_core", "_deferred", "errors", "regions")),
    ]
