"""Profiles for flame graph viewers: folded stacks, and speedscope's format."""

import json
from collections.abc import Iterator

from truecycles.errors import InputError
from truecycles.results.profiles import FunctionChange, Profile
from truecycles.results.records import Record, results_of
from truecycles.text import printable, short_name

_PARTS = 1_000_000
"""Folded counts are whole numbers: millionths of the baseline's time."""


def folded(record: Record) -> str:
    """Each target's stacks, under its name."""
    return "".join(
        f"{_path(name, profile, stack.frames)} {count}\n"
        for name, profile, side in _sides(record)
        for stack in profile.stacks
        if (count := round(getattr(stack, side) * _PARTS))
    )


def folded_difference(record: Record) -> str:
    """With a count for each side, from which flamegraph.pl draws a differential graph."""
    return "".join(
        f"{_path(name, profile, stack.frames)} {round(stack.before * _PARTS)} {round(stack.after * _PARTS)}\n"
        for name, profile, side in _sides(record)
        for stack in profile.stacks
        if side == "after"
    )


def speedscope(record: Record) -> str:
    frames: dict[tuple[str, str | None, int | None], int] = {}
    profiles = []
    for name, profile, side in _sides(record):
        indexes = [frames.setdefault(_frame(f), len(frames)) for f in profile.functions]
        stacks = [stack for stack in profile.stacks if getattr(stack, side)]
        weights = [getattr(stack, side) * profile.seconds * 1e9 for stack in stacks]
        profiles.append(
            {
                "type": "sampled",
                "name": name,
                "unit": "nanoseconds",
                "startValue": 0,
                "endValue": sum(weights),
                "samples": [[indexes[frame] for frame in stack.frames] for stack in stacks],
                "weights": weights,
            }
        )
    shared = [
        {key: value for key, value in zip(("name", "file", "line"), frame, strict=True) if value is not None}
        for frame in frames
    ]
    schema = "https://www.speedscope.app/file-format-schema.json"
    file = {"$schema": schema, "exporter": "truecycles", "shared": {"frames": shared}, "profiles": profiles}
    return json.dumps(file) + "\n"


def _sides(record: Record) -> Iterator[tuple[str, Profile, str]]:
    """Each target's name, with the field of a stack that is its own."""
    profiled = [(result.name, result.profile) for result in results_of(record) if result.profile]
    if not profiled:
        raise InputError("this result has no profile: measure with `--explain` or `truecycles.explain`")
    previous = None
    for name, profile in profiled:
        if profile.baseline not in (None, previous):  # several candidates share one
            yield profile.baseline or "", profile, "before"
        previous = profile.baseline
        yield name, profile, "after"


def _frame(f: FunctionChange) -> tuple[str, str | None, int | None]:
    return (f.name, None, None) if f.kind == "c" else (f.name, f.file, f.line)


def _path(name: str, profile: Profile, frames: list[int]) -> str:
    """The target's name stands for the root frame."""
    labels = [f"[{short_name(name, 200)}]"]  # in brackets, a name can't end in what looks like a count
    for function, file, line in (_frame(profile.functions[frame]) for frame in frames[1:]):
        labels.append(f"{function} ({file}{f':{line}' if line else ''})" if file else function)
    return ";".join(printable(label).replace(";", ",") for label in labels)
