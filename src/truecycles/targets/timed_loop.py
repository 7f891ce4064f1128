"""A TC_BENCH block that is loaded into this process, which it can therefore crash."""

import ctypes
import os
import platform
import random
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from truecycles import _core
from truecycles.errors import InputError
from truecycles.targets.base import Call, Target
from truecycles.targets.inputs import Watched

_BARE_LOOPS = {
    # dec, sub 1 or add -1; perhaps a test; and a jump back to the first
    "x86_64": rb"[HI](?:\xff[\xc8-\xcf](?:\x75\xfb|[HM]\x85.\x75\xf8)"
    rb"|\x83(?:[\xe8-\xef]\x01|[\xc0-\xc7]\xff)(?:\x75\xfa|[HM]\x85.\x75\xf7))",
    # subs 1 and b.ne, or sub 1 and cbnz
    "aarch64": rb".[\x04-\x07]\x00(?:\xf1\xe1\xff\xff\x54|\xd1[\xe0-\xff]\xff\xff\xb5)",
}
_LONGEST_BARE_LOOP = 9
_BARE_LOOP_SECONDS, _NOISE_SECONDS = 3e-9, 20e-6


class LoopAddress(Struct):
    """Which benchmark of which layout."""

    library: bytes
    library_folders: list[bytes]
    name: str
    layout: int
    size: int | None


class _Link(ctypes.Structure):
    """`tc__link` in truecycles_bench.h."""

    _fields_ = (
        ("next_batch", ctypes.c_void_p),
        ("size", ctypes.c_uint64),
        ("size_was_read", ctypes.c_uint64),
        ("items", ctypes.c_double),
        ("first_mark", ctypes.c_size_t),
        ("last_mark", ctypes.c_size_t),
    )


class TimedLoop(Target):
    """Making one runs the set-up. Only the latest can be measured."""

    def __init__(self, address: LoopAddress) -> None:
        self.name = address.name
        _check_unshadowed(address.library_folders)
        try:
            library = ctypes.CDLL(os.fsdecode(address.library), os.RTLD_NOW)
        except OSError as error:
            raise InputError(f"it cannot be loaded: {error}") from None
        link = _Link.in_dll(library, "tc__harness")
        link.next_batch, link.size, link.size_was_read, link.items = _core.NEXT_BATCH, address.size or 0, 0, 1
        function = ctypes.cast(library[f"tc_bench_{address.name}"], ctypes.c_void_p).value or 0
        loop = _core.start_loop(function, random.Random(address.layout).randrange(0, 4096, 16))
        if loop < 0:
            raise InputError("it ended without reaching a TC_LOOP")
        if address.size and not link.size_was_read:
            raise InputError("it takes no size: call tc_size() before its TC_LOOP")
        if not 1e-9 <= link.items <= 1e15:
            raise InputError(f"tc_items takes a positive count, not {link.items:g}")
        self.items: float = link.items
        self.is_bare = any(map(_is_bare_loop, _marks(link, loop))) and _runs_like_a_bare_loop()
        """Whether the compiler has left nothing in the loop but its counter."""

    def batch(self, calls: int, *, keep_value: bool = False) -> Call:
        return Call(_core.run_loop, (calls,))

    def empty_batch(self, calls: int) -> Call:
        """The counter runs beside real work, so its cost is taken off only where there is none."""
        return self.batch(calls if self.is_bare else 0)

    def watched(self) -> Watched:
        return Watched()

    def does_nothing(self) -> bool:
        return self.is_bare

    def end(self) -> None:
        """Run what follows the loop."""
        ended = _core.end_loop()
        ctypes.CDLL(None).fflush(None)
        if not ended:
            raise InputError("it runs a second TC_LOOP: give each loop a TC_BENCH of its own")


class RestartedLoop(Target):
    """One of several in a process. Its set-up runs again whenever another has run since."""

    _latest: "RestartedLoop | None" = None

    def __init__(self, address: LoopAddress) -> None:
        self.name, self._address = address.name, address

    def batch(self, calls: int, *, keep_value: bool = False) -> Call:
        return self._started().batch(calls)

    def empty_batch(self, calls: int) -> Call:
        return self._started().batch(0)

    def watched(self) -> Watched:
        return Watched()

    def _started(self) -> TimedLoop:
        if RestartedLoop._latest is not self:
            self._loop, RestartedLoop._latest = TimedLoop(self._address), self
        return self._loop


def _marks(link: _Link, loop: int) -> Iterator[int]:
    """The address at which each copy of the loop steps its counter."""
    for entry in range(link.first_mark, link.last_mark, 8):
        distance, number = (ctypes.c_int32 * 2).from_address(entry)
        if number == loop:
            yield entry + distance


def _is_bare_loop(address: int) -> bool:
    pattern = _BARE_LOOPS.get(platform.machine())
    return bool(pattern and re.match(pattern, ctypes.string_at(address, _LONGEST_BARE_LOOP), re.DOTALL))


def _runs_like_a_bare_loop() -> bool:
    """The compiler may make several copies of a loop, and the bare one need not be the one that runs."""

    def seconds(count: int) -> float:
        started = time.thread_time()
        _core.run_loop(count)
        return time.thread_time() - started

    hoisted = 2 * min(seconds(1) for _ in range(3)) + _NOISE_SECONDS
    counts = (10**power for power in range(1, 6))
    return all(any(seconds(n) < hoisted + n * _BARE_LOOP_SECONDS for _ in range(5)) for n in counts)


def _check_unshadowed(folders: list[bytes]) -> None:
    """The loader takes a library that it already has, such as Python's zlib, for any other of that name."""
    for path in (path for folder in folders for path in Path(os.fsdecode(folder)).glob("lib*.so*")):
        with suppress(OSError):  # it is not loaded
            namesake = ctypes.CDLL(path.name, os.RTLD_NOLOAD)
            with suppress(OSError):
                if ctypes.CDLL(str(path), os.RTLD_NOLOAD)._handle == namesake._handle:
                    continue
            raise InputError(
                f"Python has loaded another {path.name}, which would run in place of {path}: "
                "give the library's sources, or a static library built with -fPIC"
            )
