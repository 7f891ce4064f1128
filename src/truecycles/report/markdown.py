"""Writes a document as Markdown, in which users' text stays text."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from rich.cells import cell_len

from truecycles.report.document import (
    Document,
    Fields,
    FlameGraph,
    Gallery,
    Listing,
    Note,
    Ruling,
    Table,
    Verbatim,
)
from truecycles.text import printable

_MARKUP = str.maketrans({mark: f"\\{mark}" for mark in "\\`*_[]<>&#~$@!"})
_BULLETED = ("finding", "warning")


class OutputLine(NamedTuple):
    role: str
    """A note's, or "header" for a table's first line."""
    parts: list[str]
    """Ready to print. Verdicts are still `Ruling`s."""


def write(document: Document) -> str:
    """The conclusion comes first, where the reader of a pull request starts."""
    ordered = sorted(document, key=lambda block: not (isinstance(block, Note) and block.role == "conclusion"))
    text, previous = "", ""
    for role, parts in lay_out(ordered, _escaped, _tabulate):
        if role == previous == "footnote":  # at the start of a line, a machine's name could open a list
            text = text[:-1] + " "
        strong = role == "conclusion"
        text += "".join(f"**{part}**" if strong and isinstance(part, Ruling) else part for part in parts)
        text, previous = text + "\n", role
    return text


def lay_out(
    document: Document, escape: Callable[[str], str], tabulate: Callable[[Table | Fields], list[OutputLine]]
) -> Iterator[OutputLine]:
    """Blocks have an empty line between them, except list items or footnotes that follow their like."""
    previous = None
    for block in document:
        if isinstance(block, Gallery | FlameGraph):
            continue
        role = block.role if isinstance(block, Note) else ""
        if previous is not None and not (role == previous and role in (*_BULLETED, "footnote")):
            yield OutputLine("", [])
        previous = role
        if isinstance(block, Note):
            yield OutputLine(
                role, ["- " * (role in _BULLETED), *(inline(part, escape) for part in block.parts)]
            )
        elif isinstance(block, Listing):
            fence = _fence(block.text, 3)
            yield OutputLine("", ["\n".join([fence, printable(block.text, keep="\n\t"), fence])])
        else:
            yield from tabulate(block)


def inline(part: str, escape: Callable[[str], str] = str) -> str:
    text = printable(part)
    if isinstance(part, Verbatim):
        fence = _fence(text, 1)
        return f"{fence} {text} {fence}" if "`" in text or not text else f"{fence}{text}{fence}"
    return Ruling(text) if isinstance(part, Ruling) else escape(text)


def table_lines(table: Table, escape: Callable[[str], str] = str) -> list[OutputLine]:
    """A table that also lines up as plain text."""
    columns = []
    for heading, cells, kind in table.columns:
        texts = [inline(cell, escape).replace("|", r"\|") for cell in (heading, *cells)]
        width = max(2, *map(cell_len, texts))
        gaps = [" " * (width - cell_len(text)) for text in texts]
        padded = [g + t if kind == "number" else t + g for t, g in zip(texts, gaps, strict=True)]
        rule = f"{'-' * (width + 1)}:" if kind == "number" else f":{'-' * (width + 1)}"
        columns.append([f" {padded[0]} ", rule, *(f" {text} " for text in padded[1:])])
    rows = enumerate(zip(*columns, strict=True))
    return [OutputLine("" if number else "header", [f"|{'|'.join(row)}|"]) for number, row in rows]


def _tabulate(table: Table | Fields) -> list[OutputLine]:
    table = table.as_table() if isinstance(table, Fields) else table
    lines = table_lines(table, _escaped)
    opening, closing = f"<details><summary>{table.folded}</summary>\n", "\n</details>"
    return [OutputLine("", [opening]), *lines, OutputLine("", [closing])] if table.folded else lines


def _escaped(text: str) -> str:
    return text.translate(_MARKUP)


def _fence(text: str, shortest: int) -> str:
    """More backticks than the text has in a row."""
    return "`" * max(shortest, 1 + max(map(len, re.findall("`+", text)), default=0))
