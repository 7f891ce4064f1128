"""truecycles gate"""

import argparse
import importlib.util
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec
from rich.live import Live

from truecycles.cli import shared
from truecycles.errors import InputError
from truecycles.gate.run import Request, gate
from truecycles.options import check_number
from truecycles.report import markdown, terminal
from truecycles.report.console import make_console
from truecycles.report.content.gate import gate_document
from truecycles.text import printable

PASSES_ON = "pytest"
"""The argument that receives everything after `--`."""

_STATUS = {"pass": 0, "regression": 1, "inconclusive": 3}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Arguments after -- go to pytest. Exit: 0 pass, 1 regression, 2 bad input, 3 inconclusive."
    )
    add = parser.add_argument
    add("revision", metavar="REV", help="the baseline: a branch, tag or commit")
    add(
        "--threshold",
        type=shared.percentage,
        default=0.02,
        metavar="PERCENT",
        help="the slowdown that counts as a regression (default 2%%)",
    )
    add(
        "--budget", type=float, metavar="SECONDS", help="time to measure (default 5 a benchmark, at least 28)"
    )
    add("--timeout", type=float, default=120, metavar="SECONDS", help="when a worker has hung (default 120)")
    add("--build", metavar="CMD", help="a shell command to run first in each tree, such as a compiler's")
    add("--path", action="append", default=[], metavar="FOLDER", help="import from here in each tree")
    add("--markdown", metavar="FILE", help="add a summary to this file, for a pull request")
    add("--json", action="store_true", help="print JSON instead of a table")


def run(arguments: argparse.Namespace) -> int:
    if arguments.budget is not None:
        check_number("--budget", arguments.budget, 0.001, 1e7)
    check_number("--timeout", arguments.timeout, 0.1, 1e7)
    shared.check_destination(arguments.markdown, "--markdown")
    if not importlib.util.find_spec("pytest"):
        raise InputError("the gate runs pytest benchmarks, and pytest is not installed")
    request = Request(
        revision=arguments.revision,
        threshold=arguments.threshold,
        budget=arguments.budget,
        timeout=arguments.timeout,
        build=arguments.build,
        paths=arguments.path,
        arguments=arguments.pytest,
    )
    with _status_line() as progress:
        report = gate(request, progress)
    try:
        if arguments.json:
            fields = {"verdict": report.verdict, **msgspec.to_builtins(report)}
            shared.write_bytes(json.dumps(fields, indent=2).encode() + b"\n")
        else:
            terminal.write(gate_document(report))
    finally:
        if arguments.markdown:
            with open(arguments.markdown, "a", encoding="utf-8") as file:
                file.write(markdown.write(gate_document(report)))
    return _STATUS[report.verdict]


@contextmanager
def _status_line() -> Iterator[Callable[[str], None]]:
    """Drawn only when told, which is between pairs."""
    console = make_console(sys.stderr)
    if not console.is_interactive:
        yield lambda text: None
        return
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield lambda text: live.update(printable(text), refresh=True)
