"""The benchmarks' tables, grouped, sorted and with the columns that the flags ask for."""

import argparse
from collections import defaultdict
from collections.abc import Sequence

from rich.console import Console

from truecycles.pytest_plugin.flags import TIME_COLUMNS
from truecycles.report import summary
from truecycles.report.export.harnesses import pytest_stats
from truecycles.report.markdown import code_span
from truecycles.report.terminal import print_conditions, print_results, print_table, print_warnings, say
from truecycles.results.records import Comparison, Result
from truecycles.text import short_name
from truecycles.units import format_count, format_seconds


def print_tables(records: Sequence[Result | Comparison], flags: argparse.Namespace, console: Console) -> None:
    results = [record for record in records if isinstance(record, Result)]
    groups = defaultdict(list)
    for result in sorted(results, key=lambda result: _sort_key(result, flags.sort)):
        labels = (_label(result, grouping) for grouping in flags.group_by)
        groups[" ".join(str(label) for label in labels if label is not None)].append(result)
    for number, (title, members) in enumerate(sorted(groups.items())):
        _print_title(title, console, first=not number)
        if flags.columns:
            print_table(_chosen_columns(members, flags.columns), console, left=(0,))
            print_warnings(summary.named_warnings(members), console)
        else:
            print_results(members, [], console)
    comparisons = [record for record in records if isinstance(record, Comparison)]
    for number, comparison in enumerate(comparisons, len(groups)):
        _print_title(comparison.results[0].extra["fullname"], console, first=not number)
        print_results(comparison.results, comparison.changes, console)
    print_conditions(results + [result for c in comparisons for result in c.results], console)


def _print_title(title: str, console: Console, *, first: bool) -> None:
    if not first:
        console.print()
    if title:
        say(console, f"{code_span(short_name(title, 200))}:\n", "bold")


def _sort_key(result: Result, column: str) -> tuple[float, str]:
    if column == "cycles":
        return result.cycles.median if result.cycles else 0, ""
    if column in TIME_COLUMNS:
        return pytest_stats(result)[column], ""
    return 0, str(_label(result, column))


def _label(result: Result, grouping: str) -> object:
    kind, _, parameter = grouping.partition(":")
    if parameter:
        params = result.extra["params"] or {}
        return f"{parameter}={params[parameter]}" if parameter in params else None
    name = result.extra["fullname"] if kind.startswith("full") else result.name
    return result.extra.get(kind, name.partition("[")[0] if kind.endswith("func") else name)


def _chosen_columns(results: Sequence[Result], columns: Sequence[str]) -> summary.Table:
    chosen = [column for column in columns if column != "cycles"]
    events = list(results[0].events)
    rows = []
    for name, result in zip(summary.short_names(results), results, strict=True):
        stats = pytest_stats(result)
        counts = [result.cycles, *(result.events.get(event) for event in events)]
        cells = [format_count(stat.median if stat else None) for stat in counts]
        rows.append([name, *cells, *(_cell(column, stats[column]) for column in chosen)])
    return summary.Table(["benchmark", "cycles", *events, *chosen], rows)


def _cell(column: str, value: float) -> str:
    if column in TIME_COLUMNS:
        return format_seconds(value)
    return format_count(value) if column == "ops" else str(value)
