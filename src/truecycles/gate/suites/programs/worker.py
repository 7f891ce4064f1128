"""One process of the gate that starts its side's programs, as it is told to."""

import os
from contextlib import ExitStack
from typing import Any, NoReturn

from truecycles.errors import InputError
from truecycles.gate.messages import Brief, Collected, Finished, Loaded, Order, RunTest
from truecycles.gate.suites.choosing import chosen
from truecycles.gate.suites.programs.base import ProgramBenchmark, Skipped
from truecycles.gate.suites.programs.commands import WholeCommand
from truecycles.gate.suites.programs.google import Executable, GoogleBenchmark
from truecycles.gate.suites.programs.host import Host
from truecycles.gate.suites.programs.imports import Import
from truecycles.gate.suites.programs.names import patterns_in
from truecycles.results.labels import encodable
from truecycles.runners.programs.launcher import TimedOut, open_launcher
from truecycles.workers.child import main
from truecycles.workers.protocol import Pipes
from truecycles.workers.serving import Parent


def work(pipes: Pipes[Any], brief: Brief) -> NoReturn:
    brief.enter()
    host, parent = Host(brief), Parent(pipes)
    programs, errors = _collect(host)
    preloaded = ["truecycles"]  # none of it is the project's, so workers may be forked
    order = parent.ask(Collected(dict.fromkeys(programs, ""), errors, None, preloaded, Loaded()))
    while isinstance(order, RunTest):
        program, report = programs[order.test], Finished(None, None, False, Loaded())
        try:
            with ExitStack() as stack:
                program.open(stack)
                _obey(order, program, parent, report)
        except Skipped:
            report.skipped = True
        except InputError as error:
            report.failure = encodable(str(error).replace(f"{host.root}{os.sep}", ""))
            report.hung = isinstance(error, TimedOut)
        if not (report.failure or report.skipped):
            report.loaded = program.loaded
        program.loaded = Loaded()
        order = parent.ask(report)
    os._exit(0)


def _obey(order: RunTest, program: ProgramBenchmark, parent: Parent, report: Finished) -> None:
    if order.memory:
        report.memory = program.memory()
    elif order.count:
        report.result = program.counted()
    elif order.modules and isinstance(program, Import):
        report.modules = program.modules()
    else:
        parent.serve(program)
        report.result = program.result()


def _collect(host: Host) -> tuple[dict[str, ProgramBenchmark], dict[str, str]]:
    """`-k` chooses among the executables' benchmarks, or if there are none, among the rest."""
    given, errors = host.programs, {}
    named: list[ProgramBenchmark] = [WholeCommand(text, host) for text in given.commands]
    named += [Import(module, host) for module in given.imports]
    listed: list[ProgramBenchmark] = []
    for text in given.executables:
        try:
            with open_launcher(given.timeout) as launcher:
                launcher.variables = host.variables
                executable = Executable(text, host, launcher)
            listed += [GoogleBenchmark(executable, name, host) for name in executable.names]
        except InputError as error:
            errors[text] = encodable(str(error))
    always, optional = (named, listed) if given.executables else ([], named)
    short = {each.name: each.name.partition("::")[2] or each.name for each in optional}
    kept = chosen(short.values(), patterns_in(host.brief.arguments))
    return {each.name: each for each in always + [p for p in optional if short[p.name] in kept]}, errors


if __name__ == "__main__":
    main(Order, work)
