import itertools
import math
import random

import pytest

from truecycles import _core
from truecycles.counters.clock import probe


@pytest.fixture
def core(monkeypatch):
    """Scripts a 3 GHz core under a 2 GHz timer whose read costs 40 ticks."""

    def script(add=1.0, multiply=3.0, float_add=4.0, step=1, hypervisor=b""):
        def time_chains(loops):
            cycles = 96 * add, 32 * multiply, 32 * float_add
            return tuple(round((40 + loops * each / 1.5) / step) * step for each in cycles)

        signature = [int.from_bytes(hypervisor[start : start + 4], "little") for start in (0, 4, 8)]
        monkeypatch.setattr(_core, "time_chains", time_chains)
        monkeypatch.setattr(_core, "cpuid", lambda leaf: (0, *signature) if leaf == 0x40000000 else (0,) * 4)
        monkeypatch.setattr(probe, "tick_hz", lambda: 2e9)
        monkeypatch.setattr(probe, "timer_step", lambda: step)
        monkeypatch.setattr(probe, "_calibrate", probe._calibrate.__wrapped__)
        return probe.calibrated_probe()

    return script


@pytest.mark.parametrize("latency", [2, 3, 4, 5])
def test_calibration_finds_the_multiply_latency_and_the_overhead(core, latency):
    found = core(multiply=latency)
    assert (found.multiply_latency, found.doubt) == (latency, None)
    assert found.overhead == pytest.approx(40, abs=1)
    assert probe.estimate_clock(0).hz == pytest.approx(3e9, rel=1e-4)


def test_a_coarse_timer_gets_longer_chains(core):
    assert core(step=80).loops * 96 / 1.5 == pytest.approx(80_000, rel=0.02)


def test_the_faster_chain_gives_the_clock_when_a_sibling_slows_the_adds(core):
    assert core(add=1.03).doubt is None
    assert probe.estimate_clock(0).hz == pytest.approx(3e9, rel=1e-4)


@pytest.mark.parametrize(
    ("script", "doubt"),
    [
        ({"multiply": 1}, "chains disagree"),
        ({"add": 0.2, "float_add": 1}, "chains disagree"),
        ({"multiply": 3.5}, "chains disagree"),
        ({"float_add": 30}, "emulator"),
        ({"add": 100, "multiply": 300}, "no real core"),
        ({"hypervisor": b"TCGTCGTCGTCG"}, "QEMU"),
    ],
)
def test_a_probe_that_cannot_be_trusted_says_why(core, script, doubt):
    assert doubt in core(**script).doubt


def test_a_backward_reading_gives_no_clock():
    assert probe.Probe(100, 40, 3, None).add_hz(-5) == 0


INTERRUPTS = {
    "none": lambda call: False,
    "the first call": lambda call: call == 0,
    "one call": lambda call: call == 77,
    "a burst": lambda call: 40 <= call < 90,
    "every seventh call": lambda call: call % 7 == 0,
}


@pytest.mark.parametrize("interrupted", INTERRUPTS)
@pytest.mark.parametrize(
    ("timer_hz", "step", "core_hz"),
    [
        (24e6, 1, 3e9),
        (24e6, 1, 1e9),
        (19.2e6, 1, 2e9),
        (54e6, 1, 1.5e9),
        (1e6, 1, 3e9),
        (3e9, 2, 4e9),
        (2e9, 20, 3e9),
        (2.45e9, 24.5, 3.2e9),
        (1e9, 1000 / 24, 4e9),
        (1e9, 100, 3e9),
        (1e9, 10_000, 3e9),
    ],
)
def test_the_timers_step_is_found_through_interrupts(monkeypatch, timer_hz, step, core_hz, interrupted):
    shuffler, calls = random.Random(1), itertools.count()

    def time_chains(loops):
        seconds = (96 * loops + shuffler.uniform(30, 40)) / core_hz
        seconds += INTERRUPTS[interrupted](next(calls)) * shuffler.uniform(2e-6, 40e-6)
        start = shuffler.random()
        first, last = (int(moment * timer_hz / step) for moment in (start, start + seconds))
        return (int(last * step) - int(first * step),) * 3

    monkeypatch.setattr(_core, "time_chains", time_chains)
    assert probe.timer_step.__wrapped__() == math.floor(step)
