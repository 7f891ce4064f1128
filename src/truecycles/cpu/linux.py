"""Decodes /proc/cpuinfo, and the same form extended with sysfs, which is how Arm machines are recorded."""

import os
import sys

from truecycles import _core
from truecycles.cpu import arm, facts, sysfs
from truecycles.cpu.facts import Cpu, Facts, Fields, number
from truecycles.cpu.x86 import features, models

_CACHE_TYPES = ("data", "instruction", "unified")


def record() -> list[Fields]:
    """One block of fields for each CPU of this machine, or none if nothing can be learnt."""
    if sys.platform != "linux":
        return []
    online = sysfs.cpu_list(sysfs.read("online")) or list(range(os.cpu_count() or 1))
    placed = sysfs.topology(online)
    if _core.TICK_SOURCE == "cntvct":
        return _record_arm(placed)
    try:
        with open("/proc/cpuinfo", encoding="utf-8", errors="replace") as file:
            blocks = parse(file.read())
    except OSError:
        blocks = []
    by_number = {block["processor"]: block for block in placed}
    return [block | by_number.get(block.get("processor", ""), {}) for block in blocks] or placed


def _record_arm(blocks: list[Fields]) -> list[Fields]:
    if not any("midr" in block for block in blocks):
        # This sysfs is hidden, or under an emulator describes another processor.
        blocks = [{"processor": block["processor"], "midr": hex(_core.midr())} for block in blocks]
    shared = {"features": " ".join(arm.hwcap_names(*_core.hwcaps())), "timer hz": str(_core.cntfrq())}
    return [block | shared | {"cpu architecture": "8"} for block in blocks]


def parse(text: str) -> list[Fields]:
    """The `name: value` lines of the text. Each numbered `processor` starts a block."""
    blocks: list[Fields] = [{}]
    for line in text.split("\n"):
        key, colon, value = line.partition(":")
        if colon:
            key, value = key.strip().lower(), value.strip()
            if key == "processor" and not value.isdecimal():
                continue
            if key == "processor" and key in blocks[-1]:
                blocks.append({})
                facts.check_count(len(blocks))
            blocks[-1].setdefault(key, value)
    return blocks if blocks[0] else []


def recognises(blocks: list[Fields]) -> bool:
    if not blocks:
        return False
    keys = blocks[0].keys() | blocks[-1].keys()
    return bool(keys & {"vendor_id", "cpu implementer", "midr"}) or (
        "processor" in keys and bool(keys & {"flags", "features", "isa", "cpu", "model name"})
    )


def decode(blocks: list[Fields]) -> Facts:
    # Old Arm kernels list the shared fields once, after the last CPU.
    first = blocks[-1] | blocks[0]
    cpus = place(blocks)
    described = facts.blank() | {"brand": first.get("model name") or None}
    if "cpu family" in first or "flags" in first:
        return described | _x86(first, blocks, cpus)
    if "cpu implementer" in first or "midr" in first:
        shared = {key: value for key, value in first.items() if key in arm.FIELDS}
        return described | arm.decode([shared | block for block in blocks], cpus)
    return described | _other(first, cpus)


def decode_recording(blocks: list[Fields], may_go_on: bool) -> Facts:
    """The same for text that may have been cut short. `may_go_on` is whether its last line may be a part."""
    *earlier, last = blocks
    final = next(reversed(last))
    # The kernel prints more after the features. An extract, as by grep, lacks these other fields too.
    ends_in_list = final in ("flags", "features") and bool(last.keys() & {"cpuid level", "bogomips"})
    if ends_in_list and earlier:
        blocks, ends_in_list = [*earlier, last | {final: earlier[0].get(final, "")}], False
    described, first = decode(blocks), blocks[0]
    # A screen may chop long lines too. Every 64-bit x86 after family 15 has one of these flags, midway.
    wide = ends_in_list or any(
        f" {bits} bits v" in first.get("address sizes", "").lower() for bits in (48, 57)
    )
    expected = wide and "cpuid level" in first and described["family"] != 0xF
    chopped = expected and not {"lahf_lm", "hypervisor"} & {*described["features"]}
    return facts.cut_short(described) if chopped or (ends_in_list and may_go_on) else described


