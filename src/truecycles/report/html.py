"""Writes a document as HTML. Without charts it needs no other package, and suits a notebook."""

import math
import re
from collections.abc import Callable, Iterable
from html import escape

from truecycles.report.document import (
    Block,
    Chart,
    Column,
    Document,
    Fields,
    FlameGraph,
    Folded,
    Listing,
    Note,
    Ruling,
    Table,
    Verbatim,
)
from truecycles.report.flames import draw_flames
from truecycles.text import printable

Draw = Callable[[Chart], str]

# Notebooks have none of the page's style sheet.
_STYLES = {
    "number": "",
    "text": ' style="text-align:left"',
    "sketch": ' style="white-space:pre;font-family:monospace"',
}
_AXIS_PIXELS = 150
_LONG_WORD = re.compile(r"\S{25,}")
_JOINT = re.compile(r"(?<=[_/:.,=])(?=[^\W\d_])|(?<=\w)(?=[(\[])")


def write(document: Document, draw: Draw | None = None) -> str:
    """`draw` makes a chart's SVG. With it, charts take the place of sketches."""
    blocks = "".join(_block(block, draw) for block in document)
    # The classes keep a notebook from typesetting a name with dollar signs as mathematics.
    return f'<div class="truecycles tex2jax_ignore mathjax_ignore">{blocks}</div>'


def inline(part: str) -> str:
    """A long word gets places to break between its parts, so that it need not break within one."""
    text = _LONG_WORD.sub(lambda word: _JOINT.sub("\0", word[0]), printable(part))
    text = escape(text).replace("\0", "<wbr>")
    tag = "code" if isinstance(part, Verbatim) else "strong" if isinstance(part, Ruling) else ""
    return f"<{tag}>{text}</{tag}>" if tag else text


def _block(block: Block, draw: Draw | None) -> str:
    if isinstance(block, Note):
        text = "".join(map(inline, block.parts))
        text = f"<small>{text}</small>" if block.role == "footnote" else text
        return f'<p class="{block.role} {_verdicts(block.parts)}">{text}</p>\n'
    if isinstance(block, Table | Fields):
        return _table(block.as_table() if isinstance(block, Fields) else block, charts=bool(draw))
    if isinstance(block, Listing):
        return (
            "" if draw and block.sketch else "<pre>" + escape(printable(block.text, keep="\n\t")) + "</pre>\n"
        )
    if isinstance(block, Folded):
        return "".join(_block(each, draw) for each in block.blocks)
    if isinstance(block, FlameGraph):
        return draw_flames(block)
    if not draw:
        return ""
    heading = f"<h3>{inline(Verbatim(block.name))}</h3>" if block.name else ""
    return f'{heading}<div class="charts">{"".join(_figure(chart, draw) for chart in block.make())}</div>\n'


def _verdicts(parts: Iterable[str]) -> str:
    return " ".join(escape(part.word) for part in parts if isinstance(part, Ruling))


def _table(table: Table, *, charts: bool) -> str:
    columns = [column for column in table.columns if not (charts and column.kind == "sketch")]
    head = "".join(f'<th scope="col"{_STYLES[c.kind]}>{inline(c.heading)}</th>' for c in columns)
    marks = _marks(table) if charts and table.changes else []
    if marks:
        head += '<th scope="col" class="axis"><div><span>← faster</span><span>slower →</span></div></th>'
    # A narrow page shows each cell under its own heading.
    labels = [f' data-heading="{escape(printable(c.heading))}"' if charts else "" for c in columns]
    rows = ""
    for row, cells in enumerate(zip(*(column.cells for column in columns), strict=True)):
        data = [
            f"<td{_STYLES[c.kind]}{label}>{inline(cell)}</td>"
            for c, label, cell in zip(columns, labels, cells, strict=True)
        ]
        rows += f'<tr class="{_verdicts(cells)}">{"".join(data + marks[row : row + 1])}</tr>\n'
    frame = (
        f'<div class="scroll" style="--needs:{sum(map(_pixels, columns)) + _AXIS_PIXELS * bool(marks)}px">'
    )
    return f"{frame}<table><thead><tr>{head}</tr></thead><tbody>\n{rows}</tbody></table></div>\n"


def _pixels(column: Column) -> int:
    """About how wide a column must be. Headings and text can wrap."""
    longest = max(map(len, [*column.cells, *column.heading.split()]), default=0)
    return 16 + 8 * (longest if column.kind == "number" else min(longest, 22))


def _marks(table: Table) -> list[str]:
    """A cell for each row, on one logarithmic axis with no change in the middle."""
    logs = [[math.log(r) for r in (c.low, c.high, c.ratio) if r] if c else [] for c in table.changes]
    band = [math.log(1 + sign * min(table.margin, 0.99)) for sign in (-1, 1)]
    reach = max(1e-3, -2 * band[0], *(abs(value) for row in logs for value in row))

    def mark(kind: str, low: float, high: float) -> str:
        left, right = 50 + 47 * low / reach, 50 - 47 * high / reach
        return f'<i class="{kind}" style="left:{left:.2f}%;right:{right:.2f}%"></i>'

    cells = []
    for change, row in zip(table.changes, logs, strict=True):
        marks = mark("margin", *band) + mark("zero", 0, 0)
        marks += mark("interval", *row[:2]) + mark("ratio", row[2], row[2]) if len(row) == 3 else ""
        cells.append(f'<td class="axis {change.verdict if change else ""}" aria-hidden="true">{marks}</td>')
    return cells


def _figure(chart: Chart, draw: Draw) -> str:
    keys = "".join(
        f'<span class="key"><i style="background:var(--series{colour})"></i>{inline(name)}</span>'
        for colour, name in enumerate(chart.legend)
    )
    plot = f'<div class="plot" role="img" aria-label="{escape(printable(chart.title))}">{draw(chart)}</div>'
    return f"<figure><figcaption><span>{inline(chart.title)}</span>{keys}</figcaption>{plot}</figure>"
