"""The real msr driver on an emulated x86, where every performance register reads 0."""

import json
import os
import subprocess

import pytest
from support.counting import as_nobody, in_thread

import truecycles as tc
from truecycles.cli import main
from truecycles.counters.clock import msr
from truecycles.counters.perf import obstacles


@pytest.fixture
def driver():
    subprocess.run(["insmod", "/msr.ko"], check=True)
    yield
    subprocess.run(["rmmod", "msr"], check=True)


def test_without_the_driver_the_remedy_is_to_load_it():
    assert "modprobe msr" in tc.sources()["msr"].remedy


def test_each_refusal_is_told_apart(driver):
    assert tc.sources()["msr"].available
    assert "may not read /dev/cpu/" in as_nobody(tc.sources)["msr"].reason
    for cpu in range(os.cpu_count()):
        os.chmod(f"/dev/cpu/{cpu}/msr", 0o644)
    assert "CAP_SYS_RAWIO" in as_nobody(tc.sources)["msr"].reason


def test_the_device_is_read_at_the_registers_number(driver):
    extended_features, long_mode_active = 0xC0000080, 1 << 10
    *_, aperf, features = msr.MsrChannel(msr.APERF, extended_features).read()
    assert (aperf, features & long_mode_active) == (0, long_mode_active)


def test_a_pair_that_never_advances_is_refused(driver, monkeypatch):
    assert "hides APERF and MPERF" in tc.sources()["steady"].reason
    monkeypatch.setattr(obstacles, "no_aperf", lambda: None)  # as if CPUID promised them
    assert "never advances" in tc.sources()["steady"].reason
    assert (in_thread(tc.steady), in_thread(tc.variable), tc.frequency().source) == (0, 0, "probe")


def test_doctor_decodes_the_registers(driver, capsys):
    assert main(["doctor", "--json"]) == 0
    registers = json.loads(capsys.readouterr().out)["registers"]
    assert {register["address"]: register["meaning"] for register in registers} == {
        0x186: "unused",
        0x187: "unused",
        0x38E: "overflowed or raised: none",
        0x38F: "enabled: none",
    }
