"""Means over every call. A column here has each sample's total, or None where that is not known."""

from collections.abc import Sequence
from statistics import median

from truecycles.sampling.estimation import Conditions, cpu_clock_is_coarse
from truecycles.sampling.instrument import Instrument
from truecycles.sampling.samples import Sample
from truecycles.stats.intervals import Estimate, mean_interval

Column = list[float | None]

_OTHERS_NOISE = 0.01
"""Reading two CPU clocks leaves less than this share of the time unexplained."""


class Means:
    def __init__(
        self, samples: Sequence[Sample], instrument: Instrument, per: float, hz: Column, dilation: float
    ) -> None:
        """`hz` is the clock beside each sample that had a probe, and `dilation` what interrupts add."""
        self._samples, self._instrument, self._per = samples, instrument, per
        self._totals = [sample.totals for sample in samples]
        latest, self._cycles_per_tick = next(filter(None, hz), 0.0), []
        for rate in hz:
            latest = rate or latest
            self._cycles_per_tick.append(latest / instrument.tick_hz / dilation)

    def interval(self, column: Column) -> Estimate | None:
        known = [(v, t.calls * self._per) for v, t in zip(column, self._totals, strict=True) if v is not None]
        return mean_interval(*zip(*known, strict=True)) if known else None

    def costs(self, scale: float) -> Column:
        return [totals.cost * scale for totals in self._totals]

    def estimated_cycles(self, conditions: Conditions) -> Column:
        if cpu_clock_is_coarse([sample.empty for sample in self._samples]):
            share = sum(conditions.on_cpu) / max(sum(sample.work.ticks for sample in self._samples), 1)
            ticks = [totals.cost * share for totals in self._totals]
        else:
            ticks = [min(totals.cost, totals.cpu) for totals in self._totals]
        return [value * rate for value, rate in zip(ticks, self._cycles_per_tick, strict=True)]

    def with_others(self, own: Column) -> Column | None:
        """Other threads are always estimated, at the calling thread's clock. None if they did no work."""
        timed = sum(sample.work.ticks * sample.totals.calls / sample.calls for sample in self._samples)
        if sum(totals.others for totals in self._totals) <= _OTHERS_NOISE * timed:
            return None
        rows = zip(own, self._totals, self._cycles_per_tick, strict=True)
        return [None if value is None else value + totals.others * rate for value, totals, rate in rows]

    def event(self, name: str) -> Estimate | None:
        return self.interval(self.counts(name)) if name in self._instrument.meter.names else None

    def counts(self, name: str) -> Column:
        meter = self._instrument.meter
        loops = [
            count * sample.batches / sample.calls
            for sample in self._samples
            if (count := meter.counts(sample.empty.counts)[name][0]) is not None
        ]
        loop = median(loops or [0])
        counts = (meter.counts(list(map(round, totals.counts)))[name][0] for totals in self._totals)
        return [None if n is None else n - loop * t.calls for n, t in zip(counts, self._totals, strict=True)]
