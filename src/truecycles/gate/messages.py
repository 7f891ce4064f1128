"""The gate's own messages to and from its workers, beside those of taking turns."""

import os

from msgspec import Struct

from truecycles.results.records import Result
from truecycles.stats.imports import ModuleTime
from truecycles.stats.memory_gating import MemorySample
from truecycles.workers.child import redirect

UNTOLD = "<object>"
"""In place of a parameter that can't be put in words."""


class Programs(Struct):
    """The benchmarks that are processes of their own."""

    commands: list[str] = []
    imports: list[str] = []
    executables: list[str] = []
    timeout: float | None = None
    origin: str = ""
    """The working tree."""
    loans: list[str] = []
    """The part of `python_path` that only the worker needs."""
    counts: int = 1
    """Runs under Valgrind."""


class Brief(Struct, tag=True):
    """A worker's first order."""

    root: str
    folder: str
    log: str
    python_path: list[str]
    foreign: list[str]
    """The other copies of the project."""
    environments: list[str]
    """Folders that may lie inside those, and are not the project."""
    children: str
    """The folder that gives child processes the import hook, and receives what they loaded."""
    arguments: list[str]
    files: list[str]
    """If any, the only files to collect."""
    aliases: dict[str, str]
    """Today's name of each benchmark that was renamed."""
    pair: int
    """How many came before. Compiled code takes its layout from this."""
    programs: Programs | None = None
    tests: bool = False
    """Whether ordinary tests are benchmarks too."""

    def enter(self) -> None:
        """In the worker: go to its folder, and print to its log."""
        redirect(self.log, 1, 2)
        os.makedirs(self.folder, exist_ok=True)
        os.chdir(self.folder)
        os.environ["PWD"] = self.folder


class Loaded(Struct):
    """What a worker, or a child of it, has loaded since its last report."""

    modules: dict[str, str] = {}
    """The file of each."""
    libraries: list[str] = []
    missed: list[str] = []
    """Modules that were asked for, and not found."""
    isolated: bool = False
    """Whether it started a Python process that the import hook cannot reach."""
    watched: str | None = None
    """The benchmark, if these are of one run of a program."""
    read: list[str] = []
    """The files of the side's tree that this run read, and its program wherever that is."""


class RunTest(Struct, tag=True):
    test: str
    following: str | None
    memory: bool = False
    """Measure its memory, and take no turns."""
    count: bool = False
    """Under Callgrind: make the calls that are ordered, and end the test there."""
    modules: bool = False
    """Time each module that it imports, once."""
    inspect: bool = True
    """Watch what it does to its inputs, and report what it has loaded. A few of its pairs are enough."""


class Leave(Struct, tag=True):
    """No more tests."""


class Collected(Struct, tag=True):
    tests: dict[str, str]
    """The file of each benchmark, from the tree's root. A program has none."""
    errors: dict[str, str]
    """By the id of what could not be collected."""
    configuration: str | None
    plugins: list[str] | None
    """The modules of the installed pytest plugins, or None if pytest or they import any of the project."""
    loaded: Loaded
    parameters: dict[str, dict[str, str]] = {}
    """Of each benchmark that has any, in words."""
    others: int = 0
    """How many tests are no benchmarks."""
    imports: dict[str, list[str]] = {}
    """For each script, the files of the modules that it loads."""


class Finished(Struct, tag=True):
    result: Result | None
    failure: str | None
    skipped: bool
    loaded: Loaded
    memory_only: bool = False
    wants_memory: bool | None = None
    memory: MemorySample | str | None = None
    """If ordered: the figures, or why there are none."""
    modules: list[ModuleTime] = []
    hung: bool = False


Order = Brief | RunTest | Leave
Report = Collected | Finished
