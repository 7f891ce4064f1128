"""truecycles cc"""

import argparse
import copy
import dataclasses
from collections.abc import Sequence
from typing import Any

from truecycles.analysis.callgrind import require_valgrind
from truecycles.cli import bench, shared, streams
from truecycles.errors import InputError
from truecycles.gate.suites.c.files import add_build_options
from truecycles.gate.suites.choosing import chosen
from truecycles.options import Options
from truecycles.results.naming import distinct
from truecycles.results.records import Suite
from truecycles.runners.benchmarking import simulator
from truecycles.runners.compiled.compiling import DEFAULT_TIMEOUT, Compiled, compile
from truecycles.runners.session import judge_rivals, measure
from truecycles.runners.sweeping import Heat, check_sizes, measure_heats
from truecycles.targets.building import DEFAULT_COMPILER, is_program
from truecycles.text import printable, say
from truecycles.validity import check_codes
from truecycles.workers.worker import Lost

_OPTIONS = ("per", "budget", "events", "cycles", "ignore", "memory", "simulate", "rounds", "batch", "warmup")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit: 0 done, 2 a compiler's error, bad input or a benchmark that failed."
    add_build_options(parser)
    add = parser.add_argument
    add("--compare", action="store_true", help="compare the benchmarks with the first")
    text = "give tc_size() each of these sizes, and race several benchmarks: 100,1k,10k or, doubling, 1k..1M"
    add("--sweep", metavar="SIZES", type=_sizes, help=text)
    text = "placements of the code to measure (default 1, and in a comparison 8 or more)"
    add("--layouts", type=int, metavar="N", help=text)
    text = f"when a benchmark has hung (default {DEFAULT_TIMEOUT:g})"
    add("--timeout", type=float, default=DEFAULT_TIMEOUT, metavar="SECONDS", help=text)
    bench.add_measuring_options(parser)


def run(arguments: argparse.Namespace) -> int:
    shared.check_destination(arguments.save)
    bench.check_exclusions(arguments)
    options = Options(**{name: value for name, value in vars(arguments).items() if name in _OPTIONS})
    check_codes(options.ignore)
    if arguments.sweep and arguments.layouts:
        raise InputError("--layouts and --sweep exclude each other")
    if simulate := options.simulate:
        require_valgrind()
        options = dataclasses.replace(options, simulate=False)  # one Valgrind serves all, afterwards
    records, measured, problems = [], list[Compiled](), list[str]()
    with shared.output_lent(to_stderr=arguments.json):
        for group in _groups(arguments):
            while group:
                try:
                    records.append(_measure(group, options, arguments))
                    sizes = arguments.sweep and check_sizes(arguments.sweep)
                    measured += [each.at_size(n) for each in group for n in sizes] if sizes else group
                    break
                except Lost as failure:
                    problems.append(str(failure))
                    failed = failure.subject
                    group = [t for t in group if (t.build, t.block) != (failed.build, failed.block)]
        if records:
            options = dataclasses.replace(options, simulate=simulate)
            record = records[0] if len(records) == 1 else Suite(records=records)
            try:
                record = simulator(measured, options, functions=arguments.explain)(record)
            except InputError as error:
                problems.append(str(error))
    status = shared.deliver(record, arguments) if records else 0
    return min([streams.fail(f"truecycles: error: {problem}") for problem in problems], default=status)


def _groups(arguments: argparse.Namespace) -> list[list[Compiled]]:
    """The targets that are measured together."""
    compilers = arguments.compiler or [DEFAULT_COMPILER]
    names = ("include", "define", "libraries", "library_folders", "layouts", "timeout")
    file, *sources = arguments.files
    given = {name: getattr(arguments, name) for name in names}
    if sources and not arguments.compiler and all(map(is_program, arguments.files)):
        compilers, builds = arguments.files, [compile(each, **given) for each in arguments.files]
    else:
        builds = [compile(file, each, sources=sources, **given) for each in compilers]
    known = list(dict.fromkeys(name for build in builds for name in build))
    if not (kept := chosen(known, arguments.chosen)):
        raise InputError(f"-k matches no benchmark; {file} has {', '.join(known)}")
    groups: list[list[Compiled]] = []
    for name in filter(kept.__contains__, known):
        groups.append([])
        for build, label in zip(builds, distinct(compilers), strict=True):
            if name in build:
                groups[-1].append(target := copy.copy(build[name]))
                target.name = f"{name} [{label}]" if len(builds) > 1 else name
            else:
                say(printable(f"truecycles: {label} builds no {name}"))
    together = arguments.compare or arguments.sweep
    return [[target for group in groups for target in group]] if together else groups


def _measure(targets: Sequence[Compiled], options: Options, arguments: argparse.Namespace) -> Any:
    if arguments.explain:
        from truecycles.runners.explaining import DEFAULT_BUDGET, explained

        return explained(targets, options, None, arguments.margin, options.budget or DEFAULT_BUDGET)
    if arguments.sweep:
        unseen = [0] * len(targets)  # the bytes of their inputs
        heats = [Heat(n, [each.at_size(n) for each in targets], unseen) for n in check_sizes(arguments.sweep)]
        race = measure_heats([each.name for each in targets], heats, options, arguments.margin)
        return race if len(targets) > 1 else race.sweeps[0]
    if len(targets) == 1:
        return measure(targets, options)[0].result
    return judge_rivals(targets, options, arguments.margin)


def _sizes(text: str) -> list[int]:
    """A name before them, as `bench` wants, does no harm."""
    return bench.parse_sweep(text if "=" in text else f"n={text}")[1]
