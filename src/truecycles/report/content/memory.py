"""Memory's columns and verdicts."""

from collections.abc import Iterator, Sequence

from truecycles.report.content.figures import by_mean, centre
from truecycles.report.document import Block, Column, Note, Table, Verbatim
from truecycles.results.findings import Finding, MemoryFinding
from truecycles.results.records import MemoryChange, Result
from truecycles.text import short_name
from truecycles.units import format_bytes, format_ratio


def memory_columns(results: Sequence[Result]) -> list[Column]:
    """A whole program has only a peak."""
    peaks = list(map(_peak, results))
    cells = ["n/a" if peak is None else format_bytes(peak) for peak in peaks]
    columns = [Column("peak memory", cells)] if any(peak is not None for peak in peaks) else []
    if any(uses := [result.memory for result in results]):
        kept, made = ([getattr(use, field, None) for use in uses] for field in ("retained", "allocations"))
        columns.append(Column("retained", ["n/a" if size is None else format_bytes(size) for size in kept]))
        columns.append(Column("allocations", ["n/a" if count is None else f"{count:,}" for count in made]))
    return columns


def growth_columns(findings: Sequence[Finding]) -> list[Column]:
    if not any(found := [finding.memory for finding in findings]):
        return []
    return [
        Column("peak before", [format_bytes(memory.before.peak) if memory else "" for memory in found]),
        Column("peak now", [format_bytes(memory.after.peak) if memory else "" for memory in found]),
    ]


def growth_text(memory: MemoryFinding) -> str:
    """Empty unless it has regressed."""
    peak = format_ratio(memory.peak.ratio) if memory.peak.ratio else memory_amount(memory.peak)
    leak = format_bytes(memory.after.retained or 0)
    words = {"peak": f"{peak} in peak memory", "retained": f"{leak} retained by each call"}
    return ", ".join(text for figure, text in words.items() if figure in memory.grew)


def growth_blocks(names: Sequence[Verbatim], findings: Sequence[Finding]) -> Iterator[Block]:
    """What grew, and the lines that allocated it."""
    judged = [(name, finding.memory) for name, finding in zip(names, findings, strict=True) if finding.memory]
    for name, memory in judged:
        if memory.verdict == "inconclusive":
            yield Note("finding", name, f": its peak memory varies too much: {memory_amount(memory.peak)}.")
        whose = "its " if memory.after.retained is None else "a call's "
        for figure in memory.grew:
            before, after = (format_bytes(getattr(use, figure)) for use in (memory.before, memory.after))
            yield Note("finding", name, f": {whose}{figure} memory went from {before} to {after}.")
            if lines := [line for line in memory.lines if line.figure == figure]:
                yield Table(
                    [
                        Column("allocated at", [_code(f"{x.file}:{x.line}") for x in lines], "text"),
                        Column("function", [_code(x.function) for x in lines], "text"),
                        Column("before", [format_bytes(x.before) for x in lines]),
                        Column("now", [format_bytes(x.after) for x in lines]),
                        Column("code", [_code(x.text) for x in lines], "text"),
                    ]
                )
    if unseen := sorted({library for _, memory in judged for library in memory.after.unseen}):
        yield Note("finding", unseen_text(unseen))


def unseen_text(libraries: Sequence[str]) -> str:
    return f"Memory leaves out what {' or '.join(libraries)} takes from its own pool."


def _code(text: str) -> Verbatim:
    return Verbatim(short_name(text, 100))


def _peak(result: Result) -> float | None:
    if result.peak_memory:
        return centre(result.peak_memory, by_mean(result))
    return result.memory.peak if result.memory else None


def memory_amount(change: MemoryChange) -> str:
    """Such as "+10.00%, +1 KiB (95% interval +9.00% to +11.00%)"."""
    text = ("-" if change.difference < 0 else "+") + format_bytes(round(abs(change.difference)))
    if change.ratio is None or change.low is None or change.high is None:
        return text
    ratio, low, high = (format_ratio(r, like=change.ratio) for r in (change.ratio, change.low, change.high))
    return f"{ratio}, {text}" + (f" (95% interval {low} to {high})" if low != high else "")
