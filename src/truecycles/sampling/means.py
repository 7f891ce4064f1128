"""Means over every call. A column here has each sample's total, or None where that is not known."""

import operator
from collections.abc import Sequence
from itertools import accumulate
from statistics import harmonic_mean, median

from truecycles.sampling.estimation import Conditions, cpu_clock_is_coarse
from truecycles.sampling.instrument import Instrument
from truecycles.sampling.laps import NOTABLE
from truecycles.sampling.samples import Sample
from truecycles.stats.intervals import Estimate, mean_interval

Column = list[float | None]


class Means:
    def __init__(
        self, samples: Sequence[Sample], instrument: Instrument, per: float, hz: Column, dilation: float
    ) -> None:
        """`hz` is the clock beside each sample, and `dilation` what interrupts add."""
        self._samples, self._instrument, self._per = samples, instrument, per
        self._totals = [sample.totals for sample in samples]
        rates = list(accumulate(hz, lambda latest, rate: rate or latest, initial=next(filter(None, hz), 0.0)))
        self._cycles_per_tick = []
        for at, sample in enumerate(samples, 1):
            # A look has no probes of its own, and so takes the clock of as many turns after it.
            nearby = [rate or 0 for rate in rates[at : at + 1 + sample.totals.calls // sample.calls // 4]]
            rate = harmonic_mean(nearby) if len(nearby) > 1 else nearby[0]
            self._cycles_per_tick.append(rate / instrument.tick_hz / dilation)

    def whole(
        self, totals: Column, batches: Column, idle: Sequence[bool] | None
    ) -> tuple[Estimate | None, float]:
        """Return the mean call, and the most that one batch cost for each call.

        `batches` has each sample's own cost for a call. If some rounds were `idle`, only theirs count.
        """
        known = [index for index, total in enumerate(totals) if total is not None]
        if idle:  # a look has no probes, so it is not known to be idle
            most = 4 * median(each.calls for each in self._totals)
            known = [index for index in known if idle[index] and self._totals[index].calls <= most] or known
        if not known:
            return None, 0
        sums, calls = [totals[i] or 0 for i in known], [self._totals[i].calls * self._per for i in known]
        largest = max(*map(operator.truediv, sums, calls), *(batches[i] or 0 for i in known))
        return mean_interval(sums, calls), largest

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
        if sum(totals.others for totals in self._totals) <= NOTABLE * timed:
            return None
        rows = zip(own, self._totals, self._cycles_per_tick, strict=True)
        return [None if value is None else value + totals.others * rate for value, totals, rate in rows]

    def counts(self, name: str) -> Column:
        meter = self._instrument.meter
        loops = [
            count / sample.calls
            for sample in self._samples
            if (count := meter.counts(sample.empty.counts)[name][0]) is not None
        ]
        loop = median(loops or [0])
        counts = (meter.counts(list(map(round, totals.counts)))[name][0] for totals in self._totals)
        return [None if n is None else n - loop * t.calls for n, t in zip(counts, self._totals, strict=True)]
