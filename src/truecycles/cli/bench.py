"""truecycles bench"""

import argparse
import os
import re
import sys
from contextlib import chdir
from typing import Any

from truecycles.cli import shared, streams
from truecycles.errors import InputError
from truecycles.options import Options
from truecycles.results.records import Record
from truecycles.runners.benchmarking import bench, compare
from truecycles.targets.tracebacks import user_traceback

_SUFFIXES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("statements", nargs="+", metavar="STMT", help="Python code, which may await")
    add("-s", "--setup", action="append", help="code to run once first; may be repeated")
    inputs = parser.add_mutually_exclusive_group().add_argument
    inputs("--fresh", metavar="CODE", help="makes each call's own input, untimed: 'x = data.copy()'")
    text = "varied inputs, of which each call gets a copy of the next as x: '[make() for _ in range(200)]'"
    inputs("--pool", metavar="EXPRESSION", help=text)
    add(
        "--sweep",
        metavar="NAME=SIZES",
        type=parse_sweep,
        help="fit cost per element, and race several statements: n=100,1k,10k or, doubling, n=1k..1M",
    )
    add(
        "--processes",
        type=int,
        default=1,
        metavar="N",
        help="measure in N new processes, and include their spread",
    )
    text = "with --processes, never run the statements at once"
    add("--no-together", action="store_false", dest="together", help=text)
    text = "whether the garbage collector runs inside timed batches (by default it does)"
    add("--gc", action=argparse.BooleanOptionalAction, default=True, help=text)
    add("--wait", metavar="CODE", help="ends each timed batch: waits for the work that the statement queued")
    add_measuring_options(parser)


def add_measuring_options(parser: argparse.ArgumentParser) -> None:
    """Those that apply to code in any language."""
    add = parser.add_argument
    add("--per", type=float, default=1, metavar="N", help="divide every figure by N")
    text = "the most time to spend (by default as long as it takes, up to about 3 s)"
    add("--budget", type=float, metavar="SECONDS", help=text)
    shared.add_margin(parser)
    shared.add_counter_options(parser)
    text = "warnings to leave out, joined by commas"
    add("--ignore", action="extend", type=_codes, default=[], metavar="CODES", help=text)
    text = "also find a call's peak memory, retained bytes and allocations (needs the `memory` extra)"
    add("--memory", action="store_true", help=text)
    shared.add_simulate(parser)
    text = (
        "also show each function's own time, or its change, from 3 s more (or another --budget) of sampling"
    )
    add("--explain", action="store_true", help=text)
    add("--rounds", type=int, metavar="N", help="take exactly N samples, and make no other calls")
    add("--batch", type=int, metavar="N", help="calls in each sample")
    add("--warmup", type=int, default=0, metavar="N", help="with --rounds: rounds to discard first")
    shared.add_output_options(parser)


def run(arguments: argparse.Namespace) -> int:
    shared.check_destination(arguments.save)
    folder = os.getcwd()
    sys.path.insert(0, folder)  # as `python -c` does
    try:
        # The user's code may change directory, which must not move the saved file.
        with shared.output_lent(to_stderr=arguments.json), chdir(folder):
            record = measure(arguments)
    except BaseException as error:
        if (report := user_traceback(error)) is None:
            raise
        return streams.fail(report.removesuffix("\n"))
    finally:
        if folder in sys.path:
            sys.path.remove(folder)
    return shared.deliver(record, arguments)


def check_exclusions(arguments: argparse.Namespace) -> None:
    if arguments.budget is not None and arguments.rounds is not None:
        raise InputError("--budget and --rounds exclude each other")
    if arguments.explain and arguments.sweep:
        raise InputError("--explain and --sweep exclude each other: explain one size")


def measure(arguments: argparse.Namespace, namespace: dict[str, Any] | None = None) -> Record:
    check_exclusions(arguments)
    names = ("fresh", "per", "processes", "events", "cycles", "gc", "rounds", "batch", "warmup")
    options: dict[str, Any] = {
        name: getattr(arguments, name)
        for name in (*names, "wait", "ignore", "memory", "simulate", "together")
    }
    options["globals"] = namespace
    options["setup"] = "\n".join(arguments.setup) if arguments.setup else None
    if arguments.pool is not None:
        options["setup"] = (
            f"{options['setup'] or ''}\n_tc_pool = __import__('truecycles').pool((\n{arguments.pool}\n))"
        )
        options["fresh"] = "_tc_pool"
    if arguments.budget is not None:
        options["budget"] = arguments.budget
    if arguments.explain:
        from truecycles.runners.explaining import DEFAULT_BUDGET, explained

        budget = options.get("budget", DEFAULT_BUDGET)
        return explained(arguments.statements, Options(**options), None, arguments.margin, budget)
    if arguments.sweep:
        from truecycles.runners.sweeping import sweep_statements

        variable, sizes = arguments.sweep
        return sweep_statements(arguments.statements, variable, sizes, Options(**options), arguments.margin)
    if len(arguments.statements) == 1:
        return bench(arguments.statements[0], **options)
    return compare(*arguments.statements, margin=arguments.margin, **options)


def _codes(text: str) -> list[str]:
    return text.replace(",", " ").split()


def parse_sweep(text: str) -> tuple[str, list[int]]:
    variable, _, listed = (part.strip() for part in text.partition("="))
    if not (variable.isidentifier() and listed):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=SIZES, such as n=100,1000 or n=1k..1M")
    sizes = []
    for part in filter(None, map(str.strip, listed.split(","))):
        first, dots, last = part.partition("..")
        size, end = _size(first), _size(last if dots else first)
        if end < size:
            raise argparse.ArgumentTypeError(f"the range {part!r} runs backwards")
        while size * 1.2 < end:
            sizes.append(size)
            size *= 2
        sizes.append(end)
    return variable, sizes


def _size(text: str) -> int:
    match = re.fullmatch(
        r"([1-9][0-9_]{0,17}(?:\.[0-9]+)?(?:e[0-9]{1,2})?)((?:[kmg]i?)?)", text.strip().lower()
    )
    size = float(match[1].replace("_", "")) * _SUFFIXES[match[2]] if match else 0.5
    if abs(size - round(size)) > 1e-6:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a size: use a whole number from 1, such as 500, 2k or 1e6"
        )
    return round(size)
