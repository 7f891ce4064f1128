"""Programs that run at once on one CPU, where they meet the same noise and each is charged its own time."""

import os
import random
from collections.abc import Sequence
from contextlib import ExitStack

from truecycles.errors import InputError
from truecycles.runners.programs.commands import Command
from truecycles.runners.programs.launcher import CommandError, Outcome, Streams, open_launcher
from truecycles.stats.ratios import Block
from truecycles.stats.trials import (
    Costs,
    Trial,
    is_all_work,
    is_skewed,
    observed,
    steadied,
    trusted,
    working_share,
)
from truecycles.trials.pairing import can_run_together

MOST_TOGETHER = 16
_ROUNDS_PER_RUN_ALONE = 3
"""For programs whose time is their CPU time."""
_TO_SUSPECT, _TO_OVERRULE, WHEN_OVERRULED = 0.8, 0.99, 0.999
"""Confidences. Runs alone count only if they stand out, as by chance they may, so their interval is wider."""


class Together:
    def __init__(self, commands: Sequence[Command], timeout: float | None, stack: ExitStack) -> None:
        if not can_run_together():
            raise InputError("--together needs Linux, which can hold programs to one CPU")
        if not 1 < len(commands) <= MOST_TOGETHER:
            raise InputError(f"--together takes 2 to {MOST_TOGETHER} commands, not {len(commands):,}")
        self._commands, timeout = commands, timeout and timeout * len(commands)
        self._launchers = [stack.enter_context(open_launcher(timeout)) for _ in commands]
        self.rounds: list[list[float]] = []
        """Each command's CPU seconds."""
        self._alone: dict[int, Costs] = {}
        """By round."""

    @property
    def wants_runs_alone(self) -> bool:
        """In the latest round. Only those show waits and parallelism."""
        due = len(self.rounds) <= _ROUNDS_PER_RUN_ALONE or len(self.rounds) % _ROUNDS_PER_RUN_ALONE == 0
        if due or not is_all_work([*self._alone.values()]):
            return True
        sides = range(1, len(self._commands))
        return any(is_skewed(self._trials(side)[0], 1, _TO_SUSPECT) for side in sides)

    def take_round(self, streams: Streams, *, may_fail: bool) -> None:
        cpu, count = random.choice(sorted(os.sched_getaffinity(0))), len(self._commands)
        variables = {"PYTHONHASHSEED": str(random.randrange(1, 2**32))} | os.environ  # so its luck cancels
        for launcher in self._launchers:
            os.sched_setaffinity(launcher.pid, {cpu})
            launcher.variables = variables
        try:
            ends = {
                at: self._launchers[at].start(self._commands[at], streams, may_fail=may_fail)
                for at in random.sample(range(count), count)
            }
            self.rounds.append([ends[at]().cpu for at in range(count)])
        except CommandError as error:
            hint = "It ran at once with the others. If they share a file or a port, leave out --together."
            raise CommandError(f"{error}\n{hint}") from None

    def add_runs_alone(self, outcomes: Sequence[Outcome]) -> None:
        self._alone[len(self.rounds) - 1] = Costs([o.cost for o in outcomes], [o.cpu for o in outcomes])

    def observations(self, side: int) -> tuple[list[Block], bool]:
        """Of that command against the first; and whether they are from the runs together, which they are
        unless the runs alone contradict those."""
        trials, typical = self._trials(side)
        counted = list(filter(None, trusted(trials, confidence=_TO_OVERRULE)))
        blocks = [observed(*trial.costs.seconds) for trial in counted]
        if counted[0].method != "together":
            return blocks, False
        return [block._replace(typical=log) for block, log in zip(blocks, typical, strict=True)], True

    def _trials(self, side: int) -> tuple[list[Trial], list[float | None]]:
        """Also each one's typical log ratio: that of its work, were waits and parallelism unchanged."""
        alone = {at: Costs(*([own[0], own[side]] for own in costs)) for at, costs in self._alone.items()}
        plain, trials, typical = is_all_work([*alone.values()]), [], []
        for at, cpu in enumerate(self.rounds):
            work, timed = Costs([cpu[0], cpu[side]], [cpu[0], cpu[side]]), alone.get(at)
            if plain:
                trials.append(Trial("together", work, work.seconds, timed))
                typical.append(work.log_ratio(1))
            elif timed:
                trials.append(Trial("together", steadied(timed, work), timed.seconds, timed))
                typical.append((work.log_ratio(1) or 0) * working_share(timed))
        return trials, typical
