"""Reads and writes recordings of raw registers: `cpuid -r`, AIDA64's text and libcpuid's raw dumps."""

import re

from truecycles.cpu import arm, facts, x86
from truecycles.cpu.arm.features import id_register_names
from truecycles.cpu.facts import Facts
from truecycles.cpu.x86.leaves import VARYING, Leaves, Registers, Values
from truecycles.errors import InputError

_WORD = r"([0-9a-f]{8})"
_GAP = r"[ \t]{1,16}"
_FOUR_WORDS = rf"{_WORD}[- \t]{{1,4}}" * 3 + rf"{_WORD}\b"

# Each pattern is for lower-case text, and bounded so that no line can make it slow.
_CPUID = re.compile(
    rf"0x{_WORD}(?:{_GAP}0x([0-9a-f]{{1,8}}))?:"
    + "".join(f"{_GAP}{register}=0x{_WORD}" for register in ("eax", "ebx", "ecx", "edx"))
)
_AIDA = re.compile(rf"cpuid{_GAP}{_WORD}[: \t]{{1,16}}{_FOUR_WORDS}(?:{_GAP}\[sl ([0-9a-f]{{1,8}})\])?")
_LIBCPUID = re.compile(rf"(basic_cpuid|ext_cpuid|(?:intel|amd)_fn\w{{1,9}})\[([0-9]{{1,3}})\]={_FOUR_WORDS}")
_LIBCPUID_ARM = re.compile(r"arm_(?:id_)?(\w{1,16})=([0-9a-f]{8,16})\b")

_LIBCPUID_RANGES = {"basic_cpuid": 0, "ext_cpuid": 0x80000000}
_LIBCPUID_LEAVES = {"intel_fn4": 4, "intel_fn11": 0xB, "intel_fn12h": 0x12, "intel_fn14h": 0x14}
_LIBCPUID_LEAVES |= {"amd_fn8000001dh": 0x8000001D, "amd_fn80000026h": 0x80000026}

Row = tuple[int, int | None, tuple[str, ...]]
"""A leaf, its sub-leaf if the line gives one, and four registers in hexadecimal."""


def decode(text: str) -> Facts | None:
    """The facts in the text, or None if it holds no registers."""
    text = text.lower()
    rows = _cpuid_rows(text) or _aida_rows(text) or _libcpuid_rows(text)
    if not rows:
        return _decode_arm(text)
    cpus = _split(rows)
    if not cpus or (cpus[0][0, 0][0] and (1, 0) not in cpus[0]):
        raise InputError("the recording lacks CPUID leaf 0 or 1, so it may have been cut short")
    # `cpuid -r` numbers its CPUs when it records them all. With `-1` it does not.
    numbered = re.search(r"(?m)^[ \t]{0,16}cpu [0-9]{1,6}:", text) and _CPUID.search(text)
    complete = True if numbered else None
    if len(cpus) > 1 and re.search(r"(?m)^[ \t]{0,16}cpu:", text):
        complete = False
    if any(max(cpus[-1]) < (leaf, 0) and (leaf, 0) in cpus[0] for leaf in VARYING):  # it ends within a CPU
        cpus, complete = cpus[:-1], False
    described = x86.decode([Leaves(registers) for registers in cpus], complete)
    # Every processor with SSE2 has extended leaves, and they come last.
    last_needed = min(cpus[0].get((0x80000000, 0), (0x80000001,))[0], 0x80000007)
    ends_early = "sse2" in described["features"] and max(cpus[0]) < (last_needed, 0)
    return facts.cut_short(described) if ends_early else described


def write(cpus: dict[int, Registers], complete: bool) -> str:
    """The text of `cpuid -r`. CPUs are numbered only if they are all there."""
    lines = []
    for cpu, registers in cpus.items():
        lines.append(f"CPU {cpu}:\n" if complete else "CPU:\n")
        lines += [
            f"   {leaf:#010x} {subleaf:#04x}: eax={a:#010x} ebx={b:#010x} ecx={c:#010x} edx={d:#010x}\n"
            for (leaf, subleaf), (a, b, c, d) in registers.items()
        ]
    return "".join(lines)


def _cpuid_rows(text: str) -> list[Row]:
    return [(int(row[0], 16), _hex(row[1]), row[2:]) for row in _CPUID.findall(text)]


def _aida_rows(text: str) -> list[Row]:
    return [(int(row[0], 16), _hex(row[5]), row[1:5]) for row in _AIDA.findall(text)]


def _libcpuid_rows(text: str) -> list[Row]:
    rows: list[Row] = []
    for name, index, *values in _LIBCPUID.findall(text) if "basic_cpuid" in text else []:
        if name in _LIBCPUID_RANGES:
            rows.append((_LIBCPUID_RANGES[name] + int(index), 0, tuple(values)))
        elif name in _LIBCPUID_LEAVES:
            rows.append((_LIBCPUID_LEAVES[name], int(index), tuple(values)))
    return rows


def _hex(digits: str) -> int | None:
    return int(digits, 16) if digits else None


def _split(rows: list[Row]) -> list[Registers]:
    """Each leaf 0 starts a CPU. A leaf repeated with no sub-leaf lists its sub-leaves in order."""
    cpus: list[Registers] = []
    following: dict[int, int] = {}
    parsed: dict[tuple[str, ...], Values] = {}  # most rows are the same on every CPU
    for leaf, subleaf, words in rows:
        if leaf == 0 and not subleaf:
            cpus.append({})
            following.clear()
            facts.check_count(len(cpus))
        if cpus:
            subleaf = following.get(leaf, 0) if subleaf is None else subleaf
            following[leaf] = subleaf + 1
            if words not in parsed:
                parsed[words] = int(words[0], 16), int(words[1], 16), int(words[2], 16), int(words[3], 16)
            cpus[-1][leaf, subleaf] = parsed[words]
    return cpus


def _decode_arm(text: str) -> Facts | None:
    cpus: list[dict[str, int]] = []
    for name, value in _LIBCPUID_ARM.findall(text):
        if name == "midr":
            cpus.append({})
            facts.check_count(len(cpus))
        if cpus:
            cpus[-1][name] = int(value, 16)
    if not cpus:
        return None
    blocks = [{"midr": hex(cpu["midr"]), "features": " ".join(id_register_names(cpu))} for cpu in cpus]
    if cpus[0].get("aa64pfr0"):
        blocks[0]["cpu architecture"] = "8"
    return facts.blank() | arm.decode(blocks, [facts.Cpu() for _ in cpus]) | {"usable_features": None}
