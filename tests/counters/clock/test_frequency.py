"""frequency() and the survey of CPUs, on scripted counters."""

import itertools
import os
import sys

import pytest
from support.counting import in_thread
from support.fake_kernel import needs_no_rdpru

import truecycles as tc
from truecycles import _core
from truecycles.counters.clock import msr
from truecycles.counters.clock.frequency import Mark, Span, mperf_hz, span
from truecycles.counters.clock.survey import Survey


def script_rdpru(monkeypatch, readings):
    monkeypatch.setattr(_core, "rdpru", readings.__next__)


def growing(mperf, aperf):
    return ((mperf * n, aperf * n) for n in itertools.count(1))


@pytest.fixture
def pmu(kernel):
    kernel.add_pmu("cpu", 4)
    kernel.rates[0, 0] = 3
    return kernel


def test_the_ratio_comes_first_and_rdpru_is_its_best_route(pmu, monkeypatch):
    pmu.add_aperf(mperf=2, aperf=4)
    assert tc.frequency(0.001).hz == pytest.approx(2 * tc.tick_hz())
    script_rdpru(monkeypatch, growing(1000, 1500))
    clock = tc.frequency(0.001)
    assert (clock.source, clock.doubt) == ("aperf/mperf", None)
    assert clock.low == clock.hz == clock.high == pytest.approx(1.5 * tc.tick_hz())
    assert (tc.sources()["variable"].route, tc.sources()["variable"].scope) == ("RDPRU", "cpu")


@pytest.mark.parametrize(
    ("has_rdpru", "kernels", "reason"),
    [
        (True, {}, "has RDPRU, but"),
        (True, {"chain": (1, 16)}, "never advances"),
        (False, {}, "Without RDPRU"),
    ],
)
def test_windows_says_why_rdpru_gave_nothing(kernel, monkeypatch, has_rdpru, kernels, reason):
    kernel.cpuid |= {0: (13, 0, 0, 0), 6: (0, 0, 1, 0), 0x80000008: (0, has_rdpru << 4, 0, 1 << 16)}
    monkeypatch.setattr(_core, "kernels", lambda: kernels)
    monkeypatch.setattr(sys, "platform", "win32")
    assert reason in tc.sources()["variable"].reason


def test_counted_cycles_come_next_even_when_multiplexed(pmu):
    pmu.shares[0] = 0.5
    clock = tc.frequency(0.001)
    assert (clock.source, clock.hz) == ("pmu", 3e9)
    assert not pmu.groups


def test_the_probe_comes_last(kernel):
    clock = tc.frequency(0.001)
    assert clock.source == "probe"
    assert 0 <= clock.low <= clock.hz <= clock.high


@pytest.mark.parametrize(
    "readings",
    [itertools.repeat((5, 5)), growing(0, 7), growing(7, 0), growing(-1, -1), growing(1, 10**6)],
    ids=["frozen", "no mperf", "no aperf", "backwards", "absurd"],
)
def test_a_senseless_pair_is_passed_over(pmu, monkeypatch, readings):
    script_rdpru(monkeypatch, readings)
    assert tc.frequency(0.001).source == "pmu"


def test_a_wrap_costs_one_window(kernel, monkeypatch):
    near_the_top = ((2**64 - 10**4 + m, 2**63 + a) for m, a in itertools.islice(growing(1000, 1500), 6))
    script_rdpru(monkeypatch, itertools.chain(near_the_top, growing(1000, 1500)))
    clock = tc.frequency(0.001)
    assert clock.low == clock.high == pytest.approx(1.5 * tc.tick_hz())


def test_a_thread_that_keeps_migrating_gets_no_counted_clock(kernel, monkeypatch):
    script_rdpru(monkeypatch, growing(1000, 1500))
    monkeypatch.setattr(_core, "running_cpu", itertools.cycle([0, 0, 1, 1]).__next__)
    assert tc.frequency(0.001).source == "probe"
    assert span(Mark(None, 0, 0, 0), Mark(None, 1, 1, 1)) is None


def test_mperf_follows_the_base_clock_only_where_it_is_seen_to(kernel):
    base_mhz = round(tc.tick_hz() * 0.992 / 1e6)
    kernel.cpuid[0x16] = (base_mhz, 0, 0, 0)
    ticks = round(tc.tick_hz())
    assert mperf_hz([Span(ticks, base_mhz * 10**6, 1)]) == base_mhz * 1e6
    assert mperf_hz([Span(ticks, ticks, 1)]) == tc.tick_hz()
    assert mperf_hz([Span(ticks, ticks // 2, 1)]) == tc.tick_hz()


@needs_no_rdpru
def test_the_msr_device_is_the_last_route_to_the_pair(kernel, monkeypatch):
    kernel.cpuid |= {0: (13, 0, 0, 0), 6: (0, 0, 1, 0)}
    assert "msr driver is not loaded" in tc.sources()["steady"].reason
    kernel.write("dev/cpu/0/msr", "\0" * 300)
    assert "never advances" in tc.sources()["steady"].reason
    assert in_thread(tc.steady) == 0
    counts = {msr.MPERF: itertools.count(1, 1000), msr.APERF: itertools.count(2**40, 1250)}
    monkeypatch.setattr(msr, "_read", lambda _, address: next(counts.get(address, itertools.count())))
    assert (tc.sources()["steady"].route, tc.sources()["steady"].scope) == ("/dev/cpu/N/msr", "cpu")
    assert tc.frequency(0.001).hz == pytest.approx(1.25 * tc.tick_hz())
    assert in_thread(lambda: -tc.variable() + tc.variable()) == 1250


@pytest.mark.parametrize("seconds", [0, -1, float("nan"), float("inf")])
def test_a_senseless_duration_is_refused(seconds):
    with pytest.raises(tc.InputError, match="seconds must be between"):
        tc.frequency(seconds)


def test_a_survey_gives_each_cpus_busy_share_and_restores_affinity(kernel, monkeypatch):
    allowed = os.sched_getaffinity(0)
    script_rdpru(monkeypatch, growing(1, 1))
    now = [0]

    def ticks():
        now[0] += 10**6
        return now[0]

    monkeypatch.setattr(_core, "ticks", ticks)
    monkeypatch.setattr(_core, "rdpru", lambda: (ticks() // 4, now[0] // 4 * 3 // 2))
    clocks = Survey().measure(0.01)
    assert [clock.cpu for clock in clocks] == sorted(allowed)
    for clock in clocks:
        assert (clock.hz, clock.busy) == pytest.approx((1.5 * tc.tick_hz(), 0.25))
    assert os.sched_getaffinity(0) == allowed


def test_a_survey_asks_perf_for_whole_cpus(kernel):
    kernel.add_aperf(mperf=2, aperf=3)
    survey = Survey()
    assert {(group.options["task"], group.options["cpu"]) for group in kernel.groups} == {(-1, 0)}
    assert survey.measure(0.01)[0].hz == pytest.approx(1.5 * tc.tick_hz())
    survey.close()
    assert not kernel.groups
