"""Records every allocation through memray, which is imported only when a trace begins."""

import importlib.util
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from truecycles import _core
from truecycles.errors import InputError

_NEEDS_EXTRA = (
    "measuring memory needs the `memory` extra, on Linux or macOS. In truecycles' source folder run "
    "`pip install '.[memory]'`, or anywhere `pip install memray`."
)


class Untraceable(Exception):
    """Why there is no trace. The timing stands without one."""


def memray_missing() -> str | None:
    """How to get it, if so. Importing it would change the process that is about to be timed."""
    with suppress(ImportError):
        if importlib.util.find_spec("memray"):
            return None
    return _NEEDS_EXTRA


def require_memray() -> None:
    if missing := memray_missing():
        raise InputError(missing)


@contextmanager
def traced(work: Callable[[], object], *, stacks: bool) -> Iterator[Any]:
    """A reader of the allocations that `work` made, in every thread.

    Following stacks makes the interpreter allocate a frame object for each call, which would be counted.
    The trace tells resizes as resizes.c describes.
    """
    try:
        import memray
    except ImportError as error:
        raise InputError(f"{_NEEDS_EXTRA} Importing it failed: {error}") from None
    with tempfile.TemporaryFile() as file:  # it has no name, so that nothing is left however we end
        path = f"/dev/fd/{file.fileno()}"
        destination = memray.FileDestination(path, overwrite=True, compress_on_exit=False)
        kind = memray.FileFormat.AGGREGATED_ALLOCATIONS if stacks else memray.FileFormat.ALL_ALLOCATIONS
        tracer, profiler, began = sys.gettrace(), sys.getprofile(), False
        try:
            sys.settrace(None)
            sys.setprofile(None)
            with memray.Tracker(destination=destination, trace_python_allocators=True, file_format=kind):
                began = True
                if not stacks:
                    sys.setprofile(None)
                    threading.setprofile(None)
                _core.show_resizes(True, stacks)
                try:
                    work()
                finally:
                    _core.show_resizes(False, stacks)
        except (RuntimeError, OSError) as error:
            if began:
                raise
            raise Untraceable(f"memray could not start: {error}.") from None
        finally:
            sys.settrace(tracer)
            if callable(profiler):
                sys.setprofile(profiler)
            elif hasattr(profiler, "enable"):  # cProfile's
                profiler.enable()  # type: ignore[attr-defined]
        file.seek(0)  # on macOS, opening that path shares the position
        with memray.FileReader(path) as reader:
            yield reader
