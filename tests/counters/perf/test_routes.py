"""Routes, scaling and reasons on scripted hardware."""

import errno
import itertools
import os
import sys

import pytest
from support.counting import fresh_pages, in_thread, needs_perf
from support.fake_kernel import needs_no_rdpru

import truecycles as tc
from truecycles import _core
from truecycles.counters.perf.channels import Opened
from truecycles.counters.perf.events import SOFTWARE, SOFTWARE_EVENTS
from truecycles.counters.perf.meter import open_meter
from truecycles.counters.perf.scaling import Slot, tally

SECOND = 10**9
CYCLES, INSTRUCTIONS = (0, 0), (0, 1)


@pytest.fixture
def pmu(kernel):
    kernel.add_pmu("cpu", 4)
    kernel.rates |= {CYCLES: 3, INSTRUCTIONS: 6} | {(4, code): code for code in range(1, 10)}
    return kernel


@pytest.fixture
def hybrid(kernel):
    kernel.add_pmu("cpu_core", 4, cpus="0-3")
    kernel.add_pmu("cpu_atom", 10, cpus="4-7")
    kernel.rates |= {(0, 4 << 32): 4, (0, 10 << 32): 2}
    return kernel


def one_second(kernel, *events):
    with tc.Counters(*events) as counters:
        kernel.pass_time(SECOND)
    return counters


def about(count):
    return pytest.approx(count, rel=1e-5)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ((100, 100, 7), (7, False)),
        ((100, 25, 7), (28, True)),
        ((100, 0, 0), (None, False)),
        ((0, 0, 0), (0, False)),
        ((2**62, 2**61, 2**63), (2**64, True)),
    ],
)
def test_scaling(words, expected):
    assert tally([Slot(0, 0)], words).estimate() == expected


def test_hardware_events_share_a_group_apart_from_software_ones(pmu):
    counters = one_second(pmu, "cycles", "task-clock", "instructions", "branches")
    assert [group.events for group in pmu.groups] == [[(1, 1)], [CYCLES, INSTRUCTIONS]]
    assert counters["instructions"] == 2 * counters["cycles"] == about(6 * SECOND)
    assert counters["branches"] is None
    assert "PMU does not offer" in counters.reasons["branches"]
    assert (counters.scaled, counters.includes_kernel) == (set(), True)


def test_multiplexed_counts_are_scaled_and_flagged(pmu):
    pmu.shares[0] = 0.25
    counters = one_second(pmu, "cycles", "task-clock")
    assert counters["cycles"] == about(3 * SECOND)
    assert counters.scaled == {"cycles"}


def test_an_event_that_never_ran_is_none(pmu):
    pmu.shares[0] = 0
    counters = one_second(pmu, "cycles")
    assert counters["cycles"] is None
    assert "never on the PMU" in counters.reasons["cycles"]


@pytest.mark.parametrize("limit", ["accepts", "can_run"])
def test_a_group_too_large_to_open_or_to_run_is_split(pmu, limit):
    setattr(pmu, limit, 3)
    counters = one_second(pmu, *(f"r{code}" for code in range(1, 8)))
    assert counters.to_dict() == {f"r{code}": about(code * SECOND) for code in range(1, 8)}


def test_a_counter_that_never_advances_is_refused(pmu):
    pmu.rates[CYCLES] = 0
    with open_meter(["cycles", "instructions"]) as meter:
        assert meter.names == ("instructions",)
        assert "never advances" in meter.reasons["cycles"]
        assert meter.counts([10, 5, 30]) == {"instructions": (60, True)}
    assert not pmu.groups


@pytest.mark.parametrize(("on_big", "cycles"), [(1, 4), (0, 2), (0.25, 2.5)])
def test_hybrid_counts_add_up_unscaled(hybrid, on_big, cycles):
    hybrid.shares = {4: on_big, 10: 1 - on_big}
    counters = one_second(hybrid, "cycles")
    assert counters["cycles"] == about(cycles * SECOND)
    assert not counters.scaled


@pytest.mark.parametrize("scope", ["thread", "process"])
@pytest.mark.parametrize("on_big", [0, 1])
@pytest.mark.parametrize("nanoseconds", [0, 500, 2600])
def test_a_short_block_on_a_hybrid_is_not_scaled_for_the_cost_of_reading(hybrid, on_big, nanoseconds, scope):
    hybrid.shares = {4: on_big, 10: 1 - on_big}
    for thread in (1, 2):
        hybrid.write(f"proc/self/task/{thread}", "")
    with tc.Counters("cycles", scope=scope) as counters:
        hybrid.pass_time(nanoseconds)
    assert not counters.scaled
    # Each read takes 100 ns, and a group counts those that lie between its own two.
    reads = {"thread": ([1], [3]), "process": ([1, 3], [5, 7])}[scope][1 - on_big]
    assert counters["cycles"] == (2 + 2 * on_big) * sum(nanoseconds + 100 * count for count in reads)


@pytest.mark.parametrize("idle_span", [2000, 2600, 5150])
def test_a_sample_on_a_hybrid_is_exact_however_long_the_idle_kind_was_enabled(hybrid, idle_span):
    with open_meter(["cycles"]) as meter:
        assert meter.counts([idle_span, 0, 0, 2600, 2600, 9000]) == {"cycles": (9000, False)}


