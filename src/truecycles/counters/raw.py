"""The route behind each raw counter read. The reads themselves are C functions."""

from truecycles import _core
from truecycles.counters.clock import aperf
from truecycles.counters.perf import events, groups, routes


def open_gauge(name: str) -> _core.Gauge | None:
    """The gauge for "cycles", "mperf" or "aperf", or None. The C core asks once in each thread."""
    try:
        if name != "cycles":
            return aperf.raw_gauge(name)
        opened = routes.open_events(events.resolve_all([name]), groups.Subject(pinned=True))
        return opened.gauge() if opened.places else None
    except OSError:
        return None
