"""Counts benchmarks in a worker under Callgrind, for the gate and for the plugin."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from truecycles.analysis.callgrind import Callgrind
from truecycles.gate.messages import Brief, Leave, Report, RunTest
from truecycles.gate.pairs import Pair, visit_each
from truecycles.gate.suites.pytest.suite import PytestSuite
from truecycles.results.records import Result
from truecycles.results.simulation import PARTIAL
from truecycles.runners.simulating import Withdrawn, count_targets, under_callgrind
from truecycles.workers.protocol import Countable, Stop
from truecycles.workers.worker import Worker


def count_test(
    worker: Worker, order: RunTest, callgrind: Callgrind, timing: Result, *, functions: bool = False
) -> Result | str:
    """The timing with its counts, or why there are none."""
    worker.send(order)
    report = worker.receive()
    if isinstance(report, Countable):
        try:
            (counted,) = count_targets(worker, report, callgrind, [timing], functions, report.ignore)
        except Withdrawn as withdrawn:
            (report,) = withdrawn.args
        else:
            worker.send(Stop())
            worker.receive()
            return counted
    errors = [line[1:].strip() for line in (report.failure or "").splitlines() if line.startswith("E ")]
    return f"it fails under Valgrind: {errors[0]}" if errors else "it made no calls under Valgrind."


def count_program(worker: Worker, order: RunTest, timing: Result) -> Result | str:
    """Likewise, where the worker starts Valgrind."""
    worker.send(order)
    report = worker.receive()
    if not (counted := report.result):
        return str(report.failure or "it is skipped under Valgrind.").partition("\n")[0]
    warnings = timing.warnings + [warning for warning in counted.warnings if warning.code == PARTIAL]
    return replace(timing, simulated=counted.simulated, simulation=counted.simulation, warnings=warnings)


def count_session(
    timings: Mapping[str, Result], root: Path, folder: Path, arguments: Sequence[str]
) -> dict[str, Result | str]:
    """Run pytest again as it was started in `folder`. It takes another process only after a crash."""
    outcomes: dict[str, Result | str] = {}

    @contextmanager
    def start() -> Iterator[Pair]:
        with under_callgrind(PytestSuite.worker, Report, folder) as (worker, callgrind):
            worker.subject = callgrind
            worker.send(_brief(root, folder, arguments, worker.log))
            yield Pair([worker])
            worker.send(Leave())

    def visit(pair: Pair, test: str, following: str | None) -> None:
        (worker,), order = pair.workers, RunTest(test, following, count=True)
        outcomes[test] = count_test(worker, order, worker.subject, timings[test])

    for test, lost in visit_each(list(timings), start, visit).items():
        outcomes[test] = str(lost or "it was not collected again").partition("\n")[0].rstrip(":") + "."
    return outcomes


def _brief(root: Path, folder: Path, arguments: Sequence[str], log: Path) -> Brief:
    (children := log.with_name("children")).mkdir()
    own = [f"--basetemp={log.with_name('tmp')}", f"--override-ini=cache_dir={log.with_name('cache')}"]
    cut = arguments.index("--") if "--" in arguments else len(arguments)
    return Brief(
        root=str(root),
        folder=str(folder),
        log=str(log),
        python_path=list(map(str, sys.path)),
        foreign=[],
        environments=[],
        children=str(children),
        arguments=[*arguments[:cut], *own, *arguments[cut:]],
        files=[],
        aliases={},
        pair=0,
    )
