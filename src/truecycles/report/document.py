"""The one model behind every output: tables, notes, listings and charts, in reading order.

Its strings may hold anything that users or files wrote. Each writer keeps them inert.
"""

import re
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, Protocol

Point = tuple[float, float]
Role = Literal["heading", "finding", "warning", "remark", "conclusion", "footnote"]

BARS = " ▁▂▃▄▅▆▇█"
COLOURS = 6
"""How many series one chart can tell apart."""

_QUOTED = re.compile(r"(?<![`\\])`([^`]+)`(?!`)")


class Verbatim(str):
    """A name, or other text to set as code."""


class Ruling(str):
    """A verdict. Its first word picks its colour."""

    @property
    def word(self) -> str:
        return self.partition(" ")[0].lower()


class Judged(Protocol):
    """A ratio of times with its interval: a comparison's change, a match or a finding."""

    @property
    def ratio(self) -> float | None: ...
    @property
    def low(self) -> float | None: ...
    @property
    def high(self) -> float | None: ...
    @property
    def typical_ratio(self) -> float | None: ...
    @property
    def verdict(self) -> str: ...


class Note:
    """One paragraph. In its plain parts, what stands between backticks is code."""

    def __init__(self, role: Role, *parts: str) -> None:
        self.role, self.parts = role, list[str]()
        for part in parts:
            pieces = _QUOTED.split(part) if type(part) is str else [part]
            self.parts += [Verbatim(piece) if number % 2 else piece for number, piece in enumerate(pieces)]


class Column(NamedTuple):
    heading: str
    cells: Sequence[str]
    kind: Literal["number", "text", "sketch"] = "number"
    """A sketch is a chart made of characters, which a writer that draws charts leaves out."""
    optional: int = 0
    """If not 0, it may be left out for want of room, those with the highest numbers first."""


class Table(NamedTuple):
    columns: Sequence[Column]
    changes: Sequence[Judged | None] = ()
    """One for each row, to draw beside it, against a band as wide as `margin`."""
    margin: float = 0


class Fields(NamedTuple):
    """Facts, each a row of a label and its values, which may be long."""

    rows: Sequence[Sequence[str]]

    def as_table(self) -> Table:
        return Table([Column("", cells, "text") for cells in zip(*self.rows, strict=True)])


class Listing(NamedTuple):
    """Lines whose spacing matters."""

    text: str
    sketch: bool = False


class Axis(NamedTuple):
    label: str
    low: float
    high: float

    @property
    def logarithmic(self) -> bool:
        return self.high > 5 * self.low > 0


class Series(NamedTuple):
    shape: Literal["dots", "line", "steps", "rule"]
    points: Sequence[Point]
    colour: int | None = 0
    """None is grey."""
    label: str = ""
    """Written along it, from the first point. It is never users' text."""


class Chart(NamedTuple):
    title: str
    across: Axis
    up: Axis
    series: Sequence[Series]
    legend: Sequence[str] = ()


class Gallery(NamedTuple):
    """Charts, which are made only for a writer that draws them."""

    make: Callable[[], Sequence[Chart]]
    name: str = ""
    """Of the benchmark, if they are of one."""


class Flame(NamedTuple):
    """One box of a flame graph. `left` and `width` are shares of the graph's width."""

    name: str
    detail: str
    depth: int
    left: float
    width: float
    heat: float
    """From -1, faster, to 1, slower."""


class FlameGraph(NamedTuple):
    """It is made only for a writer that draws it."""

    make: Callable[[], Sequence[Flame]]
    differential: bool


class Folded(NamedTuple):
    """Markdown shows only the summary, which is our own words, until the reader opens it."""

    summary: str
    blocks: "Document"


Block = Note | Table | Fields | Listing | Gallery | FlameGraph | Folded
Document = list[Block]
