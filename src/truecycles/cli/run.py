"""truecycles run"""

import argparse
import itertools
import math
import os
import re
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial

from truecycles.cli import shared
from truecycles.errors import InputError
from truecycles.results.naming import distinct
from truecycles.results.records import Record, results_of
from truecycles.results.storage import write_atomically
from truecycles.runners.programs.commands import Command, parse_command
from truecycles.runners.programs.launcher import CommandError, Streams
from truecycles.runners.programs.running import Report, run_programs
from truecycles.runners.programs.tracks import Plan, Program, distinct_commands

MAX_COMMANDS = 1000
_EXPORTS = ("json", "csv", "markdown")
_REDRAW_SECONDS = 0.1
_BUDGET_TOGETHER = 7.5


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("commands", nargs="+", metavar="CMD", help="a program and its arguments, in quotes")

    add = parser.add_argument_group("how often").add_argument
    add("-r", "--runs", type=int, metavar="N", help="time exactly N runs of each command")
    text = f"time to spend on all the commands (default 3, or {_BUDGET_TOGETHER:g} with --together)"
    add("--budget", type=float, metavar="SECONDS", help=text)
    add("-m", "--min-runs", type=int, metavar="N", help="overrun the budget for N runs (default 10)")
    add("-M", "--max-runs", type=int, metavar="N", help="stop after N runs, even within the budget")
    add("-w", "--warmup", type=int, default=1, metavar="N", help="untimed runs first (default 1)")
    add("--timeout", type=float, metavar="SECONDS", help="give up if any one run takes longer")

    add = parser.add_argument_group("untimed commands, each given once or once for every CMD").add_argument
    for flags, when in (
        (("-s", "--setup"), "before all the runs"),
        (("-p", "--prepare"), "before each run"),
        (("-C", "--conclude"), "after each run"),
        (("-c", "--cleanup"), "after all the runs"),
    ):
        add(*flags, action="append", default=[], metavar="CMD", help=when)

    group = parser.add_argument_group("how commands run")
    add = group.add_mutually_exclusive_group().add_argument
    add("--shell", action="store_const", const="/bin/sh", help="use /bin/sh, whose start is timed too")
    add("-S", "--with-shell", dest="shell", metavar="SHELL", help="use this shell")
    add("-N", "--no-shell", dest="shell", action="store_const", const=None, help="use none (the default)")
    add = group.add_argument
    text = "in each round, also run the commands at once on one CPU, which shows far smaller changes"
    add("--together", action="store_true", help=text)
    add("-i", "--ignore-failure", action="store_true", help="time a command even if its status is not 0")
    add("--input", default=os.devnull, metavar="FILE", help="each run's standard input")
    add(
        "-L",
        "--parameter-list",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUES"),
        help="put each of the values, joined by commas, in place of {NAME}",
    )
    add(
        "-P",
        "--parameter-scan",
        nargs=3,
        action="append",
        default=[],
        metavar=("NAME", "FIRST", "LAST"),
        help="the same for a range of whole numbers",
    )
    add = group.add_mutually_exclusive_group().add_argument
    add("--output", default=os.devnull, metavar="FILE", help="each run's standard output")
    add("--show-output", action="store_true", help="let the commands' output through")

    add = parser.add_argument
    add("-n", "--name", "--command-name", action="append", default=[], help="a name for each CMD, in order")
    shared.add_margin(parser)
    shared.add_counter_options(parser)
    shared.add_simulate(parser)
    shared.add_output_options(parser)

    add = parser.add_argument_group("files in hyperfine's formats; - is standard output").add_argument
    for kind in _EXPORTS:
        add(f"--export-{kind}", metavar="FILE")


def run(arguments: argparse.Namespace) -> int:
    if sys.platform == "win32":
        raise InputError("`run` needs Linux or macOS; on Windows, use it inside WSL")
    exports = {kind: path for kind in _EXPORTS if (path := getattr(arguments, f"export_{kind}")) is not None}
    _check_destinations(arguments, exports)
    programs, plan, parameters = _read(arguments)
    piped = "-" in exports.values()
    with (
        _exiting_on_signals(),
        shared.output_to_stderr() if arguments.json or piped else nullcontext(),
        _progress(drawn=sys.stderr.isatty() and not arguments.show_output) as report,
    ):
        try:
            record = run_programs(programs, plan, report)
        except CommandError as error:
            if len(arguments.commands) == 1 or any(" " in text for text in arguments.commands):
                raise
            hint = "Each word was taken as a command: put a program and its arguments in one pair of quotes."
            raise CommandError(f"{error}\n{hint}") from None
    more = [partial(_export, record, parameters, kind, path) for kind, path in exports.items()]
    return shared.deliver(record, arguments, *more, aside=piped)


def _check_destinations(arguments: argparse.Namespace, exports: dict[str, str]) -> None:
    taken = {os.path.realpath(arguments.input): "--input"} | ({"-": "--json"} if arguments.json else {})
    for option, path in {
        "--save": arguments.save,
        **{f"--export-{k}": p for k, p in exports.items()},
    }.items():
        shared.check_destination(path, option)
        if path not in (None, os.devnull):
            place = path if path == "-" and option != "--save" else os.path.realpath(path)
            if (other := taken.setdefault(place, option)) != option:
                raise InputError(f"{option} and {other} would both use {path}")


def _export(record: Record, parameters: Sequence[dict[str, object]], kind: str, path: str) -> None:
    from truecycles.report.export.hyperfine import WRITERS, entry

    data = WRITERS[kind](list(map(entry, results_of(record), parameters))).encode()
    if path == "-":
        shared.write_bytes(data)
    else:
        write_atomically(path, data)


