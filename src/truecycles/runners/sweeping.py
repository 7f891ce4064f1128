"""`sweep`: one target over inputs of several sizes, measured in turns."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Unpack

from truecycles.errors import InputError
from truecycles.options import Code, Options, check_number
from truecycles.results.records import Machine, Sweep
from truecycles.runners.benchmarking import MoreOptions, make_options
from truecycles.runners.session import measure
from truecycles.stats.fitting import fit_sweep
from truecycles.targets.base import Target
from truecycles.targets.footprint import footprint
from truecycles.targets.fresh import DEFAULT_NAME, Fresh
from truecycles.targets.making import make_target, needs_event_loop, parse_targets
from truecycles.targets.native import native
from truecycles.targets.python import Function, Statement, name_of
from truecycles.targets.signatures import is_native_function
from truecycles.targets.source import Source
from truecycles.targets.workspace import Workspace
from truecycles.units import format_size

MAX_SIZES = 200
_SECONDS_PER_SIZE = 0.1


def sweep(
    target: Any,
    make_input: Callable[[Any], object],
    sizes: Iterable[float],
    *,
    setup: Code | None = None,
    fresh: bool = False,
    budget: float | None = None,
    events: Sequence[str] = (),
    name: str | None = None,
    **more: Unpack[MoreOptions],
) -> Sweep:
    """Measure `target(make_input(size))` at each size, and fit cycles per element and per call.

    A statement sees the input as `x` and the size as `n`. A ctypes, cffi or numba function is called
    from C, with a tuple as its arguments. With `fresh`, each call gets an input of its own. The budget
    is for all sizes together, and by default 0.1 s for each. The other options are those of `bench`.
    """
    ordered = check_sizes(sizes)
    if not callable(make_input):
        raise TypeError(f"make_input must be callable, not {type(make_input).__name__}")
    if not isinstance(fresh, bool):
        raise TypeError("in a sweep, fresh is True or False: make_input makes the inputs")
    in_c = is_native_function(target)
    if isinstance(target, Target):
        raise TypeError("pass the C function itself to sweep(), and return its arguments from make_input")
    if in_c and fresh:
        raise InputError("fresh does not apply to a C function")
    item: Any = target if in_c else parse_targets([target])[0]
    budget = default_budget(ordered) if budget is None else budget
    maker = make_input if fresh else None
    options = make_options("sweep", setup=setup, fresh=maker, budget=budget, events=events, **more)
    workspace = Workspace(options.globals)

    def at_size(size: float) -> tuple[Target, int]:
        given = make_input(size)
        each_call = Fresh(functools.partial(make_input, size)) if fresh else None
        space = (
            workspace.with_names({DEFAULT_NAME: given, "n": size}) if isinstance(item, Source) else workspace
        )
        sized: Target
        if in_c:
            sized = native(item, *(given if isinstance(given, tuple) else (given,)))
        elif isinstance(item, Source):
            sized = Statement(item, space, each_call)
        else:
            sized = Function(item if fresh else functools.partial(item, given), space, each_call)
        return sized.wait_with(options.wait, space), footprint(given)

    def run() -> Sweep:
        workspace.set_up(options.setup)
        label = name or (item.text.strip() if isinstance(item, Source) else name_of(item))
        return _measure_sizes(label, ordered, [at_size(size) for size in ordered], options)

    return workspace.conduct(run, awaits=needs_event_loop([item], options))


def sweep_statements(
    statements: Sequence[str], variable: str, sizes: Iterable[float], options: Options
) -> list[Sweep]:
    """The command line's form: the setup runs once for each size, with `variable` set to it."""
    ordered, sources = check_sizes(sizes), parse_targets(statements)
    root = Workspace(options.globals)

    def run() -> list[Sweep]:
        workspaces = [root.with_names({variable: size}) for size in ordered]
        for workspace in workspaces:
            workspace.set_up(options.setup)
        sweeps = []
        for statement, source in zip(statements, sources, strict=True):
            targets = [make_target(source, workspace, options) for workspace in workspaces]
            sweeps.append(
                _measure_sizes(statement.strip(), ordered, [(t, _data_bytes(t)) for t in targets], options)
            )
        return sweeps

    return root.conduct(run, awaits=needs_event_loop(sources, options))


def check_sizes(sizes: Iterable[Any]) -> list[float]:
    """The distinct sizes, smallest first."""
    distinct = set()
    for number, size in enumerate(sizes, 1):
        if number > MAX_SIZES:
            raise InputError(f"a sweep takes at most {MAX_SIZES} sizes")
        check_number("a size", size, 1e-9, 1e18)
        distinct.add(size)
    if len(distinct) < 2:
        raise InputError("a sweep needs at least two different sizes")
    return sorted(distinct)


def default_budget(sizes: Sequence[float]) -> float:
    return max(0.5, _SECONDS_PER_SIZE * len(sizes))


def _measure_sizes(name: str, sizes: list[float], sized: list[tuple[Target, int]], options: Options) -> Sweep:
    if options.processes > 1:
        raise InputError("processes does not apply to a sweep")
    targets, footprints = zip(*sized, strict=True)
    for target, size in zip(targets, sizes, strict=True):
        target.name = f"{name} [{format_size(size)}]"
    results = [measured.result for measured in measure(targets, options)]
    return fit_sweep(
        name, [float(size) for size in sizes], results, footprints, _data_caches(results[0].machine)
    )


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
