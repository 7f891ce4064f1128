"""The types that the package's functions return, for annotations and `isinstance`."""

from truecycles.cpu import Processor
from truecycles.results.profiles import CallStack, FunctionChange, Profile
from truecycles.results.records import (
    Caveat,
    Change,
    Comparison,
    Explanation,
    MemoryChange,
    MemoryUse,
    Result,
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
    "Explanation",
    "FunctionChange",
    "MemoryChange",
    "MemoryUse",
    "Processor",
    "Profile",
    "Regions",
    "Result",
    "Stat",
    "Suite",
    "Sweep",
]
