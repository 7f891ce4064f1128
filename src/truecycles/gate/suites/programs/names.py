"""What such benchmarks are called, and the patterns that choose among them."""

from collections.abc import Sequence

from truecycles.errors import InputError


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
