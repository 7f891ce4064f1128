"""Whole programs as the sides of a trial. Each turn is one run, since a run has commands around it."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from truecycles.errors import InputError
from truecycles.runners.programs.commands import Command
from truecycles.runners.programs.launcher import CommandError, Outcome, open_launcher
from truecycles.runners.programs.tracks import Plan, ProgramTrack, distinct_commands
from truecycles.sampling.laps import Lap
from truecycles.sampling.loops import Loop
from truecycles.trials.pairing import can_run_together
from truecycles.trials.sides import shuffler

MOST_TOGETHER = 16


class ProgramSides:
    """Runs programs one at a time or, with `--together`, also at once on one CPU."""

    def __init__(
        self, tracks: Sequence[ProgramTrack], plan: Plan, untimed: Callable[[Command], None], stack: ExitStack
    ) -> None:
        self._tracks, self._plan, self._untimed = tracks, plan, untimed
        timeout = plan.timeout and plan.timeout * len(tracks)
        self._launchers = [stack.enter_context(open_launcher(timeout)) for _ in tracks if plan.together]

    def alone(self, side: int, loop: Loop | None = None) -> list[Lap]:
        """Run one program once."""
        return [lap_of(self._tracks[side].sample())]

    def in_turns(self, loops: Sequence[Loop] = (), *, helped: bool = False) -> list[list[Lap]]:
        """Run each program once, in shuffled order."""
        laps = {side: self.alone(side) for side in self._shuffled()}
        return [laps[side] for side in sorted(laps)]

    def at_once(self, loops: Sequence[Loop]) -> list[list[Lap]]:
        """Start every program on one CPU, where they meet the same noise and each is charged its own time."""
        programs, cpu = [track.program for track in self._tracks], shuffler.choice([*os.sched_getaffinity(0)])
        variables = {"PYTHONHASHSEED": str(shuffler.randrange(1, 2**32))} | os.environ  # so its luck cancels
        for launcher, track in zip(self._launchers, self._tracks, strict=True):
            os.sched_setaffinity(launcher.pid, {cpu})
            launcher.variables = variables
            track.calls += 1
        for command in distinct_commands([program.prepare for program in programs]):
            self._untimed(command)
        try:
            ends = {side: self._start(side) for side in self._shuffled()}
            laps = [[lap_of(ends[side](), together=True)] for side in sorted(ends)]
        except CommandError as error:
            hint = "It ran at once with the others. If they share a file or a port, leave out --together."
            raise CommandError(f"{error}\n{hint}") from None
        for command in distinct_commands([program.conclude for program in programs]):
            self._untimed(command)
        return laps

    def _start(self, side: int) -> Callable[[], Outcome]:
        command, plan = self._tracks[side].program.command, self._plan
        return self._launchers[side].start(command, plan.streams, may_fail=plan.ignore_failure)

    def _shuffled(self) -> list[int]:
        return shuffler.sample(range(len(self._tracks)), len(self._tracks))


def check_together(commands: int) -> None:
    """Refuse `--together` where it can't work."""
    if not can_run_together():
        raise InputError("--together needs Linux, which can hold programs to one CPU")
    if not 1 < commands <= MOST_TOGETHER:
        raise InputError(f"--together takes 2 to {MOST_TOGETHER} commands, not {commands:,}")


def lap_of(outcome: Outcome, *, together: bool = False) -> Lap:
    """Return one run as a lap. While a rival shares its CPU, only its own work says anything."""
    cost = outcome.cpu if together else outcome.cost
    own = min(outcome.first_thread or outcome.cpu, outcome.cpu, cost)
    return Lap(1, cost, cost, own, outcome.cpu - own, 0 if together else outcome.lost)
