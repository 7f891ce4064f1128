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
    "Processor",
    "Profile",
    "Race",
    "Regions",
    "Result",
    "Standing",
    "Stat",
    "Suite",
    "Sweep",
]
