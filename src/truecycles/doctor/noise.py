"""What makes measurements on this machine noisy. Settings are read, never changed."""

import os
from dataclasses import dataclass

from truecycles.counters import system
from truecycles.counters.perf.obstacles import in_virtual_machine

_CPU = "sys/devices/system/cpu"
_CLOCKS = "sys/devices/system/clocksource/clocksource0"
_FAST_CLOCKS = ("tsc", "arch_sys_counter", "kvm-clock", "hyperv_clocksource_tsc_page", "riscv_clocksource")
_BUSY_LOAD_PER_CPU = 0.5
# Each switch, with the value that turns turbo off.
_TURBO_SWITCHES = {"intel_pstate/no_turbo": 1, "cpufreq/boost": 0}


@dataclass(frozen=True)
class Factor:
    name: str
    state: str
    noisy: bool | None
    """None if the state is unknown."""
    advice: str | None = None


def noise_factors() -> list[Factor]:
    return [_governor(), _turbo(), _smt(), _load(), _clock_source(), *_hypervisor()]


def _unknown(name: str) -> Factor:
    return Factor(name, "not shown by this system", None)


def _judged(name: str, state: str, noisy: bool, advice: str) -> Factor:
    return Factor(name, state, noisy, advice if noisy else None)


def _governor() -> Factor:
    policies = system.listing(f"{_CPU}/cpufreq")
    found = {
        name for policy in policies if (name := system.text(f"{_CPU}/cpufreq/{policy}/scaling_governor"))
    }
    if not found:
        return _unknown("governor")
    advice = (
        "The clock follows the load, which moves seconds more than cycles. "
        "Run `sudo cpupower frequency-set -g performance`."
    )
    return _judged("governor", ", ".join(sorted(found)), found != {"performance"}, advice)


def _turbo() -> Factor:
    for switch, off in _TURBO_SWITCHES.items():
        if (value := system.number(f"{_CPU}/{switch}")) is not None:
            advice = f"The clock follows heat and power. Run `echo {off} | sudo tee /{_CPU}/{switch}`."
            return _judged("turbo", "off" if value == off else "on", value != off, advice)
    return _unknown("turbo")


def _smt() -> Factor:
    active = system.number(f"{_CPU}/smt/active")
    if active is None:
        return _unknown("SMT")
    if not active and in_virtual_machine():
        return Factor("SMT", "off in this guest; the host may still share its cores", None)
    advice = (
        "A busy sibling thread adds cycles to the same code. "
        f"Keep it idle, or run `echo off | sudo tee /{_CPU}/smt/control`."
    )
    return _judged("SMT", "on" if active else "off", bool(active), advice)


def _load() -> Factor:
    try:
        load = os.getloadavg()[0]
    except (AttributeError, OSError):
        return _unknown("load")
    cpus = os.cpu_count() or 1
    advice = "Other work disturbs the samples and shares the caches. Stop it, or allow a longer budget."
    state = f"{load:.2f} on {cpus} CPU{'s' * (cpus > 1)}"
    return _judged("load", state, load > _BUSY_LOAD_PER_CPU * cpus, advice)


def _clock_source() -> Factor:
    current = system.text(f"{_CLOCKS}/current_clocksource")
    if not current:
        return _unknown("clock source")
    if "tsc" in (system.text(f"{_CLOCKS}/available_clocksource") or "").split():
        advice = f"This clock is slow to read. Run `echo tsc | sudo tee /{_CLOCKS}/current_clocksource`."
    else:
        advice = "The kernel does not trust the tick timer, which may differ between CPUs. Pin with taskset."
    return _judged("clock source", current, current not in _FAST_CLOCKS, advice)


def _hypervisor() -> list[Factor]:
    advice = "The host's clock and other guests are out of your hands. Trust comparisons over lone figures."
    return [Factor("hypervisor", "present", True, advice)] if in_virtual_machine() else []
