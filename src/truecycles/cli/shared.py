"""Options and output that the measuring commands share."""

import argparse
import functools
import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout, suppress

from truecycles.cli.streams import write_each
from truecycles.counters.perf.events import split_events
from truecycles.errors import InputError
from truecycles.options import parse_percentage
from truecycles.results.records import Record
from truecycles.results.storage import encode


def percentage(text: str) -> float:
    try:
        return parse_percentage(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_margin(parser: argparse.ArgumentParser) -> None:
    text = "smallest change to call slower or faster (default 1%%)"
    parser.add_argument("--margin", type=percentage, default=0.01, metavar="PERCENT", help=text)


def add_counter_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    text = "perf events to count too, joined by commas"
    add("--events", action="extend", type=split_events, default=[], metavar="NAMES", help=text)
    add("--cycles", choices=["auto", "counted", "estimated"], default="auto", help="where cycles come from")


def add_simulate(parser: argparse.ArgumentParser) -> None:
    text = "also count instructions, branches and cache misses under Valgrind; they repeat from day to day"
    parser.add_argument("--simulate", action="store_true", help=text)


def add_output_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the saved format instead of a table")
    parser.add_argument("--save", metavar="FILE", help="also keep the result, for `truecycles show`")


def check_destination(path: str | None, option: str = "--save") -> None:
    """Refuse a hopeless path before spending time on a measurement."""
    if path is None:
        return
    if os.path.isdir(path) or not path:
        raise InputError(f"{option} needs a file name, not the folder {path or '.'}")
    if not os.path.isdir(folder := os.path.dirname(path) or "."):
        raise InputError(f"{option}: there is no folder {folder}")


def deliver(
    record: Record, arguments: argparse.Namespace, *more: Callable[[], object], aside: bool = False
) -> int:
    """Print, save and write `more`. Returns the exit status. `aside` leaves standard output to those."""

    def show() -> None:
        if arguments.json:
            write_bytes(encode(record))
            return
        from truecycles.report.terminal import print_record

        with redirect_stdout(sys.stderr) if aside else nullcontext():
            print_record(record)

    return write_each(show, lambda: arguments.save and record.save(arguments.save), *more)


def write_bytes(data: bytes) -> None:
    """Files for other programs are UTF-8 in every locale."""
    sys.stdout.flush()
    rest = memoryview(data)
    while rest:  # with PYTHONUNBUFFERED, a write that fills the disk takes a part and raises nothing
        rest = rest[sys.stdout.buffer.write(rest) :]


@contextmanager
def output_lent(*, to_stderr: bool) -> Iterator[None]:
    """Users' code may replace, redirect or close standard output, and the result still gets out.

    `to_stderr` keeps whatever it prints, from Python or C, out of the JSON.
    """
    stdout, stderr = sys.stdout, sys.stderr
    stdout.flush()
    saved = os.dup(1)
    if to_stderr:
        os.dup2(2, 1)
    if stdout is sys.__stdout__ and isinstance(stdout, io.TextIOWrapper):
        sys.stdout = io.TextIOWrapper(
            open(1, "wb", buffering=0 if stdout.write_through else -1, closefd=False),  # noqa: SIM115
            stdout.encoding,
            stdout.errors,
            line_buffering=stdout.line_buffering,
            write_through=stdout.write_through,
        )
    lent = sys.stdout
    try:
        yield
    finally:
        for stream in sys.stdout, lent, stdout:
            with suppress(AttributeError, ValueError, OSError):
                stream.flush()
        sys.stdout, sys.stderr = stdout, stderr
        os.dup2(saved, 1)
        os.close(saved)


output_to_stderr = functools.partial(output_lent, to_stderr=True)
