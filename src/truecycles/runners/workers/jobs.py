"""The messages that begin and end a worker that measures a statement."""

from msgspec import Struct

from truecycles.results.records import Result
from truecycles.workers.protocol import Failed

__all__ = ["Done", "Failed", "Job"]


class Job(Struct, tag=True):
    """Code travels as JSON of its own, which can hold any string."""

    statements: str
    index: int
    """Which of them is this worker's. With several, it takes turns."""
    options: str
    path: list[str]


class Done(Struct, tag=True):
    result: Result
    value: bytes
    """A sketch of what its calls return."""