@needs_perf
@pytest.mark.parametrize("idle_first", [False, True])
def test_two_real_groups_of_which_one_never_runs_count_exactly(idle_first):
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        pytest.skip("needs two CPUs")

    def blocks():
        os.sched_setaffinity(0, cpus[:1])
        opened = Opened()
        for cpu in sorted(cpus[:2], reverse=idle_first):
            group = _core.PerfGroup(cpu=cpu)
            group.add(SOFTWARE, (SOFTWARE_EVENTS["page-faults"], 0, 0), True, False)
            group.switch(True)
            opened.add(group, ["faults"], "", f"kind {cpu}")
        gauge = opened.gauge()
        for _ in range(20):
            touch = fresh_pages(1)
            with gauge:
                touch()
            yield tally(opened.places["faults"], gauge._differences()).estimate()

    found = in_thread(lambda: list(blocks()))
    assert min(found) == (1, False)
    assert not any(scaled for _, scaled in found)


def test_hybrid_counts_are_still_scaled_when_multiplexed(hybrid):
    hybrid.shares = {4: 0.25, 10: 0.25}
    counters = one_second(hybrid, "cycles")
    assert counters["cycles"] == about(3 * SECOND)
    assert counters.scaled == {"cycles"}


def test_big_little_uses_each_pmus_own_event(kernel):
    for name, kind in ("armv8_cortex_a53", 8), ("armv8_cortex_a72", 9):
        kernel.add_pmu(name, kind, {"cpu_cycles": "event=0x0011"}, cpus=kind - 8)
        kernel.rates[kind, 0x11] = 2
        kernel.shares[kind] = 0.5
    assert one_second(kernel, "cycles")["cycles"] == about(2 * SECOND)


def test_an_ordinary_user_counts_user_space(pmu):
    pmu.privileged = False
    counters = one_second(pmu, "cycles", "cycles:k", "cs")
    assert counters["cycles"] == about(3 * SECOND)
    assert not counters.includes_kernel
    assert set(counters.reasons) == {"cycles:k", "cs"}
    assert all("perf_event_paranoid is 2" in reason for reason in counters.reasons.values())
    assert tc.Counters("task-clock").includes_kernel
    assert not tc.Counters("task-clock", "cycles").includes_kernel


def test_a_missing_pmu_is_told_before_any_permission(kernel):
    kernel.privileged, kernel.barrier, kernel.cpuid[1] = False, errno.EPERM, (0, 0, 1 << 31, 0)
    reasons = tc.Counters("cycles", "cpu/event=1/", "page-faults").reasons
    assert "virtual machine has no PMU" in reasons["cycles"]
    assert reasons["cpu/event=1/"] == reasons["cycles"]
    assert "seccomp" in reasons["page-faults"]


def test_other_reasons(pmu):
    pmu.add_pmu("power", 11, {"energy-pkg": "event=2"}, cpumask=0)
    reasons = tc.Counters("energy-pkg", "cs:u", "cpu_atom/event=1/", "aperf").reasons
    assert "whole package" in reasons["energy-pkg"]
    assert "only inside the kernel" in reasons["cs:u"]
    assert "no PMU named cpu_atom" in reasons["cpu_atom/event=1/"]
    assert "has no APERF" in reasons["aperf"]


def test_without_a_pmu_aperf_gives_cycles(kernel):
    kernel.add_aperf(mperf=2, aperf=3)
    counters = one_second(kernel, "cycles", "cycles:u")
    assert counters.to_dict() == {"cycles": about(3 * SECOND), "cycles:u": None}
    assert "APERF" in counters.routes["cycles"]


@needs_no_rdpru
def test_raw_reads_through_the_msr_pmu_follow_the_thread(kernel):
    kernel.add_aperf(mperf=2, aperf=3)

    def growth():
        reads = (tc.steady, tc.variable, tc.core_cycles)
        before = [read() for read in reads]
        kernel.pass_time(SECOND)
        return [read() - first for read, first in zip(reads, before, strict=True)]

    assert in_thread(growth) == about([2 * SECOND, 3 * SECOND, 3 * SECOND])
    steady = tc.sources()["steady"]
    assert (steady.route, steady.scope) == ("perf msr PMU", "thread")


def test_core_cycles_is_pinned_and_spans_both_kinds_of_core(hybrid):
    hybrid.shares = {4: 0.5, 10: 0.5}

    def growth():
        before = tc.core_cycles()
        hybrid.pass_time(SECOND)
        return tc.core_cycles() - before

    assert in_thread(growth) == about(3 * SECOND)
    assert [group.options["pinned"] for group in hybrid.groups] == [True, True]


@pytest.mark.parametrize("step", [0, 10])
def test_macos_counts_cycles_and_instructions_unless_they_stand_still(monkeypatch, step):
    steps = itertools.count(1000, step)
    monkeypatch.setattr(_core, "thread_counts", lambda: (2 * (now := next(steps)), now))
    monkeypatch.setattr(sys, "platform", "darwin")
    with tc.Counters("cycles", "instructions", "branches") as counters:
        pass
    assert counters.to_dict() == {"cycles": step or None, "instructions": 2 * step or None, "branches": None}
    assert "macOS counts only" in counters.reasons["branches"]
