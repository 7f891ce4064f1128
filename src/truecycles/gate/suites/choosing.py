"""Which benchmarks `-k` chooses, where pytest does not."""

import contextlib
import fnmatch
import re
from collections.abc import Callable, Collection, Sequence

_READINGS: list[Callable[[str, str], object]] = [
    lambda pattern, name: pattern == name,
    lambda pattern, name: pattern in name,
    lambda pattern, name: fnmatch.fnmatchcase(name, pattern),
    re.search,
]


def chosen(names: Collection[str], patterns: Sequence[str]) -> set[str]:
    """A pattern is a whole name, a part of one, a glob or a regular expression: the first that finds any."""
    found = set() if patterns else set(names)
    for pattern in patterns:
        with contextlib.suppress(re.error):
            matches = ([name for name in names if reading(pattern, name)] for reading in _READINGS)
            found.update(next(filter(None, matches), ()))
    return found
