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


def collections() -> list[int]:
    """How many there have been of each generation. The last are the full ones."""
    return [generation["collections"] for generation in gc.get_stats()]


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
