"""Results, comparisons, sweeps and suites, as documents and as reprs."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

from msgspec.structs import replace

from truecycles.report.content import charts
from truecycles.report.content.conditions import RowConditions, conditions_of, footnotes, phrases_of
from truecycles.report.content.figures import (
    by_mean,
    centre,
    count_text,
    interfered,
    interval_text,
    is_threaded,
    names_of,
    typical_text,
    warning_note,
    warning_notes,
)
from truecycles.report.content.gate import gate_document
from truecycles.report.content.memory import memory_amount, memory_columns
from truecycles.report.content.profiles import profile_lines, profiles_of
from truecycles.report.content.races import race_blocks, race_findings
from truecycles.report.content.simulated import moved_functions, simulated_amount, simulated_tables
from truecycles.report.document import BARS, Column, Document, Gallery, Listing, Note, Ruling, Table, Verbatim
from truecycles.results.findings import GateRecord
from truecycles.results.provenance import FROM_GOOGLE, source_text
from truecycles.results.records import (
    Caveat,
    Change,
    Comparison,
    Explanation,
    Race,
    Record,
    Result,
    Suite,
    Sweep,
    results_of,
)
from truecycles.stats.intervals import quantile
from truecycles.text import printable, short_name
from truecycles.units import format_bytes, format_count, format_ratio, format_seconds, format_size

_BINS = 10
_LONGEST_BAR = 30


def record_document(record: Record) -> Document:
    return [block for _, body in record_sections(record) for block in body]


def record_sections(record: Record) -> Iterator[tuple[str, Document]]:
    """All the lone results together, then each comparison and sweep, with their titles."""
    if isinstance(record, GateRecord):
        whole = [result.profile for result in results_of(record) if result.profile]  # with their stacks
        found = [
            replace(f, profile=next((p for p in whole if replace(p, stacks=[]) == f.profile), f.profile))
            for f in record.gate.findings
        ]
        yield "Gate", gate_document(replace(record.gate, findings=found))
        return
    if isinstance(record, Race) and record.standings:
        yield "Race", race_blocks(record, [note for sweep in record.sweeps for note in findings(sweep)])
        return
    records = record.records if isinstance(record, Suite) else [record]
    if lone := [each for each in records if isinstance(each, Result)]:
        yield "Results", results_blocks(lone, conditions_of(lone)) + _closing(lone, in_turns=False)
    for each in records:
        if isinstance(each, Comparison):
            blocks = comparison_blocks(each, conditions_of(each.results))
            yield "Comparison", blocks + _closing(each.results, in_turns=True)
        elif isinstance(each, Sweep):
            yield "Sweep", _sweep_blocks(each)


def results_blocks(results: Sequence[Result], conditions: RowConditions) -> Document:
    return [Table(_columns(results, conditions)), *warning_notes(results)]


def comparison_blocks(comparison: Comparison, conditions: RowConditions) -> Document:
    table = Table(_columns(comparison.results, conditions), [None, *comparison.changes], comparison.margin)
    moved = map(moved_functions, names_of(comparison.results)[1:], (c.simulated for c in comparison.changes))
    notes = [*findings(comparison), *_pairing_notes(comparison), *warning_notes(comparison.results)]
    return [table, *notes, *chain(*moved)]


def _pairing_notes(comparison: Comparison) -> Iterator[Note]:
    """For whole programs."""
    first = comparison.results[0]
    if not (first.program and first.machine.system.startswith("Linux")):
        return
    if any(change.verdict == "inconclusive" and not change.pairing for change in comparison.changes):
        yield Note("finding", "If the commands can run at once, `--together` shows far smaller changes.")
    for name, change in zip(names_of(comparison.results)[1:], comparison.changes, strict=True):
        if change.pairing == "long turns" and first.settings.processes == 1:
            yield Note("finding", name, " is judged by the runs alone, since those together disagree.")


def findings(record: Record) -> list[Note]:
    """The verdicts and fits."""
    if isinstance(record, Suite):
        own = race_findings(record) if isinstance(record, Race) and record.standings else []
        return own + [note for part in record.records for note in findings(part)]
    if isinstance(record, Sweep):
        return [Note("finding", Verbatim(short_name(record.name)), f": {_fit_text(record)}")]
    if isinstance(record, Result):
        return []
    baseline, *names = names_of(record.results)
    return (
        [
            Note("finding", name, " against ", baseline, " is ", Ruling(change.verdict), f": {amount}")
            for name, (change, amount) in zip(names, _amounts(record), strict=True)
        ]
        + [
            Note("finding", name, "'s peak memory is ", Ruling(memory.verdict), f": {memory_amount(memory)}")
            for name, change in zip(names, record.changes, strict=True)
            if (memory := change.memory)
        ]
        + [
            Note(
                "finding",
                name,
                "'s simulated instructions are ",
                Ruling(work.verdict),
                f": {simulated_amount(work)}",
            )
            for name, change in zip(names, record.changes, strict=True)
            if (work := change.simulated)
        ]
    )


def event_columns(results: Sequence[Result]) -> list[Column]:
    events = dict.fromkeys(event for result in results for event in result.events)
    return [Column(event, [count_text(r.events.get(event), by_mean(r)) for r in results]) for event in events]


def thread_columns(results: Sequence[Result]) -> list[Column]:
    cells = [count_text(result.all_cycles, by_mean(result)) for result in results]
    return [Column("all threads", cells)] if any(map(is_threaded, results)) else []


def describe(record: Record) -> str:
    """A record's repr."""
    if isinstance(record, Explanation):
        return "\n  ".join(["<Explanation", *profile_lines(record.profile)]) + ">"
    if isinstance(record, Race) and record.standings:
        lines = [*map(describe, record.sweeps), *("".join(note.parts) for note in race_findings(record))]
        return "\n  ".join(["<Race", *lines]) + ">"
    if isinstance(record, Suite):
        return "\n".join(map(describe, record.records))
    if isinstance(record, Sweep):
        text = f"<Sweep {short_name(record.name)}: {_fit_text(record)}; {source_text(record.results)}"
        return text + _codes(record.warnings) + ">"
    if isinstance(record, Comparison):
        changes = [f"{short_name(c.candidate)}: {c.verdict}: {amount}" for c, amount in _amounts(record)]
        changes += [
            f"{short_name(c.candidate)}: peak memory {c.memory.verdict}: {memory_amount(c.memory)}"
            for c in record.changes
            if c.memory
        ]
        changes += [
            f"{short_name(c.candidate)}: simulated instructions {c.simulated.verdict}: "
            + simulated_amount(c.simulated)
            for c in record.changes
            if c.simulated
        ]
        return "\n  ".join(["<Comparison", *map(_one_line, record.results), *changes]) + ">"
    return f"<Result {_one_line(record)}>"


