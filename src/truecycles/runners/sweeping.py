"""`sweep`: one target, or a race of several, over inputs of several sizes."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations
from typing import Any, NamedTuple, Unpack, overload

from msgspec.structs import replace

from truecycles.errors import InputError
from truecycles.options import Code, Options, check_margin, check_number
from truecycles.results.naming import distinct
from truecycles.results.records import Machine, Race, Result, Standing, Sweep
from truecycles.runners.benchmarking import MoreOptions, make_options, simulator
from truecycles.runners.judging import compared
from truecycles.runners.session import RemoteTarget, find_remote, measure, sample_rivals, target_names
from truecycles.stats.figures import at_ratio
from truecycles.stats.fitting import fit_sweep
from truecycles.stats.racing import comparisons, consistent, crossovers, standing
from truecycles.targets.base import Target
from truecycles.targets.footprint import footprint
from truecycles.targets.fresh import DEFAULT_NAME, Fresh
from truecycles.targets.making import make_target, needs_event_loop, parse_targets
from truecycles.targets.native import native
from truecycles.targets.python import Function, Statement, name_of
from truecycles.targets.signatures import is_native_function, signature_of
from truecycles.targets.source import Source
from truecycles.targets.workspace import Workspace
from truecycles.units import format_size
from truecycles.validity.interference import Cause

MAX_SIZES = 200
MAX_TARGETS = 26
_SECONDS_PER_SIZE = 0.1


class Heat(NamedTuple):
    """Every target, made for one size."""

    size: float
    targets: Sequence[Target]
    footprints: Sequence[int]
    """The bytes of each one's input."""


@overload
def sweep(
    target: list[Any] | tuple[Any, ...],
    make_input: Callable[[Any], object],
    sizes: Iterable[float],
    **options: Any,
) -> Race: ...
@overload
def sweep(
    target: Any, make_input: Callable[[Any], object], sizes: Iterable[float], **options: Any
) -> Sweep: ...
def sweep(  # type: ignore[misc]
    target: Any,
    make_input: Callable[[Any], object],
    sizes: Iterable[float],
    *,
    setup: Code | None = None,
    fresh: bool = False,
    budget: float | None = None,
    events: Sequence[str] = (),
    name: str | None = None,
    names: Sequence[str] | None = None,
    margin: float = 0.01,
    **more: Unpack[MoreOptions],
) -> Sweep | Race:
    """Measure `target(make_input(size))` at each size, and fit cycles per element and per call.

    A list of targets gives a `Race`: a sweep of each, the winner at each size, and the crossovers. They
    share each size's input, and `names` and `margin` are as for `compare`.

    For a target from `compile`, make_input returns what `tc_size` is to give.
    A statement sees the input as `x` and the size as `n`. A ctypes, cffi or numba function is called
    from C, with a tuple as its arguments. With `fresh`, each call gets an input of its own. The budget
    is for everything together: by default 0.1 s for each size, and in a race 0.2 s for each size and
    target. The other options are those of `bench`.
    """
    ordered, racing = check_sizes(sizes), isinstance(target, list | tuple) and not callable(target)
    given = list(target) if racing else [target]
    if not callable(make_input):
        raise TypeError(f"make_input must be callable, not {type(make_input).__name__}")
    if not isinstance(fresh, bool):
        raise TypeError("in a sweep, fresh is True or False: make_input makes the inputs")
    if name and (racing or names):
        raise TypeError("name is for one target, and names for a list of them")
    if any(isinstance(each, Target) and not isinstance(each, RemoteTarget) for each in given):
        raise TypeError("pass the C function itself to sweep(), and return its arguments from make_input")
    in_c = list(map(is_native_function, given))
    if fresh and (any(in_c) or find_remote(given)):
        raise InputError("fresh does not apply to a C function")
    parsed = parse_targets([repr if c else each for each, c in zip(given, in_c, strict=True)])
    items: list[Any] = [each if c else item for each, item, c in zip(given, parsed, in_c, strict=True)]
    labels = target_names([name] if name else names, list(map(_name, items)))
    maker = make_input if fresh else None
    options = make_options("sweep", setup=setup, fresh=maker, budget=budget, events=events, **more)
    _check(len(items), options, margin)
    heats = functools.partial(_heats_of_inputs, make_input, ordered)
    finish = simulator(given, options, functools.partial(_by_target, heats))
    workspace = Workspace(options.globals)

    def run() -> Race:
        return measure_heats(labels, heats(items, workspace, options), options, margin)

    race = finish(workspace.conduct(run, awaits=needs_event_loop(items, options)))
    return race if racing else race.sweeps[0]


