"""Replays a trace of allocations, from one mark to the next."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from truecycles.analysis.memory_trace import Untraceable

_REMAPPED_FROM, _REMAPPED_TO = 16, 32
"""Added to the address of an unmapping, as in resizes.c."""


class Balance(NamedTuple):
    """Of the span between two marks."""

    peak: int
    """The most bytes that its own allocations held at once."""
    allocations: int
    size_change: int
    block_change: int
    """Like `size_change`, of the blocks that the trace saw allocated."""
    older_freed: int
    """Blocks from before the trace, whose sizes are unknown."""


class Ledger:
    def __init__(self, records: Iterable[Any]) -> None:
        from memray import AllocatorType as Kind

        self._records = iter(records)
        self._frees = {int(Kind.FREE), int(Kind.PYMALLOC_FREE), int(Kind.MUNMAP)}
        self._resizes = {int(Kind.REALLOC), int(Kind.PYMALLOC_REALLOC)}
        self._map = int(Kind.MMAP)
        self._earlier: dict[int, int] = {}
        """The size at each address, of the live blocks of earlier spans."""
        self._mapped: set[int] = set()

    def until(self, mark: int) -> Balance:
        """A mark is the freeing of the object at that address. A resize is a free, then an allocation."""
        frees, resizes, earlier = self._frees, self._resizes, self._earlier
        own: dict[int, int] = {}
        inherited: dict[int, int] = {}
        """How much of a resized block was there before this span."""
        held = peak = allocations = released = older_freed = 0
        blocks = len(earlier)
        befores: dict[int, int] = {}
        """By thread, how much of the block that it last freed was older, or -1 for all of an unknown size."""
        for record in self._records:
            kind, address, size = record.allocator, record.address, record.size
            role = address % 64 if size and kind in frees else 0  # only unmapping has a size
            address -= role
            if kind in frees and role != _REMAPPED_TO:
                if address == mark:
                    break
                if size:
                    ours, theirs = self._unmap(own, address, size), self._unmap(earlier, address, size)
                    kept = min(inherited.pop(address, 0), ours)
                    held, released, before = held - ours + kept, released + theirs, size - ours + kept
                    if role == _REMAPPED_FROM and ours + theirs < size:
                        released, blocks = released + size - ours - theirs, blocks + 1
                elif address in own:
                    before = inherited.pop(address, 0)
                    held -= own.pop(address) - before
                elif address in earlier:
                    before = earlier.pop(address)
                    released += before
                else:
                    before, older_freed = -1, older_freed + 1
                befores[record.tid] = before
                continue
            before = befores.pop(record.tid, 0)
            if before and (role or kind in resizes):
                if before < 0:
                    before, older_freed, blocks = size, older_freed - 1, blocks + 1
                    released += size
                inherited[address] = min(before, size)
                held -= inherited[address]
            if role or kind == self._map:
                self._mapped.add(address)
            own[address] = size
            held += size
            allocations += 1
            if held > peak:
                peak = held
        else:
            raise Untraceable("memray's trace is incomplete. Is the folder for temporary files full?")
        earlier |= own
        return Balance(peak, allocations, sum(own.values()) - released, len(earlier) - blocks, older_freed)

    def _unmap(self, blocks: dict[int, int], start: int, size: int) -> int:
        """Any part of a mapping can be given back. Returns the bytes that these blocks lost."""
        lost, end = 0, start + size
        for first in [first for first in self._mapped if first < end and first in blocks]:
            if (last := first + blocks[first]) > start:
                del blocks[first]
                self._mapped.remove(first)
                rest = {a: b - a for a, b in ((first, start), (end, last)) if a < b}
                blocks |= rest
                self._mapped |= rest.keys()
                lost += last - first - sum(rest.values())
        return lost
