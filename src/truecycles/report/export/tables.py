"""One row a benchmark, for spreadsheets and pull requests."""

import io
import unicodedata
from csv import QUOTE_NONNUMERIC, writer

from truecycles.report.content.conditions import conditions_of, footnotes, phrases_of
from truecycles.report.content.figures import warning_notes
from truecycles.report.content.memory import memory_columns
from truecycles.report.content.profiles import profiles_of
from truecycles.report.content.records import findings, thread_columns
from truecycles.report.content.simulated import simulated_tables
from truecycles.report.document import Column, Table, Verbatim
from truecycles.report.markdown import write
from truecycles.results.naming import by_name
from truecycles.results.records import Record, Result, Stat, results_of
from truecycles.text import printable, short_name
from truecycles.units import format_count, format_seconds

_SUMMARY = ("min", "max", "mean", "median")
_FIELDS = (*_SUMMARY, "low", "high")


def csv(record: Record) -> str:
    """Text is quoted and numbers are not. A figure that was not measured is an empty cell."""
    results = by_name(record)
    events = list(dict.fromkeys(event for result in results.values() for event in result.events))
    headings = ["name", "count", *(f"{unit}_{field}" for unit in ("seconds", "cycles") for field in _FIELDS)]
    headings += ["cycle_source", "hz", "peak_memory_bytes", "warnings", *events]
    traced = any(result.memory for result in results.values())
    headings += ["retained_bytes", "allocations"] * traced
    counts = list(dict.fromkeys(key for result in results.values() for key in result.simulated or ()))
    headings += [f"simulated_{key.replace('-', '_')}" for key in counts]
    rows: list[list[object]] = [[*headings]]
    for name, result in results.items():
        row = [name, _count(result), *_figures(result.seconds), *_figures(result.cycles)]
        memory = result.memory
        row += [result.cycles and result.cycle_source, result.hz]
        row += [memory.peak if memory else _median(result.peak_memory)]
        row += [" ".join(warning.code for warning in result.warnings)]
        row += [_median(result.events.get(event)) for event in events]
        row += [memory and memory.retained, memory and memory.allocations] * traced
        rows.append(row + [(result.simulated or {}).get(key) for key in counts])
    output = io.StringIO()
    writer(output, quoting=QUOTE_NONNUMERIC, lineterminator="\n").writerows(
        [inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return output.getvalue()


def markdown(record: Record) -> str:
    """One table, then the verdicts, fits and warnings that its figures should not travel without."""
    named, results = by_name(record), results_of(record)
    columns = [
        Column("benchmark", [Verbatim(short_name(name, 10 * len(name))) for name in named], "text"),
        Column("count", [f"{_count(result):,}" for result in results]),
        *(Column(f"time {f}", [format_seconds(getattr(r.seconds, f)) for r in results]) for f in _SUMMARY),
        *(
            Column(f"cycles {f}", [format_count(getattr(r.cycles, f, None)) for r in results])
            for f in _SUMMARY
        ),
        *thread_columns(results),
        *memory_columns(results),
        *conditions_of(results).columns(list(map(phrases_of, results))),
    ]
    notes = [*findings(record), *warning_notes(results), *footnotes(results)]
    return write([Table(columns), *simulated_tables(results), *notes, *profiles_of(results)])


def _count(result: Result) -> int:
    """The samples behind the statistics."""
    return sum(sum(part.samples.kept) for part in result.parts or [result])


def _figures(stat: Stat | None) -> list[object]:
    return [stat and getattr(stat, field) for field in _FIELDS]


def _median(stat: Stat | None) -> float | None:
    return stat.median if stat else None


def inert(text: str) -> str:
    """On one line, and behind an apostrophe if a spreadsheet could take it for a formula."""
    line = printable(text)
    is_formula = unicodedata.normalize("NFKC", line).lstrip().startswith(("=", "+", "-", "@"))
    return f"'{line}" if is_formula else line
