"""Whether simulated counts stand for the calls that were timed."""

from collections.abc import Iterator

from truecycles.results.records import Caveat, Result
from truecycles.results.simulation import PARTIAL

_MOST_PER_CYCLE = 16
_MOST_CYCLES_EACH = 25
"""Even a chase of pointers through main memory seldom takes more."""
_FEWEST_CYCLES = 2000
_NOTABLE_SHARE = 0.1


def check_simulated(result: Result, missed_share: float) -> Iterator[Caveat]:
    """`missed_share` of the time goes to calls so rare that the counted ones may hold none."""
    instructions = (result.simulated or {}).get("instructions", 0)
    stat = result.all_cycles or result.cycles
    cycles = max(stat.mean if stat else 0, result.seconds.mean * (result.hz or 0))
    if not cycles or max(cycles, instructions) * result.settings.per < _FEWEST_CYCLES:
        return
    if cycles > _MOST_CYCLES_EACH * instructions:
        yield Caveat(
            PARTIAL,
            "The simulated instructions explain little of the time. It goes to system calls, waits, memory "
            "or other processes, or the code did less in Valgrind's process.",
            "Go by the time, and make whatever the code needs in its setup.",
        )
    elif instructions > _MOST_PER_CYCLE * cycles:
        yield Caveat(
            PARTIAL,
            "The simulated instructions could not have run in the time that was measured, so the code did "
            "more in Valgrind's process.",
            "Make whatever the code needs in its setup.",
        )
    elif missed_share > _NOTABLE_SHARE:
        yield Caveat(
            PARTIAL,
            f"Rare, slow calls add {missed_share:.0%} to the time, and too few calls were simulated to be "
            "sure of holding one.",
            "Go by the time, or benchmark the rare work alone.",
        )
