"""A target in another process, which times there the batches that this process decides on."""

from abc import abstractmethod
from typing import Any

from truecycles.options import Options
from truecycles.results.records import MemoryUse
from truecycles.sampling.instrument import Instrument
from truecycles.targets.base import Target


class Driven(Target):
    instrument: Instrument
    """Only this can time its batches."""
    options: Options

    @abstractmethod
    def memory(self) -> tuple[MemoryUse, int]:
        """What `analysis.memory.memory_use` gives for other targets."""

    @abstractmethod
    def profiler(self, options: Options, seconds: float) -> Any:
        """An `analysis.profiler.Profiler`."""
