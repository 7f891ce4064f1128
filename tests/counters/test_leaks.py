"""Descriptors and references come back, on error paths too."""

import gc
import os
import resource
import sys
import threading
from contextlib import contextmanager, suppress

import pytest
from support.counting import in_child, in_thread, needs_perf, open_descriptors

import truecycles as tc
from truecycles import _core
from truecycles.counters import raw
from truecycles.counters.perf.meter import open_meter

pytestmark = [needs_perf, pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")]

EVENTS = ("page-faults", "task-clock", "cycles")


class Channel:
    """Gives these readings, then the last one for ever. An exception is raised."""

    def __init__(self, *readings):
        self.readings = list(readings)

    def read(self):
        reading = self.readings.pop(0) if len(self.readings) > 1 else self.readings[0]
        if isinstance(reading, type):
            raise reading
        return reading


def use(scope):
    with tc.Counters(*EVENTS, scope=scope) as counters:
        pass
    return counters.to_dict(), counters.reasons, counters.scaled, repr(counters)


def fail(error, function, *arguments):
    with pytest.raises(error):
        function(*arguments)


def use_after_close():
    counters = tc.Counters(*EVENTS)
    counters.close()
    fail(ValueError, counters.__enter__)
    fail(ValueError, counters._capsule)


def failing_channels():
    good = (1, 1, 2**40)
    for bad, error in [
        (OSError, OSError),
        ((1, 1), IndexError),
        ((1, 1, "x"), TypeError),
        (None, SystemError),
    ]:
        gauge = _core.Gauge()
        gauge._attach((Channel(good, good, good, bad),))
        fail(error, gauge.__enter__)
        assert gauge._differences() is None
    for bad, error in [(OSError, OSError), ((1, 1), ValueError), (None, TypeError)]:
        fail(error, _core.Gauge()._attach, (Channel(good), Channel(bad)))


def failing_groups():
    group = _core.PerfGroup()
    fail(OSError, group.read)
    fail(OSError, group.switch, True)
    fail(OSError, group.add, 2**30, (0, 0, 0), True, False)
    fail(TypeError, group.add, 1, (0,), True, False)
    fail(TypeError, _core.PerfGroup, 1)
    group.add(1, (2, 0, 0), True, False)
    group.map()
    group.read(), group.reads_directly()


def raw_reads():
    return tc.core_cycles(), tc.steady(), tc.variable(), _core.rdpru(), _core.perf_barrier()


USES = {
    "thread": lambda: use("thread"),
    "process": lambda: use("process"),
    "programs": lambda: use("programs"),
    "meter": lambda: open_meter(EVENTS).capsule,
    "unknown event": lambda: fail(tc.InputError, tc.Counters, "page-faults", "nope"),
    "use after close": use_after_close,
    "failing channels": failing_channels,
    "failing groups": failing_groups,
    "raw reads": raw_reads,
    "raw reads in a thread": lambda: in_thread(raw_reads),
    "no macOS counts": lambda: fail(OSError, _core.thread_counts),
}


def held():
    gc.collect()
    # The interpreter's method cache keeps the names that C code looks up.
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    mortal_singletons = (None, Ellipsis) if sys.version_info < (3, 12) else ()
    counted = (*mortal_singletons, tc.Counters, _core.Gauge, _core.PerfGroup)
    return open_descriptors(), sys.getallocatedblocks(), sum(map(sys.getrefcount, counted))


@pytest.mark.parametrize("name", USES)
def test_nothing_is_left_behind(name):
    repeats = 60
    for _ in range(10):
        USES[name]()
    growths = []
    for _ in range(3):  # a cache that is still filling stops; a leak does not
        before = held()
        for _ in range(repeats):
            USES[name]()
        descriptors, blocks, references = (new - old for old, new in zip(before, held(), strict=True))
        assert descriptors == 0
        growths.append(max(blocks, abs(references)))
        if growths[-1] < repeats / 2:
            break
    assert min(growths) < repeats / 2


def test_close_releases_descriptors_at_once():
    before = open_descriptors()
    counters, meter = tc.Counters(*EVENTS, scope="programs"), open_meter(EVENTS)
    assert open_descriptors() > before
    counters.close()
    meter.close()
    tc.sources(), tc.frequency(0.001)
    assert open_descriptors() == before


def test_a_threads_raw_counter_ends_with_it_and_is_reopened_after_fork(monkeypatch):
    opened = []

    def task_clock(name):
        opened.append(os.getpid())
        return open_meter(["task-clock"])._gauge

    def in_new_thread():
        first, second = tc.core_cycles(), tc.core_cycles()
        return 0 < first < second, in_child(lambda: (tc.core_cycles() > 0, len(set(opened))))

    monkeypatch.setattr(raw, "open_gauge", task_clock)
    before = open_descriptors()
    assert in_thread(in_new_thread) == (True, (True, 2))
    assert len(opened) == 1
    assert open_descriptors() == before


@contextmanager
def descriptors_left(count):
    """For use in a child: it lowers the process's limit for good."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    hoard = []
    with suppress(OSError):
        while True:
            hoard.append(os.dup(2))
    for _ in range(count):
        os.close(hoard.pop())
    yield
    for descriptor in hoard:
        os.close(descriptor)


def test_running_out_of_descriptors_is_a_reason_and_leaks_none():
    def starved():
        before = open_descriptors()
        with descriptors_left(1), tc.Counters("page-faults", "task-clock", "minor-faults") as counters:
            pass
        return counters["page-faults"], counters.reasons, open_descriptors() - before

    faults, reasons, kept = in_child(starved)
    assert faults is not None
    assert (len(reasons), kept) == (2, 1)
    assert all("no file descriptors" in reason for reason in reasons.values())


def test_too_many_threads_to_count_leave_the_program_its_descriptors():
    def crowded():
        for _ in range(40):
            threading.Thread(target=threading.Event().wait, daemon=True).start()
        before = open_descriptors()
        with descriptors_left(60):
            counters = tc.Counters("page-faults", "task-clock", scope="process")
        return counters.reasons, open_descriptors() - before

    reasons, kept = in_child(crowded)
    assert "no file descriptors" in reasons["task-clock"]
    assert kept == 41