def place(blocks: list[Fields]) -> list[Cpu]:
    """Each CPU's package, core, cluster and caches, as far as its block gives them."""
    cpus = []
    for block in blocks:
        package, core = number(block.get("physical id")), number(block.get("core id"))
        cpu = Cpu(package, block.get("core cpus") or (None if core is None else (package, core)))
        if (cluster := number(block.get("cluster id"))) is not None and "midr" in block:
            cpu.cluster = package, cluster
        for index in range(8):
            cache = dict(part.partition("=")[::2] for part in block.get(f"cache {index}", "").lower().split())
            if (level := number(cache.get("level"))) and cache.get("type") in _CACHE_TYPES:
                size, ways, line = (number(cache.get(key)) or None for key in ("size", "ways", "line"))
                cpu.caches[level, cache["type"], size, ways, line] = cache.get("cpus")
        cpus.append(cpu)
    return cpus


def x86_identity(
    vendor: str, family: int | None, model: int | None, stepping: int | None, brand: str, flags: set[str]
) -> tuple[Facts, models.X86Design]:
    """The facts that follow from an OS's description of an x86 processor."""
    vendor = next((known for known in models.TABLES if known.strip().lower() == vendor.lower()), vendor)
    design = models.find(vendor, family, model, stepping, brand)
    return {
        "architecture": "x86_64" if "lm" in flags else "x86" if flags else None,
        "vendor": vendor or None,
        "hypervisor": "unknown" if "hypervisor" in flags else None,
        "family": family,
        "model": model,
        "stepping": stepping,
        "microarchitecture": design.name,
        "codename": design.codename,
        "level": features.level(flags),
        "features": sorted(flags),
        "usable_features": sorted(flags) or None,
        "clocks": facts.blank()["clocks"] | {"invariant_tsc": "nonstop_tsc" in flags if flags else None},
    }, design


def _x86(first: Fields, blocks: list[Fields], cpus: list[Cpu]) -> Facts:
    family, model, stepping = (number(first.get(key)) for key in ("cpu family", "model", "stepping"))
    flags = set(first.get("flags", "").lower().split())
    vendor, brand = first.get("vendor_id", ""), first.get("model name", "")
    described, design = x86_identity(vendor, family, model, stepping, brand, flags)
    for cpu in cpus:
        cpu.microarchitecture = design.only_core
    # A listing that was cut short holds fewer CPUs than its packages say they have.
    siblings = {block.get("physical id"): number(block.get("siblings")) or 0 for block in blocks}
    return described | facts.totals(cpus, "processor" in first and sum(siblings.values()) <= len(cpus))


def _other(first: Fields, cpus: list[Cpu]) -> Facts:
    described: Facts = {}
    flags = set(first.get("features", "").lower().split())
    if (isa := first.get("isa", "").lower()).startswith(("rv32", "rv64")):
        letters, *extensions = isa[4:].split("_")
        flags = {*letters, *extensions} - {""}
        described = {
            "architecture": f"riscv{isa[2:4]}",
            "microarchitecture": first.get("uarch") or first.get("model name"),
        }
    elif (name := first.get("cpu", "")).upper().startswith("POWER"):
        flags = {"altivec"} if "altivec" in name.lower() else set()
        design = name.replace(",", " ").split()[0].upper()
        # The listing gives no byte order. Distributions for POWER8 and later are little-endian.
        architecture = "ppc64" if design[5:6] in "34567" else "ppc64le"
        described = {
            "architecture": architecture,
            "vendor": "IBM",
            "brand": design,
            "microarchitecture": design,
        }
    for cpu in cpus:
        cpu.microarchitecture = described.get("microarchitecture")
    described |= {"features": sorted(flags), "usable_features": sorted(flags) or None}
    return described | facts.totals(cpus)
