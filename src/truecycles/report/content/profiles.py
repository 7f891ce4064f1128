"""A profile as a table of functions, and as a flame graph."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from truecycles.report.content.figures import names_of
from truecycles.report.document import Column, Document, Flame, FlameGraph, Note, Ruling, Table, Verbatim
from truecycles.results.profiles import FunctionChange, Profile
from truecycles.results.records import Result
from truecycles.text import short_name
from truecycles.units import format_count

_ROWS = (5, 15)
"""The fewest, and the most."""
_SMALLEST_SHARE = 0.005
_NARROWEST_FLAME = 0.003
_PATH_PARTS = 2


def profiles_of(results: Sequence[Result]) -> Document:
    named = zip(names_of(results), results, strict=True)
    return [block for name, r in named if r.profile for block in profile_blocks(r.profile, name)]


def profile_blocks(
    profile: Profile, name: Verbatim, *, rows: tuple[int, int] = _ROWS, headed: bool = True
) -> Document:
    paired, functions = profile.baseline is not None, _listed(profile, rows)
    heading = "Change in each function's own time, for " if paired else "Each function's own time, in "
    document: Document = [Note("heading", heading, name, ":"), Table(list(_columns(functions, paired)))]
    if paired and headed:
        document.append(Note("finding", *headline(profile)))
    document += [Note("finding", note) for note in profile.notes]
    whole = "the baseline's time" if paired else "the whole time"
    method = f"Shares of {whole}, from {profile.samples:,} samples."
    method += " The intervals hold together with 95% confidence."
    method += (
        f" The JSON has all {len(profile.functions):,} functions."
        if len(functions) < len(profile.functions)
        else ""
    )
    return [*document, Note("footnote", method), FlameGraph(partial(_flames, profile), paired)]


def profile_lines(profile: Profile) -> list[str]:
    """For a repr."""
    paired = profile.baseline is not None
    return [
        f"{_share(f.change, paired)} ({_interval(f, paired)}) {short_name(f.name)} {_where(f)}".rstrip()
        + f"; {_share(f.total_change or 0, True)} with its callees" * f.cause
        for f in _listed(profile, (3, 5))
    ]


def _listed(profile: Profile, rows: tuple[int, int]) -> list[FunctionChange]:
    def matters(f: FunctionChange) -> bool:
        if profile.baseline is None:
            return f.change >= _SMALLEST_SHARE
        return bool(f.verdict) or (bool(f.only) and abs(f.change) >= _SMALLEST_SHARE)

    return [f for rank, f in enumerate(profile.functions) if rank < rows[0] or matters(f)][: rows[1]]


def _columns(functions: Sequence[FunctionChange], paired: bool) -> Iterator[Column]:
    yield Column("function", [Verbatim(short_name(f.name)) for f in functions], "text")
    yield Column(
        "where", [Verbatim(where) if (where := _where(f)) else "" for f in functions], "text", optional=2
    )
    yield Column("change" if paired else "share", [_share(f.change, paired) for f in functions])
    yield Column("interval", [_interval(f, paired) for f in functions], optional=1)
    if any(abs((f.total_change or f.change) - f.change) >= _SMALLEST_SHARE for f in functions):
        yield Column("with callees", [_share(f.total_change or f.change, paired) for f in functions])
    signs = ["+" * (paired and (f.cycles or 0) > 0) for f in functions]
    yield Column(
        "cycles",
        [sign + format_count(f.cycles) for sign, f in zip(signs, functions, strict=True)],
        optional=3,
    )
    yield Column("calls", [_calls(f) for f in functions])
    if paired and any(f.verdict or f.only for f in functions):
        words = [" and ".join(filter(None, [f.verdict, f.only])) for f in functions]
        yield Column("verdict", [Ruling(word) if word else "" for word in words], "text")


def _share(share: float, signed: bool) -> str:
    return f"{share:+,.1%}" if signed else f"{share:.1%}"


def _interval(f: FunctionChange, signed: bool) -> str:
    return f"{_share(f.low, signed)} to {_share(f.high, signed)}"


def _calls(f: FunctionChange) -> str:
    if f.calls_before is None or f.calls_after is None:
        return f"{f.calls_after:,}" if f.calls_after else ""
    return (
        f"{f.calls_after:,}"
        if f.calls_before == f.calls_after
        else f"{f.calls_before:,} to {f.calls_after:,}"
    )


def _where(f: FunctionChange) -> str:
    """The end of a long path, with the line."""
    path = f.file or ""
    if os.path.isabs(path):
        path = "/".join(path.replace("\\", "/").split("/")[-(1 if f.kind == "native" else _PATH_PARTS) :])
    place = f"{short_name(path)}:{f.line}" if path and f.line else short_name(path)
    return f"in {short_name(f.caller, 40)}, {place}" if f.caller and f.kind == "c" else place


def headline(profile: Profile, *, slower: bool | None = None) -> list[str]:
    """Only a function that went the way of the whole is named. It tells more calls from slower ones."""
    guess = sum(each.change for each in profile.functions) > 0
    way = "slower" if next(x for x in (slower, profile.slower, guess) if x is not None) else "faster"
    if not (f := next((each for each in profile.functions if each.verdict == way), None)):
        return ["No function's change stands out from the noise."]
    change = f.total_change if f.cause and f.total_change else f.change
    below = abs(f.change) < abs(change) / 2
    text = f" accounts for {_share(change, True)}" + " with its callees" * below
    if f.only:
        text += f": it is {'new' if f.only == 'new' else 'not called any more'}"
    elif f.calls_before and f.calls_after and f.calls_before != f.calls_after:
        text += f": it is called {format_count(f.calls_after / f.calls_before)}× as often"
    elif f.calls_before and f.calls_after:
        text += f": it is called as often as before, and each call is {f.verdict}"
    under = [", most of all under ", Verbatim(short_name(f.caller)), ","] if f.caller else []
    where = [" in ", Verbatim(_where(f))] if f.kind == "python" and f.file else []
    return [Verbatim(short_name(f.name)), *(under or where), text + "."]


@dataclass
class _Branch:
    before: float = 0
    after: float = 0
    width: float = 0
    judged: float = 0
    """The change in those functions, here and below, that have a verdict."""
    children: dict[int, "_Branch"] = field(default_factory=dict)


def _flames(profile: Profile) -> list[Flame]:
    """Each stack is as wide as on the side where it took longer, so that removed functions show too."""
    root, functions, paired = _Branch(), profile.functions, profile.baseline is not None
    for stack in profile.stacks:
        branch, previous = root, None
        root.width += max(stack.before, stack.after)
        for frame in stack.frames:
            if frame != previous:  # a function that calls itself is drawn once
                branch, previous = branch.children.setdefault(frame, _Branch()), frame
                branch.before += stack.before
                branch.after += stack.after
                branch.width += max(stack.before, stack.after)
                branch.judged += (stack.after - stack.before) * bool(functions[stack.frames[-1]].verdict)
    flames, pending = [], [(root, 0, 0.0)]
    while pending:
        parent, depth, left = pending.pop()
        for frame, branch in sorted(parent.children.items(), key=lambda child: -child[1].width):
            if not root.width or (width := branch.width / root.width) < _NARROWEST_FLAME:
                break
            f = functions[frame]
            shares = f"{branch.before:.1%} to {branch.after:.1%}" if paired else f"{branch.after:.1%}"
            heat = (1 if f.verdict == "slower" else -1) if f.verdict else 0.6 * branch.judged / branch.width
            flames.append(Flame(f.name, f"{_where(f)} {shares}".lstrip(), depth, left, width, heat))
            pending.append((branch, depth + 1, left))
            left += width
    return flames
