"""`region` and `regions`. This stays in production code, so whatever is heavy loads on first need."""

import os
import sys
from _thread import get_ident

from truecycles import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

    from truecycles.results.regions import Regions

MAX_NAMES = 10_000
OVERFLOW = "(other names)"

_AWAITS = 0x80 | 0x100 | 0x200  # the code flags of coroutines, old-style coroutines and async generators
_YIELDS = 0x20


def _outermost_coroutine() -> "FrameType | None":
    """The top of the nearest chain of awaits, which stands for the task on any event loop."""
    frame: FrameType | None = sys._getframe()
    found = None
    while frame:
        flags = frame.f_code.co_flags
        if flags & _AWAITS:
            found = frame
        elif found and not flags & _YIELDS:  # an __await__ method may be a plain generator
            break
        frame = frame.f_back
    return found


class _Registry(_core.Registry):
    """What the C core calls off its fast path."""

    def admit(self, name: object) -> str:
        """The name to count under. Too many names must not bring down the program that is being watched."""
        if not isinstance(name, str):
            hint = ': write @region("name")' if callable(name) else ""
            raise TypeError(f"a region's name must be a string, not {type(name).__name__}{hint}")
        plain = str.__str__(name)  # of a subclass, such as an enum, only the text
        if len(self) < MAX_NAMES or plain in self:
            return plain
        if OVERFLOW not in self:
            import warnings

            message = f"there are {MAX_NAMES:,} region names, so new ones are counted under {OVERFLOW!r}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return OVERFLOW

    def owner(self) -> int:
        """The running task or thread, by which explicit calls of __enter__ and __exit__ are paired."""
        asyncio = sys.modules.get("asyncio")
        try:
            task = asyncio and asyncio.current_task()
        except (RuntimeError, AttributeError):  # no running loop, or asyncio is still being imported
            task = None
        task = task or _outermost_coroutine()
        if task is None and (current := getattr(sys.modules.get("greenlet"), "getcurrent", None)):
            task = current()
        return get_ident() if task is None else id(task)

    def decorate(self, region: "_core.Region", function: object) -> object:
        from truecycles.regions.decorator import within

        return within(region, function)

    def forget_parent(self) -> None:
        for tally in self.tallies().values():
            tally.forked()

    def snapshot(self, reset: bool) -> "Regions":
        from truecycles.counters.clock.tickrate import tick_hz
        from truecycles.results.regions import Regions, from_tally

        hz = tick_hz()
        found = {name: from_tally(tally.read(reset), hz) for name, tally in self.tallies().items()}
        return Regions({name: durations for name, durations in found.items() if durations.count}, hz)

    def __reduce__(self) -> str:
        return "_registry"


_registry = _Registry()
region = _registry.region

if sys.platform != "win32":
    os.register_at_fork(after_in_child=_registry.forget_parent)


def regions(*, reset: bool = False) -> "Regions":
    """A snapshot of this process's regions, by name. Only finished entries are in it.

    With `reset`, counting starts again from zero, and no entry falls between this snapshot and the next.
    """
    return _registry.snapshot(bool(reset))
