"""One process of the gate that builds C and C++ files in its side's tree, and starts their programs."""

import argparse
import fcntl
import glob
import hashlib
import math
import os
import pickle
from pathlib import Path
from typing import Any, NoReturn

from truecycles.errors import InputError
from truecycles.gate.messages import Brief, Collected, Finished, Loaded, Order, RunTest
from truecycles.gate.suites.c.files import parse_arguments
from truecycles.gate.suites.choosing import chosen
from truecycles.gate.suites.pacers import OrderPacer
from truecycles.options import Options
from truecycles.results.labels import encodable
from truecycles.runners.compiled.compiling import Compiled
from truecycles.runners.compiled.counts import count_loop
from truecycles.runners.compiled.loops import measure_loop
from truecycles.targets.building import DEFAULT_COMPILER, SUFFIXES, Build, Prebuilt, is_program
from truecycles.workers.child import main
from truecycles.workers.protocol import Pipes
from truecycles.workers.serving import Parent

_TIMING_FOR_COUNTS = 0.02


def work(pipes: Pipes[Any], brief: Brief) -> NoReturn:
    brief.enter()
    arguments, root = parse_arguments(brief.arguments), Path(brief.root)
    tests: dict[str, tuple[Compiled, str]] = {}
    errors = {}
    holders, others = _files(arguments.files)
    for file in holders:
        path = encodable(Path(os.path.relpath(file, root)).as_posix())
        try:
            with open(root.with_suffix(".lock"), "wb") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)  # another job's worker may be building too
                build = Prebuilt(file) if is_program(file) else _build(root, [file, *others], arguments)
                build.program(brief.pair)
            source = "" if isinstance(build, Prebuilt) else path
            tests |= {f"{path}::{n}": (Compiled(build, n, 1, math.inf), source) for n in build.names}
        except InputError as error:
            errors[path] = encodable(str(error))
    tests = {brief.aliases.get(test, test): each for test, each in tests.items()}
    kept = chosen({test.rpartition("::")[2] for test in tests}, arguments.chosen)
    tests = {test: each for test, each in tests.items() if test.rpartition("::")[2] in kept}
    inputs = sorted({encodable(path) for target, _ in tests.values() for path in target.build.inputs()})
    parent, files = Parent(pipes), {test: source for test, (_, source) in tests.items()}
    preloaded = ["truecycles"]  # none of it is the project's, so workers may be forked
    order = parent.ask(Collected(files, errors, None, preloaded, Loaded(libraries=inputs)))
    while isinstance(order, RunTest):
        target, pacer = tests[order.test][0], OrderPacer(parent, order, root)
        report = Finished(None, None, False, Loaded())
        try:
            if order.count:
                timing = measure_loop(target.job(0), Options(budget=_TIMING_FOR_COUNTS), None)
                report.result = count_loop(target.address(), timing, functions=True)
            else:
                report.result = measure_loop(target.job(brief.pair), Options(), pacer)
        except InputError as error:
            report.failure = encodable(str(error))
        report.memory = pacer.memory
        order = parent.ask(report)
    os._exit(0)


def _files(given: list[str]) -> tuple[list[str], list[str]]:
    """Those with benchmarks, and the rest. A revision may lack some, and a pattern finds its own."""
    found = [file for each in given for file in ([each] if os.path.isfile(each) else sorted(glob.glob(each)))]
    holders = [
        f for f in found if is_program(f) or (f.endswith(SUFFIXES) and b"TC_BENCH" in Path(f).read_bytes())
    ]
    holders = holders or [file for file in found if file == given[0]]
    return holders, [file for file in found if file not in holders]


def _build(root: Path, files: list[str], arguments: argparse.Namespace) -> Build:
    """The side's first worker compiles. The benchmark file may be swapped for the other side's."""
    key = hashlib.sha256(os.fsencode(files[0]) + Path(files[0]).read_bytes()).hexdigest()[:16]
    (folder := root.with_suffix(f".{key}")).mkdir(exist_ok=True)
    if not (kept := folder / "build.pickle").exists():
        given = zip("IDlL", ("include", "define", "libraries", "library_folders"), strict=True)
        flags = [
            word for flag, name in given for value in vars(arguments)[name] for word in (f"-{flag}", value)
        ]
        kept.write_bytes(
            pickle.dumps(Build(folder, (arguments.compiler or [DEFAULT_COMPILER])[0], files, flags))
        )
    build: Build = pickle.loads(kept.read_bytes())
    return build


if __name__ == "__main__":
    main(Order, work)