def _read(arguments: argparse.Namespace) -> tuple[list[Program], Plan, list[dict[str, object]]]:
    """The programs, how to run them, and each one's parameters."""
    count = len(arguments.commands)
    if len(arguments.name) > count:
        raise InputError(f"there are {len(arguments.name)} names for {count} command{'s' * (count > 1)}")
    roles = ("setup", "prepare", "conclude", "cleanup")
    texts = {"command": arguments.commands}
    for role in roles:
        if len(given := getattr(arguments, role)) not in (0, 1, count):
            raise InputError(f"give --{role} once, or once for each command, not {len(given)} times")
        texts[f"--{role} command"] = given * count if len(given) == 1 else given
    names: list[str] = []
    rows: list[list[Command | None]] = []
    combinations = _parameter_values(arguments, [text for column in texts.values() for text in column])
    for values in combinations:
        for index, text in enumerate(arguments.commands):
            name = arguments.name[index] if index < len(arguments.name) else text
            hidden = ", ".join(f"{key}={value}" for key, value in values.items() if f"{{{key}}}" not in name)
            names.append(_filled(name, values) + (f" ({hidden})" if hidden else ""))
            rows.append(
                [
                    parse_command(_filled(column[index], values), arguments.shell, role) if column else None
                    for role, column in texts.items()
                ]
            )
    programs = [
        Program(name, command, prepare, conclude)
        for name, (command, _, prepare, conclude, _) in zip(distinct(names), rows, strict=True)
        if command
    ]
    plan = _plan(arguments, *(distinct_commands([row[role] for row in rows]) for role in (1, 4)))
    return programs, plan, [values for values in combinations for _ in range(count)]


def _plan(arguments: argparse.Namespace, setup: list[Command], cleanup: list[Command]) -> Plan:
    limits = {
        name: value
        for name in ("budget", "min_runs", "max_runs")
        if (value := getattr(arguments, name)) is not None
    }
    if limits and arguments.runs is not None:
        raise InputError(f"--runs and --{min(limits).replace('_', '-')} exclude each other")
    limits.setdefault("budget", _BUDGET_TOGETHER if arguments.together else Plan.budget)
    limits.setdefault("min_runs", min(Plan.min_runs, limits.get("max_runs", Plan.max_runs)))
    if arguments.input != os.devnull and os.path.exists(arguments.input):
        if not os.path.isfile(arguments.input):
            raise InputError(f"--input needs a file that every run can read anew, not {arguments.input}")
        if os.path.exists(arguments.output) and os.path.samefile(arguments.input, arguments.output):
            raise InputError("--output would overwrite --input")
    return Plan(
        **limits,
        runs=arguments.runs,
        warmup=arguments.warmup,
        margin=arguments.margin,
        timeout=arguments.timeout,
        events=list(dict.fromkeys(arguments.events)),
        cycles=arguments.cycles,
        ignore_failure=arguments.ignore_failure,
        simulate=arguments.simulate,
        together=arguments.together,
        setup=setup,
        cleanup=cleanup,
        streams=Streams(arguments.input, arguments.output, arguments.show_output),
    )


def _parameter_values(arguments: argparse.Namespace, texts: Sequence[str]) -> list[dict[str, object]]:
    """Every combination, which is a single empty one if there are no parameters."""
    parameters: list[tuple[str, Sequence[object]]] = [
        (name, values.split(",")) for name, values in arguments.parameter_list
    ]
    for name, *ends in arguments.parameter_scan:
        if not all(re.fullmatch(r"-?[0-9]{1,18}", end) for end in ends) or int(ends[0]) > int(ends[1]):
            raise InputError(f"--parameter-scan needs whole numbers in order, not {' and '.join(ends)}")
        parameters.append((name, range(int(ends[0]), int(ends[1]) + 1)))
    names = [name for name, _ in parameters]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"the parameter {name} is given twice")
        if not any(f"{{{name}}}" in text for text in texts):
            raise InputError(f"no command holds {{{name}}}")
    count = len(arguments.commands) * math.prod(len(values) for _, values in parameters)
    if count > MAX_COMMANDS:
        raise InputError(f"that makes {count:,} commands, and the most is {MAX_COMMANDS:,}")
    return [dict(zip(names, row, strict=True)) for row in itertools.product(*(v for _, v in parameters))]


def _filled(text: str, values: dict[str, object]) -> str:
    return re.sub(r"\{([^{}]*)\}", lambda field: str(values.get(field[1], field[0])), text)


@contextmanager
def _exiting_on_signals() -> Iterator[None]:
    """Unwind, so that the programs are gone before this process is."""
    with ExitStack() as stack:
        for number in (number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")):
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, lambda received, _: sys.exit(128 + received))
                stack.callback(signal.signal, number, signal.SIG_DFL)
        yield


@contextmanager
def _progress(*, drawn: bool) -> Iterator[Report]:
    """A bar with no thread of its own, so that it draws only when told."""
    if not drawn:
        yield lambda stage, done: None
        return
    from rich.progress import Progress

    from truecycles.report.console import make_console

    console = make_console(sys.stderr)
    with Progress(
        console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
    ) as bar:
        task, due = bar.add_task("starting", total=1), 0.0

        def report(stage: str, done: float) -> None:
            nonlocal due
            if time.monotonic() >= due:
                bar.update(task, description=stage, completed=done, refresh=True)
                due = time.monotonic() + _REDRAW_SECONDS

        yield report
