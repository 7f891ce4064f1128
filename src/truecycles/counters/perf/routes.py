"""Chooses the best route to each event on this system."""

import sys
from collections.abc import Sequence

from truecycles import _core
from truecycles.counters.perf import obstacles
from truecycles.counters.perf.channels import MacChannel, Opened, spin
from truecycles.counters.perf.events import Event, resolve_all
from truecycles.counters.perf.groups import Subject, open_perf

THIS_THREAD = Subject()


def open_events(events: Sequence[Event], subject: Subject = THIS_THREAD) -> Opened:
    """Open what can be opened. What cannot has an obstacle, and costs the others nothing."""
    opened = Opened()
    if sys.platform == "linux":
        open_perf(events, subject, opened)
        for event in events:
            if event.kind == "cycles" and not event.mode and event.name in opened.obstacles:
                _cycles_from_aperf(event.name, subject, opened)
    else:
        _open_without_perf(events, subject, opened)
    return opened


def _cycles_from_aperf(name: str, subject: Subject, opened: Opened) -> None:
    """APERF counts core cycles too, and the kernel can accumulate it for a task."""
    first_obstacle = opened.obstacles.pop(name)
    (aperf,) = resolve_all(["aperf"])
    if aperf.codes:
        open_perf([aperf._replace(name=name)], subject, opened)
    if name in opened.places:
        opened.routes[name] = "APERF, through the perf msr PMU"
    else:
        opened.obstacles[name] = first_obstacle


def _open_without_perf(events: Sequence[Event], subject: Subject, opened: Opened) -> None:
    offered = MacChannel.KINDS if not subject.inherit and _macos_counts() else ()
    counted = [event for event in events if event.kind in offered and not event.mode]
    if counted:
        channel = MacChannel([event.kind for event in counted])
        opened.add(channel, [event.name for event in counted], "macOS thread counts")
        opened.includes_kernel = True
    for event in events:
        if event not in counted:
            opened.refuse(event.name, obstacles.without_perf())


def _macos_counts() -> bool:
    try:
        before = _core.thread_counts()
        spin()
        return all(new > old for old, new in zip(before, _core.thread_counts(), strict=True))
    except OSError:
        return False
