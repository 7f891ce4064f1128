"""Means over every call. A column here has each sample's total, or None where that is not known."""

from collections.abc import Sequence
from itertools import accumulate
from statistics import median

from truecycles.sampling.estimation import Conditions, cpu_clock_is_coarse
from truecycles.sampling.instrument import Instrument
from truecycles.sampling.samples import Sample
from truecycles.stats.intervals import Estimate, mean_interval
from truecycles.stats.ratios import Amounts

Column = list[float | None]

_OTHERS_NOISE = 0.01
"""Reading two CPU clocks leaves less than this share of the time unexplained."""


class Means:
    def __init__(
        self, samples: Sequence[Sample], instrument: Instrument, per: float, hz: Column, dilation: float
    ) -> None:
        """`hz` is the clock beside each sample, and `dilation` what interrupts add."""
        self._samples, self._instrument, self._per = samples, instrument, per
        self._totals = [sample.totals for sample in samples]
        rates = list(accumulate(hz, lambda latest, rate: rate or latest, initial=next(filter(None, hz), 0.0)))
        self._cycles_per_tick = []
        for end, sample in enumerate(samples, 2):
            # A stretch is valued like the turns before it, and so takes their clock.
            recent = [
                rate or 0 for rate in rates[max(end - sample.totals.calls // sample.calls // 2, 1) : end]
            ]
            rate = (
                len(recent) / sum(1 / rate for rate in recent) if recent and all(recent) else rates[end - 1]
            )
            self._cycles_per_tick.append((rate or 0) / instrument.tick_hz / dilation)

    def whole(
        self, totals: Column, typical: Column, idle: Sequence[bool] | None
    ) -> tuple[Estimate | None, float]:
        """The mean, and the most that a batch cost for each call. `typical` has that for each sample."""
        known = [index for index, total in enumerate(totals) if total is not None]
        if not known:
            return None, 0
        sums, calls = [totals[i] or 0 for i in known], [self._totals[i].calls * self._per for i in known]
        each = [
            total / made if (own := typical[i]) is None else own
            for i, total, made in zip(known, sums, calls, strict=True)
        ]
        every, usual = Amounts(sums, calls, each), median(each)
        chosen = every.in_rounds(idle and [idle[i] for i in known])
        # A rare cost in a lead or a stretch counts as if it had fallen in the sample's batch.
        rare = [
            usual + (total - usual * made) / (self._samples[i].calls * self._per)
            for i, total, made, excess in zip(known, sums, calls, every.excesses(), strict=True)
            if excess and usual > 0
        ]
        return mean_interval(chosen.totals, chosen.calls), max(*chosen.typical, *rare, 0)

    def costs(self) -> Column:
        return [totals.cost for totals in self._totals]

    def on_cpu(self, conditions: Conditions) -> list[float]:
        """The ticks for which the calling thread ran."""
        if cpu_clock_is_coarse([sample.empty for sample in self._samples]):
            share = sum(conditions.on_cpu) / max(sum(sample.work.ticks for sample in self._samples), 1)
            return [totals.cost * share for totals in self._totals]
        return [min(totals.cost, totals.cpu) for totals in self._totals]

    def as_cycles(self, ticks: Sequence[float]) -> Column:
        return [value * rate for value, rate in zip(ticks, self._cycles_per_tick, strict=True)]

    def with_others(self, own: Column) -> Column | None:
        """Other threads are always estimated, at the calling thread's clock. None if they did no work."""
        timed = sum(sample.work.ticks * sample.totals.calls / sample.calls for sample in self._samples)
        if sum(totals.others for totals in self._totals) <= _OTHERS_NOISE * timed:
            return None
        rows = zip(own, self._totals, self._cycles_per_tick, strict=True)
        return [None if value is None else value + totals.others * rate for value, totals, rate in rows]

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
