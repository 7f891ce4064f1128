"""One run over a set of targets in this process: setup, sampling, reduction and validity checks."""

import dataclasses
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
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
from truecycles.sampling.reduction import reduce
from truecycles.sampling.sampler import Sampled, Sampler
from truecycles.sampling.selection import Rounds, choose_rounds
from truecycles.sampling.track import Track
from truecycles.sampling.turns import Pacer, Turn
from truecycles.stats.memory_change import with_memory_changes
from truecycles.stats.ratios import blocks
from truecycles.stats.stopping import Schedule
from truecycles.targets.base import Target
from truecycles.targets.making import Benchable, make_target, needs_event_loop, parse_targets
from truecycles.targets.workspace import Workspace
from truecycles.validity import check_codes
from truecycles.validity.inspection import Inspection
from truecycles.validity.interference import Cause, InterferenceWatch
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
"""What each target gave, their turns, and what changed each one's cost."""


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
    schedule = Schedule(looks=(options.seconds,), room=options.seconds, checked=len(targets) == 1)
    return _run(targets, options, schedule, turns)[0]


def measure_rivals(
    code: Sequence[Benchable], options: Options, names: Sequence[str] | None, margin: float
) -> Comparison:
    """Run the setup, then judge each later target against the first."""
    return with_targets(code, options, names, lambda targets: judge_rivals(targets, options, margin))


def judge_rivals(targets: Sequence[Target], options: Options, margin: float) -> Comparison:
    results, outcome, causes = sample_rivals(targets, options, margin)
    baseline, *candidates = outcome.series
    comparison = compared(
        results,
        [blocks(baseline, candidate) for candidate in candidates],
        margin,
        pairs=len(baseline.totals),
        confidence=outcome.confidence,
        interference=causes,
        ignore=options.ignore,
    )
    return with_memory_changes(comparison)


def sample_rivals(
    targets: Sequence[Target], options: Options, margin: float
) -> tuple[list[Result], Sampled, list[Cause | None]]:
    """Each one's result, their turns, and what changed each one's cost."""
    schedule = Schedule.for_rivals(options.budget, margin)
    options = dataclasses.replace(options, budget=schedule.looks[0])
    measured, outcome, causes = _run(targets, options, schedule)
    assert outcome
    shared: Cause | None = "garbage" if outcome.mixed_garbage else "turns" if outcome.disturbed else None
    return [each.result for each in measured], outcome, [cause or shared for cause in causes]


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
    sample: Callable[[Sequence[Track]], Sampled | None] | None = None,
    turns: Pacer | None = None,
) -> Run:
    """`sample` gives the targets their turns, if they have rivals elsewhere."""
    driven = all(isinstance(target, Driven) for target in targets)
    here = Options(cycles="estimated") if driven else options
    with open_instrument(here.events, here.cycles) as instrument, ExitStack() as cleanup:
        cleanup.enter_context(collector_restored())
        inspection = Inspection(cleanup)
        watch = InterferenceWatch() if schedule.rivals and options.rounds is None and not driven else None

        @contextmanager
        def around_first(track: Track) -> Iterator[None]:
            with watch.first_call(track) if watch else nullcontext(), inspection.first_call(track):
                yield

        alone, paced = len(targets) == 1, bool(turns)
        settings = [
            (t.instrument, t.options) if isinstance(t, Driven) else (instrument, options) for t in targets
        ]
        tracks = [
            Track(target, *own, around_first, keep_last=alone, paced=paced)
            for target, own in zip(targets, settings, strict=True)
        ]
        outcome = None
        if turns:
            turns.serve(tracks[0])
            _finish_alone(tracks[0], options)
            tracks[0].add_late_controls()
        elif sample:
            outcome = sample(tracks)
        else:
            goes_on = idle_wait(tracks[0]) if options.budget is None and alone else None
            sampler = Sampler(tracks, schedule, instrument.now, instrument.pause, goes_on=goes_on)
            sampler.warm_up()
            outcome = sampler.take_rounds()
        causes = watch.causes(tracks) if watch else [None] * len(tracks)
        results = []
        for track, rounds in zip(tracks, _rounds(tracks, rivals=schedule.rivals), strict=True):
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
        return measured, outcome, list(causes)


def idle_wait(track: Track) -> Callable[[float], bool] | None:
    return None if track.instrument.probe.doubt else IdleWait(track).goes_on


def _rounds(tracks: Sequence[Track], *, rivals: bool) -> list[Rounds]:
    """Rivals' figures come from the same rounds. Exact-count mode keeps them all."""
    siblings = [[sample.sibling for sample in track.samples] for track in tracks]
    chosen = [choose_rounds(siblings)] * len(tracks) if rivals else [choose_rounds([own]) for own in siblings]
    return [Rounds(None, True) if each.idle and tracks[0].exact else each for each in chosen]


def _finish_alone(track: Track, options: Options) -> None:
    """A rival that withdraws leaves a target with too few samples for its result."""
    if options.rounds is not None:
        batch = options.batch or 1
        track.take(Turn(batch, rounds=options.warmup + options.rounds - track.calls // batch))
    elif not track.samples:
        track.take(Turn(track.warm_up(0).batch))