def sweep_statements(
    statements: Sequence[str], variable: str, sizes: Iterable[float], options: Options, margin: float
) -> Sweep | Race:
    """The command line's form: the setup runs once for each size, with `variable` set to it."""
    ordered, sources = check_sizes(sizes), parse_targets(statements)
    _check(len(sources), options, margin)
    heats = functools.partial(_heats_of_setups, variable, ordered)
    finish = simulator(statements, options, functools.partial(_by_target, heats))
    root = Workspace(options.globals)

    def run() -> Race:
        names = target_names(None, list(map(_name, sources)))
        return measure_heats(names, heats(sources, root, options), options, margin)

    race = finish(root.conduct(run, awaits=needs_event_loop(sources, options)))
    return race if len(sources) > 1 else race.sweeps[0]


def _heats_of_inputs(
    make_input: Callable[[Any], object],
    sizes: Sequence[float],
    items: Sequence[Any],
    workspace: Workspace,
    options: Options,
) -> list[Heat]:
    def heat(size: float) -> Heat:
        data, targets = make_input(size), []
        for item in items:
            each_call = Fresh(functools.partial(make_input, size)) if options.fresh else None
            space = workspace
            sized: Target
            if isinstance(item, RemoteTarget):
                sized = item.at_size(data)
            elif is_native_function(item):
                sized = native(item, *(data if isinstance(data, tuple) else (data,)))
            elif isinstance(item, Source):
                space = workspace.with_names({DEFAULT_NAME: data, "n": size})
                sized = Statement(item, space, each_call)
            else:
                sized = Function(item if each_call else functools.partial(item, data), space, each_call)
            targets.append(sized.wait_with(options.wait, space))
        return Heat(size, targets, [footprint(data)] * len(targets))

    workspace.set_up(options.setup)
    return list(map(heat, sizes))


def _heats_of_setups(
    variable: str, sizes: Sequence[float], sources: Sequence[Any], root: Workspace, options: Options
) -> list[Heat]:
    def heat(size: float) -> Heat:
        workspace = root.with_names({variable: size})
        workspace.set_up(options.setup)
        targets = [make_target(source, workspace, options) for source in sources]
        return Heat(size, targets, list(map(_data_bytes, targets)))

    return list(map(heat, sizes))


def _by_target(heats: Callable[..., list[Heat]], *arguments: object) -> list[Target]:
    """In the order of a race's results."""
    return [
        target for own in zip(*(heat.targets for heat in heats(*arguments)), strict=True) for target in own
    ]


def measure_heats(names: list[str], heats: Sequence[Heat], options: Options, margin: float) -> Race:
    """Verdicts need close turns and checks between rivals, and a curve needs its sizes to share the noise.

    So rivals first meet at each size, as in `compare`. Then everything takes turns, for the figures.
    """
    names, sizes, rivals = distinct(names), [float(heat.size) for heat in heats], len(names) > 1
    for heat in heats:
        for name, target in zip(names, heat.targets, strict=True):
            target.name = f"{name} [{format_size(heat.size)}]"
    seconds = len(names) * max(0.5, _SECONDS_PER_SIZE * len(heats))
    seconds = options.budget / (1 + rivals) if options.budget else seconds
    options = dataclasses.replace(options, budget=max(seconds, 1e-6))
    met, standings = _meet(names, heats, options, margin) if rivals else ([], [])
    results = met
    if not (rivals and options.rounds):  # which allows no more calls
        results = [each.result for each in measure([t for heat in heats for t in heat.targets], options)]
        results = list(map(_after_meeting, results, met)) or results
    for first, at in zip(range(0, len(results), len(names)), standings, strict=False):
        for place, change in enumerate(at.changes[: len(names) - 1], first + 1):
            results[place] = at_ratio(results[first], results[place], change.ratio)
    caches = _data_caches(results[0].machine)
    sweeps = [
        fit_sweep(
            name,
            sizes,
            results[own :: len(names)],
            [h.footprints[own] for h in heats],
            caches,
            options.ignore,
        )
        for own, name in enumerate(names)
    ]
    return Race(
        records=[*sweeps], standings=standings, crossovers=crossovers(sweeps, standings), margin=float(margin)
    )


