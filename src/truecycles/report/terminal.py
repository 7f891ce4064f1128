"""Writes a document to the terminal: Markdown's layout, in colour and without escapes in prose."""

import io
import itertools
import textwrap
from collections.abc import Iterator
from functools import partial

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from truecycles.report.console import make_console
from truecycles.report.content.records import record_document
from truecycles.report.document import BARS, Document, Fields, Ruling, Table, Verbatim
from truecycles.report.markdown import OutputLine, inline, lay_out, table_lines
from truecycles.results.records import Record

_STYLES = {"heading": "bold", "header": "bold", "footnote": "dim"}
_COLOURS = {
    "slower": "red",
    "regression": "red",
    "more": "red",
    "less": "green",
    "faster": "green",
    "pass": "green",
    "inconclusive": "yellow",
    "ok": "green",
    "no": "red",
    "!": "yellow",
}
_WIDEST_FIELDS = 110
_NARROW = 100
_INDENT = "    "
_ASCII = str.maketrans("µ×" + BARS, "ux .:-=+*%#")


def write(document: Document, console: Console | None = None) -> None:
    """Lines are left for the terminal to wrap, so that each is copied whole."""
    console = console or make_console()
    for line in lines_of(document, console):
        console.print(line, soft_wrap=True)


def write_narrow(document: Document) -> None:
    """Within 100 columns, also where it goes to a log."""
    console = make_console()
    console.width = min(console.width, _NARROW)
    for line in lines_of(document, console):
        indent = "  " * line.plain.startswith("- ")
        if cell_len(line.plain) <= console.width:
            console.print(line, soft_wrap=True)
            continue
        for number, piece in enumerate(line.wrap(console, console.width - len(indent))):
            piece.rstrip()
            console.print(indent * bool(number), piece, sep="", soft_wrap=True)


def lines_of(document: Document, console: Console) -> Iterator[Text]:
    for role, parts in lay_out(document, str, partial(_fitted, width=console.width)):
        line = Text(style=_STYLES.get(role, ""))
        for part in parts:
            style = f"bold {_COLOURS.get(part.word, '')}" if isinstance(part, Ruling) else None
            line.append(part.translate(_ASCII) if console.options.ascii_only else part, style)
        if role == "warning":
            line.highlight_regex(r"(?<=^- )Warning \S+\)", "yellow")
        yield line


def as_text(document: Document) -> str:
    """What `write` shows, unwrapped and without colour."""
    text = io.StringIO()
    write(document, make_console(text))
    return Text.from_ansi(text.getvalue().rstrip("\n")).plain  # a notebook's kernel sets FORCE_COLOR


def print_record(record: Record, console: Console | None = None) -> None:
    write(record_document(record), console)


def record_text(record: Record) -> str:
    return as_text(record_document(record))


def _wrapped(fields: Fields, width: int) -> list[OutputLine]:
    """Aligned columns, in which long values wrap."""
    labels, *values = ([inline(cell) for cell in column] for column in zip(*fields.rows, strict=True))
    margin = max(map(cell_len, labels)) + 2
    room = max((min(width, _WIDEST_FIELDS) - margin + 2) // len(values) - 2, 10)
    lines = []
    for label, *cells in zip(labels, *values, strict=True):
        columns = [textwrap.wrap(cell, room, break_on_hyphens=False) or [""] for cell in cells]
        for start, *pieces in itertools.zip_longest([label], *columns, fillvalue=""):
            rest = " " * (margin - cell_len(start)) + "  ".join(piece.ljust(room) for piece in pieces)
            lines.append(OutputLine("", [start, rest.rstrip()]))
    return lines


def _within(table: Table, width: int) -> list[OutputLine]:
    """With as many of its optional columns as fit. Empty if even the others don't."""
    for last in sorted({column.optional for column in table.columns}, reverse=True):
        lines = table_lines(Table([column for column in table.columns if column.optional <= last]))
        if cell_len(lines[0].parts[0]) <= width:
            return lines
    return []


def _fitted(table: Table | Fields, width: int) -> list[OutputLine]:
    """For want of room optional columns go, then names get lines of their own, then rows become blocks."""
    if isinstance(table, Fields):
        return _wrapped(table, width)
    first = table.columns[0]
    if lines := _within(table, width):
        return lines
    figures = Table(table.columns[1:])
    if any(column.optional for column in figures.columns) and (
        lines := _within(figures, width - len(_INDENT))
    ):
        lines = [OutputLine(role, [_INDENT, *parts]) for role, parts in lines]
        names = (OutputLine("", [inline(name)]) for name in first.cells)
        return [*lines[:2], *(line for pair in zip(names, lines[2:], strict=True) for line in pair)]
    lines, others = [], table.columns[1:]
    for row, name in enumerate(first.cells):
        lines.append(
            OutputLine("header", [inline(name if isinstance(name, Verbatim) else f"{first.heading} {name}")])
        )
        used = width
        for column in (column for column in others if column.cells[row]):
            field = [inline(f"  {column.heading} "), inline(column.cells[row])]
            if (used := used + cell_len("".join(field))) > width:
                lines.append(OutputLine("", []))
                used = cell_len("".join(field))
            lines[-1].parts.extend(field)
    return lines
