"""`truecycles freq`: the effective clock of each CPU."""

import argparse
import itertools
import json
import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress

from rich.console import Group
from rich.live import Live

from truecycles.counters.clock.survey import CpuClock, Survey
from truecycles.errors import InputError
from truecycles.report import terminal
from truecycles.report.console import make_console
from truecycles.report.content import frequency as report

_INTERVALS = (0.01, 3600)
_ROUNDS_KEPT = 100


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--watch", action="store_true", help="keep measuring, with history, until Ctrl-C")
    parser.add_argument(
        "--interval", type=float, default=0.5, metavar="SECONDS", help="the length of a round (default 0.5)"
    )
    parser.add_argument("--count", type=int, metavar="N", help="watch for N rounds, then stop")
    parser.add_argument("--json", action="store_true", help="print JSON; when watching, one line a round")


def run(arguments: argparse.Namespace) -> int:
    if not _INTERVALS[0] <= arguments.interval <= _INTERVALS[1]:
        raise InputError(f"--interval must be between {_INTERVALS[0]} and {_INTERVALS[1]} seconds")
    if arguments.count is not None and not 1 <= arguments.count <= sys.maxsize:
        raise InputError("--count must be a positive number of rounds")
    with closing(Survey()) as survey:
        rounds = _rounds(survey, arguments.interval)
        if arguments.watch or arguments.count:
            with suppress(KeyboardInterrupt):  # the usual way to stop watching
                _watch(itertools.islice(rounds, arguments.count), arguments.json)
        elif arguments.json:
            print(json.dumps(report.as_dict(next(rounds)), indent=2))
        else:
            terminal.write(report.snapshot(next(rounds)))
    return 0


def _rounds(survey: Survey, interval: float) -> Iterator[list[CpuClock]]:
    while True:
        start = time.monotonic()
        yield survey.measure(interval)
        time.sleep(max(0.0, start + interval - time.monotonic()))


def _watch(rounds: Iterable[list[CpuClock]], as_json: bool) -> None:
    console = make_console()
    history: deque[list[CpuClock]] = deque(maxlen=_ROUNDS_KEPT)
    # The view is redrawn only between rounds, so no thread draws during a measurement.
    live = Live(console=console, auto_refresh=False, redirect_stdout=False, redirect_stderr=False)
    try:
        for clocks in rounds:
            history.append(clocks)
            if as_json:
                print(json.dumps({"time": time.time(), **report.as_dict(clocks)}), flush=True)
                continue
            view = Group(*terminal.lines_of(report.watched(list(history), console.width), console))
            if console.is_interactive:
                live.start()
                live.update(view, refresh=True)
            else:
                console.print(view, "")
    finally:
        live.stop()
