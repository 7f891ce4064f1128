"""`explain`: a timing, and then a pass in which the targets' stacks are sampled in turns."""

import time
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from truecycles.analysis.profiler import profilers
from truecycles.errors import InputError
from truecycles.options import Code, Options, check_margin, check_number
from truecycles.results.profiles import OwnTimes, Profile
from truecycles.results.records import Comparison, Explanation, Result, results_of
from truecycles.runners.benchmarking import make_options, simulator
from truecycles.runners.session import find_remote, judge_rivals, measure, with_targets
from truecycles.stats.attribution import attribute
from truecycles.targets.base import Target
from truecycles.targets.making import Benchable
from truecycles.trials.profiling import take_profiled_turns
from truecycles.trials.sides import LocalSides

DEFAULT_BUDGET = 3.0
_TIMING_SHARE = 0.1
_RESERVED_SHARE = 0.12
"""For loading the package on first use, and for the statistics."""
_LEAST_SAMPLING_SHARE = 0.4


def explain(
    baseline: Benchable,
    candidate: Benchable | None = None,
    setup: Code | None = None,
    budget: float = DEFAULT_BUDGET,
    *,
    margin: float = 0.01,
    names: Sequence[str] | None = None,
    **more: Any,
) -> Explanation:
    """Find the functions in which `candidate` takes more or less time than `baseline`.

    With one target, find where its time goes. `budget` is the seconds for all of it, without the setup.
    A function whose change is less than `margin`, a fraction of the baseline's time, gets no verdict.
    The other options are those of `bench`, except `rounds`.
    """
    check_margin(margin)
    check_number("budget", budget, 1e-3, 1e7)
    options = make_options("explain", setup=setup, budget=_TIMING_SHARE * budget, **more)
    code = [baseline] if candidate is None else [baseline, candidate]
    return Explanation(records=[explained(code, options, names, margin, budget, includes_timing=True)])


def explained(
    code: Sequence[Benchable],
    options: Options,
    names: Sequence[str] | None,
    margin: float,
    budget: float,
    *,
    includes_timing: bool = False,
) -> Result | Comparison:
    """What `bench` or `compare` would give, with a profile on the lone result or on each candidate's."""
    if options.rounds is not None:
        raise InputError("a profile takes calls of its own, which rounds forbids: leave one of them out")
    finish = simulator(code, options, functions=True)
    elsewhere = _in_processes(code, options, names, margin) if options.processes > 1 else None

    def run(targets: list[Target]) -> Result | Comparison:
        started, lone = time.monotonic(), len(targets) == 1
        timing = elsewhere or (
            measure(targets, options)[0].result if lone else judge_rivals(targets, options, margin)
        )
        first, *others = results_of(timing)
        sides = _sample(targets, options, budget, started if includes_timing else time.monotonic())
        if isinstance(timing, Result):
            return replace(first, profile=profile_against(first, sides[0], None, margin))
        pairs = zip(sides[1:], timing.changes, strict=True)
        profiles = [profile_against(first, sides[0], side, margin, change.ratio) for side, change in pairs]
        return replace(
            timing, results=[first, *(replace(r, profile=p) for r, p in zip(others, profiles, strict=True))]
        )

    return finish(with_targets(code, options, names, run))


def profile_against(
    baseline: Result, before: OwnTimes, after: OwnTimes | None, margin: float, ratio: float | None = None
) -> Profile:
    return attribute(
        before,
        after,
        baseline=baseline.name if after else None,
        seconds=baseline.seconds.mean,
        cycles=baseline.cycles.mean if baseline.cycles else None,
        margin=margin,
        ratio=ratio,
    )


def _in_processes(
    code: Sequence[Benchable], options: Options, names: Sequence[str] | None, margin: float
) -> Result | Comparison:
    from truecycles.runners.processes import bench_in_processes, compare_in_processes

    if len(code) == 1:
        return bench_in_processes(code[0], options, names)
    return compare_in_processes(code, options, names, margin)


def _sample(targets: Sequence[Target], options: Options, budget: float, started: float) -> list[OwnTimes]:
    if remote := find_remote(targets):
        left = budget * (1 - _RESERVED_SHARE) - (time.monotonic() - started)
        return remote.profile(targets, options, max(left, _LEAST_SAMPLING_SHARE * budget))
    with profilers(targets, options, budget) as sides:
        left = budget * (1 - _RESERVED_SHARE) - (time.monotonic() - started)
        seconds = max(left, _LEAST_SAMPLING_SHARE * budget)
        take_profiled_turns(LocalSides(sides), [side.warm_up(0) for side in sides], seconds)
        return [side.own_times() for side in sides]
