"""Writes a document as Markdown, in which users' text stays text."""

import math
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from rich.cells import cell_len

from truecycles.report.document import (
    Document,
    Fields,
    FlameGraph,
    Folded,
    Gallery,
    Listing,
    Note,
    Ruling,
    Table,
    Verbatim,
)
from truecycles.text import printable

_MARKUP = str.maketrans({mark: f"\\{mark}" for mark in "\\`*_[]<>&#~$@!"})
COMMENT_LIMIT = 60_000
"""GitHub takes 65,536 characters, and a job may add some of its own."""

_CUT = "\nThe rest is left out for its length. `--json` and `--save` keep all of it.\n"
_BULLETED = ("finding", "warning")


class OutputLine(NamedTuple):
    role: str
    """A note's, or "header" for a table's first line."""
    parts: list[str]
    """Ready to print. Verdicts are still `Ruling`s."""


def write(document: Document, limit: float = math.inf) -> str:
    """The conclusion comes first, where the reader of a pull request starts.

    Whatever would take it past `limit` bytes is left out, in whole lines, with a word of that.
    """
    ordered = sorted(document, key=lambda block: not (isinstance(block, Note) and block.role == "conclusion"))
    folds = [block for block in ordered if isinstance(block, Folded)]
    text = _text([block for block in ordered if not isinstance(block, Folded)], limit / (1 + len(folds)))
    for number, fold in enumerate(folds):
        opening, closing = f"\n<details><summary>{fold.summary}</summary>\n\n", "\n</details>\n"
        room = (limit - len(text.encode())) / (len(folds) - number) - len((opening + closing).encode())
        text += opening + _text(fold.blocks, room) + closing
    return text


def _text(document: Document, room: float) -> str:
    lines, previous = list[str](), ""
    for role, parts in lay_out(document, _escaped, partial(_tabulate, padded=room == math.inf)):
        strong = role == "conclusion"
        line = "".join(f"**{part}**" if strong and isinstance(part, Ruling) else part for part in parts)
        if (room := room - len(line.encode()) - 1) < len(_CUT):
            return "".join(lines) + _CUT
        if role == previous == "footnote":  # at the start of a line, a machine's name could open a list
            lines[-1] = lines[-1][:-1] + " "
        lines.append(line + "\n")
        previous = role
    return "".join(lines)


def lay_out(
    document: Document, escape: Callable[[str], str], tabulate: Callable[[Table | Fields], list[OutputLine]]
) -> Iterator[OutputLine]:
    """Blocks have an empty line between them, except list items or footnotes that follow their like."""
    previous = None
    for block in (own for each in document for own in (each.blocks if isinstance(each, Folded) else [each])):
        if isinstance(block, Gallery | FlameGraph | Folded):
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


def table_lines(table: Table, escape: Callable[[str], str] = str, *, padded: bool = True) -> list[OutputLine]:
    """If it is padded, it also lines up as plain text."""
    columns = []
    for heading, cells, kind, _ in table.columns:
        texts = [inline(cell, escape).replace("|", r"\|") for cell in (heading, *cells)]
        width = max(2, *map(cell_len, texts)) if padded else 2
        gaps = [" " * (width - cell_len(text)) for text in texts]
        filled = [g + t if kind == "number" else t + g for t, g in zip(texts, gaps, strict=True)]
        rule = f"{'-' * (width + 1)}:" if kind == "number" else f":{'-' * (width + 1)}"
        columns.append([f" {filled[0]} ", rule, *(f" {text} " for text in filled[1:])])
    rows = enumerate(zip(*columns, strict=True))
    return [OutputLine("" if number else "header", [f"|{'|'.join(row)}|"]) for number, row in rows]


def _tabulate(table: Table | Fields, padded: bool) -> list[OutputLine]:
    return table_lines(table.as_table() if isinstance(table, Fields) else table, _escaped, padded=padded)


def _escaped(text: str) -> str:
    return text.translate(_MARKUP)


def _fence(text: str, shortest: int) -> str:
    """More backticks than the text has in a row."""
    return "`" * max(shortest, 1 + max(map(len, re.findall("`+", text)), default=0))
