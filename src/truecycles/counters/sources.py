"""For each counter, the route that reaches it here, or the reason that none does."""

import sys
from dataclasses import dataclass

from truecycles import _core
from truecycles.counters.clock.aperf import open_pair
from truecycles.counters.clock.msr import device_obstacle
from truecycles.counters.perf.events import resolve_all
from truecycles.counters.perf.obstacles import Obstacle
from truecycles.counters.perf.routes import open_events

_EVENTS = (
    "cycles",
    "instructions",
    "ref-cycles",
    "branches",
    "branch-misses",
    "cache-references",
    "cache-misses",
    "task-clock",
    "page-faults",
    "context-switches",
)
_TICK_ROUTES = {"rdtsc": "RDTSC", "cntvct": "CNTVCT_EL0", "monotonic": "the OS's monotonic clock"}


@dataclass(frozen=True)
class Availability:
    """`route` and `scope` are None for a missing counter; `reason` and `remedy` for an available one."""

    available: bool
    route: str | None = None
    scope: str | None = None
    """What it follows: "thread", "cpu" or "system"."""
    includes_kernel: bool | None = None
    reason: str | None = None
    remedy: str | None = None


def sources() -> dict[str, Availability]:
    """Each raw read and each common event, found by trying it now, in the calling thread."""
    events = {name: _event(name) for name in _EVENTS}
    pair = _pair()
    return {
        "ticks": Availability(True, _TICK_ROUTES[_core.TICK_SOURCE], "system", includes_kernel=True),
        "thread_time": Availability(True, _thread_time_route(), "thread", includes_kernel=True),
        "core_cycles": events["cycles"],
        **events,
        "steady": pair,
        "variable": pair,
        "msr": _missing(found)
        if (found := device_obstacle())
        else Availability(True, "/dev/cpu/N/msr", "cpu"),
    }


def _missing(obstacle: Obstacle) -> Availability:
    return Availability(False, reason=obstacle.reason, remedy=obstacle.remedy)


def _event(name: str) -> Availability:
    opened = open_events(resolve_all([name]))
    opened.close()
    if name in opened.obstacles:
        return _missing(opened.obstacles[name])
    return Availability(True, opened.routes[name], "thread", opened.includes_kernel)


def _pair() -> Availability:
    pair = open_pair()
    if isinstance(pair, Obstacle):
        return _missing(pair)
    pair.close()
    return Availability(True, pair.route, pair.scope, includes_kernel=True)


def _thread_time_route() -> str:
    if sys.platform != "win32":
        return "CLOCK_THREAD_CPUTIME_ID"
    return "QueryThreadCycleTime, which counts ticks" if _core.THREAD_CPU_IN_TICKS else "GetThreadTimes"
