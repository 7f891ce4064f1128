"""MPERF and APERF as a pair, by the best route: RDPRU, then perf's msr PMU, then the msr device."""

import sys
from collections.abc import Callable
from typing import NamedTuple

from truecycles import _core
from truecycles.counters.clock import msr
from truecycles.counters.perf import obstacles
from truecycles.counters.perf.channels import Opened, spin
from truecycles.counters.perf.events import resolve_all
from truecycles.counters.perf.groups import Subject, open_perf
from truecycles.counters.perf.obstacles import Obstacle
from truecycles.counters.perf.scaling import tally

_NAMES = ("mperf", "aperf")


class ClockPair(NamedTuple):
    route: str
    scope: str
    """"thread" or "cpu": what the counters follow."""
    read: Callable[[], tuple[int, int]]
    """(MPERF, APERF). A pair of CPU scope reads the CPU that the thread is on."""
    close: Callable[[], None] = lambda: None


def open_pair(*, whole_cpu: bool = False) -> ClockPair | Obstacle:
    """With `whole_cpu`, only a pair that follows the current CPU; the caller must stay on it to read."""
    if _advances(_core.rdpru):
        return ClockPair("RDPRU", "cpu", _core.rdpru)
    by_perf = _through_perf(whole_cpu)
    if isinstance(by_perf, ClockPair):
        return by_perf
    if sys.platform != "linux" and (unused := obstacles.unused_rdpru()):
        return unused
    if lacking := obstacles.no_aperf():
        return lacking
    by_device = _through_device()
    if isinstance(by_device, ClockPair) or by_device == obstacles.NEVER_ADVANCES:
        return by_device
    return Obstacle(f"{by_perf.reason} {by_device.reason}", by_perf.remedy)


def _through_perf(whole_cpu: bool) -> ClockPair | Obstacle:
    if sys.platform != "linux":
        return Obstacle("Without RDPRU, which AMD has from Zen 2, they are privileged.", "Measure on Linux.")
    opened = Opened()
    subject = Subject(tasks=(-1,), cpu=_core.running_cpu()) if whole_cpu else Subject()
    open_perf(resolve_all(_NAMES), subject, opened)
    if opened.obstacles:
        opened.close()
        return next(iter(opened.obstacles.values()))

    def read() -> tuple[int, int]:
        words = [word for channel in opened.channels for word in channel.read()]
        mperf, aperf = (tally(opened.places[name], words).counted for name in _NAMES)
        return mperf, aperf

    return ClockPair("perf msr PMU", "cpu" if whole_cpu else "thread", read, opened.close)


def _through_device() -> ClockPair | Obstacle:
    if obstacle := msr.device_obstacle():
        return obstacle
    channel = msr.MsrChannel(msr.MPERF, msr.APERF)

    def read() -> tuple[int, int]:
        *_, mperf, aperf = channel.read()
        return mperf, aperf

    if _advances(read):
        return ClockPair("/dev/cpu/N/msr", "cpu", read, channel.close)
    channel.close()
    return obstacles.NEVER_ADVANCES


def _advances(read: Callable[[], tuple[int, int]]) -> bool:
    """Whether both counters move. After a migration they may move backwards."""
    try:
        before = read()
        spin()
        return all(new != old for old, new in zip(before, read(), strict=True))
    except OSError:
        return False


def raw_gauge(name: str) -> _core.Gauge | None:
    """The gauge behind steady() or variable() where RDPRU gives nothing."""
    pair = open_pair()
    if isinstance(pair, Obstacle):
        return None
    pair.close()
    opened = Opened()
    if pair.scope == "thread":
        open_perf(resolve_all([name]), Subject(), opened)
    else:
        opened.add(msr.MsrChannel(msr.MPERF if name == "mperf" else msr.APERF), [name], pair.route)
    return opened.gauge() if opened.places else None
