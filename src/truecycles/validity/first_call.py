"""Whether a first call did work that later calls skip, or only paid for ordinary warm-up."""

import re
import sys
import time
from typing import NamedTuple, Self

from truecycles.results.records import Result
from truecycles.targets.inputs import Watched

_SHORTEST_SECONDS = 1e-3
_SMALLEST_RATIO = 10
_WARM_UP_SECONDS = 0.2
"""A first call of t seconds must also cost this / t times a later one: 200 times at 1 ms, 20 at 10 ms."""
_LOADING_SECONDS, _MOST_LOADS = 0.01, 6
"""Allowed for each module that a library imported, and for compiling patterns."""
_UNEVEN = 1.3
FAULT_SECONDS = 10e-6
_LOOKUP_SECONDS = 1e-6
_BEYOND_WARM_UP = 20_000
"""A ratio that loading and page faults don't excuse: later calls do next to nothing."""


class _Meters(NamedTuple):
    wall: float
    cpu: float
    disk_reads: int
    faults: int
    in_kernel: float
    modules: int
    patterns: int
    cached: int
    """Misses of the caches that the target reaches."""
    hits: int = 0

    @classmethod
    def read(cls, watched: Watched) -> Self:
        caches = [type(function).cache_info(function) for function in watched.caches]
        misses, hits = sum(cache.misses for cache in caches), sum(cache.hits for cache in caches)
        patterns = hash(tuple(map(id, getattr(re, "_cache", ()))))
        return cls(
            time.perf_counter(), time.thread_time(), *_kernel_work(), len(sys.modules), patterns, misses, hits
        )


class FirstCall:
    """Create it just before the call, and call `stop` just after."""

    def __init__(self, watched: Watched) -> None:
        self._watched = watched
        self._used = _Meters.read(watched)

    def stop(self) -> None:
        self._after = _Meters.read(self._watched)
        self._used = _Meters(*(new - old for new, old in zip(self._after, self._used, strict=True)))  # type: ignore[arg-type]

    def only_hit_a_cache(self, later: float) -> bool:
        """Whether it too found a cache filled, and a later call takes no longer than those lookups do."""
        if self._used.cached or later >= self._used.hits * _LOOKUP_SECONDS:
            return False
        return _Meters.read(self._watched).cached == self._after.cached

    def stands_out(self, first: float, later: float) -> bool:
        """Both are seconds for one call, without time lost to other processes."""
        used = self._used
        if used.disk_reads and first <= used.wall:
            first = min(first, used.cpu)
        if first < _SMALLEST_RATIO * later:
            return False
        if used.cached and _Meters.read(self._watched).cached == self._after.cached:
            return True  # it missed a cache, and no later call did
        if first < _SHORTEST_SECONDS:
            return False
        loads = bool(used.patterns) + (0 if self._watched.usage.imports else max(used.modules, 0))
        if first < max(_BEYOND_WARM_UP * later, 5 * _SHORTEST_SECONDS):
            # One fault can bring in a huge page, and so the kernel's time says more than their count.
            first -= max(used.faults * FAULT_SECONDS, used.in_kernel * bool(used.faults))
            first -= _LOADING_SECONDS * min(loads, _MOST_LOADS)
        return first > _SHORTEST_SECONDS and first >= later * max(_SMALLEST_RATIO, _WARM_UP_SECONDS / first)


def later_seconds(result: Result) -> float:
    """What a call costs once the first is over. In exact-count mode, the first is among the samples."""
    seconds = result.seconds
    if result.settings.rounds is None:
        return max(seconds.mean, seconds.median) * result.settings.per
    return (seconds.median if len(result.samples) > 2 else seconds.min) * result.settings.per


def recurs(first: float, result: Result, calls: int) -> bool:
    """Whether a cost as large as the first call's came again, and so is in the mean."""
    seconds = result.seconds
    if result.settings.rounds is not None or seconds.mean < _UNEVEN * seconds.median:
        return False
    return (seconds.mean - seconds.median) * result.settings.per * calls > first / 2


def _kernel_work() -> tuple[int, int, float]:
    """Reads from disk, page faults and time in the kernel, as far as the system tells."""
    if sys.platform == "win32":
        return 0, 0, 0
    import resource

    usage = resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF))
    return usage.ru_majflt + usage.ru_inblock, usage.ru_minflt, usage.ru_stime
