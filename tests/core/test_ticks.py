import shutil
import subprocess
import sys

import pytest

import truecycles as tc
from truecycles import _core
from truecycles.counters.clock import tickrate

READS = [tc.ticks, tc.ticks_ordered, tc.ticks_serialized]


@pytest.mark.parametrize("read", READS)
def test_a_read_lies_between_its_neighbours(read):
    before, value, after = tc.ticks_serialized(), read(), tc.ticks_serialized()
    assert type(value) is int
    assert 0 < before <= value <= after


@pytest.mark.parametrize("read", READS)
def test_a_read_takes_no_arguments(read):
    with pytest.raises(TypeError, match="takes no arguments"):
        read(1)


def test_a_timer_runs_inside_its_block_and_stops_after():
    before = tc.ticks_ordered()
    with tc.Timer() as timer:
        inside = timer.ticks
    after = tc.ticks_ordered()
    assert 0 <= inside <= timer.ticks <= after - before
    assert timer.mticks == timer.ticks / 2**20
    assert timer.seconds == timer.ticks / tc.tick_hz()
    assert repr(timer) == f"<Timer stopped at {timer.ticks} ticks>"


def test_reset_restarts_a_stopped_timer():
    timer = tc.Timer()
    timer.stop()
    before = tc.ticks_ordered()
    timer.reset()
    assert "running" in repr(timer)
    assert timer.ticks <= tc.ticks_ordered() - before


def test_a_timer_lets_exceptions_through():
    with pytest.raises(KeyError), tc.Timer():
        raise KeyError


def test_a_leaf_past_the_maximum_reads_as_zeros():
    assert _core.cpuid(0xFF) == _core.cpuid(0x4FFFFFFF) == _core.cpuid(0x800000FF) == (0, 0, 0, 0)


class Clocks:
    """A 2 GHz timer beside the OS clock; each read takes 10 µs."""

    def __init__(self, monkeypatch, leaves, source="rdtsc", width=100):
        self.ns, self.jump_at, self.width = 0, None, width
        monkeypatch.setattr(tickrate, "_found", {})
        monkeypatch.setattr(_core, "TICK_SOURCE", source)
        monkeypatch.setattr(_core, "clock_pair", self.pair)
        monkeypatch.setattr(_core, "cpuid", lambda leaf: leaves.get(leaf, (0, 0, 0, 0)))
        monkeypatch.setattr(_core, "cntfrq", lambda: leaves.get("cntfrq", 0))

    def pair(self):
        self.ns += 10_000
        skew = -(10**9) if self.jump_at and self.ns > self.jump_at else 0
        return 2 * self.ns + skew, self.ns, self.width


@pytest.mark.parametrize(
    ("source", "leaves", "expected"),
    [
        ("rdtsc", {0x15: (2, 160, 25_000_000, 0)}, "CPUID 0x15"),
        ("rdtsc", {0x15: (2, 160, 0, 0), 0x16: (2000, 0, 0, 0)}, "CPUID 0x16"),
        ("rdtsc", {0x40000010: (2_000_000, 0, 0, 0)}, "hypervisor leaf 0x40000010"),
        ("rdtsc", {0x15: (2, 160, 24_000_000, 0), 0x16: (2005, 0, 0, 0)}, "calibration"),
        ("rdtsc", {}, "calibration"),
        ("cntvct", {"cntfrq": 2_000_000_000}, "CNTFRQ_EL0"),
        ("cntvct", {"cntfrq": 24_000_000}, "calibration"),
    ],
)
def test_a_declared_rate_is_used_only_if_calibration_agrees(monkeypatch, source, leaves, expected):
    Clocks(monkeypatch, leaves, source)
    assert tickrate.tick_rate() == (2e9, expected)


def test_calibration_outvotes_a_jump_between_cpus(monkeypatch):
    Clocks(monkeypatch, {}).jump_at = 1_000_000
    assert tickrate.tick_hz() == 2e9


def test_calibration_happens_once_and_meets_its_deadline(monkeypatch):
    clocks = Clocks(monkeypatch, {}, width=10**6)
    tickrate.tick_hz()
    spent = clocks.ns
    tickrate.tick_hz()
    assert clocks.ns == spent < 20_000_000


def test_import_loads_the_core_and_little_else():
    code = "import sys; old = {*sys.modules}; import truecycles as t; t.ticks(); print(*{*sys.modules} - old)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert sorted(loaded) == [
        "truecycles",
        *(f"truecycles.{name}" for name in ("_core", "_deferred", "errors", "regions")),
    ]


def test_measuring_loads_neither_numpy_nor_rich():
    code = "import sys, truecycles; print(truecycles.bench('1', budget=0.01), *sys.modules, file=sys.stderr)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stderr.split()
    assert b"truecycles.sampling.track" in loaded
    assert not {b"numpy", b"rich", b"asyncio"} & set(loaded)


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and a C compiler")
def test_ticks_survive_a_forbidden_timer_instruction(tmp_path):
    """From C, because CPython's own clock reads die under PR_SET_TSC."""
    (tmp_path / "main.c").write_text("""
        #include "truecycles.h"
        int main(void) {
            if (prctl(PR_SET_TSC, PR_TSC_SIGSEGV, 0, 0, 0)) return 77;
            uint64_t first = tc_ticks();
            return first > tc_ticks_serialized() || tc_features() & TC_HAS_TIMER;
        }
    """)
    subprocess.run(["cc", "-I", tc.get_include(), "main.c", "-o", "main"], cwd=tmp_path, check=True)
    status = subprocess.run([tmp_path / "main"], check=False).returncode
    if status == 77:
        pytest.skip("this kernel cannot forbid the timer")
    assert status == 0
