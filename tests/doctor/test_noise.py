"""Sources of noise, and the advice for each."""

import os

import pytest

import truecycles as tc
from truecycles.doctor.noise import noise_factors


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


@pytest.mark.parametrize(("privileges", "guest"), [(0x002BB9FF, False), (0x003B8030, True)])
def test_windows_under_its_own_hypervisor_is_not_a_guest(kernel, privileges, guest):
    hyper_v = (0x4000000B, 0x7263694D, 0x666F736F, 0x76482074)
    kernel.cpuid |= {1: (0, 0, 1 << 31, 0), 0x40000000: hyper_v, 0x40000003: (0, privileges, 0, 0)}
    assert any(factor.name == "hypervisor" for factor in noise_factors()) == guest
    assert ("virtual machine" if guest else "VBS") in tc.sources()["steady"].reason
