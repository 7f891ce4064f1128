"""What `run` is asked to do, and each program's part in it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from truecycles.analysis.callgrind import require_valgrind
from truecycles.counters.perf.counting import Counters
from truecycles.options import (
    MAX_ROUNDS,
    CycleChoice,
    check_count,
    check_margin,
    check_number,
)
from truecycles.results.records import Result, Settings
from truecycles.runners.programs.commands import Command
from truecycles.runners.programs.launcher import (
    Launcher,
    Outcome,
    Streams,
)
from truecycles.runners.programs.probing import Probed
from truecycles.runners.programs.reduction import Run, reduce_runs
from truecycles.runners.programs.simulating import with_program_counts

SETTLING_STARTS = 8
"""A program starts slower after a long `--prepare`. Where those differ, `true` runs this often first."""
_NOTHING = Command("true", ["true"])


class Program(NamedTuple):
    name: str
    command: Command
    prepare: Command | None = None
    conclude: Command | None = None


@dataclass(frozen=True, kw_only=True)
class Plan:
    """See docs/programs.md for what each means."""

    runs: int | None = None
    budget: float = 3.0
    min_runs: int = 10
    max_runs: int = MAX_ROUNDS
    warmup: int = 1
    margin: float = 0.01
    timeout: float | None = None
    events: Sequence[str] = ()
    cycles: CycleChoice = "auto"
    ignore_failure: bool = False
    simulate: bool = False
    together: bool = False
    setup: Sequence[Command] = ()
    cleanup: Sequence[Command] = ()
    streams: Streams = field(default_factory=Streams)

    def __post_init__(self) -> None:
        if self.runs is not None:
            check_count("--runs", self.runs, 1, MAX_ROUNDS)
        check_number("--budget", self.budget, 1e-6, 1e7)
        check_count("--max-runs", self.max_runs, 1, MAX_ROUNDS)
        check_count("--min-runs", self.min_runs, 1, self.max_runs)
        check_count("--warmup", self.warmup, 0, MAX_ROUNDS)
        check_margin(self.margin)
        if self.simulate:
            require_valgrind()
        if self.timeout is not None:
            check_number("--timeout", self.timeout, 1e-3, 1e7)

    def progress(self, rounds: int, seconds: float) -> float:
        """1 or more when there are enough."""
        if self.runs is not None:
            return rounds / self.runs
        return max(min(rounds / self.min_runs, seconds / self.budget), rounds / self.max_runs)


class ProgramTrack:
    """Holds one program's runs."""

    def __init__(
        self,
        program: Program,
        plan: Plan,
        launcher: Launcher,
        counters: Counters | None,
        untimed: Callable[[Command | None], None],
    ) -> None:
        self.program, self._plan, self._launcher = program, plan, launcher
        self._counters, self._untimed = counters, untimed
        self._probed = Probed(launcher, counters)
        self.calls = 0
        self._peak_run: Outcome | None = None
        self.left_running = self.settles = False
        self.runs: list[Run] = []

    def sample(self) -> Outcome:
        """Make one timed run, with the commands around it."""
        self._untimed(self.program.prepare)
        for _ in range(SETTLING_STARTS if self.settles else 0):
            self._launcher.run(_NOTHING, Streams())
        run = self._probed.run(self.program.command, self._plan.streams, may_fail=self._plan.ignore_failure)
        self.calls += 1
        self.left_running |= run.outcome.left_running
        self.runs.append(run)
        self._untimed(self.program.conclude)
        return run.outcome

    def peaks(self) -> list[int]:
        return (
            [self._peak_run.peak_bytes] if self._peak_run else [run.outcome.peak_bytes for run in self.runs]
        )

    def measure_peak_if_small(self) -> None:
        if any(run.outcome.peak_bytes > run.outcome.floor_bytes for run in self.runs):
            return
        self._untimed(self.program.prepare)
        outcome = self._launcher.measure_peak(self.program.command, self._plan.streams)
        self.calls += 1
        if outcome.peak_bytes and outcome.status == self.runs[-1].outcome.status:
            self._peak_run = outcome
        self._untimed(self.program.conclude)

    def simulate(self, result: Result, launcher: Launcher) -> Result:
        def run(command: Command) -> None:
            self._untimed(self.program.prepare)
            # One that fails only under Valgrind has done other work than was timed.
            launcher.run(command, self._plan.streams, may_fail=any(each.outcome.status for each in self.runs))
            self._untimed(self.program.conclude)

        return with_program_counts(result, self.program.command, run)

    def result(self) -> Result:
        plan, counters = self._plan, self._counters
        return reduce_runs(
            self.runs,
            name=self.program.name,
            command=self.program.command,
            events=plan.events,
            may_count=plan.cycles != "estimated",
            reasons={} if counters is None else counters.reasons,
            includes_kernel=counters is None or counters.includes_kernel,
            calls=self.calls,
            left_running=self.left_running,
            peak_run=self._peak_run,
            settings=Settings(budget=None if plan.runs else plan.budget, rounds=plan.runs),
        )


def distinct_commands(commands: Sequence[Command | None]) -> list[Command]:
    return list({command.text: command for command in commands if command}.values())
