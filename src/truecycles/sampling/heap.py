"""Moves later allocations. Otherwise a target's data and copies of its code would keep one layout."""

import random
import sys
from collections import deque
from mmap import PAGESIZE

_SMALL_SIZES = range(48, 513, 16)
"""The size classes of CPython's allocator. Larger blocks come from malloc."""

_ballast: deque[list[bytes]] = deque(maxlen=64)


def stir_heap(seed: int | None = None) -> None:
    """Take up to a page from each size class, and a few larger blocks. Equal seeds take the same."""
    shuffler, header = random.Random(seed), sys.getsizeof(b"")
    sizes = [size for size in _SMALL_SIZES for _ in range(shuffler.randrange(PAGESIZE // size))]
    sizes += [shuffler.randrange(_SMALL_SIZES.stop, PAGESIZE) for _ in range(shuffler.randrange(8))]
    _ballast.append([bytes(size - header) for size in sizes])
