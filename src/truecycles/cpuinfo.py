"""py-cpuinfo's interface: replace `import cpuinfo` with `from truecycles import cpuinfo`."""

import json
import os
import platform
import re
import sys
from typing import Any

from truecycles import __version__
from truecycles.counters.clock.frequency import frequency
from truecycles.counters.clock.tickrate import tick_hz
from truecycles.cpu import Processor, identify, sysfs
from truecycles.cpu.facts import number

__all__ = ["get_cpu_info", "get_cpu_info_json"]

_MEASURING_SECONDS = 0.01

_ARCHITECTURES = {"x86_64": "X86_64", "x86": "X86_32", "aarch64": "ARM_8", "arm": "ARM_7"}
_ARCHITECTURES |= {
    "ppc64": "PPC_64",
    "ppc64le": "PPC_64",
    "riscv64": "RISCV_64",
    "riscv32": "RISCV_32",
    "s390x": "S390X",
}

# py-cpuinfo lists these beside Linux's names, and programs test for them.
_EXTRA_SPELLINGS = {
    "rdrand": "rdrnd",
    "tsc_deadline_timer": "tscdeadline",
    "sha_ni": "sha",
    "avx512_vnni": "avx512vnni",
    "avx512_vbmi2": "avx512vbmi2",
    "avx512_bitalg": "avx512bitalg",
    "avx512_vpopcntdq": "avx512vpopcntdq",
}


def get_cpu_info() -> dict[str, Any]:
    """This processor under py-cpuinfo's keys. As there, a key whose value is unknown is left out.

    A cache size is in bytes, for one instance on the fastest core type. `flags` holds only what the
    OS enabled.
    """
    processor = identify()
    bits = 64 if sys.maxsize > 2**32 else 32
    flags = processor.usable_features or processor.features
    info = {
        "python_version": f"{'.'.join(map(str, sys.version_info))} ({bits} bit)",
        "cpuinfo_version": tuple(int(part) for part in __version__.split(".")[:3] if part.isdecimal()),
        "cpuinfo_version_string": __version__,
        "arch": _ARCHITECTURES.get(processor.architecture or "", (processor.architecture or "").upper()),
        "bits": bits,
        "count": processor.threads or os.cpu_count(),
        "arch_string_raw": platform.machine(),
        "vendor_id_raw": processor.vendor,
        "brand_raw": processor.brand,
        **_rates(processor),
        "stepping": processor.stepping,
        "model": processor.model,
        "family": processor.family,
        "flags": sorted({*flags, *(_EXTRA_SPELLINGS.get(name, name) for name in flags)}),
        **_caches(processor),
    }
    return {key: value for key, value in info.items() if value is not None}


def get_cpu_info_json() -> str:
    """The same as JSON text."""
    return json.dumps(get_cpu_info())


def _rates(processor: Processor) -> dict[str, Any]:
    """The nominal clock, and the present one: measured, or where that is in doubt, the OS's figure."""
    advertised = _brand_hz(processor.brand or "") or (processor.clocks["base_mhz"] or 0) * 1e6
    if not advertised:  # x86's timer runs near the nominal clock; Arm's has nothing to do with it
        advertised = tick_hz() if processor.architecture == "x86_64" else _cpufreq("cpuinfo_max_freq")
    measured = frequency(_MEASURING_SECONDS)
    actual = (_cpufreq("scaling_cur_freq") or advertised or measured.hz) if measured.doubt else measured.hz
    rates: dict[str, Any] = {}
    for key, hz in (("hz_advertised", advertised), ("hz_actual", actual)):
        if hz:
            friendly = f"{hz / 1e9:.4f} GHz" if hz >= 1e9 else f"{hz / 1e6:.4f} MHz"
            rates |= {f"{key}_friendly": friendly, key: (round(hz), 0)}
    return rates


def _brand_hz(brand: str) -> float | None:
    found = re.search(r"([0-9]+(?:\.[0-9]+)?) ?([GM])Hz", brand)
    return float(found[1]) * {"G": 1e9, "M": 1e6}[found[2]] if found else None


def _cpufreq(name: str) -> float:
    return (number(sysfs.read(f"cpu0/cpufreq/{name}")) or 0) * 1e3


def _caches(processor: Processor) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for cache in reversed(processor.core_types[0]["caches"]):
        name = f"l1_{cache['type']}" if cache["level"] == 1 else f"l{cache['level']}"
        found[f"{name}_cache_size"] = cache["size"]
        if cache["level"] == 2:
            found |= {"l2_cache_line_size": cache["line"], "l2_cache_associativity": cache["ways"]}
    return found
