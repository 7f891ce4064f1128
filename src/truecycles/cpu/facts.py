"""What every decoder produces: the dictionary of facts, with totals counted from a list of CPUs."""

from truecycles.errors import InputError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

Facts = dict[str, "Any"]
Fields = dict[str, str]
"""Text values by lower-case name: one CPU of /proc/cpuinfo, or a listing of sysctls."""

Cache = tuple[int, str, int | None, int | None, int | None]
"""Level, type, size in bytes, ways and line size."""

MAX_CPUS = 1 << 14

CUT = "cut"
"""An extra key in the facts of a recording that ends before its features do."""

GENERAL = "general"
PERFORMANCE = "performance"
EFFICIENCY = "efficiency"
LOW_POWER = "low-power efficiency"

_KIND_ORDER = {PERFORMANCE: 0, GENERAL: 1, EFFICIENCY: 2, LOW_POWER: 3}
_CACHE_KEYS = ("level", "type", "size", "ways", "line")
_CLOCK_KEYS = (
    *("tsc_hz", "tsc_source", "tsc_numerator", "tsc_denominator", "crystal_hz"),
    *("base_mhz", "max_mhz", "bus_mhz", "invariant_tsc"),
)
_PMU_KEYS = ("version", "general_counters", "general_width", "fixed_counters", "fixed_width", "events")


class Cpu:
    """One logical CPU. CPUs that share a package, core, cluster or cache have equal labels for it.

    A label of None is unknown. `rank` orders core types of one kind, the fastest highest.
    """

    __slots__ = ("caches", "cluster", "core", "kind", "microarchitecture", "package", "rank")

    def __init__(self, package: object = None, core: object = None) -> None:
        self.package = package
        self.core = core
        self.cluster: object = None
        self.kind = GENERAL
        self.rank = 0
        self.microarchitecture: str | None = None
        self.caches: dict[Cache, object] = {}


def blank() -> Facts:
    """Every key, with nothing known."""
    return {
        **dict.fromkeys(("architecture", "vendor", "brand", "hypervisor", "family", "model", "stepping")),
        **dict.fromkeys(("microarchitecture", "codename", "level")),
        "features": [],
        "usable_features": None,
        **totals([Cpu()], complete=False),
        "clocks": dict.fromkeys(_CLOCK_KEYS),
        "pmu": dict.fromkeys(_PMU_KEYS),
    }


def totals(cpus: list[Cpu], complete: bool = True) -> Facts:
    """Packages, cores, threads and core types. Counts are unknown unless these are all the CPUs."""
    groups: dict[tuple[str, str | None], list[Cpu]] = {}
    for cpu in sorted(cpus, key=lambda cpu: (_KIND_ORDER[cpu.kind], -cpu.rank)):
        groups.setdefault((cpu.kind, cpu.microarchitecture), []).append(cpu)
    return {
        "packages": _distinct([cpu.package for cpu in cpus], complete),
        "cores": _distinct([cpu.core for cpu in cpus], complete),
        "threads": len(cpus) if complete else None,
        "core_types": [_core_type(group, complete) for group in groups.values()],
    }


def cut_short(described: Facts) -> Facts:
    """The facts without those that rest on a feature's absence."""
    architecture = described["architecture"] if described["architecture"] in ("x86_64", "aarch64") else None
    clocks = described["clocks"] | {"invariant_tsc": described["clocks"]["invariant_tsc"] or None}
    return described | {CUT: True, "architecture": architecture, "level": None, "clocks": clocks}


def check_count(cpus: int) -> None:
    if cpus > MAX_CPUS:
        raise InputError(f"more than the limit of {MAX_CPUS} CPUs in a recording")


def number(text: str | None) -> int | None:
    """The decimal or 0x-prefixed value of a field, if it has one that a register could hold."""
    if text is None or len(text) > 32:
        return None
    try:
        value = int(text, 16 if "x" in text.lower() else 10)
    except ValueError:
        return None
    return value if 0 <= value < 1 << 64 else None


def _core_type(cpus: list[Cpu], complete: bool) -> Facts:
    labels: dict[Cache, list[object]] = {}
    for cpu in cpus:
        for cache, label in cpu.caches.items():
            labels.setdefault(cache, []).append(label)
    return {
        "kind": cpus[0].kind,
        "microarchitecture": cpus[0].microarchitecture,
        "cores": _distinct([cpu.core for cpu in cpus], complete),
        "threads": len(cpus) if complete else None,
        "clusters": _distinct([cpu.cluster for cpu in cpus], complete),
        "caches": [
            dict(zip(_CACHE_KEYS, cache, strict=True), instances=_distinct(labels[cache], complete))
            for cache in sorted(labels, key=lambda cache: cache[:2])
        ],
    }


def _distinct(labels: list[object], complete: bool) -> int | None:
    return len(set(labels)) if complete and None not in labels else None
