"""The facts about this machine that every result carries."""

import platform
import sys
import time

from truecycles import __version__, _core
from truecycles.counters.clock.tickrate import tick_hz
from truecycles.cpu import identify
from truecycles.results.records import Machine


def this_machine() -> Machine:
    free_threaded = "t" if "t" in getattr(sys, "abiflags", "") else ""
    return Machine(
        processor=identify().to_dict(),
        tick_hz=tick_hz(),
        tick_source=_core.TICK_SOURCE,
        python=f"{platform.python_implementation()} {platform.python_version()}{free_threaded}",
        system=f"{platform.system()} {platform.release()}",
        truecycles=__version__,
        date=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
    )
