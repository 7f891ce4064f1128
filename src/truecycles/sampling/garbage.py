"""The garbage collector's state around a measurement."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.RLock()
_runs: dict[object, bool] = {}
"""For each run under way, whether the collector was on before the first of them."""


def set_collector(enabled: bool) -> None:
    (gc.enable if enabled else gc.disable)()


def full_collections() -> int:
    return int(gc.get_stats()[-1]["collections"])


@contextmanager
def collector_restored() -> Iterator[bool]:
    """Leave the collector as it was found, by the first of any runs that overlap on other threads.

    Gives that state.
    """
    token = object()
    try:
        with _lock:
            _runs[token] = found = next(iter(_runs.values()), gc.isenabled())
        yield found
    finally:
        with _lock:
            set_collector(_runs.pop(token, gc.isenabled()))
