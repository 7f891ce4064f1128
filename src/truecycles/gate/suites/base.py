"""What the gate needs to know of a kind of suite."""

from abc import ABC, abstractmethod
from pathlib import Path

from truecycles.gate.messages import Collected
from truecycles.gate.request import Request
from truecycles.gate.sides.proof import Proof
from truecycles.gate.sides.trees import Revision, Tree


class BenchmarkSuite(ABC):
    worker: str
    """The module that a worker runs. It lists the benchmarks, and runs those that it is told to."""
    collector: str
    """Who lists them, for messages."""
    proof: type[Proof]
    whole = False
    """Whether each benchmark is a program that the worker starts, and not a call that it makes."""
    native = False
    """Whether every benchmark is machine code, in a program that the worker starts."""

    def __init__(self, request: Request, folder: Path) -> None:
        """`folder` is where the arguments' paths start from: in the candidate's tree, once there is one."""
        self.request, self.folder = request, folder

    @property
    def has_programs(self) -> bool:
        """Whether the measured code runs outside the worker, which then needs neither memray nor Valgrind."""
        return self.whole or self.native

    @property
    def tools(self) -> list[str]:
        """The packages that a worker needs."""
        return ["memray"] * (self.request.memory is not None and not self.has_programs)

    @abstractmethod
    def claims(self) -> bool:
        """Whether the request is for this kind."""

    @abstractmethod
    def check_arguments(self) -> None:
        """Raises InputError for a mistake, before anything is copied."""

    @abstractmethod
    def refusal(self, collected: Collected, tree: Tree) -> str | None:
        """Why the gate can't go on with what the candidate has, if so."""

    @abstractmethod
    def shared_files(self, old: Tree, new: Tree, files: set[str], collected: Collected) -> set[str]:
        """Those that hold no code under test, so that one version can run on both sides.

        `files` hold the benchmarks.
        """

    def sources(self, tree: Revision, newest: Revision) -> set[str]:
        """Like `shared_files`, for those of the newest revision that a side needs before its build."""
        return set()

    def left_out(self) -> list[str]:
        """Notes on what the arguments name and it does not run."""
        return []

    def arguments(self, tree: Tree) -> list[str]:
        """For its workers, before the user's."""
        return []

    def bodies(self, file: Path) -> dict[str, str]:
        """Each benchmark's code, by its name within the file. A renamed one is known by it."""
        return {}
