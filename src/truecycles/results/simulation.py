"""What goes with counts from Valgrind. They are simulated, and never cycles."""

from typing import Literal

from msgspec import Struct

from truecycles.results.bounds import Amount, Count, Positive, Signed

SIMULATED = "simulated counts"
"""The key in a result's `reasons`."""
AWAITED = "they are still to be counted."
PARTIAL = "partly-simulated"
"""The warning that the counts leave out much of what was timed."""


class NativeCount(Struct, frozen=True):
    """A native function's own instructions, in the same unit as the whole count."""

    name: str
    library: str
    instructions: Amount


class Simulation(Struct, frozen=True, kw_only=True):
    """How a result's `simulated` counts were had."""

    calls: Count
    """The calls, or a program's runs, that were counted."""
    error: Amount | None = None
    """Half the 95% interval of the instructions, where calls differ. None after a single stretch of calls."""
    grain: Amount = 0
    """A difference up to this may be luck in the heap, however small the whole count."""
    valgrind: str = ""
    instruction_set: str = ""
    """What Valgrind offered, from which libraries choose their code."""
    libraries: dict[str, str] = {}
    """A checksum of each native file that ran, and the version of each installed package that was loaded."""
    functions: list[NativeCount] = []
    """The largest first, if an explanation was asked for."""


class SimulatedChange(Struct, frozen=True, kw_only=True):
    """A candidate's simulated instructions over the baseline's. There is no ratio if either has none."""

    before: Amount
    after: Amount
    ratio: Positive | None
    low: Positive | None
    high: Positive | None
    verdict: Literal["more", "less", "same", "inconclusive"]
    functions: list[tuple[str, str, Signed]] = []
    """The name, library and change in instructions of the native functions that changed most."""
