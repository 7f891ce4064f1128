"""Waiting for an idle core, since only a figure from one repeats.

A lone run that met a busy SMT sibling goes on, and tries the other CPUs, until a stretch as long as the run
itself has had the core alone. That stretch is the result. The probes alone choose it, never the target's
cost, so it is as likely as any other to hold a rare cost.
"""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import accumulate

from truecycles.sampling import selection
from truecycles.sampling.estimation import assess
from truecycles.sampling.track import Track

LONGEST_WAIT_SECONDS = 2.0
_FEWEST_STRETCHES = 4
"""A target so slow that fewer fit in the wait is not kept waiting."""
_LOOKS_PER_STRETCH = 5
_IDLE_SHARE = 0.95
"""Of a stretch's samples. Interrupts and the host's own work take a few even from an idle core."""
_WORTH_STAYING = 0.5
_MOST_VAIN_WAITS = 3


@dataclass
class Experience:
    vain_waits: int = 0
    """Those in a row that found no idle core."""


experience = Experience()
"""Of this process, so that a suite stops waiting on a host that is never idle."""


class Patience:
    def __init__(self, track: Track) -> None:
        self._track, self._instrument = track, track.instrument
        self._starts: list[int] = []
        self._wide: list[float] = []
        self._steady: list[float] = []
        self._span = 0
        self._next_look = 0.0

    def goes_on(self, elapsed: float) -> bool:
        """Asked after every round, once the run has had its ordinary time."""
        track, now = self._track, self._instrument.now()
        if now < self._next_look:
            return True
        if self._starts and self._starts[0] < track.samples[0].work.start:  # the sampler has started again
            self._starts, self._wide, self._steady = [], [], []
        if first := not self._starts:
            self._span = track.samples[-1].work.start - track.samples[0].work.start
        seconds, latest = self._span / self._instrument.tick_hz, len(self._starts)
        self._take_in()
        if not (limit := selection.idle_limit(self._steady)):
            return False
        idle = [0 < cycles <= limit for cycles in self._wide]
        share, begin, end = self._best_stretch(idle)
        slow = first and elapsed > LONGEST_WAIT_SECONDS / _FEWEST_STRETCHES
        hopeless = experience.vain_waits >= _MOST_VAIN_WAITS
        if share < _IDLE_SHARE and elapsed < LONGEST_WAIT_SECONDS and not (slow or hopeless):
            if sum(idle[latest:]) < _WORTH_STAYING * len(idle[latest:]):
                self._instrument.try_another_cpu()
            self._next_look = self._instrument.now() + seconds / _LOOKS_PER_STRETCH
            return True
        if share >= _WORTH_STAYING:
            experience.vain_waits = 0
            track.samples[:] = [sample for sample in track.samples if begin <= sample.work.start <= end]
        elif not first:
            experience.vain_waits += 1
        return False

    def _take_in(self) -> None:
        seen = self._starts[-1] if self._starts else -1
        samples = [sample for sample in self._track.samples if sample.work.start > seen]
        if samples:
            conditions = assess([s.work for s in samples], [s.empty for s in samples], self._instrument)
            self._starts += [sample.work.start for sample in samples]
            self._wide += conditions.wide
            self._steady += selection.steady_wide(conditions)

    def _best_stretch(self, idle: list[bool]) -> tuple[float, int, int]:
        """The share of its samples that were idle, and the ticks at which its first and last began."""
        starts, before = self._starts, [0, *accumulate(idle)]
        stretches = (
            (first, min(bisect_left(starts, start + self._span), len(starts) - 1))
            for first, start in enumerate(starts)
            if not first or start + self._span <= starts[-1]
        )
        return max(
            ((before[last + 1] - before[first]) / (last + 1 - first), starts[first], starts[last])
            for first, last in stretches
        )
