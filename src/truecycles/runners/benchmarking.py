"""`bench` and `compare`."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypedDict, TypeVar, Unpack

from truecycles.options import Code, CycleChoice, Options, check_margin
from truecycles.results.records import Comparison, Record, Result
from truecycles.runners.session import measure_code, measure_rivals
from truecycles.targets.making import Benchable
from truecycles.targets.recipes import Maker, Recipe, one_each

R = TypeVar("R", bound=Record)


class MoreOptions(TypedDict, total=False):
    cycles: CycleChoice
    gc: bool
    wait: Code | None
    ignore: Sequence[str]
    memory: bool
    simulate: bool
    rounds: int | None
    batch: int | None
    warmup: int
    fresh_memory: int
    processes: int
    together: bool
    globals: dict[str, Any] | None


def bench(
    target: Benchable,
    setup: Code | None = None,
    fresh: Code | None = None,
    per: float = 1,
    budget: float | None = None,
    events: Sequence[str] = (),
    *,
    name: str | None = None,
    **more: Unpack[MoreOptions],
) -> Result:
    """Measure one call of `target`: a callable, a statement, a coroutine function or `native(...)`.

    setup: a callable or statements, run once.
    fresh: makes one input for each call, outside the timed batch. A callable target receives it; a
        statement sees it as `x`, or under the names that a `fresh` string assigns.
    per: divides every figure, for cost per element.
    budget: seconds to spend, not counting the first call. With none it takes 0.25 s, or up to 2 s while it
        waits for an idle core.
    events: perf events to count too, such as "instructions".
    name: the result's name.
    cycles: "counted", "estimated", or "auto" for counted where the machine can.
    gc: False pauses the garbage collector inside timed batches.
    wait: a callable or statement that returns once the work that the target queued is done.
    ignore: codes of warnings to leave out.
    memory: also find the peak, retained bytes and allocations of one call, in more calls after the timing.
    simulate: also count instructions, branches and cache misses under Valgrind, in a new process.
    rounds, batch, warmup: exact-count mode makes just (warmup + rounds) × batch calls. `batch` alone
        fixes the calls in a sample.
    fresh_memory: the most bytes that one batch of fresh inputs may take.
    processes: measure a statement in that many new processes, each with the whole budget, so that the
        interval includes the spread between processes.
    together: False keeps the processes of rivals from ever running at once.
    globals: the namespace of statements and `setup`, instead of a new one.
    """
    options = make_options("bench", setup=setup, fresh=fresh, per=per, budget=budget, events=events, **more)
    names = None if name is None else [name]
    finish = simulator([target], options)
    if options.processes > 1:
        from truecycles.runners.processes import bench_in_processes

        return finish(bench_in_processes(target, options, names))
    return finish(measure_code([target], options, names)[0].result)


def compare(
    baseline: Benchable,
    candidate: Benchable,
    *others: Benchable,
    margin: float = 0.01,
    budget: float | None = None,
    setup: Code | None = None,
    fresh: Code | None = None,
    per: float = 1,
    events: Sequence[str] = (),
    names: Sequence[str] | None = None,
    **more: Unpack[MoreOptions],
) -> Comparison:
    """Measure the targets in shuffled turns, and judge each one's whole cost against the baseline's.

    A change smaller than `margin`, a fraction, is never called slower or faster. The budget is for all
    the targets together. With none, it takes 0.5 s, or up to 3 s while a change is not sized or not decided.
    With `processes`, each target has processes of its own. The other options are those of `bench`.
    """
    check_margin(margin)
    options = make_options("compare", setup=setup, fresh=fresh, per=per, budget=budget, events=events, **more)
    targets = [baseline, candidate, *others]
    finish = simulator(targets, options)
    if options.processes > 1:
        from truecycles.runners.processes import compare_in_processes

        return finish(compare_in_processes(targets, options, names, margin))
    return finish(measure_rivals(targets, options, names, margin))


def simulator(
    code: Sequence[object], options: Options, make: Maker = one_each, *, functions: bool = False
) -> Callable[[R], R]:
    """What adds the simulated counts to a timing, if they are asked for."""
    if not options.simulate:
        return lambda timing: timing
    from truecycles.runners.simulating import Simulator

    return Simulator(Recipe(code, options, make), functions=functions).complete


def make_options(caller: str, **given: Any) -> Options:
    if unknown := given.keys() - inspect.signature(Options).parameters.keys():
        raise TypeError(f"{caller}() got an unexpected keyword argument {min(unknown)!r}")
    return Options(**given)
