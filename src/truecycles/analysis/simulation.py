"""Which calls to count under Callgrind, and from their counts to a result's figures."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from truecycles.analysis.callgrind import Callgrind, Dump, checksums
from truecycles.errors import InputError
from truecycles.results.records import Result
from truecycles.results.simulation import SIMULATED, NativeCount, Simulation
from truecycles.stats.figures import NEIGHBOURS_POWER
from truecycles.stats.intervals import mean_shares, standard_error, student_t
from truecycles.validity.simulated import check_simulated

_USUAL_INSTRUCTIONS = 4e6
_WANTED_CALLS, _CHEAP_INSTRUCTIONS = 608, 64e3
"""Enough calls to hold a rare, dear one, for calls that are this cheap."""
_MOST_INSTRUCTIONS = 200e6
_SHARES = (3, 4, 5, 7)
"""Of the calls, in each stretch. They are unequal, so that a periodic cost cannot fall alike in all."""
_COLD_INSTRUCTIONS = 5000
"""What a lone call may spend on new pools and free lists."""
_WANTED_ERROR = 0.001
_MOST_STRETCHES = 24
_MOST_ROUNDS = 8
_MOST_FUNCTIONS = 300
_RARE_SHARE = 0.03


class Stretch(NamedTuple):
    """Calls in a row, and the same loop with nothing in it."""

    calls: int
    full: Dump
    empty: Dump = Dump(Counter(), set(), Counter())

    @property
    def instructions(self) -> int:
        return self.full.counts["instructions"] - self.empty.counts["instructions"]


def choose_stretches(count: Callable[[int], Stretch], largest: int, rounds: int | None) -> list[Stretch]:
    """With `rounds`, each is one batch of the `largest` size, and no other call is made."""
    if rounds:
        return [count(largest) for _ in range(min(rounds, _MOST_ROUNDS))]
    return count_stretches(count, largest)


def take_stretch(callgrind: Callgrind, process: int, calls: int, *, functions: bool) -> Stretch:
    """Once the process has had that many calls written out, and then the empty loop."""
    if len(dumps := callgrind.take_dumps(process, functions=functions)) != 2:
        raise InputError("Valgrind wrote no counts: it may not support this processor or program")
    return Stretch(calls, *dumps)


def count_stretches(count: Callable[[int], Stretch], largest: int) -> list[Stretch]:
    """Stretches of at most `largest` calls, and longer ones while they disagree.

    Their lengths follow from counts and never from a clock, so another process takes the same ones.
    """
    trials = [count(1)]
    if trials[0].instructions < _MOST_INSTRUCTIONS:  # it may have been a rare, dear call
        trials.append(count(1))
    each = max(min(trial.full.counts["instructions"] for trial in trials), 1)
    most = max(int(_MOST_INSTRUCTIONS / each), 2)
    wanted = max(_USUAL_INSTRUCTIONS / each, _WANTED_CALLS * (each < _CHEAP_INSTRUCTIONS))
    calls = min(max(int(wanted), sum(_SHARES)), most)
    if each < _USUAL_INSTRUCTIONS:  # fills the simulated caches and predictors
        trials.append(count(_lengths(calls, largest)[0]))
    dearest = max(trial.instructions / trial.calls for trial in trials)
    while True:
        lengths = _lengths(calls, largest)
        stretches = list(map(count, lengths))
        gross = sum(stretch.full.counts["instructions"] for stretch in stretches) / sum(lengths)
        settled = (_error(stretches) or 0) <= _WANTED_ERROR * gross
        settled &= dearest < 2 * gross + _COLD_INSTRUCTIONS
        most = int(_MOST_INSTRUCTIONS / max(gross, 1))
        calls = min(8 * calls, most)
        if settled or sum(_lengths(calls, largest)) < 2 * sum(lengths):
            return stretches


def _lengths(calls: int, largest: int) -> list[int]:
    """Rounded to a power of two, so that a slightly different cost seldom changes them."""
    if calls < sum(_SHARES):
        lengths = [1, 2, 3] if calls >= 6 else [1, 1]
    else:
        lengths = [share << int(math.log2(calls / sum(_SHARES))) for share in _SHARES]
    return (
        lengths if lengths[-1] <= largest else [largest] * min(sum(lengths) // largest + 1, _MOST_STRETCHES)
    )


def rare_cost(timing: Result) -> tuple[float, int]:
    """The share of the time that went to rare, dear calls, and how many calls hold a few of those."""
    timing = timing.parts[0] if timing.parts else timing
    seconds, samples = timing.seconds, timing.samples
    # The mean has every call, and a rare cost takes it far above the median.
    share = seconds.mean / seconds.median - 1 if seconds.median > 0 else 0
    excess = (seconds.max - seconds.median) * samples.batch
    if seconds.max < NEIGHBOURS_POWER * seconds.median or share < _RARE_SHARE:
        return 0, 0
    between = excess / (share * seconds.median)
    return (share, round(8 * between)) if 4 * between < timing.calls else (0, 0)


def with_counts(
    result: Result,
    stretches: Sequence[Stretch],
    callgrind: Callgrind,
    packages: Mapping[str, str],
    ignore: Sequence[str] = (),
    grain: float = 0,
) -> Result:
    """The result with its `simulated` and `simulation`."""
    calls, per = sum(stretch.calls for stretch in stretches), result.settings.per
    counts, functions = Counter[str](), Counter[tuple[str, str]]()
    for _, full, empty in stretches:
        counts.update(full.counts)
        counts.subtract(empty.counts)
        functions.update(full.functions)
        functions.subtract(empty.functions)
    error, (version, offered) = _error(stretches), callgrind.offer()
    simulation = Simulation(
        calls=calls,
        error=error and error / per,
        grain=grain / per,
        valgrind=version,
        instruction_set=offered,
        libraries={**checksums({file for each in stretches for file in each.full.files}), **packages},
        functions=[
            NativeCount(*function, own / calls / per)
            for function, own in (+functions).most_common(_MOST_FUNCTIONS)
        ],
    )
    result = replace(
        result,
        simulated={name: max(total, 0) / calls / per for name, total in counts.items()},
        simulation=simulation,
        reasons={key: reason for key, reason in result.reasons.items() if key != SIMULATED},
    )
    share, needed = (0, 0) if result.program or result.settings.rounds else rare_cost(result)
    found = check_simulated(result, share if needed > 4 * calls else 0)
    return replace(result, warnings=result.warnings + [each for each in found if each.code not in ignore])


def without_counts(result: Result, reason: str) -> Result:
    return replace(result, reasons=result.reasons | {SIMULATED: reason})


def _error(stretches: Sequence[Stretch]) -> float | None:
    if len(stretches) < 2:
        return None
    _, shares = mean_shares([each.instructions for each in stretches], [each.calls for each in stretches])
    return student_t(0.95, len(shares) - 1) * standard_error(shares)
