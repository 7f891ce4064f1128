"""Stands in for the methods of pyperf's `Runner` that measure. The rest of it is pyperf's own."""

import functools
import math
import subprocess
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from truecycles.errors import InputError
from truecycles.sampling.instrument import Instrument, Reading
from truecycles.sampling.timed_part import timed_part
from truecycles.targets.base import Call, Target
from truecycles.targets.inputs import Watched
from truecycles.targets.making import Benchable

_BATCH_SECONDS = (250e-6, 0.05)
_TIMES_ONE_LOOP = 20
"""What a function does once in each call is then a small part of it."""
_MOST_LOOPS = 2**32


class ScriptBenchmark(NamedTuple):
    name: str
    target: Benchable
    per: int | None
    ignore: tuple[str, ...] = ()


def stand_in(offer: Callable[[ScriptBenchmark], None]) -> None:
    """`timeit` comes to `bench_time_func`."""
    import pyperf

    def method(make: Callable[..., Benchable], *ignore: str) -> Callable[..., None]:
        def bench(runner: Any, name: str, *args: Any, inner_loops: int | None = None, **more: Any) -> None:
            more.pop("metadata", None)
            runner.parse_args()
            offer(ScriptBenchmark(name, make(*args, **more), inner_loops, ignore))

        return bench

    pyperf.Runner.bench_func = method(lambda func, *args: functools.partial(func, *args))
    pyperf.Runner.bench_time_func = method(lambda time_func, *args: TimeFunction(time_func, args))
    pyperf.Runner.bench_async_func = method(_awaited)
    pyperf.Runner.bench_command = method(
        lambda command: functools.partial(_run, [*command]), "off-cpu", "other-threads"
    )


class TimeFunction(Target):
    """`function(loops, *arguments)` returns the seconds that its loop took."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[object] = ()) -> None:
        self.name, self._function, self._arguments = "time_func", function, arguments

    def batch(self, calls: int, *, keep_value: bool = False) -> Call:
        return Call(self._seconds, (calls,))

    def empty_batch(self, calls: int) -> Call:
        """As in pyperf, the cost of its loop stays in."""
        return Call(_no_time, (calls,))

    def watched(self) -> Watched:
        return Watched()

    def choose_loops(self) -> int:
        seconds, whole = self._both(1)
        if seconds < _BATCH_SECONDS[1]:
            seconds, whole = self._both(1)  # the first may have filled caches
        loops, wanted = 1, min(max(_TIMES_ONE_LOOP * whole, _BATCH_SECONDS[0]), _BATCH_SECONDS[1])
        longest = 4 * max(wanted, whole)
        while seconds < wanted and whole < longest and loops < _MOST_LOOPS:
            loops <<= min(max(math.ceil(math.log2(wanted / max(seconds, 1e-9))), 1), 3)
            seconds, whole = self._both(loops)
        return loops

    def _both(self, loops: int) -> tuple[float, float]:
        started, seconds = time.perf_counter(), self._seconds(loops)
        return seconds, max(time.perf_counter() - started, seconds)

    def _seconds(self, loops: int) -> float:
        seconds = self._function(loops, *self._arguments)
        if not isinstance(seconds, int | float) or not 0 <= seconds < 1e9:
            raise InputError(f"its function must return the seconds that it took, not {seconds!r:.60}")
        return float(seconds)


class ReportedTime:
    """An instrument whose readings are of the time that a `TimeFunction` returns."""

    def __init__(self, instrument: Instrument) -> None:
        self._instrument = instrument

    def __getattr__(self, name: str) -> Any:
        return getattr(self._instrument, name)

    def read(self, call: Call, **how: bool) -> tuple[object, Reading]:
        seconds, reading = self._instrument.read(call, **how)
        assert isinstance(seconds, float)
        return None, timed_part(reading, round(seconds * self._instrument.tick_hz), self._instrument)


def _no_time(loops: int) -> float:
    return 0.0


def _awaited(func: Callable[..., Any], *args: object, loop_factory: Any = None) -> TimeFunction:
    """Each batch has a new event loop, as each of pyperf's values has."""
    import asyncio

    async def repeat(loops: int) -> float:
        started = time.perf_counter()
        for _ in range(loops):
            await func(*args)
        return time.perf_counter() - started

    def time_func(loops: int) -> float:
        with asyncio.Runner(loop_factory=loop_factory) as runner:
            return runner.run(repeat(loops))

    return TimeFunction(time_func)


def _run(command: list[str]) -> None:
    nowhere = subprocess.DEVNULL
    subprocess.run(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, check=True)
