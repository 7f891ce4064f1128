"""The warnings about what a target does. To add one, write a function here under `@_check`."""

from collections.abc import Callable

from truecycles.results.records import Caveat
from truecycles.units import format_seconds
from truecycles.validity.agreement import differ
from truecycles.validity.first_call import recurs
from truecycles.validity.observation import Behaviour
from truecycles.validity.sketches import BRIEF, FULL, is_empty, is_telling, sketch

_Check = Callable[[Behaviour], str | None]

CHECKS: dict[str, tuple[_Check, str]] = {}
"""For each code, a function that gives the message if the warning applies, and the remedy."""


def run_checks(seen: Behaviour) -> list[Caveat]:
    found = ((code, check(seen), remedy) for code, (check, remedy) in CHECKS.items())
    return [Caveat(code, message, remedy) for code, message, remedy in found if message]


def _check(code: str, remedy: str) -> Callable[[_Check], None]:
    return lambda check: CHECKS.update({code: (check, remedy)})


@_check("mutated-input", "Give each call its own input with `fresh=` (`--fresh`).")
def _mutated_input(seen: Behaviour) -> str | None:
    inputs, changed = seen.inputs, seen.result_changed
    rivals = [rival.inputs for rival in seen.rivals if rival is not seen]
    labels = inputs.mutated(rivals, same_result=is_telling(seen.first) and not changed)
    if changed and not labels and not any(rival.touched() for rival in rivals):
        settled, dried_up = inputs.settled(), is_empty(seen.later)
        if (settled or dried_up) and not inputs.draws():
            constant, sure = seen.keeps_returning(seen.later, BRIEF)
            if constant and not settled and sure:
                return "Its first call returns something and later calls nothing, so it uses its input up."
            labels = settled if constant else []
    if not labels:
        return None
    listed = ", ".join(labels[:3]) + (f" and {len(labels) - 3} more" if len(labels) > 3 else "")
    return f"It changes {listed}, so later calls don't see what the first one saw."


@_check(
    "first-call",
    "To measure that work, undo it in the target (as with `cache_clear()`), use `fresh=`, "
    "or time a whole process with `truecycles run`.",
)
def _first_call(seen: Behaviour) -> str | None:
    track, result, later = seen.track, seen.result, seen.later_seconds
    first = track.first_seconds - (result.samples.batch - 1) * later * track.exact
    if seen.first_call.only_hit_a_cache(later):
        return "Its cache was filled before the first call, so only cache hits were timed."
    if (
        not seen.called_twice
        or recurs(first, result, track.calls)
        or not seen.first_call.stands_out(first, later)
    ):
        return None
    return (
        f"Its first call took {format_seconds(first)} and later ones {format_seconds(later)}, so the result "
        "leaves out work that is done once, such as filling a cache, importing or compiling."
    )


@_check("unconsumed-generator", "Consume it in the target, for example with `list(...)` or `.collect()`.")
def _unconsumed(seen: Behaviour) -> str | None:
    return _only_created(seen.unconsumed, "consumes")


@_check("unawaited", "Pass the coroutine function itself, or put `await` in the statement.")
def _unawaited(seen: Behaviour) -> str | None:
    return _only_created(seen.pending, "awaits")


@_check("not-waited", "Give `wait=` (`--wait`) code that returns once the work is done.")
def _not_waited(seen: Behaviour) -> str | None:
    work = seen.track.target.unwaited
    return work and f"It leaves {work} that nothing waits for, so only queueing the work was measured."


RESULTS_DIFFER = Caveat(
    "results-differ",
    "It returns a different value from the baseline, so the two may not do the same job.",
    "Check that the difference is intended.",
)


@_check(RESULTS_DIFFER.code, RESULTS_DIFFER.remedy)
def _results_differ(seen: Behaviour) -> str | None:
    if not seen.compared or seen is seen.rivals[0]:
        return None
    pair = seen.rivals[0], seen
    if any(not is_telling(side.first) or side.result_changed for side in pair):
        return None
    room, sketches = BRIEF, [side.first for side in pair]
    if not differ(sketches[0], sketches[1]):
        # The values that were kept can tell more, unless later calls have overwritten them.
        if any(differ(side.first, sketch(side.value, room)) for side in pair):
            return None
        room, sketches = FULL, [sketch(side.value, FULL) for side in pair]
        if not differ(sketches[0], sketches[1]):
            return None
    steady = all(side.always_returns(expected, room) for side, expected in zip(pair, sketches, strict=True))
    return RESULTS_DIFFER.message if steady else None


def _only_created(found: list[str], verb: str) -> str | None:
    return f"It {found[0]} that nothing {verb}, so only its creation was measured." if found else None
