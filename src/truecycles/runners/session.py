"""One run over a set of targets in this process: setup, sampling, reduction and validity checks."""

import dataclasses
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from inspect import iscoroutine
from typing import NamedTuple, NoReturn, TypeVar

from msgspec.structs import replace

from truecycles.analysis.memory import with_memory
from truecycles.analysis.memory_trace import require_memray
from truecycles.errors import InputError
from truecycles.options import Options
from truecycles.results.profiles import OwnTimes
from truecycles.results.provenance import with_commit
from truecycles.results.records import Comparison, Result
from truecycles.runners.judging import compared
from truecycles.sampling.driven import Driven
from truecycles.sampling.garbage import collector_restored
from truecycles.sampling.idle_wait import IdleWait
from truecycles.sampling.instrument import open_instrument
from truecycles.sampling.laps import Pacer, Turn
from truecycles.sampling.reduction import reduce
from truecycles.sampling.selection import Rounds, choose_rounds
from truecycles.sampling.track import Track
from truecycles.stats.memory_change import with_memory_changes
from truecycles.targets.base import Target
from truecycles.targets.making import Benchable, make_target, needs_event_loop, parse_targets
from truecycles.targets.workspace import Workspace
from truecycles.trials.local import Meeting, Sampled, take_exact_rounds
from truecycles.trials.schedule import Schedule
from truecycles.validity import check_codes
from truecycles.validity.inspection import Inspection
from truecycles.validity.interference import Cause, InterferenceWatch, warm_up_and_watch
from truecycles.validity.samples import check_samples
from truecycles.validity.sketches import UNKNOWN

T = TypeVar("T")


class Measured(NamedTuple):
    result: Result
    value: object
    """What the target's first call returned or, in exact-count mode, its last."""
    sketch: object = UNKNOWN
    """With a rival in another process, what every call returns."""


Run = tuple[list[Measured], Sampled | None, list[Cause | None]]
"""What each target gave, their trials, and what changed each one's cost."""


class RemoteTarget(Target):
    """A target that runs in other processes, and so conducts any run that it is in."""

    @abstractmethod
    def run(
        self, targets: Sequence[Target], options: Options, schedule: Schedule, turns: Pacer | None
    ) -> Run: ...

    @abstractmethod
    def profile(self, targets: Sequence[Target], options: Options, seconds: float) -> list[OwnTimes]: ...

    @abstractmethod
    def at_size(self, size: object) -> Target:
        """A copy for one size of a sweep."""

    def batch(self, *_: object, **__: object) -> NoReturn:
        raise InputError(f"{self.name} runs only in a process of its own")

    empty_batch = watched = batch


def find_remote(targets: Sequence[object]) -> RemoteTarget | None:
    return next((target for target in targets if isinstance(target, RemoteTarget)), None)


def measure_code(
    code: Sequence[Benchable],
    options: Options,
    names: Sequence[str] | None = None,
    turns: Pacer | None = None,
) -> list[Measured]:
    """Run the setup, then measure the targets."""
    return with_targets(code, options, names, lambda targets: measure(targets, options, turns=turns))


def measure(targets: Sequence[Target], options: Options, *, turns: Pacer | None = None) -> list[Measured]:
    """Sample targets that are not rivals, such as a sweep's sizes. With `turns`, there is one."""
    if turns and not isinstance(targets[0], Driven) and (count := getattr(turns, "count", None)):
        count(targets, options)  # under Callgrind, where this ends the test in place of a timing
    return _run(targets, options, Schedule.lasting(options.seconds), turns)[0]


def measure_rivals(
    code: Sequence[Benchable], options: Options, names: Sequence[str] | None, margin: float
) -> Comparison:
    """Run the setup, then judge each later target against the first."""
    return with_targets(code, options, names, lambda targets: judge_rivals(targets, options, margin))


def judge_rivals(targets: Sequence[Target], options: Options, margin: float) -> Comparison:
    results, sampled, causes = sample_rivals(targets, options, margin)
    pairs = min(len(result.samples) for result in results)
    comparison = compared(results, sampled, margin, pairs=pairs, interference=causes, ignore=options.ignore)
    return with_memory_changes(comparison)


def sample_rivals(
    targets: Sequence[Target], options: Options, margin: float
) -> tuple[list[Result], Sampled, list[Cause | None]]:
    """Each one's result, their trials, and what changed each one's cost."""
    schedule = Schedule.for_rivals(options.budget, margin)
    measured, sampled, causes = _run(targets, dataclasses.replace(options, budget=schedule.seconds), schedule)
    assert sampled
    return [each.result for each in measured], sampled, causes


def target_names(given: Sequence[str] | None, own: Sequence[str]) -> list[str]:
    """Those given, or else the targets' own with a number on any that repeat."""
    if given is None:
        return [f"{name} #{number}" if own.count(name) > 1 else name for number, name in enumerate(own, 1)]
    if isinstance(given, str) or not all(isinstance(name, str) for name in given):
        raise TypeError("names must be strings, one for each target")
    if len(given) != len(own):
        raise InputError(f"there are {len(own)} targets but {len(given)} names")
    return list(given)


