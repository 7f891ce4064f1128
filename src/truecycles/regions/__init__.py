"""`region` and `regions`. This stays in production code, so whatever is heavy loads on first need."""

import os
import sys
from _thread import get_ident

from truecycles import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from truecycles.results.regions import Regions

MAX_NAMES = 10_000
OVERFLOW = "(other names)"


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
        return id(task) if task else get_ident()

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
