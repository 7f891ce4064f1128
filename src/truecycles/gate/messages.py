"""The gate's own messages to and from its workers, beside those of taking turns."""

from msgspec import Struct

from truecycles.results.records import Result
from truecycles.runners.workers.protocol import TurnOrder, TurnReport


class Brief(Struct, tag=True):
    """A worker's first order."""

    root: str
    folder: str
    log: str
    python_path: list[str]
    foreign: list[str]
    """The other copies of the project."""
    own_names: list[str]
    arguments: list[str]


class RunTest(Struct, tag=True):
    test: str
    following: str | None


class Leave(Struct, tag=True):
    """No more tests."""


class Collected(Struct, tag=True):
    tests: dict[str, str]
    """The file of each benchmark, from the tree's root."""
    errors: dict[str, str]
    """By the id of what could not be collected."""
    configuration: str | None
    plugins: list[str] | None
    """The modules of the installed pytest plugins, or None if pytest or they import any of the project."""


class Finished(Struct, tag=True):
    result: Result | None
    failure: str | None
    skipped: bool
    imported: list[str]
    """The files of its tree that the worker has loaded."""
    stray: str | None
    """A module of the project that came from outside the tree."""


class Ended(Struct, tag=True):
    status: int


Order = Brief | RunTest | Leave | TurnOrder
Report = Collected | Finished | Ended | TurnReport
