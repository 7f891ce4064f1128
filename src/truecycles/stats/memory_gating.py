"""The gate's verdict on memory, from pairs of processes. Each pair is one observation."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from truecycles.results.findings import (
    MOST_NAMED,
    SMALLEST_NAMED,
    Allocator,
    Finding,
    GateVerdict,
    GrownLine,
    MemoryFigure,
    MemoryFinding,
    worse,
)
from truecycles.results.records import MemoryUse
from truecycles.stats.decision import Company, Rule, alarm_chance, decide
from truecycles.stats.memory_change import memory_change, pool_memory
from truecycles.stats.ratios import Observation

MEMORY_RULE = Rule(fewest=4, most=12)
_PEAK_GRAIN, _RETAINED_GRAIN = 256, 16
"""Bytes that can come and go with the interpreter's free lists, and with a list's spare room."""


class MemorySample(NamedTuple):
    """One side's, in one process."""

    use: MemoryUse
    lines: list[Allocator]
    grain: int = _PEAK_GRAIN
    """A difference in the peak up to this is luck."""


def find_growth(pairs: Sequence[Sequence[MemorySample]], threshold: float, benchmarks: int) -> MemoryFinding:
    olds, news = ([pair[side].use for pair in pairs] for side in (0, 1))
    peaks = [use.peak for use in olds], [use.peak for use in news]
    decision = decide(list(map(Observation.of_process, *peaks)), threshold, MEMORY_RULE, Company(benchmarks))
    change = memory_change(*peaks, threshold, chance=alarm_chance(MEMORY_RULE, len(pairs), benchmarks))
    verdict: GateVerdict = decision.verdict
    if max(new - old for old, new in zip(*peaks, strict=True)) <= (grain := pairs[0][0].grain):
        verdict = "pass"
    elif verdict == "regression" and change.difference <= grain:
        verdict = "inconclusive"
    kept = [use.retained or 0 for use in olds], [use.retained or 0 for use in news]
    leaks = min(kept[1]) > max(kept[0]) * (1 + threshold) + _RETAINED_GRAIN
    before, after = pool_memory(olds), pool_memory(news)
    assert before and after  # noqa: PT018
    figures: dict[MemoryFigure, bool] = {"peak": verdict == "regression", "retained": leaks}
    grew = [field for field, does in figures.items() if does]
    return MemoryFinding(
        verdict="regression" if grew else verdict,
        threshold=threshold,
        before=before,
        after=after,
        peak=change,
        pairs=len(pairs),
        grew=grew,
        lines=[
            line for field in grew for line in _grown_lines(pairs[-1][0].lines, pairs[-1][1].lines, field)
        ],
    )


def with_growth(finding: Finding, memory: MemoryFinding) -> Finding:
    return replace(worsened(finding, memory.verdict), memory=memory)


def worsened(finding: Finding, verdict: GateVerdict, problem: str | None = None) -> Finding:
    verdict = worse(finding.verdict, verdict)
    improved = finding.improved and verdict == "pass"
    return replace(finding, verdict=verdict, improved=improved, problem=problem or finding.problem)


def _grown_lines(
    before: Sequence[Allocator], after: Sequence[Allocator], field: MemoryFigure
) -> list[GrownLine]:
    """Lines move, so they are matched by their text. One that was only rewritten is not blamed."""
    old, new, functions = Counter[tuple[str, str, str]](), Counter[tuple[str, str, str]](), Counter[object]()
    for sizes, lines, sign in (old, before, -1), (new, after, 1):
        for line in lines:
            sizes[line.file, line.function, line.text] += getattr(line, field)
            functions[line.file, line.function] += sign * getattr(line, field)
    least = SMALLEST_NAMED * max(functions.values(), default=0)
    numbers = {(line.file, line.function, line.text): line.line for line in reversed(after)}
    grown = [key for key, growth in (new - old).most_common() if min(growth, functions[key[:2]]) > least]
    return [
        GrownLine(field, key[0], numbers[key], key[1], key[2], old[key], new[key])
        for key in grown[:MOST_NAMED]
    ]