def with_targets(
    code: Sequence[Benchable], options: Options, names: Sequence[str] | None, use: Callable[[list[Target]], T]
) -> T:
    parsed = parse_targets(code)
    target_names(names, [""] * len(parsed))  # a mistake shows before any code runs
    workspace = Workspace(options.globals)

    def run() -> T:
        workspace.set_up(options.setup)
        targets = [make_target(item, workspace, options) for item in parsed]
        for target, name in zip(targets, target_names(names, [t.name for t in targets]), strict=True):
            target.name = name
        return use(targets)

    return workspace.conduct(run, awaits=needs_event_loop(parsed, options))


def _run(targets: Sequence[Target], options: Options, schedule: Schedule, turns: Pacer | None = None) -> Run:
    check_codes(options.ignore)
    if options.memory and not all(isinstance(target, RemoteTarget | Driven) for target in targets):
        require_memray()
    if remote := find_remote(targets):
        return remote.run(targets, options, schedule, turns)
    return run_here(targets, options, schedule, turns=turns)


def run_here(
    targets: Sequence[Target],
    options: Options,
    schedule: Schedule,
    sample: Callable[[Sequence[Track]], Sampled] | None = None,
    turns: Pacer | None = None,
) -> Run:
    """Measure targets that this process calls or drives. `sample` takes their trials in a way of its own."""
    driven = all(isinstance(target, Driven) for target in targets)
    here = Options(cycles="estimated") if driven else options
    with open_instrument(here.events, here.cycles) as instrument, ExitStack() as cleanup:
        cleanup.enter_context(collector_restored())
        inspection, tracks = Inspection(cleanup, watches_inputs=not turns or turns.inspects), []
        for target in targets:
            own = (target.instrument, target.options) if isinstance(target, Driven) else (instrument, options)
            tracks.append(
                Track(target, *own, inspection.first_call, keep_last=len(targets) == 1, paced=bool(turns))
            )
        sampled, watch = None, None
        if turns:
            turns.serve(tracks[0])
            _finish_alone(tracks[0])
        elif sample:
            sampled = sample(tracks)
        else:
            sampled, watch = _meet(tracks, options, schedule)
        causes = watch.causes() if watch else [None] * len(tracks)
        results, chosen = [], _rounds(tracks, sampled, rivals=schedule.rivals)
        if sampled and schedule.rivals and chosen[0].idle:
            sampled = sampled.with_idle(tracks, chosen[0].idle)
        for track, rounds in zip(tracks, chosen, strict=True):
            result, conditions = reduce(track, rounds)
            results.append(
                replace(result, warnings=check_samples(track, result, conditions) + result.warnings)
            )
        found = inspection.conclude(tracks, results, rivals=schedule.rivals)
        measured = []
        for track, result, caveats in zip(tracks, results, found, strict=True):
            sketch = inspection.steady_value(track) if turns and turns.compares_values else UNKNOWN
            last = track.exact and not iscoroutine(track.last_value)
            value = track.last_value if last else inspection.values[track]
            track.last_value = None  # it may be a coroutine, best dropped while the filter holds
            kept = [caveat for caveat in caveats + result.warnings if caveat.code not in options.ignore]
            result = replace(result if turns else with_commit(result), calls=track.calls, warnings=kept)
            measured.append(
                Measured(with_memory(result, track.target) if options.memory else result, value, sketch)
            )
        return measured, sampled, list(causes)


def idle_wait(tracks: Sequence[Track], options: Options) -> Callable[[float], bool]:
    """Return what tells whether to go on for an idle core, which only a lone target with no budget does."""
    waits = options.budget is None and len(tracks) == 1 and not tracks[0].instrument.probe.doubt
    return IdleWait(tracks[0]).goes_on if waits else lambda _: False


def _meet(
    tracks: Sequence[Track], options: Options, schedule: Schedule
) -> tuple[Sampled, InterferenceWatch | None]:
    """Warm the tracks up, and take their trials."""
    if options.rounds is not None:
        return take_exact_rounds(tracks, schedule), None
    seconds, watch = schedule.warm_up(len(tracks)), None
    if schedule.rivals:
        watch = warm_up_and_watch(tracks, seconds)
    else:
        for track in tracks:
            track.warm_up(seconds)
    meeting = Meeting(tracks, schedule, spent=seconds * len(tracks))
    return meeting.run(
        idle_wait(tracks, options), partial(open_instrument, options.events, options.cycles)
    ), watch


def _rounds(tracks: Sequence[Track], sampled: Sampled | None, *, rivals: bool) -> list[Rounds]:
    """Choose the rounds that give each track's figures. Rivals that took turns get the same ones."""
    siblings = [[sample.sibling for sample in track.samples] for track in tracks]
    chosen = [choose_rounds([own]) for own in siblings]
    if rivals and len(set(map(len, siblings))) == 1:
        chosen = [choose_rounds(siblings)] * len(tracks)
    # Leaving rounds out would leave rare costs out with them. A lone target has gone on to make up for that.
    steady = not sampled or sampled.pairing.is_steady or len(tracks) == 1
    return [Rounds(None, True) if each.idle and (tracks[0].exact or not steady) else each for each in chosen]


def _finish_alone(track: Track) -> None:
    """Take what a track's result still needs, since a rival that withdraws leaves it with too little."""
    if track.exact or not track.samples:
        pace = track.warm_up(0)
        track.take(Turn(pace.batch * (pace.rounds or 1)))
    track.controls.catch_up(track.samples)
