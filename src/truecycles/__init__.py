"""How many CPU cycles code really takes, on which processor, at what clock, and whether it got slower.

Importing the package loads the C core and little else. The other names load on first use.
PYTEST_DONT_REWRITE keeps pytest from warning when a program imports its plugin's package first.
"""

from truecycles._core import Timer, core_cycles, steady, ticks, ticks_ordered, ticks_serialized, variable
from truecycles._deferred import Deferred as _Deferred
from truecycles.errors import InputError
from truecycles.regions import region, regions

__version__ = "0.1.0"

__all__ = [
    "Counters",
    "InputError",
    "Timer",
    "bench",
    "compare",
    "compile",
    "core_cycles",
    "explain",
    "frequency",
    "get_include",
    "identify",
    "load",
    "native",
    "pool",
    "region",
    "regions",
    "sources",
    "steady",
    "sweep",
    "tick_hz",
    "ticks",
    "ticks_ordered",
    "ticks_serialized",
    "variable",
]

_HOMES = {
    "identify": "cpu",
    "tick_hz": "counters.clock.tickrate",
    "Counters": "counters.perf.counting",
    "frequency": "counters.clock.frequency",
    "sources": "counters.sources",
    "load": "results.storage",
    "bench": "runners.benchmarking",
    "compare": "runners.benchmarking",
    "compile": "runners.compiled.compiling",
    "explain": "runners.explaining",
    "sweep": "runners.sweeping",
    "native": "targets.native",
    "pool": "targets.fresh",
}

TYPE_CHECKING = False  # spares importing typing
if TYPE_CHECKING:
    from typing import Any

    from truecycles.counters.clock.frequency import frequency
    from truecycles.counters.clock.tickrate import tick_hz
    from truecycles.counters.perf.counting import Counters
    from truecycles.counters.sources import sources
    from truecycles.cpu import identify
    from truecycles.results.storage import load
    from truecycles.runners.benchmarking import bench, compare
    from truecycles.runners.compiled.compiling import compile
    from truecycles.runners.explaining import explain
    from truecycles.runners.sweeping import sweep
    from truecycles.targets.fresh import pool
    from truecycles.targets.native import native
else:
    globals().update(
        {name: _Deferred(globals(), name, f"truecycles.{home}") for name, home in _HOMES.items()}
    )


def get_include() -> str:
    """The folder that holds truecycles.h, truecycles_bench.h and truecycles.pxd."""
    import os

    return os.path.join(os.path.dirname(__file__), "include")


def load_ipython_extension(shell: "Any") -> None:
    """What `%load_ext truecycles` calls."""
    from truecycles.ipython import CyclesMagics

    shell.register_magics(CyclesMagics)
