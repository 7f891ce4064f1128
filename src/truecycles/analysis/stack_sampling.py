"""Two ways to see where a call is: a timer's signal at any instruction, or failing that a second thread."""

import functools
import gc
import os
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from enum import IntEnum
from itertools import islice
from pathlib import Path
from types import CodeType, FrameType
from typing import NamedTuple

from truecycles import _core
from truecycles.targets.base import Call

DEEPEST = 128
"""The innermost frames that a sample keeps, as in stacks.c."""
PERIOD_NS = 120_000
"""After a sample, code with many branches loses some 15 µs to cold predictors, and a tight loop little."""
_HEADER_WORDS = 5
_LAYOUTS = [(56, 8, 32, 48, 56), (56, 0, 0, 8, 56), (72, -1, 0, 8, 56)]
"""Those of CPython 3.11, 3.12 and 3.13. One is used only if it gives the stack that Python itself reports."""
_THREAD_PERIOD = 300e-6

_one_at_a_time = threading.RLock()


class Alarm(IntEnum):
    """As in truecycles_alarm.h. Only the first can end a system call early."""

    ANY_TIME = 0
    AT_TICKS = 1
    USER_TIME = 2


@functools.cache
def fast_alarm() -> Alarm:
    """perf's needs room for its rate, and a kernel that charges each tick whole to one mode."""
    with suppress(OSError, ValueError, AttributeError):
        rate = int(Path("/proc/sys/kernel/perf_event_max_sample_rate").read_text())
        tickless = Path("/sys/devices/system/cpu/nohz_full")
        suits = rate > 1.5e9 / PERIOD_NS and not (tickless.exists() and tickless.read_text()[:1].isdigit())
        if suits and not _core.perf_barrier():  # a seccomp filter may kill whoever asks
            os.close(_core.open_user_clock())
            return Alarm.USER_TIME
    return Alarm.ANY_TIME


@contextmanager
def alarm_at_hand() -> Iterator[None]:
    """Opening a perf event takes a wait while none is open, which would pass for a target's."""
    with ExitStack() as stack:
        if fast_alarm() is Alarm.USER_TIME:
            stack.callback(os.close, _core.open_user_clock())
        yield


def alarm(gentle: bool) -> Alarm:
    return Alarm.AT_TICKS if gentle else fast_alarm()


class Sighting(NamedTuple):
    weight: float
    """Seconds. With `USER_TIME`, a negative one only shows a place at which the thread was in the kernel."""
    collecting: bool
    native: int
    """The address of the machine instruction, or 0."""
    offset: int
    """In the innermost frame's bytecode."""
    codes: tuple[int, ...]
    """The ids of the frames' code objects, innermost first. They may be stale."""


class SignalSampler:
    def __init__(self, layout: tuple[int, ...]) -> None:
        self._layout = layout

    def run(self, call: Call, gentle: bool) -> tuple[Iterator[Sighting], float]:
        """Also gives the call's seconds on the CPU. A `gentle` timer is slow, but cuts no wait short."""
        kind = alarm(gentle)
        with _one_at_a_time, _on_collection(_core.note_collection):
            words, busy = _core.sample_stacks(*call, self._layout, PERIOD_NS, kind)
        return _decoded(words), max(busy, 0) / 1e9


class ThreadSampler:
    """It gets the GIL only where the interpreter offers it: at calls and at the ends of loops."""

    def __init__(self, codes: dict[int, CodeType], reason: str) -> None:
        self._codes, self.reason = codes, reason

    def run(self, call: Call, gentle: bool) -> tuple[Iterator[Sighting], float]:
        seen: list[Sighting] = []
        done, ours = threading.Event(), (threading.get_ident(), id(sys._getframe()))
        watcher = threading.Thread(target=self._watch, args=(*ours, done, seen), daemon=True)
        with _one_at_a_time, _on_collection(_collection_ends):
            interval = sys.getswitchinterval()
            try:
                sys.setswitchinterval(_THREAD_PERIOD)
                watcher.start()
                started = time.thread_time()
                call.function(*call.arguments)
                busy = time.thread_time() - started
            finally:
                done.set()
                sys.setswitchinterval(interval + 1e-9)  # it rounds down to microseconds
        watcher.join()
        return iter(seen), busy

    def _watch(self, thread: int, outermost: int, done: threading.Event, seen: list[Sighting]) -> None:
        used = time.process_time() - time.thread_time()
        while not done.wait(_THREAD_PERIOD * 2 ** (len(seen) // 2000)):
            frame: FrameType | None = sys._current_frames()[thread]
            before, used = used, time.process_time() - time.thread_time()
            if done.is_set() or not frame:
                return
            offset, codes = frame.f_lasti, list[CodeType]()
            while frame and id(frame) != outermost and len(codes) < DEEPEST:
                codes.append(self._codes.setdefault(id(frame.f_code), frame.f_code))
                frame = frame.f_back
            if used > before and codes and codes[-1].co_filename != threading.__file__:
                collecting = codes[0] is _collection_ends.__code__
                seen.append(Sighting(used - before, collecting, 0, offset, tuple(map(id, codes))))


def choose_sampler(codes: dict[int, CodeType]) -> SignalSampler | ThreadSampler:
    """A sampler that meets code objects themselves adds them to `codes`, by id."""
    if not hasattr(_core, "sample_stacks"):
        return ThreadSampler(codes, "sampling by signal needs Linux on x86-64 or AArch64")
    try:
        if layout := next((each for each in _LAYOUTS if all(_agrees(each))), None):
            sampler = SignalSampler(layout)
            for gentle in False, True:
                sampler.run(Call(int, ()), gentle)
            return sampler
    except OSError as error:
        return ThreadSampler(codes, f"a timer, a signal or process_vm_readv was denied ({error.strerror})")
    return ThreadSampler(codes, "this interpreter's frames are laid out in an unknown way")


def _agrees(layout: tuple[int, ...]) -> Iterator[bool]:
    """It is a generator, so that the stack has a frame called from C."""
    read, frame = next(_decoded(_core.read_stack(layout))), sys._getframe()
    expected = [id(each.f_code) for each, _ in islice(traceback.walk_stack(frame), 3)]
    yield [code for code in read.codes if code in expected][
        :3
    ] == expected and 0 < read.offset < frame.f_lasti


def _decoded(data: bytes) -> Iterator[Sighting]:
    words, start = memoryview(data).cast("q").tolist(), 0
    while start < len(words):
        depth, weight, collecting, native, instruction = words[start : (start := start + _HEADER_WORDS)]
        codes = tuple(words[start : (start := start + depth)])
        offset = instruction - codes[0] - CodeType.__basicsize__ if codes else -1
        yield Sighting(weight / 1e9, bool(collecting), native, offset, codes)


def _collection_ends(phase: str, info: object) -> None:
    """The first place after a collection at which another thread can get the GIL."""


@contextmanager
def _on_collection(callback: object) -> Iterator[None]:
    gc.callbacks.append(callback)  # type: ignore[arg-type]
    try:
        yield
    finally:
        gc.callbacks[:] = [each for each in gc.callbacks if each is not callback]
