"""Records in the terminal, as Markdown that can be pasted into a pull request."""

import io
import math
from collections.abc import Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from truecycles.report import summary
from truecycles.report.console import make_console
from truecycles.report.grouping import grouped
from truecycles.report.markdown import code_span, table_lines
from truecycles.results.records import Caveat, Change, Comparison, Record, Result, Sweep
from truecycles.text import printable, short_name
from truecycles.units import format_count, format_size

VERDICT_STYLES = {"slower": "bold red", "faster": "bold green", "same": "bold", "inconclusive": "bold yellow"}

_ASCII_BARS = " .:-=+*#@"
_ASCII = str.maketrans({"µ": "u", "×": "x", "█": "#"})
_PLOT_WIDTH = 40


def print_record(record: Record, console: Console | None = None) -> None:
    console = console or make_console()
    for number, group in enumerate(grouped(record)):
        if number:
            console.print()
        results = group if isinstance(group, list) else group.results
        if isinstance(group, Sweep):
            _print_sweep(group, console)
        else:
            print_results(results, group.changes if isinstance(group, Comparison) else [], console)
        print_conditions(results, console)


def record_text(record: Record) -> str:
    """What `print_record` shows, unwrapped."""
    text = io.StringIO()
    print_record(record, make_console(text))
    return Text.from_ansi(text.getvalue().rstrip("\n")).plain  # a kernel sets FORCE_COLOR


def print_table(
    table: summary.Table, console: Console, *, left: Sequence[int] = (0, -1), code: bool = True
) -> None:
    """A Markdown table, or a block for each row where the terminal is too narrow for that."""
    rows = [[code_span(name) if code else name, *cells] for name, *cells in table.rows]
    lines = table_lines(table.headings, rows, left)
    if max(map(cell_len, lines)) <= console.width:
        for number, line in enumerate(lines):
            say(console, line, "bold" if number == 0 else "")
        return
    for name, *cells in rows:
        say(console, name if code else f"{table.headings[0]} {name}", "bold")
        line = ""
        for field in (
            f"  {heading} {cell}" for heading, cell in zip(table.headings[1:], cells, strict=True) if cell
        ):
            if line and cell_len(line + field) > console.width:
                say(console, line)
                line = ""
            line += field
        say(console, line)


def say(console: Console, text: str | Text, style: str = "") -> None:
    """One line, which the terminal wraps, so that it is copied whole."""
    line = Text(text, style) if isinstance(text, str) else text
    if console.options.ascii_only:
        line.plain = line.plain.translate(_ASCII)
    console.print(line, soft_wrap=True)


def warning_line(subject: str, warning: Caveat) -> Text:
    label = (f"Warning ({printable(warning.code)})", "yellow")
    return Text.assemble("- ", label, subject, printable(f": {warning.message} {warning.remedy}"))


def print_results(results: Sequence[Result], changes: Sequence[Change], console: Console) -> None:
    bars = _ASCII_BARS if console.options.ascii_only else summary.BARS
    print_table(summary.results_table(results, bars), console)
    baseline, *candidates = map(code_span, summary.short_names(results))
    if changes:
        console.print()
    for name, change in zip(candidates, changes, strict=False):
        verdict, _, amount = summary.change_text(change).partition(":")
        styled = (verdict, VERDICT_STYLES[change.verdict])
        say(console, Text.assemble(f"- {name} against {baseline} is ", styled, f":{amount}"))
    print_warnings(summary.named_warnings(results), console)


def _print_sweep(sweep: Sweep, console: Console) -> None:
    print_table(summary.sweep_table(sweep), console, left=(-1,), code=False)
    console.print()
    say(console, "```")
    for line in _plot(sweep, console.width):
        say(console, line)
    say(console, "```\n")
    say(console, f"- {code_span(short_name(sweep.name))}: {summary.fit_text(sweep)}")
    for step in sweep.steps:
        say(console, f"- {summary.step_text(step)}")
    print_warnings([("", warning) for warning in sweep.warnings], console)


def _plot(sweep: Sweep, width: int) -> list[str]:
    """A bar for each size. Level bars mean linear cost; a rule marks the edge of a cache."""
    costs = [
        r.cycles.median / size if r.cycles else 0.0
        for size, r in zip(sweep.sizes, sweep.results, strict=True)
    ]
    labels = [format_size(size) for size in sweep.sizes]
    margin = max(map(len, labels))
    room = max(5, min(_PLOT_WIDTH, width - margin - 10))
    lines = ["cycles per element, by size"]
    for size, label, cost in zip(sweep.sizes, labels, costs, strict=True):
        lines += [f"{'':{margin}} {f' L{s.level} ends ':-^{room}}" for s in sweep.steps if s.size == size]
        lines.append(
            f"{label:>{margin}} {'█' * math.ceil(room * cost / (max(costs) or 1))} {format_count(cost)}"
        )
    return lines


def print_warnings(warnings: Sequence[tuple[str, Caveat]], console: Console) -> None:
    if warnings:
        console.print()
    for name, warning in warnings:
        say(console, warning_line(f" for {code_span(name)}" if name else "", warning))


def print_conditions(results: Sequence[Result], console: Console) -> None:
    console.print()
    for line in summary.conditions_text(results):
        say(console, line, "dim")