def check_sizes(sizes: Iterable[Any]) -> list[float]:
    """The distinct sizes, smallest first."""
    different = set()
    for number, size in enumerate(sizes, 1):
        if number > MAX_SIZES:
            raise InputError(f"a sweep takes at most {MAX_SIZES} sizes")
        check_number("a size", size, 1e-9, 1e18)
        different.add(size)
    if len(different) < 2:
        raise InputError("a sweep needs at least two different sizes")
    return sorted(different)


def _check(targets: int, options: Options, margin: float) -> None:
    check_margin(margin)
    if not 1 <= targets <= MAX_TARGETS:
        raise InputError(f"a sweep takes from 1 to {MAX_TARGETS} targets, not {targets}")
    if options.processes > 1:
        raise InputError("processes does not apply to a sweep")


def _name(item: object) -> str:
    if isinstance(item, RemoteTarget):
        return item.name
    if is_native_function(item):
        return signature_of(item).name
    return item.text.strip() if isinstance(item, Source) else name_of(item)


def _meet(
    names: list[str], heats: Sequence[Heat], options: Options, margin: float
) -> tuple[list[Result], list[Standing]]:
    """Judge every pair at each size."""
    options = dataclasses.replace(options, budget=max(options.seconds / len(heats), 1e-6), memory=False)
    everyone: list[Result] = []
    standings = []
    lasting: list[Cause | None] = [None] * len(names)
    for heat in heats:
        results, sampled, causes = sample_rivals(heat.targets, options, margin)
        # A change for good shows only at the size where it happens.
        lasting = [own if own == "lasting" else earlier for own, earlier in zip(causes, lasting, strict=True)]
        changes, sampled = [], sampled._replace(chance=sampled.chance / comparisons(len(heats), len(names)))
        for a, b in combinations(range(len(names)), 2):
            pair = compared(
                [results[a], results[b]],
                sampled,
                margin,
                pairs=min(len(results[a].samples), len(results[b].samples)),
                sides=(a, b),
                interference=[causes[a] or lasting[a], causes[b] or lasting[b]],
                ignore=options.ignore,
            )
            results[b] = _warned(results[b], pair.results[1])
            changes.append(replace(pair.changes[0], baseline=names[a], candidate=names[b]))
        costs = {name: own.seconds.mean for name, own in zip(names, results, strict=True)}
        standings.append(standing(float(heat.size), costs, consistent(changes, margin)))
        everyone += results
    return everyone, standings


def _after_meeting(result: Result, met: Result) -> Result:
    """The real first call, and what the checks saw of it, belong to the meeting."""
    warnings = _warned(met, result).warnings
    return replace(result, warnings=warnings, first_call=met.first_call, calls=met.calls + result.calls)


def _warned(result: Result, other: Result) -> Result:
    """With the other's warnings too, if they are of new kinds."""
    codes = {warning.code for warning in result.warnings}
    return replace(result, warnings=result.warnings + [w for w in other.warnings if w.code not in codes])


def _data_bytes(target: Target) -> int:
    if target.fresh:
        return footprint(target.fresh.make(1)[0])
    return sum(map(footprint, target.watched().objects.values()))


def _data_caches(machine: Machine) -> dict[int, int]:
    """Bytes by level, for the performance cores."""
    core_types = machine.processor["core_types"]
    caches = (core_types[0]["caches"] or []) if core_types else []
    return {
        cache["level"]: cache["size"] for cache in caches if cache["type"] != "instruction" and cache["size"]
    }
