"""Decodes the CPUID leaves of one or more x86 CPUs."""

from truecycles.cpu import facts
from truecycles.cpu.facts import Cpu, Facts
from truecycles.cpu.x86 import caches, features, hypervisors, timing, topology
from truecycles.cpu.x86.leaves import Leaves, bits
from truecycles.cpu.x86.models import X86Design

__all__ = ["decode", "features", "label_hybrid", "place"]

_ATOM, _CORE = 0x20, 0x40


def decode(
    cpus: list[Leaves], complete: bool | None, states: int | None = None, withheld: set[str] | None = None
) -> Facts:
    """The facts of a machine.

    `complete` says whether these are all its CPUs; None leaves that to the registers. `states` is
    XCR0, if known, and `withheld` names features that the OS turned off in other ways.
    """
    first = cpus[0]
    present = features.present(first)
    usable = features.usable(present, states, withheld or set())
    hypervisor = hypervisors.host(first.get)
    if complete is None:
        complete = len(cpus) > 1 or topology.declared_threads(first) == 1
    return facts.blank() | {
        "architecture": "x86_64" if "lm" in present else "x86",
        "vendor": first.vendor or None,
        "brand": first.brand or None,
        "hypervisor": hypervisor,
        "family": first.family,
        "model": first.model,
        "stepping": first.stepping,
        "microarchitecture": first.design.name,
        "codename": first.design.codename,
        "level": features.level(present if usable is None else usable),
        "features": sorted(present),
        "usable_features": None if usable is None else sorted(usable),
        **facts.totals(place(cpus), complete),
        "clocks": timing.clocks(first, hypervisor),
        "pmu": timing.pmu(first, present),
    }


def place(cpus: list[Leaves]) -> list[Cpu]:
    """Each CPU's package, core, caches and core type."""
    placed = []
    design = cpus[0].design
    hybrid = bool(bits(cpus[0].get(7)[3], 15)) or len({leaves.get(0x1A)[0] >> 24 for leaves in cpus}) > 1
    for leaves, position in zip(cpus, topology.positions(cpus), strict=True):
        cpu = Cpu(position.package, position.core)
        cpu.caches = caches.of(leaves, position)
        _label(cpu, leaves, design, hybrid)
        placed.append(cpu)
    return placed


def label_hybrid(cpu: Cpu, design: X86Design, small: bool, intel: bool) -> None:
    """Give a hybrid's CPU its core type. Intel's low-power cores are those cut off from the L3."""
    if not small:
        cpu.kind, cpu.microarchitecture = facts.PERFORMANCE, design.core
    elif intel and cpu.caches and all(level < 3 for level, *_ in cpu.caches):
        cpu.kind, cpu.microarchitecture = facts.LOW_POWER, design.low_power_core
    else:
        cpu.kind, cpu.microarchitecture = facts.EFFICIENCY, design.small_core


def _label(cpu: Cpu, leaves: Leaves, design: X86Design, hybrid: bool) -> None:
    core_type = leaves.get(0x1A)[0] >> 24
    eax, ebx, _, _ = leaves.get(0x80000026)
    if leaves.amd and bits(eax, 30):
        label_hybrid(cpu, design, small=ebx >> 28 != 0, intel=False)
    elif hybrid and core_type in (_ATOM, _CORE):
        label_hybrid(cpu, design, small=core_type == _ATOM, intel=True)
    elif core_type == _ATOM:
        cpu.microarchitecture = design.small_core or design.core
    elif core_type == _CORE or not (hybrid or hypervisors.host(leaves.get)):
        cpu.microarchitecture = design.core
    else:  # a guest's CPU may run on either kind of core
        cpu.microarchitecture = design.only_core
