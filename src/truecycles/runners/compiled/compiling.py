"""`compile`, and the targets that it gives."""

import copy
import dataclasses
import itertools
import os
import random
import time
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from truecycles.analysis.profiler import profilers
from truecycles.errors import InputError
from truecycles.options import MAX_PROCESSES, Options, check_count, check_number
from truecycles.results.labels import encodable
from truecycles.results.profiles import OwnTimes
from truecycles.runners.compiled.loops import TimedLoop, measure_loop, timed_loops
from truecycles.runners.compiled.process import BlockJob
from truecycles.runners.session import Measured, RemoteTarget, Run, idle_wait, run_here
from truecycles.sampling.laps import Pacer
from truecycles.sampling.track import Track
from truecycles.stats.pooling import pool_sides
from truecycles.targets.base import LoopAddress, Target
from truecycles.targets.building import DEFAULT_COMPILER, Build, Prebuilt, is_program, split_command
from truecycles.trials.local import Meeting, Sampled, take_exact_rounds
from truecycles.trials.profiling import take_profiled_turns
from truecycles.trials.schedule import Schedule, follow
from truecycles.trials.sides import LocalSides
from truecycles.workers.scratch import Scratch

DEFAULT_TIMEOUT = 30.0
_LAYOUTS = 64
_FEWEST_LAYOUTS = 8
"""That is twice round the places that a function can have in a cache line."""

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
            job = self.job(random.Random().randrange(_LAYOUTS))
            return [Measured(measure_loop(job, options, turns), None)], None, [None]
        with Scratch() as scratch:
            if options.rounds is not None or self._layouts == 1 or not (self._layouts or schedule.rivals):
                sample = partial(_in_one_layout, options, schedule)
                return _in_layout(targets, options, schedule, scratch, 0, sample)
            return _across_layouts(
                targets, options, dataclasses.replace(schedule, exactly=self._layouts), scratch
            )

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
            if not any(side.helped for side in sides):
                hold()
            take_profiled_turns(LocalSides(sides), [side.warm_up(0) for side in sides], seconds)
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


def _across_layouts(targets: Sequence[Target], options: Options, schedule: Schedule, scratch: Scratch) -> Run:
    """Take one trial in each of several layouts of the code."""
    schedule = dataclasses.replace(schedule, fewest=_FEWEST_LAYOUTS)
    pairing, layouts = (
        schedule.pairing(len(targets), schedule.exactly or 2 * _FEWEST_LAYOUTS),
        itertools.count(),
    )
    parts: list[list[Measured]] = []
    spent = 0.0

    def sample(tracks: Sequence[Track], hold: Callable[[], None]) -> Sampled:
        nonlocal spent
        started = time.monotonic()
        _warm_up(tracks, schedule.warm_up(len(tracks)) / _FEWEST_LAYOUTS, hold)
        pairing.take(LocalSides(tracks), [track.pace for track in tracks])
        spent += time.monotonic() - started
        return Sampled(pairing)

    def take() -> None:
        parts.append(_in_layout(targets, options, schedule, scratch, next(layouts), sample)[0])
        if not pairing.trials:
            parts.clear()

    began = time.monotonic()
    # Starting the programs is left out of the time, but may not stretch the run to more than twice as long.
    chance = follow(schedule, pairing, take, lambda: max(spent, (time.monotonic() - began) / 2))
    pooled = pool_sides([[part.result for part in side] for side in zip(*parts, strict=True)])
    measured = [first._replace(result=own) for first, own in zip(parts[0], pooled, strict=True)]
    return measured, Sampled(pairing, chance), [None] * len(targets)


def _in_one_layout(
    options: Options, schedule: Schedule, tracks: Sequence[Track], hold: Callable[[], None]
) -> Sampled:
    """Take all of the schedule's trials with the same programs."""
    if options.rounds is not None:
        return take_exact_rounds(tracks, schedule)
    _warm_up(tracks, seconds := schedule.warm_up(len(tracks)), hold)
    return Meeting(tracks, schedule, spent=seconds * len(tracks)).run(idle_wait(tracks, options))


def _warm_up(tracks: Sequence[Track], seconds: float, hold: Callable[[], None]) -> None:
    """Warm each track up, and hold them all to one CPU unless one has threads."""
    for track in tracks:
        track.warm_up(seconds)
    if not any(track.helped for track in tracks):
        hold()


def _in_layout(
    targets: Sequence[Target],
    options: Options,
    schedule: Schedule,
    scratch: Scratch,
    layout: int,
    sample: Callable[[Sequence[Track], Callable[[], None]], Sampled],
) -> Run:
    """Start the programs of one layout. Targets of other kinds stay here, and take turns among them."""
    jobs = [target.job(layout) for target in targets if isinstance(target, Compiled)]
    with timed_loops(jobs, options, scratch) as (loops, hold):
        waiting = iter(loops)
        running = [next(waiting) if isinstance(target, Compiled) else target for target in targets]
        measured, sampled, causes = run_here(running, options, schedule, lambda tracks: sample(tracks, hold))
        concluded = [
            Measured(target.conclude(own.result), None) if isinstance(target, TimedLoop) else own
            for target, own in zip(running, measured, strict=True)
        ]
        return concluded, sampled, causes


def _listed(values: Any) -> list[str]:
    return [os.fsdecode(each) for each in ([values] if isinstance(values, str | os.PathLike) else values)]
