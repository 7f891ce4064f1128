"""The benchmarks' tables, grouped, sorted and with the columns that the flags ask for."""

import argparse
from collections import defaultdict
from collections.abc import Sequence

from truecycles.pytest_plugin.flags import TIME_COLUMNS
from truecycles.report.content.conditions import RowConditions, conditions_of, footnotes, phrases_of
from truecycles.report.content.figures import by_mean, centre, count_text, names_of, warning_notes
from truecycles.report.content.memory import memory_columns
from truecycles.report.content.records import comparison_blocks, event_columns, results_blocks, thread_columns
from truecycles.report.content.simulated import simulated_tables
from truecycles.report.document import Column, Document, Note, Table, Verbatim
from truecycles.report.export.harnesses import pytest_stats
from truecycles.results.records import BenchmarkTest, Comparison, Result, results_of
from truecycles.text import short_name
from truecycles.units import format_count, format_seconds


def tables(records: Sequence[Result | Comparison], flags: argparse.Namespace) -> Document:
    """All of them share one footnote."""
    everything = [result for record in records for result in results_of(record)]
    conditions = conditions_of(everything)
    results = [record for record in records if isinstance(record, Result)]
    groups = defaultdict(list)
    for result in sorted(results, key=lambda result: _sort_key(result, flags.sort)):
        labels = (_label(result, grouping) for grouping in flags.group_by)
        groups[" ".join(str(label) for label in labels if label is not None)].append(result)
    document: Document = []
    for title, members in sorted(groups.items()):
        chosen = flags.columns and [
            _chosen_columns(members, flags.columns, conditions),
            *warning_notes(members),
        ]
        document += _heading(title) + (chosen or results_blocks(members, conditions))
    for record in records:
        if isinstance(record, Comparison):
            document += _heading(str(_label(record.results[0], "fullname"))) + comparison_blocks(
                record, conditions
            )
    return [*document, *simulated_tables(everything), *footnotes(everything)]


def _heading(title: str) -> Document:
    return [Note("heading", Verbatim(short_name(title, 200)), ":")] if title else []


def _sort_key(result: Result, column: str) -> tuple[float, str]:
    if column == "cycles":
        return centre(result.cycles, by_mean(result)) if result.cycles else 0, ""
    if column in TIME_COLUMNS:
        return pytest_stats(result)[column], ""
    return 0, str(_label(result, column))


def _label(result: Result, grouping: str) -> object:
    test = result.test or BenchmarkTest()
    kind, _, parameter = grouping.partition(":")
    if parameter:
        return f"{parameter}={test.params[parameter]}" if test.params and parameter in test.params else None
    if kind in ("group", "param"):
        return getattr(test, kind)
    name = test.fullname if kind.startswith("full") else result.name
    return name.partition("[")[0] if kind.endswith("func") else name


def _chosen_columns(results: Sequence[Result], chosen: Sequence[str], conditions: RowConditions) -> Table:
    stats = list(map(pytest_stats, results))
    return Table(
        [
            Column("benchmark", names_of(results), "text"),
            Column(conditions.heading("cycles"), [count_text(r.cycles, by_mean(r)) for r in results]),
            *thread_columns(results),
            *event_columns(results),
            *memory_columns(results),
            *(Column(name, [_cell(name, own[name]) for own in stats]) for name in chosen if name != "cycles"),
            *conditions.columns(list(map(phrases_of, results))),
        ]
    )


def _cell(column: str, value: float) -> str:
    if column in TIME_COLUMNS:
        return format_seconds(value)
    return format_count(value) if column == "ops" else str(value)
