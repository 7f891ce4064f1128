"""What one call does to memory, from traced calls that come after the timing."""

import contextlib
import gc
import sys
import time
from collections.abc import Sequence
from statistics import median, median_high

from msgspec.structs import replace

from truecycles.analysis.memory_ledger import Balance, Ledger
from truecycles.analysis.memory_trace import Untraceable, traced
from truecycles.results.records import MemoryUse, Result
from truecycles.sampling.driven import Driven
from truecycles.sampling.garbage import collector_restored, set_collector
from truecycles.targets.base import Call, Target

EXACT_COUNT = "an exact count of calls, as in `pedantic`, leaves none to trace."

STRETCHES = (4, 9)
"""The fewest, for a slow call, and the most. The first replaces what the timed calls left behind."""
_SECONDS = 0.4
STRETCH_SECONDS = 0.005
STRETCH_CALLS = 250
_OWN_POOLS = ("duckdb", "polars", "pyarrow")
_MARKS = 5
"""In each stretch."""

# CPython's cache of attribute lookups keeps the names alive.
_clear_caches = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache


def with_memory(result: Result, target: Target) -> Result:
    """The result with its `memory`, or the reason for having none."""
    try:
        memory, calls = memory_use(target, collects=result.settings.gc)
    except Untraceable as error:
        return without_memory(result, str(error))
    return replace(result, memory=memory, calls=result.calls + calls)


def memory_use(target: Target, *, collects: bool) -> tuple[MemoryUse, int]:
    """Also says how many calls it made."""
    if isinstance(target, Driven):
        return target.memory()
    stretches = _Stretches(target, collects=collects)
    return stretches.measure(), sum(stretches.calls)


def without_memory(result: Result, reason: str) -> Result:
    return replace(result, reasons=result.reasons | {"memory": reason})


class _Stretches:
    """Runs of calls between full collections. The first call of each is set beside an empty one."""

    def __init__(self, target: Target, *, collects: bool) -> None:
        self.calls = [0] * STRETCHES[1]
        self._target, self._collects = target, collects
        self._marks: list[object] = [object() for _ in range(1 + _MARKS * STRETCHES[1])]
        self._marked = 0

    def measure(self) -> MemoryUse:
        first, *marks = map(id, self._marks)
        with collector_restored(), traced(self._run, stacks=False) as reader:
            ledger = Ledger(reader.get_allocation_records())
            ledger.until(first)
            spans = [ledger.until(mark) for mark in marks[: self._marked - 1]]
        stretches = [spans[start : start + _MARKS] for start in range(0, len(spans), _MARKS)]
        peaks = [max(call.peak - empty.peak, 0) for _, empty, _, call, _ in stretches]
        counts = [max(call.allocations - empty.allocations, 0) for _, empty, _, call, _ in stretches]
        growths = [_growth(stretch) / calls for stretch, calls in zip(stretches, self.calls, strict=False)]
        return MemoryUse(
            peak=median_high(peaks),
            retained=steady_growth(sorted(growths[1:])),
            allocations=median_high(counts),
            peaks=peaks,
            unseen=[name for name in _OWN_POOLS if name in sys.modules],
        )

    def _run(self) -> None:
        started = time.perf_counter()
        self._collect()
        for number in range(STRETCHES[1]):
            if number < STRETCHES[0] or time.perf_counter() - started < _SECONDS:
                self.calls[number] = self._stretch()
                self._collect()

    def _stretch(self) -> int:
        target, calls = self._target, 1
        set_collector(self._collects)
        # The empty loop runs twice, so that it too finds what it needs on the free lists.
        (empty := target.empty_batch(1)).function(*empty.arguments)
        self._marked_call(target.empty_batch(1))
        deadline = time.perf_counter() + STRETCH_SECONDS
        self._marked_call(target.batch(1))
        while calls < STRETCH_CALLS and time.perf_counter() < deadline:
            function, arguments = target.batch(1)
            function(*arguments)
            calls += 1
        return calls

    def _marked_call(self, call: Call) -> None:
        function, arguments = call
        self._mark()
        function(*arguments)
        self._mark()

    def _collect(self) -> None:
        """A full collection also empties the free lists, whose reuse no allocator sees."""
        with contextlib.suppress(AttributeError, OSError, ValueError):
            sys.stdout.flush()  # text that waits there would look like a leak
        _clear_caches()
        gc.collect()
        self._mark()

    def _mark(self) -> None:
        self._marks[self._marked] = None
        self._marked += 1


def steady_growth(growths: Sequence[float]) -> int:
    """Memory that is only replaced goes down as often as up. A few rises in a row must also be alike."""
    steady = growths[1] > 0 if len(growths) == STRETCHES[1] - 1 else growths[0] > max(growths[-1] / 2, 0)
    return round(median(growths)) if steady else 0


def _growth(spans: Sequence[Balance]) -> float:
    """Each older block that was freed cancels a new one, as in a full cache."""
    size, blocks, older = map(sum, zip(*(span[2:] for span in spans), strict=True))
    return float(size * max(1 - older / max(blocks, 1), 0))
