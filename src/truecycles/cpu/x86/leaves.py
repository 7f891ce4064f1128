"""One CPU's CPUID leaves, bounded by the maxima that it declares."""

from truecycles.cpu.x86 import models

Values = tuple[int, int, int, int]
Registers = dict[tuple[int, int], Values]
"""EAX, EBX, ECX and EDX by leaf and sub-leaf."""

VARYING = (1, 2, 4, 0xB, 0x1A, 0x1F, 0x80000006, 0x8000001D, 0x8000001E, 0x80000026)
"""The leaves that are read for every CPU. The rest come from the first."""

_ZEROS = (0, 0, 0, 0)
_COUNTED_SUBLEAVES = (0x7, 0x14, 0x1E, 0x24)


def bits(value: int, high: int, low: int | None = None) -> int:
    """Bits `high` down to `low` of a register, or the one bit `high`."""
    low = high if low is None else low
    return value >> low & (2 << high - low) - 1


def text(values: tuple[int, ...]) -> str:
    """The characters in some registers, up to the first NUL."""
    return b"".join(value.to_bytes(4, "little") for value in values).partition(b"\0")[0].decode("latin-1")


class Leaves:
    def __init__(self, registers: Registers) -> None:
        self._registers = registers
        _, ebx, ecx, edx = self.get(0)
        self.vendor = text((ebx, edx, ecx))
        self.intel = self.vendor == models.INTEL
        self.amd = self.vendor in (models.AMD, models.HYGON)
        signature = self.get(1)[0]
        self.stepping = bits(signature, 3, 0)
        self.family = bits(signature, 11, 8)
        self.model = bits(signature, 7, 4)
        if self.family == 0xF:
            self.family += bits(signature, 27, 20)
        if self.family >= 6:
            self.model += bits(signature, 19, 16) << 4

    @property
    def brand(self) -> str:
        values = (*self.get(0x80000002), *self.get(0x80000003), *self.get(0x80000004))
        return text(values).strip(" ")

    @property
    def amd_topology(self) -> bool:
        """Are AMD's cache and topology leaves, 0x8000001D and 0x8000001E, valid?"""
        return self.amd and bool(bits(self.get(0x80000001)[2], 22))

    @property
    def design(self) -> models.X86Design:
        return models.find(self.vendor, self.family, self.model, self.stepping, self.brand)

    def has(self, leaf: int) -> bool:
        """Is the leaf recorded, and within its range? Beyond that, processors return junk."""
        base = leaf & 0xFFFFFF00
        top = self._registers.get((base, 0), _ZEROS)[0]
        return (leaf, 0) in self._registers and (leaf == 0 or leaf <= top <= base + 0xFFFF)

    def get(self, leaf: int, subleaf: int = 0) -> Values:
        """The leaf's registers, or zeros."""
        if not self.has(leaf) or (leaf in _COUNTED_SUBLEAVES and subleaf > self._registers[leaf, 0][0]):
            return _ZEROS
        return self._registers.get((leaf, subleaf), _ZEROS)

    def listed(self, leaf: int, register: int, mask: int) -> list[Values]:
        """The leaf's sub-leaves, up to the first in which those bits of that register are clear."""
        found: list[Values] = []
        while (values := self.get(leaf, len(found)))[register] & mask and len(found) < 32:
            found.append(values)
        return found
