"""One process of the gate that runs pyperf scripts, each time in a child of its own.

A benchmark is measured where its script hands it over, since what it needs may last only that long.
"""

import atexit
import faulthandler
import hashlib
import os
import pickle
import runpy
import sys
import tempfile
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TypeVar

from truecycles import _core
from truecycles.gate.messages import Brief, Collected, Finished, Loaded, Order, RunTest
from truecycles.gate.sides.imports import OwnTree
from truecycles.gate.suites.choosing import chosen
from truecycles.gate.suites.in_process import enter_tree, failure_message, newly_loaded
from truecycles.gate.suites.pacers import OrderPacer
from truecycles.gate.suites.pyperf.runner import ReportedTime, ScriptBenchmark, TimeFunction, stand_in
from truecycles.gate.suites.pyperf.scripts import choose_scripts
from truecycles.options import Options
from truecycles.results.labels import encodable
from truecycles.results.storage import write_atomically
from truecycles.runners.session import measure, with_targets
from truecycles.runners.workers.counting import serve_counts
from truecycles.sampling.heap import stir_heap
from truecycles.targets.base import Target
from truecycles.workers.child import main
from truecycles.workers.protocol import Pipes, last_output
from truecycles.workers.serving import Parent

T = TypeVar("T")

_AS_WORKER = ("--worker", "--loops=1", "--warmups=0")


class _Contents(NamedTuple):
    names: list[str]
    error: str | None
    loaded: Loaded


class _Script:
    def __init__(self, file: Path, arguments: list[str], brief: Brief, tree: OwnTree) -> None:
        self._file, self._arguments, self._brief, self._tree = file, arguments, brief, tree
        self.path = encodable(Path(os.path.relpath(file, brief.root)).as_posix())

    def contents(self) -> _Contents:
        """The side's first worker runs it to find them."""
        key = hashlib.sha256(os.fsencode(self._file) + self._file.read_bytes()).hexdigest()[:16]
        if (kept := Path(f"{self._brief.root}.{key}.contents")).exists():
            contents: _Contents = pickle.loads(kept.read_bytes())
        elif not (contents := _in_child(self._list)).error:
            write_atomically(kept, pickle.dumps(contents))
        return contents

    def run(self, offer: Callable[[str, ScriptBenchmark], None]) -> str | None:
        """As pyperf would in a worker. Returns its error, if it has one."""
        names = set[str]()

        def named(benchmark: ScriptBenchmark) -> None:
            if (name := encodable(f"{self.path}::{benchmark.name}")) in names:
                raise ValueError(f"two benchmarks are named {benchmark.name!r}")
            names.add(name)
            offer(name, benchmark)

        stand_in(named)
        sys.argv[:] = [str(self._file), *_AS_WORKER, *self._arguments]
        sys.path.insert(0, str(self._file.parent))
        try:
            runpy.run_path(str(self._file), run_name="__main__")
        except SystemExit as exit:
            return self.describe(exit) if exit.code else None
        except Exception as error:  # noqa: BLE001 (it is reported)
            return self.describe(error)
        return None

    def loaded(self) -> Loaded:
        loaded = newly_loaded(self._tree)
        loaded.modules["__main__"] = encodable(str(self._file))
        return loaded

    def describe(self, error: BaseException) -> str:
        """With the frames of the tree's own files, and for an exit, what was printed last."""
        root, told = f"{self._brief.root}{os.sep}", traceback.TracebackException.from_exception(error)
        told.stack[:] = [frame for frame in told.stack if frame.filename.startswith(root)]
        text = "".join(told.format())
        if isinstance(error, SystemExit):
            sys.stdout.flush()
            text += last_output(Path(self._brief.log)).rpartition("\n")[2]
        return failure_message(text, self._tree)

    def _list(self) -> _Contents:
        names: list[str] = []
        error = self.run(lambda name, _: names.append(name))
        return _Contents(names, error, self.loaded())


class _Pacer(OrderPacer):
    def serve(self, contender: Any) -> None:
        if isinstance(contender.target, TimeFunction):
            contender.instrument = ReportedTime(contender.instrument)
        super().serve(contender)

    def take(self, benchmark: ScriptBenchmark) -> Finished:
        name, target, per, ignore = benchmark
        options, report = Options(per=per or 1, ignore=ignore), Finished(None, None, False, Loaded())
        if isinstance(target, TimeFunction) and not self.order.count:
            # A counter would count what the function leaves untimed, too.
            options = Options(per=per or 1, batch=target.choose_loops(), cycles="estimated")

        def use(targets: list[Target]) -> None:
            if self.order.count:
                serve_counts(self._parent.ask, targets, options)
            else:
                report.result = measure(targets, options, turns=self)[0].result

        with_targets([target], options, [encodable(name)], use)
        report.memory = self.memory
        return report


def work(pipes: Pipes[Any], brief: Brief) -> NoReturn:
    tree = enter_tree(brief)
    choice, parent = choose_scripts(brief.arguments, Path(brief.folder)), Parent(pipes)
    collected, homes = Collected({}, {}, None, ["pyperf"], Loaded()), dict[str, tuple[_Script, str]]()
    for script in (_Script(*each, brief, tree) for each in choice.scripts.items()):
        names, error, loaded = script.contents()
        if error or not names:
            collected.errors[script.path] = error or "It gives pyperf no benchmark."
        homes |= {brief.aliases.get(name, name): (script, name) for name in names if not error}
        collected.imports[script.path] = [*loaded.modules.values(), *loaded.libraries]
        collected.loaded.modules |= loaded.modules
        collected.loaded.libraries += loaded.libraries
        collected.loaded.missed += loaded.missed
    kept = chosen({name.partition("::")[2] for name in homes}, choice.patterns)
    collected.tests = {
        name: home.path for name, (home, _) in homes.items() if name.partition("::")[2] in kept
    }
    order = parent.ask(collected)
    while isinstance(order, RunTest):
        order = _in_child(partial(_serve, parent, order, homes, brief.root))
    os._exit(0)


def _serve(parent: Parent, first: RunTest, homes: dict[str, tuple[_Script, str]], root: str) -> Any:
    """Do the orders that one run of a script meets in their turn. Returns the next."""
    script, order = homes[first.test][0], first

    def offer(name: str, benchmark: ScriptBenchmark) -> None:
        nonlocal order
        if isinstance(order, RunTest) and homes[order.test] == (script, name):
            try:
                report = _Pacer(parent, order, Path(root)).take(benchmark)
            except (Exception, SystemExit) as error:  # noqa: BLE001 (it is reported)
                report = Finished(None, script.describe(error), False, Loaded())
            report.loaded = script.loaded()
            order = parent.ask(report)

    if not _core.under_valgrind():
        stir_heap()
    error = script.run(offer)
    return parent.ask(Finished(None, error, False, script.loaded())) if order is first else order


def _in_child(job: Callable[[], T]) -> T:
    """If the child dies, so does this process, in the same way."""
    with tempfile.TemporaryFile() as answer:
        if not (child := os.fork()):
            try:
                pickle.dump(job(), answer)
                answer.flush()
                atexit._run_exitfuncs()
                sys.stdout.flush()
            except BaseException:  # noqa: BLE001 (it goes to the log)
                traceback.print_exc()
            finally:
                os._exit(1 - bool(answer.tell()))
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) < 0:
            faulthandler.disable()
            os.kill(os.getpid(), -status)
        if status or not answer.seek(0, os.SEEK_END):
            os._exit(status)
        answer.seek(0)
        value: T = pickle.load(answer)
        return value


if __name__ == "__main__":
    main(Order, work)
