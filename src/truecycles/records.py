"""The types that the package's functions return, for annotations and `isinstance`."""

from truecycles.cpu import Processor
from truecycles.results.records import (
    Caveat,
    Change,
    Comparison,
    MemoryChange,
    MemoryUse,
    Result,
    Stat,
    Suite,
    Sweep,
)
from truecycles.results.regions import Regions

__all__ = [
    "Caveat",
    "Change",
    "Comparison",
    "MemoryChange",
    "MemoryUse",
    "Processor",
    "Regions",
    "Result",
    "Stat",
    "Suite",
    "Sweep",
]
