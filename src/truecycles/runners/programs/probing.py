"""One run of a program, with the clock probed beside it and any counters read."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, nullcontext

from truecycles.counters.clock.probe import estimate_clock
from truecycles.counters.perf.channels import Opened
from truecycles.counters.perf.counting import Counters
from truecycles.counters.perf.groups import Subject
from truecycles.counters.perf.routes import open_events
from truecycles.errors import InputError
from truecycles.options import CycleChoice
from truecycles.runners.programs.commands import Command
from truecycles.runners.programs.launcher import Launcher, Streams
from truecycles.runners.programs.reduction import COUNTED_TIME, Run

_PROBE_SHARE = 0.03
_PROBE_SECONDS = (0.5e-3, 30e-3)
"""Longer beside a longer run, during which this process's core may have gone to sleep and slowed down."""


class Probed:
    """For the runs of one program."""

    def __init__(self, launcher: Launcher, counters: Counters | None) -> None:
        self._launcher, self._counters = launcher, counters
        self._probe_seconds = _PROBE_SECONDS[0]

    def run(self, command: Command, streams: Streams, *, may_fail: bool = False) -> Run:
        counters, before = self._counters, estimate_clock(self._probe_seconds).hz
        start = time.perf_counter()
        with nullcontext() if counters is None else counters:
            outcome = self._launcher.run(command, streams, may_fail=may_fail)
        self._probe_seconds = min(max(outcome.seconds * _PROBE_SHARE, _PROBE_SECONDS[0]), _PROBE_SECONDS[1])
        after = estimate_clock(self._probe_seconds).hz
        counts = ({}, frozenset[str]()) if counters is None else (counters.to_dict(), counters.scaled)
        return Run(start, outcome, (before, after), *counts)


class _LaunchedCounters(Counters):
    """Counts the programs that another process starts, from their exec, and never that process itself."""

    def __init__(self, launcher: int, events: Sequence[str]) -> None:
        self._target = Subject(tasks=(launcher,), inherit=True, on_exec=True)
        super().__init__(*dict.fromkeys(events), scope="programs")

    def _open(self) -> Opened:
        opened = open_events(self._events, self._target)
        # Idle twins that children do not inherit; `perf._anchor` says why the parent needs them.
        anchors = open_events(self._events, self._target._replace(inherit=False))
        opened.ballast += [*anchors.channels, *anchors.ballast]
        return opened


def open_counters(
    launcher: Launcher, stack: ExitStack, cycles: CycleChoice, events: Sequence[str] = ()
) -> Counters | None:
    wanted = [*["cycles"] * (cycles != "estimated"), *events]
    if not wanted:
        return None
    counters = stack.enter_context(closing(_LaunchedCounters(launcher.pid, wanted)))
    if "cycles" in counters.routes:
        counters.close()
        counters = stack.enter_context(closing(_LaunchedCounters(launcher.pid, [*wanted, COUNTED_TIME])))
    if cycles == "counted" and "cycles" not in counters.routes:
        raise InputError(f"cycles cannot be counted here: {counters.reasons['cycles']}")
    return counters
