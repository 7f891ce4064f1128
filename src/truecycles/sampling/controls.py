"""Control chains: work of known length that runs as long as a batch, and so shows what interrupts add."""

from truecycles.sampling.instrument import Instrument
from truecycles.sampling.samples import Sample

_SHORTEST_SECONDS, _LONGEST_SECONDS = 150e-6, 4e-3
"""A shorter batch mostly misses every interrupt, and a longer chain would show no more."""


class Controls:
    """Gives some of one target's samples a control chain."""

    def __init__(self, instrument: Instrument, *, late: bool) -> None:
        """Between processes a chain can slow the turn after it by a tenth, so there the chains are `late`."""
        self._instrument, self._late = instrument, late
        self.loops = 0
        """The length of each chain, or 0 if the samples need none."""
        self._seen = 0

    def add_to(self, sample: Sample) -> None:
        """Run a chain for each of the first few samples, and then for every third."""
        if self._seen == 0:
            self.loops = self._loops_for(sample)
        if self.loops and not self._late and (self._seen < 8 or self._seen % 3 == 0):
            sample.control = self._instrument.read_control(self.loops)
        self._seen += 1

    def catch_up(self, samples: list[Sample]) -> None:
        """Run the few chains that were left until after the last turn."""
        for sample in samples[:3] if self.loops else ():
            sample.control = self._instrument.read_control(self.loops)

    def _loops_for(self, sample: Sample) -> int:
        instrument, work, probe = self._instrument, sample.work, self._instrument.probe
        seconds = min(work.ticks, work.cpu * instrument.ticks_per_cpu_unit) / instrument.tick_hz
        if seconds < _SHORTEST_SECONDS or "cycles" in instrument.meter.names:
            return 0
        hz = max(probe.multiply_hz(work.multiplies_before), probe.multiply_hz(work.multiplies_after))
        return round(min(seconds, _LONGEST_SECONDS) * hz / probe.cycles_per_multiply_loop)
