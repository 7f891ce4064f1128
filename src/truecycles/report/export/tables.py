"""One row a benchmark, for spreadsheets and pull requests."""

import io
import unicodedata
from csv import QUOTE_NONNUMERIC, writer

from truecycles.report import summary
from truecycles.report.markdown import code_span, document, prose, table_lines, warning_item
from truecycles.results.naming import by_name
from truecycles.results.records import Comparison, Record, Result, Stat, Suite, Sweep, results_of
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
    rows: list[list[object]] = [[*headings]]
    for name, result in results.items():
        row = [name, _count(result), *_figures(result.seconds), *_figures(result.cycles)]
        row += [result.cycles and result.cycle_source, result.hz, _median(result.peak_memory)]
        row += [" ".join(warning.code for warning in result.warnings)]
        rows.append(row + [_median(result.events.get(event)) for event in events])
    output = io.StringIO()
    writer(output, quoting=QUOTE_NONNUMERIC, lineterminator="\n").writerows(
        [_inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return output.getvalue()


def markdown(record: Record) -> str:
    """The table, then the verdicts, fits and warnings that its figures should not travel without."""
    results = results_of(record)
    headings = [
        "benchmark",
        "count",
        *(f"{unit} {field}" for unit in ("time", "cycles") for field in _SUMMARY),
    ]
    rows = [
        [
            code_span(short_name(name, 10 * len(name))),
            f"{_count(result):,}",
            *(format_seconds(getattr(result.seconds, field)) for field in _SUMMARY),
            *(format_count(getattr(result.cycles, field, None)) for field in _SUMMARY),
        ]
        for name, result in by_name(record).items()
    ]
    warnings = [
        warning_item(f" for {code_span(name)}" if name else "", warning)
        for name, warning in summary.named_warnings(results)
    ]
    conditions = [prose(" ".join(summary.conditions_text(results)))]
    return document(table_lines(headings, rows), _findings(record) + warnings, conditions)


def _findings(record: Record) -> list[str]:
    if isinstance(record, Suite):
        return [line for part in record.records for line in _findings(part)]
    if isinstance(record, Sweep):
        return [f"- {code_span(short_name(record.name))}: {summary.fit_text(record)}"]
    if isinstance(record, Comparison):
        baseline, *candidates = map(code_span, summary.short_names(record.results))
        pairs = zip(candidates, record.changes, strict=True)
        return [f"- {name} against {baseline} is {summary.change_text(change)}" for name, change in pairs]
    return []


def _count(result: Result) -> int:
    """The samples behind the statistics."""
    return sum(sum(part.samples.kept) for part in result.parts or [result])


def _figures(stat: Stat | None) -> list[object]:
    return [stat and getattr(stat, field) for field in _FIELDS]


def _median(stat: Stat | None) -> float | None:
    return stat.median if stat else None


def _inert(text: str) -> str:
    """On one line, and behind an apostrophe if a spreadsheet could take it for a formula."""
    line = printable(text)
    is_formula = unicodedata.normalize("NFKC", line).lstrip().startswith(("=", "+", "-", "@"))
    return f"'{line}" if is_formula else line
