"""The PMU's control registers, decoded: they show who else is using the counters."""

from dataclasses import dataclass

from truecycles import _core
from truecycles.counters.clock.msr import read_msr

_SELECT_FLAGS = {
    16: "user",
    17: "kernel",
    18: "edge",
    19: "pin control",
    20: "interrupt",
    21: "any thread",
    23: "invert",
}
_SELECT_ENABLE = 22
_GLOBAL_FLAGS = {
    48: "metrics",
    55: "trace interrupt",
    58: "LBRs frozen",
    59: "counters frozen",
    60: "ASIF",
    61: "uncore overflow",
    62: "buffer overflow",
    63: "condition changed",
}
_FIRST_FIXED, _PAST_FIXED = 32, 48
_AMD_VENDORS = (b"Auth", b"Hygo")


@dataclass(frozen=True)
class Register:
    cpu: int
    address: int
    name: str
    value: int
    meaning: str


def decode_select(value: int) -> str:
    """An event-select register. AMD keeps the top four bits of the event number in bits 35:32."""
    if not value:
        return "unused"
    event = value & 0xFF | (value >> 32 & 0xF if _is_amd() else 0) << 8
    parts = [
        "enabled" if value >> _SELECT_ENABLE & 1 else "disabled",
        f"event {event:#04x}",
        f"umask {value >> 8 & 0xFF:#04x}",
        *(name for bit, name in _SELECT_FLAGS.items() if value >> bit & 1),
    ]
    if mask := value >> 24 & 0xFF:
        parts.append(f"counter mask {mask}")
    return ", ".join(parts)


def decode_global(value: int, verb: str) -> str:
    """Global status or control, which have one bit for each counter."""
    names = [_global_bit(bit) for bit in range(64) if value >> bit & 1]
    return f"{verb}: {', '.join(names) or 'none'}"


def _global_bit(bit: int) -> str:
    if bit < _FIRST_FIXED:
        return f"general {bit}"
    return f"fixed {bit - _FIRST_FIXED}" if bit < _PAST_FIXED else _GLOBAL_FLAGS.get(bit, f"bit {bit}")


def read_registers(cpu: int) -> list[Register]:
    """Those that this CPU has and this process may read."""
    selects, status, control = _addresses()
    names = {address: f"event select {n}" for n, address in enumerate(selects)}
    verbs = {status: "overflowed or raised", control: "enabled"}
    registers = []
    for address, name in (names | {status: "global status", control: "global control"}).items():
        try:
            value = read_msr(cpu, address)
        except OSError:
            continue
        meaning = decode_global(value, verbs[address]) if address in verbs else decode_select(value)
        registers.append(Register(cpu, address, name, value, meaning))
    return registers


def _addresses() -> tuple[range, int, int]:
    """The event selects, global status and global control."""
    if not _is_amd():
        general_counters = _core.cpuid(0xA)[0] >> 8 & 0xFF
        # Only the first eight lie in a row; every Intel PMU has two.
        return range(0x186, 0x186 + min(max(general_counters, 2), 8)), 0x38E, 0x38F
    extended = _core.cpuid(0x80000001)[2] >> 23 & 1
    selects = range(0xC0010200, 0xC001020C, 2) if extended else range(0xC0010000, 0xC0010004)
    return selects, 0xC0000300, 0xC0000301


def _is_amd() -> bool:
    return _core.cpuid(0)[1].to_bytes(4, "little") in _AMD_VENDORS
