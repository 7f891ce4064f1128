"""The types that the package's functions return, for annotations and `isinstance`."""

from truecycles.cpu import Processor
from truecycles.results.profiles import CallStack, FunctionChange, Profile
from truecycles.results.records import (
    Caveat,
    Change,
    Comparison,
    Crossover,
    Explanation,
    MemoryChange,
    MemoryUse,
    Race,
    Result,
    Standing,
    Stat,
    Suite,
    Sweep,
)
from truecycles.results.regions import Regions
from truecycles.results.simulation import NativeCount, SimulatedChange, Simulation

__all__ = [
    "CallStack",
    "Caveat",
    "Change",
    "Comparison",
    "Crossover",
    "Explanation",
    "FunctionChange",
    "MemoryChange",
    "MemoryUse",
    "NativeCount",
    "Processor",
    "Profile",
    "Race",
    "Regions",
    "Result",
    "SimulatedChange",
    "Simulation",
    "Standing",
    "Stat",
    "Suite",
    "Sweep",
]
