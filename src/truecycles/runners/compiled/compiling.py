"""`compile`, and the targets that it gives."""

import copy
import dataclasses
import os
import random
import weakref
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from truecycles.analysis.profiler import profilers
from truecycles.errors import InputError
from truecycles.options import MAX_PROCESSES, Options, check_count, check_number
from truecycles.results.labels import encodable
from truecycles.results.profiles import OwnTimes
from truecycles.runners.compiled.layouts import across_layouts
from truecycles.runners.compiled.loops import TimedLoop, measure_loop, timed_loops
from truecycles.runners.compiled.process import BlockJob
from truecycles.runners.session import Measured, RemoteTarget, Run, idle_wait, run_here
from truecycles.sampling.sampler import Sampled, Sampler
from truecycles.sampling.track import Track
from truecycles.sampling.turns import Pacer
from truecycles.stats.stopping import Schedule
from truecycles.targets.base import LoopAddress, Target
from truecycles.targets.building import DEFAULT_COMPILER, Build, Prebuilt, is_program, split_command
from truecycles.workers.scratch import Scratch

DEFAULT_TIMEOUT = 30.0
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

    `file` may also be a program that was linked with truecycles_main.c, which is taken as it is.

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
        files = [os.fspath(file), *_listed(sources)]
        if not is_program(file := files[0]):
            build: Build | Prebuilt = Build(
                stack.enter_context(Scratch()).folder, split_command(compiler), files, flags
            )
        elif flags or files[1:] or compiler != DEFAULT_COMPILER:
            raise InputError(f"{file} is built already, so it takes no compiler, flags or further files")
        else:
            build = Prebuilt(file)
        if not build.names:
            raise InputError(f"{build.file} has no TC_BENCH block")
        weakref.finalize(build, stack.pop_all().close)
    return {name: Compiled(build, name, layouts, timeout) for name in build.names}


class Compiled(RemoteTarget):
    def __init__(self, build: Build | Prebuilt, name: str, layouts: int | None, timeout: float) -> None:
        self.name = self.block = name
        self.build, self._layouts, self._timeout = build, layouts, timeout
        self._size: int | None = None

    def __repr__(self) -> str:
        return f"<TC_BENCH {self.block} in {self.build.file}, by {self.build.compiler or 'its own build'}>"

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
        if turns:  # this is a worker of the gate's, and so one observation
            job = self.job(random.Random().randrange(_GATE_LAYOUTS))
            return [Measured(measure_loop(job, options, turns), None)], None, [None]
        count = 1 if options.rounds is not None else self._layouts or (None if schedule.rivals else 1)
        with Scratch() as scratch:
            if count == 1:
                measured, outcome = _in_layout(targets, options, scratch, 0, schedule, None)
            else:
                measured, outcome = across_layouts(
                    lambda *own: _in_layout(targets, options, scratch, *own), schedule, count
                )
        return measured, outcome, [None] * len(targets)

    def profile(self, targets: Sequence[Target], options: Options, seconds: float) -> list[OwnTimes]:
        jobs = [target.job(0) for target in targets if isinstance(target, Compiled)]
        if len(jobs) < len(targets):
            raise InputError("a TC_BENCH block can be explained only alone, or against another")
        options = dataclasses.replace(options, events=(), cycles="estimated")
        with (
            Scratch() as scratch,
            timed_loops(jobs, options, scratch) as (loops, hold),
            profilers(loops, options, seconds) as sides,
        ):
            sampler = Sampler(sides, Schedule(looks=[seconds], room=seconds, rivals=True), one_process=False)
            sampler.warm_up()
            if not any(pace.threaded for pace in sampler.paces):
                hold()
            sampler.take_rounds()
            found = [side.own_times() for side in sides]
            for loop in loops:
                loop.end()
        return found

    def address(self) -> LoopAddress:
        return self.job(0).address

    def job(self, layout: int) -> BlockJob:
        address = LoopAddress(os.fsencode(self.build.program(layout)), self.block, layout, self._size)
        labels = {"file": encodable(self.build.file), "compiler": encodable(self.build.compiler)}
        return BlockJob(address, self.name, self._timeout, labels, self)


def _in_layout(
    targets: Sequence[Target],
    options: Options,
    scratch: Scratch,
    layout: int,
    schedule: Schedule,
    first: Sampled | None,
) -> tuple[list[Measured], Sampled | None]:
    """Targets of other kinds stay in this process, and take their turns among the programs'."""
    jobs = [target.job(layout) for target in targets if isinstance(target, Compiled)]
    waits = options.budget is None and len(targets) == 1 and schedule.looks[0] == options.seconds
    if len(targets) == 1:
        options = dataclasses.replace(options, budget=schedule.looks[0])
    with timed_loops(jobs, options, scratch) as (loops, hold):

        def sample(tracks: Sequence[Track]) -> Sampled:
            aligned, goes_on = (first and first.aligned) or None, idle_wait(tracks[0]) if waits else None
            sampler = Sampler(tracks, schedule, one_process=False, aligned=aligned, goes_on=goes_on)
            sampler.warm_up()
            if options.rounds is None and not any(pace.threaded for pace in sampler.paces):
                hold()
            return sampler.take_rounds()

        waiting = iter(loops)
        running = [next(waiting) if isinstance(target, Compiled) else target for target in targets]
        measured, outcome, _ = run_here(running, options, schedule, sample)
        return [
            Measured(target.conclude(own.result), None) if isinstance(target, TimedLoop) else own
            for target, own in zip(running, measured, strict=True)
        ], outcome


def _listed(values: Any) -> list[str]:
    return [os.fsdecode(each) for each in ([values] if isinstance(values, str | os.PathLike) else values)]
