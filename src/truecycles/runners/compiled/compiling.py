"""`compile`, and the targets that it gives."""

import copy
import dataclasses
import os
import weakref
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from random import randrange
from typing import Any

from msgspec.structs import replace

from truecycles.errors import InputError
from truecycles.options import MAX_PROCESSES, Options, check_count, check_number
from truecycles.results.profiles import OwnTimes
from truecycles.runners.compiled.forks import fork_server
from truecycles.runners.compiled.layouts import across_layouts
from truecycles.runners.compiled.loops import LoopJob, measure_loop
from truecycles.runners.session import Measured, RemoteTarget, Run, run_here
from truecycles.sampling.sampler import Sampled
from truecycles.sampling.track import Track
from truecycles.sampling.turns import Pacer
from truecycles.stats.stopping import Schedule
from truecycles.targets.base import Target
from truecycles.targets.building import DEFAULT_COMPILER, Build, split_command
from truecycles.targets.timed_loop import RestartedLoop
from truecycles.trials.pacing import profile_turns, take_turns
from truecycles.workers.scratch import Scratch
from truecycles.workers.worker import Worker

DEFAULT_TIMEOUT = 30.0
_PYTHONS_OWN = ("setup", "fresh", "wait", "globals")
_GATE_LAYOUTS = 64

FileName = str | os.PathLike[str]


def compile(
    file: FileName,
    compiler: str | Sequence[str] = DEFAULT_COMPILER,
    *,
    sources: Iterable[FileName] = (),
    include: Iterable[FileName] = (),
    define: Iterable[str] | Mapping[str, object] = (),
    libraries: Iterable[str] = (),
    library_folders: Iterable[FileName] = (),
    layouts: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> dict[str, "Compiled"]:
    """Build a C or C++ file of TC_BENCH blocks. Returns a target for each, by name.

    compiler: the command with its flags. No shell reads it.
    sources: more sources, objects or library files.
    include, define, libraries, library_folders: the compiler's -I, -D, -l and -L.
    layouts: how many placements of the code to measure. By default, 1 alone and 8 or more against a rival.
    timeout: the seconds after which a benchmark has hung.

    The targets run in processes of their own, so one that crashes or hangs raises InputError.
    """
    check_number("timeout", timeout, 0.1, 1e6)
    if layouts is not None:
        check_count("layouts", layouts, 1, MAX_PROCESSES)
    if isinstance(define, Mapping):
        define = [name if value is None else f"{name}={value}" for name, value in define.items()]
    given = {"-I": include, "-D": define, "-l": libraries, "-L": library_folders}
    flags = [word for flag, values in given.items() for value in _listed(values) for word in (flag, value)]
    with ExitStack() as stack:
        folder = stack.enter_context(Scratch()).folder
        build = Build(folder, split_command(compiler), [os.fspath(file), *_listed(sources)], flags)
        if not build.names:
            raise InputError(f"{build.file} has no TC_BENCH block")
        weakref.finalize(build, stack.pop_all().close)
    return {name: Compiled(build, name, layouts, timeout) for name in build.names}


class Compiled(RemoteTarget):
    def __init__(self, build: Build, name: str, layouts: int | None, timeout: float) -> None:
        self.name = self.block = name
        self.build, self._layouts, self._timeout = build, layouts, timeout
        self._size: int | None = None

    def __repr__(self) -> str:
        return f"<TC_BENCH {self.block} in {self.build.file}, by {self.build.compiler}>"

    def at_size(self, size: Any) -> "Compiled":
        if isinstance(size, float) and size.is_integer():
            size = int(size)
        check_count(
            f"the size that make_input gives {self.block}", getattr(size, "__index__", str)(), 1, 2**62
        )
        sized = copy.copy(self)
        sized._size = int(size)
        return sized

    def run(
        self, targets: Sequence[Target], options: Options, schedule: Schedule, turns: Pacer | None
    ) -> Run:
        if turns:  # this is a worker of the gate's, which may crash, and is one observation
            job = self._job(randrange(_GATE_LAYOUTS), options, takes_turns=True)
            return [Measured(replace(measure_loop(job, turns), name=self.name), None)], None, [None]
        count = 1 if options.rounds is not None else self._layouts or (None if schedule.rivals else 1)
        with fork_server():
            if count == 1:
                measured, outcome = _in_layout(targets, options, 0, schedule, None)
            else:
                measured, outcome = across_layouts(
                    lambda *own: _in_layout(targets, options, *own), schedule, count
                )
        return measured, outcome, [None] * len(targets)

    def profile(self, targets: Sequence[Target], options: Options, seconds: float) -> list[OwnTimes]:
        compiled = [target for target in targets if isinstance(target, Compiled)]
        if len(compiled) < len(targets):
            raise InputError("a TC_BENCH block can be explained only alone, or against another")
        with fork_server() as server, server.workers(len(compiled)) as workers:
            sides = profile_turns(workers, _begin(compiled, workers, 0, options, takes_turns=True), seconds)
        assert sides
        return sides

    def in_this_process(self) -> Target:
        return RestartedLoop(self._job(0, Options(), takes_turns=False).address)

    def _job(self, layout: int, options: Options, *, takes_turns: bool) -> LoopJob:
        fields = {f.name: getattr(options, f.name) for f in dataclasses.fields(options)}
        fields |= dict.fromkeys(_PYTHONS_OWN) | {"per": float(options.per), "budget": float(options.seconds)}
        return LoopJob.of(self.build, self.block, layout, self._size, fields, takes_turns=takes_turns)


def _begin(
    targets: Sequence[Compiled],
    workers: Sequence[Worker],
    layout: int,
    options: Options,
    *,
    takes_turns: bool,
) -> list[Any]:
    """Their first reports. One after the other, as a set-up may not run twice at once."""
    reports = []
    for target, worker in zip(targets, workers, strict=True):
        job = replace(target._job(layout, options, takes_turns=takes_turns), log=str(worker.log))
        worker.name, worker.subject = target.name, target
        worker.timeout, worker.busy = target._timeout, options.seconds
        worker.send(job)
        reports.append(worker.receive())
    return reports


def _in_layout(
    targets: Sequence[Target], options: Options, layout: int, schedule: Schedule, first: Sampled | None
) -> tuple[list[Measured], Sampled | None]:
    """Targets of other kinds stay in this process, and take their turns among the workers'."""
    here = {index: target for index, target in enumerate(targets) if not isinstance(target, Compiled)}
    compiled = [target for target in targets if isinstance(target, Compiled)]
    if len(targets) == 1:
        options = dataclasses.replace(options, budget=schedule.looks[0])
    with fork_server() as server, server.workers(len(compiled)) as workers:
        reports = _begin(compiled, workers, layout, options, takes_turns=len(targets) > 1)

        def sample(tracks: Sequence[Track]) -> Sampled | None:
            beside = dict(zip(here, tracks, strict=True))
            outcome, reports[:] = take_turns(
                workers, reports, schedule, (first and first.aligned) or None, beside
            )
            return outcome

        local, outcome, _ = (
            run_here([*here.values()], options, schedule, sample) if here else ([], sample([]), [])
        )
    measured = [
        Measured(replace(done.result, name=each.name), None)
        for each, done in zip(compiled, reports, strict=True)
    ]
    for index, own in zip(here, local, strict=True):
        measured.insert(index, own)
    return measured, outcome


def _listed(values: Any) -> list[str]:
    return [os.fsdecode(each) for each in ([values] if isinstance(values, str | os.PathLike) else values)]
