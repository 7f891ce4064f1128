"""What such benchmarks are called, and which of them `-k` chooses."""

import contextlib
import fnmatch
import re
from collections.abc import Callable, Collection, Sequence

from truecycles.errors import InputError

_READINGS: list[Callable[[str, str], object]] = [
    lambda pattern, name: pattern == name,
    lambda pattern, name: pattern in name,
    lambda pattern, name: fnmatch.fnmatchcase(name, pattern),
    re.search,
]


def command_name(command: str) -> str:
    """Reports leave out what stands before a name's first two colons."""
    return f"run::{command}" if "::" in command else command


def import_name(module: str) -> str:
    return f"import {module}"


def patterns_in(arguments: Sequence[str]) -> list[str]:
    patterns, words = [], iter(arguments)
    for word in words:
        if not (word.startswith("-k") and (pattern := word[2:] or next(words, ""))):
            raise InputError(
                f"with --run, --import or --google-benchmark, only -k PATTERN may follow --, not {word!r}: "
                "give a pytest suite or C files a gate of their own"
            )
        patterns += pattern.split(" or ")
    return patterns


def chosen(names: Collection[str], patterns: Sequence[str]) -> set[str]:
    """A pattern is a whole name, a part of one, a glob or a regular expression: the first that finds any."""
    found = set() if patterns else set(names)
    for pattern in patterns:
        with contextlib.suppress(re.error):
            matches = ([name for name in names if reading(pattern, name)] for reading in _READINGS)
            found.update(next(filter(None, matches), ()))
    return found
