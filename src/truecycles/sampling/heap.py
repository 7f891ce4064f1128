"""Moves later allocations. Otherwise a target's data and copies of its code would keep one layout."""

import random
from collections import deque

_PAGE = 4096
_HEADER = 33
_SMALL_SIZES = range(48, 513, 16)
"""The size classes of CPython's allocator. Larger blocks come from malloc."""

_ballast: deque[list[bytes]] = deque(maxlen=64)


def stir_heap() -> None:
    """Take up to a page from each size class, and a few larger blocks."""
    shuffler = random.Random()
    sizes = [size for size in _SMALL_SIZES for _ in range(shuffler.randrange(_PAGE // size))]
    sizes += [shuffler.randrange(_SMALL_SIZES.stop, _PAGE) for _ in range(shuffler.randrange(8))]
    _ballast.append([bytes(size - _HEADER) for size in sizes])
