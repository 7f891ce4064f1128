"""The warnings that are particular to a TC_BENCH block."""

from contextlib import suppress
from statistics import median

from msgspec.structs import replace

from truecycles.results.records import Caveat, Result
from truecycles.runners.compiled.instrument import ProgramInstrument
from truecycles.runners.compiled.process import BlockJob, started
from truecycles.sampling.instrument import Reading, cost_of
from truecycles.units import format_count, format_seconds
from truecycles.validity.first_call import FAULT_SECONDS, later_seconds, recurs
from truecycles.workers.scratch import Scratch
from truecycles.workers.worker import Lost

OPTIMISED_AWAY = Caveat(
    "below-floor",
    "Its loop was optimised away: the compiler removed the work, or moved it out of the loop.",
    "Pass the result to `tc_keep`, and each input to `tc_hide` inside the loop.",
)
_FEWEST_CYCLES = 1000
"""Between pauses. Each drains the processor's pipeline, which no subtraction undoes."""
_FEWEST_SECONDS = 300e-9
"""The same, where the clock is unknown."""
_DEARER = 2.5
_LEAST_EXCESS = 5e-6
_SURELY_NOT_COLD = 10, 1e-3
"""A factor and seconds that no cold start explains."""
_LONGEST_REPEATED = 0.25
"""Seconds of set-up."""
_REPEATS = 3
_TRAINING_SECONDS = 1e-3


def with_warnings(
    result: Result, job: BlockJob, instrument: ProgramInstrument, scratch: Scratch, set_up_seconds: float
) -> Result:
    warnings = [OPTIMISED_AWAY if w.code == OPTIMISED_AWAY.code else w for w in result.warnings]
    if instrument.pauses:
        warnings = [w for w in warnings if w is not OPTIMISED_AWAY]
        each = later_seconds(result) * instrument.iterations / instrument.pauses
        warnings += filter(None, [_too_short(each, result.hz)])
    if result.settings.rounds is None:
        warnings = [w for w in warnings if w.code != "first-call"]
        warnings += filter(None, [_first_iteration(result, job, instrument, scratch, set_up_seconds)])
    return replace(result, warnings=warnings)


def _too_short(seconds: float, hz: float | None) -> Caveat | None:
    if seconds >= (_FEWEST_CYCLES / hz if hz else _FEWEST_SECONDS):
        return None
    timed = f"{format_count(seconds * hz)} cycles" if hz else format_seconds(seconds)
    return Caveat(
        "short-timed-part",
        f"Only {timed} are timed for each TC_UNTIMED, and stopping the timer can "
        f"move a figure by some {'50' if hz else '20 ns'}.",
        "Restore many inputs in one TC_UNTIMED, use them all, and give their number to `tc_items`.",
    )


def _first_iteration(
    result: Result, job: BlockJob, instrument: ProgramInstrument, scratch: Scratch, set_up_seconds: float
) -> Caveat | None:
    """Any first iteration is cold. One that uses up its input is also dear after a second set-up."""

    def seconds(reading: Reading, fault: float = FAULT_SECONDS) -> float:
        return cost_of(reading, instrument) / instrument.tick_hz - reading.faults * fault

    assert instrument.first
    first, later = seconds(instrument.first, 0), later_seconds(result)
    if first < max(_DEARER * later, later + _LEAST_EXCESS) or recurs(first, result, result.calls):
        return None
    factor, least = _SURELY_NOT_COLD
    found = seconds(instrument.first) > max(factor * later, least)
    if not found and set_up_seconds < _LONGEST_REPEATED:
        with suppress(Lost), started(job, scratch, quiet=True) as process:  # a set-up may not bear repeating
            firsts, singles = [], []
            for _ in range(_REPEATS):
                process.run(1 + int(_TRAINING_SECONDS / max(later, 1e-8)))
                singles.append(seconds(instrument.timed_part(process.run(1)), 0))
                process.start_again()
                firsts.append(seconds(instrument.timed_part(process.run(1))))
            found = min(firsts) > max(_DEARER * median(singles), median(singles) + _LEAST_EXCESS / 2)
    if not found:
        return None
    return Caveat(
        "first-call",
        f"Its first iteration took {format_seconds(first)} and later ones {format_seconds(later)}, so it "
        "changes its input, as a sort in place does, or does its work only once.",
        "Restore the input in a `TC_UNTIMED { ... }` inside the loop.",
    )
