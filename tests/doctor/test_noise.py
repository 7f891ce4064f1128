"""What the doctor reads: PMU registers and sources of noise."""

import os

import pytest

from truecycles.doctor import registers
from truecycles.doctor.noise import noise_factors

INTEL, AMD = (int.from_bytes(vendor, "little") for vendor in (b"Genu", b"Auth"))


def script_msrs(monkeypatch, values):
    def read(cpu, address):
        if address not in values:
            raise OSError(5, "no such register")
        return values[address]

    monkeypatch.setattr(registers, "read_msr", read)


def test_intel_registers_are_decoded(kernel, monkeypatch):
    kernel.cpuid |= {0: (22, INTEL, 0, 0), 0xA: (0x0304, 0, 0, 0)}
    values = {
        0x186: 0x53003C,
        0x187: 0x0285412E,
        0x188: 0,
        0x189: 1,
        0x38E: 1 << 63 | 1 << 33,
        0x38F: 0x100000005,
    }
    script_msrs(monkeypatch, values)
    assert {register.address: register.meaning for register in registers.read_registers(0)} == {
        0x186: "enabled, event 0x3c, umask 0x00, user, kernel, interrupt",
        0x187: "disabled, event 0x2e, umask 0x41, user, edge, invert, counter mask 2",
        0x188: "unused",
        0x38E: "overflowed or raised: fixed 1, condition changed",
        0x38F: "enabled: general 0, general 2, fixed 0",
    }


def test_amd_registers_lie_elsewhere_and_missing_ones_are_left_out(kernel, monkeypatch):
    kernel.cpuid |= {0: (13, AMD, 0, 0), 0x80000001: (0, 0, 1 << 23, 0)}
    script_msrs(monkeypatch, {0x186: 1, 0xC0010202: 0x1_0041_008E})
    (register,) = registers.read_registers(0)
    assert (register.name, register.meaning) == ("event select 1", "enabled, event 0x18e, umask 0x00, user")


@pytest.mark.parametrize(
    ("file", "text", "name", "advice"),
    [
        ("cpu/cpufreq/policy0/scaling_governor", "powersave", "governor", "-g performance"),
        ("cpu/cpufreq/policy0/scaling_governor", "performance", "governor", None),
        ("cpu/intel_pstate/no_turbo", 0, "turbo", "echo 1 | sudo tee /sys/devices/system/cpu/intel_pstate"),
        ("cpu/intel_pstate/no_turbo", 1, "turbo", None),
        ("cpu/cpufreq/boost", 1, "turbo", "echo 0"),
        ("cpu/smt/active", 1, "SMT", "smt/control"),
        ("cpu/smt/active", 0, "SMT", None),
        ("clocksource/clocksource0/current_clocksource", "hpet", "clock source", "does not trust"),
        ("clocksource/clocksource0/current_clocksource", "tsc", "clock source", None),
    ],
)
def test_noise(kernel, file, text, name, advice):
    def factor():
        return next(factor for factor in noise_factors() if factor.name == name)

    assert factor().noisy is None
    kernel.write(f"sys/devices/system/{file}", text)
    assert factor().noisy == bool(advice)
    assert advice in factor().advice if advice else factor().advice is None


@pytest.mark.parametrize(("load", "noisy"), [(0.0, False), (10_000.0, True)])
def test_load(kernel, monkeypatch, load, noisy):
    monkeypatch.setattr(os, "getloadavg", lambda: (load, 0, 0))
    assert [factor.noisy for factor in noise_factors() if factor.name == "load"] == [noisy]