def _cost_columns(results: Sequence[Result], conditions: RowConditions) -> list[Column]:
    """What verdicts are about comes first."""
    return [
        Column(conditions.heading("time"), [format_seconds(centre(r.seconds, by_mean(r))) for r in results]),
        Column(conditions.heading("cycles"), [count_text(r.cycles, by_mean(r)) for r in results]),
        Column("95% interval", [interval_text(r.cycles, by_mean(r)) for r in results]),
        *thread_columns(results),
    ]


def _cycles_column(results: Sequence[Result], field: str) -> Column:
    return Column(field, [format_count(getattr(result.cycles, field, None)) for result in results])


def _columns(results: Sequence[Result], conditions: RowConditions) -> list[Column]:
    other = "mean" if conditions.common.get("statistic") == "medians" else "median"
    columns = [Column("benchmark", names_of(results), "text"), *_cost_columns(results, conditions)]
    columns += [_cycles_column(results, field) for field in (other, "min", "max")]
    if all(FROM_GOOGLE in result.extra for result in results):
        columns[2:] = [
            *(
                Column(f, [format_seconds(getattr(r.seconds, f)) for r in results])
                for f in (other, "min", "max")
            ),
            Column("repetitions", [str(len(result.samples)) for result in results]),
        ]
    columns += event_columns(results)
    if any(result.ipc for result in results):
        columns.append(Column("IPC", [format_count(result.ipc) for result in results]))
    columns += memory_columns(results)
    shapes = [_histogram(result.samples.kept_cycles or result.samples.kept_seconds) for result in results]
    return [
        *columns,
        Column("histogram", shapes, "sketch"),
        *conditions.columns(list(map(phrases_of, results))),
    ]


def _histogram(values: Sequence[float]) -> str:
    """From the smallest value to the 98th percentile; the last bar holds the rest too."""
    low, high = min(values), quantile(values, 0.98)
    counts = [0] * _BINS
    for value in values:
        counts[int(min(_BINS - 1, (value - low) / (high - low) * _BINS)) if high > low else 0] += 1
    return "".join(BARS[math.ceil(count / max(counts) * (len(BARS) - 1))] for count in counts)


def _closing(results: Sequence[Result], *, in_turns: bool) -> Document:
    """The footnotes and charts of one table."""
    names = names_of(results)
    blocks: Document = [*simulated_tables(results), *footnotes(results)]
    for name, program in zip(names, (result.program for result in results), strict=True):
        if program and program.user_seconds is not None and program.system_seconds is not None:
            user, system = map(format_seconds, (program.user_seconds, program.system_seconds))
            blocks.append(Note("footnote", "Mean CPU time of ", name, f": {user} user, {system} system."))
    blocks += profiles_of(results)
    blocks.append(Gallery(partial(charts.overview, results, names, in_turns=in_turns)))
    return blocks + [
        Gallery(partial(charts.details, r), name) for name, r in zip(names, results, strict=True)
    ]


