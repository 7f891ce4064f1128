"""What the gate is asked to do."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from truecycles.results.findings import Metric


class Progress(Protocol):
    def __call__(self, text: str, done: float = 0, /) -> None:
        """Never called during a sample. `done` is the share of the measuring that is over."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the gate's options ask for."""

    threshold: float
    metric: Metric = "time"
    together: bool = True
    jobs: int | None = None
    save: bool = False
    memory: float | None = None
    explain: bool = False
    simulate: bool = False
    budget: float | None = None
    timeout: float = 120
    build: str | None = None
    install: bool = False
    requirements: Sequence[str] = ()
    groups: Sequence[str] = ()
    locked: bool = False
    cache: bool = True
    python: str | None = None
    base_python: str | None = None
    paths: Sequence[str] = ()
    arguments: Sequence[str] = ()
    tests: bool = False
    """Whether ordinary tests are benchmarks too."""
    commands: Sequence[str] = ()
    imports: Sequence[str] = ()
    executables: Sequence[str] = ()
    """Of Google Benchmark."""
    align: bool = True
    shard: tuple[int, int] | None = None
    """Which of how many, from 1."""

    @property
    def has_programs(self) -> bool:
        return bool(self.commands or self.imports or self.executables)

    @property
    def paths_given(self) -> list[str]:
        """The arguments that may name files, as a shell would need them."""
        pairs = zip(["", *self.arguments], self.arguments, strict=False)
        return [shlex.quote(word) for before, word in pairs if before not in ("-k", "-m")]

    @property
    def counts_instructions(self) -> bool:
        return self.simulate or self.metric == "instructions"
