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


@contextmanager
def collector_restored() -> Iterator[None]:
    """Leave the collector as it was found, by the first of any runs that overlap on other threads."""
    token = object()
    try:
        with _lock:
            _runs[token] = next(iter(_runs.values()), gc.isenabled())
        yield
    finally:
        with _lock:
            set_collector(_runs.pop(token, gc.isenabled()))