def _amounts(comparison: Comparison) -> Iterator[tuple[Change, str]]:
    """Such as "+3.10% in time (95% interval +2.90% to +3.31%)"."""
    baseline, *candidates = comparison.results
    for change, candidate in zip(comparison.changes, candidates, strict=True):
        if change.ratio is None or change.low is None or change.high is None:
            disturbed = interfered(baseline.warnings + candidate.warnings)
            yield (
                change,
                "no ratio, since the rivals change each other's cost"
                if disturbed
                else "too small to give a ratio",
            )
            continue
        ratio, low, high = (
            format_ratio(r, like=change.ratio) for r in (change.ratio, change.low, change.high)
        )
        text = f"{ratio} the time" if ratio.endswith("×") else f"{ratio} in time"
        text += f" (95% interval {low} to {high})" if change.pairs > 1 else ""
        yield change, ", but ".join(filter(None, [text, typical_text(change)]))


def _sweep_blocks(sweep: Sweep) -> Document:
    results, conditions = sweep.results, conditions_of(sweep.results)
    sizes = list(map(format_size, sweep.sizes))
    each = [
        r.cycles.median / size if r.cycles else None for size, r in zip(sweep.sizes, results, strict=True)
    ]
    ends = [[f"L{step.level}" for step in sweep.steps if step.size == size] for size in sweep.sizes]
    columns = [Column("size", sizes), *_cost_columns(results, conditions)]
    columns += [_cycles_column(results, "median")] if any(map(by_mean, results)) else []
    columns.append(Column("median per element", list(map(format_count, each))))
    columns += memory_columns(results)
    if any(ends):
        columns.append(
            Column("cache", [", ".join(f"leaves {level}" for level in row) for row in ends], "text")
        )
    steps = [
        f"At size {format_size(step.size)} the input leaves L{step.level} "
        f"({format_bytes(step.cache_bytes)}): {format_count(step.before)} "
        f"to {format_count(step.after)} cycles per element."
        for step in sweep.steps
    ]
    return [
        Table([*columns, *conditions.columns(list(map(phrases_of, results)))]),
        _bars(sizes, [cost or 0 for cost in each], ends),
        *findings(sweep),
        *(Note("finding", step) for step in steps),
        *map(warning_note, sweep.warnings),
        *simulated_tables(results, sizes),
        *footnotes(results),
        Gallery(partial(charts.sweep, sweep), short_name(sweep.name)),
    ]


def _bars(sizes: Sequence[str], costs: Sequence[float], ends: Sequence[Sequence[str]]) -> Listing:
    """Level bars mean linear cost; a rule marks the edge of a cache."""
    margin, longest = max(map(len, sizes)), max(costs) or 1
    lines = ["median cycles per element, by size"]
    for size, cost, levels in zip(sizes, costs, ends, strict=True):
        lines += [f"{'':{margin}} {f' {level} ends ':-^{_LONGEST_BAR}}" for level in levels]
        lines.append(
            f"{size:>{margin}} {'█' * math.ceil(_LONGEST_BAR * cost / longest)} {format_count(cost)}"
        )
    return Listing("\n".join(lines), sketch=True)


def _fit_text(sweep: Sweep) -> str:
    slope, fixed = (
        f"{format_count(value)} {unit} (95% interval {format_count(low)} to {format_count(high)})"
        for value, low, high, unit in (
            (sweep.per_element, sweep.per_element_low, sweep.per_element_high, "cycles per element"),
            (sweep.fixed, sweep.fixed_low, sweep.fixed_high, "per call"),
        )
    )
    return f"{slope}, plus {fixed}" if sweep.linear else f"not linear; the nearest line is {slope}"


def _one_line(result: Result) -> str:
    mean = by_mean(result)
    cost = f"{'mean' if mean else 'median'} {format_seconds(centre(result.seconds, mean))}"
    cost += "" if result.settings.per == 1 else f" {phrases_of(result)['unit']}"
    if result.cycles:
        cost += f", {count_text(result.cycles, mean)} cycles ({interval_text(result.cycles, mean)})"
        cost += f", {count_text(result.all_cycles, mean)} in all threads" if is_threaded(result) else ""
        cost += f", {source_text([result])}"
    cost += " on a shared core" if result.shared_core else ""
    if result.simulated:
        cost += f"; {format_count(result.simulated.get('instructions'))} simulated instructions"
    if memory := result.memory:
        cost += f"; peak memory {format_bytes(memory.peak)}"
        cost += "" if memory.retained is None else f", {format_bytes(memory.retained)} retained"
    return f"{short_name(result.name)}: {cost}{_codes(result.warnings)}"


def _codes(warnings: Sequence[Caveat]) -> str:
    return printable(f"; warnings: {', '.join(warning.code for warning in warnings)}") if warnings else ""
