"""One process of the gate that builds C and C++ files in its side's tree, and runs their TC_BENCH blocks."""

import argparse
import faulthandler
import fcntl
import glob
import hashlib
import os
import pickle
from pathlib import Path
from typing import Any, NoReturn

from truecycles.errors import InputError
from truecycles.gate.messages import Brief, Collected, Finished, Loaded, Order, RunTest
from truecycles.gate.suites.c.files import is_chosen, parse_arguments
from truecycles.gate.suites.memory import sample_memory
from truecycles.options import Options
from truecycles.results.labels import encodable
from truecycles.runners.compiled.loops import LoopJob, LoopParent, measure_loop
from truecycles.runners.workers.counting import serve_counts
from truecycles.stats.memory_gating import MemorySample
from truecycles.targets.building import DEFAULT_COMPILER, SUFFIXES, Build
from truecycles.targets.timed_loop import RestartedLoop
from truecycles.workers.child import main
from truecycles.workers.protocol import Pipes


class _MemoryPacer:
    """A `Pacer` that takes no turns, and measures memory."""

    compares_values = False
    memory: MemorySample | str | None = None

    def __init__(self, root: Path) -> None:
        self._root = root

    def serve(self, contender: Any) -> None:
        self.memory = sample_memory(contender, self._root)


def work(pipes: Pipes[Any], brief: Brief) -> NoReturn:
    brief.enter()
    faulthandler.disable()  # Python's stack says nothing about a crash in C
    arguments, root = parse_arguments(brief.arguments), Path(brief.root)
    tests: dict[str, tuple[Build, str, str]] = {}
    errors = {}
    holders, others = _files(arguments.files)
    for file in holders:
        path = encodable(Path(os.path.relpath(file, root)).as_posix())
        try:
            with open(root.with_suffix(".lock"), "wb") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)  # another job's worker may be building too
                build = _build(root, [file, *others], arguments)
                build.library(brief.pair)
            tests |= {f"{path}::{name}": (build, name, path) for name in build.names}
        except InputError as error:
            errors[path] = encodable(str(error))
    known = {name for _, name, _ in tests.values()}
    tests = {brief.aliases.get(test, test): each for test, each in tests.items()}
    tests = {
        t: each for t, each in tests.items() if is_chosen(t.rpartition("::")[2], arguments.chosen, known)
    }
    inputs = sorted({encodable(path) for build, _, _ in tests.values() for path in build.inputs()})
    parent = LoopParent(pipes, lambda: job)
    files = {test: path for test, (_, _, path) in tests.items()}
    preloaded = ["truecycles"]  # none of it is the project's, so workers may be forked
    order = parent.ask(Collected(files, errors, None, preloaded, Loaded(libraries=inputs)))
    while isinstance(order, RunTest):
        build, name, _ = tests[order.test]
        if order.count:
            address = LoopJob.of(build, name, 0, None, {}, takes_turns=False).address
            serve_counts(parent.ask, [RestartedLoop(address)], Options())
            order = parent.ask(Finished(None, None, True, Loaded()))
            continue
        job, pacer = LoopJob.of(build, name, brief.pair, None, {}, takes_turns=True), _MemoryPacer(root)
        result, failure = None, None
        try:
            result = measure_loop(job, pacer if order.memory else parent)
        except InputError as error:
            failure = encodable(str(error))
        order = parent.ask(Finished(result, failure, False, Loaded(), memory=pacer.memory))
    os._exit(0)


def _files(given: list[str]) -> tuple[list[str], list[str]]:
    """Those with benchmarks, and the rest. A revision may lack some, and a pattern finds its own."""
    found = [file for each in given for file in ([each] if os.path.isfile(each) else sorted(glob.glob(each)))]
    holders = [f for f in found if f.endswith(SUFFIXES) and b"TC_BENCH" in Path(f).read_bytes()]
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
