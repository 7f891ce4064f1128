"""Real confinement: a seccomp filter, no privileges, one CPU, and no /proc or /sys."""

import ctypes
import errno
import os
import platform
import struct
import time

import pytest
from support.counting import as_nobody, faults_in, in_child, needs_perf

import truecycles as tc
from truecycles.analysis.stack_sampling import fast_alarm
from truecycles.counters import (
    sources,  # noqa: F401  (loaded before privileges are dropped)
    system,
)
from truecycles.counters.clock.survey import Survey
from truecycles.counters.perf.obstacles import paranoid_level

pytestmark = [needs_perf, pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")]

PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}
ERRNO, KILL_PROCESS, TRAP, ALLOW = 0x00050000, 0x80000000, 0x00030000, 0x7FFF0000


def filter_perf_event_open(action):
    load, jump_if_equal, finish = 0x20, 0x15, 0x06
    steps = [
        (load, 0, 0, 0),
        (jump_if_equal, 0, 1, PERF_EVENT_OPEN[platform.machine()]),
        (finish, 0, 0, action),
        (finish, 0, 0, ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = ctypes.create_string_buffer(struct.pack("HP", len(steps), ctypes.addressof(code)))
    prctl = ctypes.CDLL(None).prctl
    prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]
    no_new_privileges, set_seccomp, filter_mode = 38, 22, 2
    assert prctl(no_new_privileges, 1, 0, 0, 0) == 0
    assert prctl(set_seccomp, filter_mode, ctypes.addressof(program), 0, 0) == 0


@pytest.mark.skipif(platform.machine() not in PERF_EVENT_OPEN, reason="system call number unknown")
@pytest.mark.parametrize(
    "action", [ERRNO | errno.EPERM, ERRNO | errno.EACCES, ERRNO | errno.ENOSYS, KILL_PROCESS, TRAP], ids=hex
)
def test_a_seccomp_filter_is_named_and_survived(action):
    def filtered():
        filter_perf_event_open(action)
        with tc.Counters("page-faults") as counters:
            pass
        measured = tc.bench("sum(range(50))", budget=0.01, events=["page-faults"])
        fast_alarm.cache_clear()
        assert tc.explain("sum(range(5000))", budget=0.1).functions
        reasons = counters.reasons["page-faults"], measured.reasons["page-faults"]
        return counters["page-faults"], reasons, tc.core_cycles(), tc.frequency(0.001).hz

    count, reasons, cycles, hz = in_child(filtered)
    assert (count, cycles) == (None, 0)
    assert all("seccomp" in reason and "--cap-add PERFMON" in reason for reason in reasons)
    assert hz > 0


def test_an_ordinary_user_gets_counts_or_the_paranoid_level():
    def count():
        counters = tc.Counters("page-faults", "context-switches")
        with counters:
            time.sleep(0.002)
        return counters["context-switches"], faults_in(counters), counters.reasons, counters.includes_kernel

    switches, faults, reasons, includes_kernel = as_nobody(count)
    if faults is None:
        assert f"perf_event_paranoid is {paranoid_level()}" in reasons["page-faults"]
        return
    assert 2000 <= faults <= 2050
    if includes_kernel:
        assert switches >= 1
    else:  # never the 0 that the kernel would give
        assert switches is None
        assert "perf_event_paranoid=1" in reasons["context-switches"]


def test_one_cpu_is_surveyed_alone():
    cpu = max(os.sched_getaffinity(0))

    def confined():
        os.sched_setaffinity(0, {cpu})
        return [clock.cpu for clock in Survey().measure(0.01)], os.sched_getaffinity(0)

    assert in_child(confined) == ([cpu], {cpu})


def test_counting_needs_neither_proc_nor_sys(tmp_path, monkeypatch):
    monkeypatch.setattr(system, "ROOT", str(tmp_path))
    counters = tc.Counters("page-faults", "msr/tsc/")
    assert 2000 <= faults_in(counters) <= 2050
    assert "/sys/bus/event_source/devices cannot be read" in counters.reasons["msr/tsc/"]
    assert "/proc/self/task" in tc.Counters("page-faults", scope="process").reasons["page-faults"]
    assert tc.sources()["page-faults"].available
    assert tc.frequency(0.001).hz > 0
