"""truecycles gate"""

import argparse
import dataclasses
import json
import re
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, get_args

import msgspec
from msgspec.structs import replace
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from truecycles.analysis.callgrind import require_valgrind
from truecycles.analysis.memory_trace import require_memray
from truecycles.cli import shared
from truecycles.cli.settings import apply_settings
from truecycles.cli.streams import INTERRUPTED, write_each
from truecycles.errors import InputError
from truecycles.gate.jobs import DEFAULT_JOBS
from truecycles.gate.request import Progress, Request
from truecycles.gate.run import gate, record_of
from truecycles.gate.sides.installers import find_uv
from truecycles.gate.suites.kinds import suite_for
from truecycles.options import check_count, check_number
from truecycles.report import markdown, terminal
from truecycles.report.console import make_console
from truecycles.report.content.gate import gate_comment, gate_document
from truecycles.report.document import Document
from truecycles.results.findings import GateRecord, Metric
from truecycles.results.labels import plain
from truecycles.results.storage import append
from truecycles.text import printable, say

PASSES_ON = "pytest"
"""The argument that receives everything after `--`."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Arguments after -- go to pytest, or are pyperf scripts or C files. "
        "Exit: 0 pass, 1 regression, 2 bad input, 3 inconclusive, 130 interrupted."
    )
    parser.add_argument("revision", metavar="BASE", help="the baseline: a branch, tag or commit")
    parser.add_argument(
        "candidate", nargs="?", metavar="CANDIDATE", help="likewise (default: the working tree)"
    )
    text = "also fail if peak or retained memory grows by this much (calls need the `memory` extra)"
    parser.add_argument("--memory", type=shared.percentage, metavar="PERCENT", help=text)
    text = "also give each benchmark's change in instructions, under Valgrind, beside the verdict"
    parser.add_argument("--simulate", action="store_true", help=text)
    text = "only this share of the benchmarks, from 1/N to N/N; `show` joins the saved shards"
    parser.add_argument("--shard", type=_shard, metavar="I/N", help=text)
    add_options(parser)


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("benchmarks other than pytest's; each may be repeated").add_argument
    for flag, name, value, text in [
        ("--run", "commands", "CMD", "a command, which runs in each tree"),
        ("--import", "imports", "MODULE", "importing this module in a new interpreter"),
        ("--google-benchmark", "executables", "PATH", "an executable that --build makes in each tree"),
    ]:
        add(flag, action="append", default=[], dest=name, metavar=value, help=text)
    text = "time ordinary tests too, pytest's or unittest's, without their fixtures"
    parser.add_argument("--tests", action="store_true", help=text)
    parser.add_argument("-k", action="append", default=[], metavar="PATTERN", help="only these benchmarks")
    add = parser.add_argument
    text = "the slowdown that counts as a regression (default 2%%)"
    add("--threshold", type=shared.percentage, default=0.02, metavar="PERCENT", help=text)
    text = "inconclusive, missing or both: exit 0 in spite of these"
    add("--allow", action="extend", type=_verdicts, default=[], metavar="VERDICTS", help=text)
    text = (
        "what the verdict is about: elapsed time (default), all threads' cycles, or Valgrind's instructions"
    )
    add("--metric", choices=get_args(Metric), default="time", help=text)
    add("--no-together", action="store_true", help="never run the two sides' calls at once")
    text = f"pairs of workers at once, each on its own core (default {DEFAULT_JOBS}, if there are that many)"
    add("--jobs", type=int, metavar="N", help=text)
    text = "a cap on the time spent measuring (default: about 5 a benchmark, and at least 120)"
    add("--budget", type=float, metavar="SECONDS", help=text)
    add("--timeout", type=float, default=120, metavar="SECONDS", help="when a worker has hung (default 120)")
    add("--no-explain", action="store_true", help="do not profile the 3 worst regressions")
    add("--install", action="store_true", help="build and install each side in a virtual environment")
    text = "with --install, also a package, a requirements.txt or extras such as '.[test]'"
    add("--with", action="append", default=[], dest="requirements", metavar="REQUIREMENT", help=text)
    text = "with --install, also this dependency group of pyproject.toml"
    add("--group", action="append", default=[], dest="groups", metavar="NAME", help=text)
    add("--locked", action="store_true", help="with --install, take the versions in each side's uv.lock")
    add("--no-cache", action="store_true", help="with --install, neither reuse nor keep wheels")
    add("--python", metavar="PATH", help="the candidate's interpreter (default: this one)")
    add("--base-python", metavar="PATH", help="the baseline's interpreter (default: this one)")
    add("--build", metavar="CMD", help="a shell command to run first in each tree, such as a compiler's")
    add("--no-align", action="store_true", help="do not have the builds align C and C++ functions")
    add("--path", action="append", default=[], metavar="FOLDER", help="import from here in each tree")
    add("--markdown", metavar="FILE", help="add a summary to this file, for a pull request")
    add("--save", metavar="FILE", help="also keep the measurements, for `truecycles show`")
    add("--json", action="store_true", help="print JSON instead of a table")


def add_settings(parser: argparse.ArgumentParser, arguments: argparse.Namespace, words: list[str]) -> None:
    apply_settings(parser, arguments, words, others=("memory", "simulate", "shard"))


def run(arguments: argparse.Namespace) -> int:
    request = dataclasses.replace(
        request_from(arguments), memory=arguments.memory, simulate=arguments.simulate, shard=arguments.shard
    )
    if request.memory is not None and not suite_for(request).has_programs:
        require_memray()
    if request.simulate:
        require_valgrind()
    with running() as progress:
        report, manager = gate(arguments.revision, arguments.candidate, request, progress)
        report = replace(report, allowed=arguments.allow)
        record = record_of(report, manager) if arguments.save else None
    fields = {
        "verdict": report.verdict,
        **msgspec.to_builtins(report),
        "geometric_mean": report.geometric_mean,
    }
    status = 0 if report.accepted else 1 if report.verdict == "regression" else 3
    status = INTERRUPTED if report.interrupted else status
    return deliver(
        arguments, fields, lambda fold: (gate_comment if fold else gate_document)(report), record, status
    )


def request_from(arguments: argparse.Namespace) -> Request:
    if arguments.budget is not None:
        check_number("--budget", arguments.budget, 0.001, 1e7)
    check_number("--timeout", arguments.timeout, 0.1, 1e7)
    if arguments.jobs is not None:
        check_count("--jobs", arguments.jobs, 1, 1024)
    if arguments.metric == "instructions":
        require_valgrind()
    shared.check_destination(arguments.markdown, "--markdown")
    shared.check_destination(arguments.save)
    for flag, given in [
        ("--with", arguments.requirements),
        ("--group", arguments.groups),
        ("--locked", arguments.locked),
    ]:
        if given and not arguments.install:
            raise InputError(f"{flag} needs --install, since your own environment is never changed")
    if arguments.locked and not find_uv():
        raise InputError("--locked needs uv, which is not on the path")
    request = Request(
        threshold=arguments.threshold,
        metric=arguments.metric,
        together=not arguments.no_together,
        jobs=arguments.jobs,
        save=bool(arguments.save),
        explain=not arguments.no_explain,
        budget=arguments.budget,
        timeout=arguments.timeout,
        build=arguments.build,
        install=arguments.install,
        requirements=arguments.requirements,
        groups=arguments.groups,
        locked=arguments.locked,
        tests=arguments.tests,
        cache=not arguments.no_cache,
        python=arguments.python,
        base_python=arguments.base_python,
        paths=arguments.path,
        arguments=[*(word for pattern in arguments.k for word in ("-k", pattern)), *arguments.pytest],
        commands=list(dict.fromkeys(arguments.commands)),
        imports=list(dict.fromkeys(arguments.imports)),
        executables=list(dict.fromkeys(arguments.executables)),
        align=not arguments.no_align,
    )
    if request.tests and request.has_programs:
        raise InputError("--tests needs a gate of its own, without --run, --import or --google-benchmark")
    suite_for(request).check_arguments()
    return request


def deliver(
    arguments: argparse.Namespace,
    fields: dict[str, Any],
    document: Callable[[bool], Document],
    record: GateRecord | None,
    status: int,
) -> int:
    """Print, summarize and save. Returns the exit status."""

    def show() -> None:
        if arguments.json:
            shared.write_bytes(json.dumps(plain(fields), indent=2).encode() + b"\n")
        else:
            terminal.write_narrow(document(False))

    def summarize() -> None:
        if arguments.markdown:
            append(arguments.markdown, markdown.write(document(True), markdown.COMMENT_LIMIT).encode())

    def save() -> None:
        if record:
            record.save(arguments.save)
        elif arguments.save:
            say("truecycles: nothing was measured, so nothing is saved")

    return write_each(show, summarize, save, status=status)


@contextmanager
def running() -> Iterator[Progress]:
    """A progress bar that is drawn only when told. A fault of ours must not exit with a regression's 1."""
    console = make_console(sys.stderr)
    live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False)

    def show(text: str, done: float = 0) -> None:
        if live.is_started:
            row = Table.grid(padding=(0, 1))
            row.add_row(ProgressBar(total=1, completed=done, width=30), printable(text))
            live.update(row, refresh=True)

    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)  # a CI system cancels a job with it
    try:
        with live if console.is_interactive else ExitStack():
            yield show
    except (InputError, OSError):
        raise
    except Exception:  # noqa: BLE001 (it is shown whole)
        raise InputError(f"the gate itself failed:\n{traceback.format_exc()}") from None
    finally:
        signal.signal(signal.SIGTERM, usual)


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", text.strip())
    if not (found and 1 <= int(found[1]) <= int(found[2])):
        raise argparse.ArgumentTypeError(f"a shard is I/N with I from 1 to N, such as 2/4, not {text!r}")
    return int(found[1]), int(found[2])


def _verdicts(text: str) -> list[str]:
    verdicts = [word.strip() for word in text.split(",")]
    if not set(verdicts) <= {"inconclusive", "missing"}:
        raise argparse.ArgumentTypeError(f"only inconclusive and missing can be allowed, not {text!r}")
    return verdicts
