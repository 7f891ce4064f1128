"""Which lines of a project allocated a call's memory."""

import gc
import linecache
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import truecycles
from truecycles.analysis.memory_trace import traced
from truecycles.results.findings import Allocator
from truecycles.results.labels import encodable
from truecycles.targets.base import Target

_OUR_FOLDER = os.path.dirname(truecycles.__file__) + os.sep
_LEAK_CALLS, _LEAK_SECONDS = 200, 0.3
_MOST_LINES = 200
_LONGEST_LINE = 200

OwnFile = Callable[[str], str | None]
"""Gives a file's name in the project, or None for any other file."""


def allocators(target: Target, own: OwnFile, retained: int) -> list[Allocator]:
    """What a library allocates is charged to the project's line that called it."""
    function, arguments = target.batch(1)
    gc.collect()
    with traced(lambda: function(*arguments), stacks=True) as reader:
        peak = _by_line(reader.get_high_watermark_allocation_records(), own)
    calls, left = 0, Counter[tuple[str, str, int]]()

    def repeat() -> None:
        """Over many calls, what the tracing itself leaves behind counts for little."""
        nonlocal calls
        deadline = time.monotonic() + _LEAK_SECONDS
        while calls < _LEAK_CALLS and (not calls or time.monotonic() < deadline):
            call = target.batch(1)
            call.function(*call.arguments)
            calls += 1
        gc.collect()

    if retained:
        with traced(repeat, stacks=True) as reader:
            totals = _by_line(reader.get_leaked_allocation_records(), own)
        # An older block that is resized counts whole, so no line gets more than the call was seen to retain.
        left.update({line: min(size // calls, retained) for line, size in totals.items()})
    return [
        Allocator(
            function=encodable(name),
            file=encodable(own(file) or file),
            line=max(line, 0),
            text=encodable(linecache.getline(file, line).strip()[:_LONGEST_LINE]),
            peak=peak[name, file, line],
            retained=left[name, file, line],
        )
        for (name, file, line), _ in (peak | left).most_common(_MOST_LINES)
    ]


def _by_line(records: Iterable[Any], own: OwnFile) -> Counter[tuple[str, str, int]]:
    sizes = Counter[tuple[str, str, int]]()
    for record in records:
        for frame in record.stack_trace():
            if frame[1].startswith(_OUR_FOLDER):
                break  # the frames further out only started the measurement
            if own(frame[1]):
                sizes[frame] += record.size
                break
    return sizes
