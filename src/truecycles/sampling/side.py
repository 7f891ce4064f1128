"""What the sampler has seen of one target, under one plan of turns."""

import math
from collections import deque
from statistics import median

from truecycles.sampling.turns import Lap, Pace, Thinned
from truecycles.stats.ratios import Amounts

RARE_COSTS_MATTER = 0.03
SMALLEST_SPIKE_SECONDS = 0.5e-3
FEWEST_SPIKES = 3


class Side:
    def __init__(self, pace: Pace) -> None:
        self.pace = pace
        self.laps: Thinned[Lap] = Thinned()
        self.checks: list[float] = []
        """For each check, the log of the cost in turns over the cost in a stretch."""
        self.quickest = math.inf
        self.spent = self.rarest = 0.0
        """Seconds in all, and the most by which a turn was slower than usual."""
        self.collections: list[float] = []
        """That excess, for each turn with a full garbage collection."""
        self.spikes: deque[float] = deque(maxlen=64)
        """And for other turns that stood out."""
        self._recent: deque[Lap] = deque(maxlen=512)

    def add(self, lap: Lap, *, aside: bool) -> None:
        self.quickest = min(self.quickest, lap.typical)
        self.spent += max(lap.cost, 0) * self.pace.per
        excess = self.excess(lap)
        if lap.collected:
            self.collections.append(excess)
        if not aside:
            self.rarest = max(self.rarest, excess)
            self._recent.append(Lap(lap.calls, lap.cost, lap.typical))
        if not lap.collected and excess > max(SMALLEST_SPIKE_SECONDS, 2 / 3 * lap.cost * self.pace.per):
            self.spikes.append(excess)
            self.rarest = max(self.rarest, excess)
        self.laps.add(lap, aside=aside)

    def excess(self, lap: Lap) -> float:
        return (lap.cost - self.quickest * lap.calls) * self.pace.per

    def check(self, stretch: Lap, calls: int) -> None:
        """Set a stretch against as many of the latest calls in turns."""
        latest = Lap(0, 0, 0)
        while self._recent and latest.calls < calls:
            latest.absorb(self._recent.pop())
        measurable = min(latest.cost, stretch.typical) > 0
        self.checks.append(math.log(latest.cost / latest.calls / stretch.typical) if measurable else 0)
        self._recent.clear()

    @property
    def doubtful_share(self) -> float:
        """How much of the total may be wrong by the luck of when the run began and ends.

        A rare cost may have come once too often or too seldom, and one seen only in the warm-up may return.
        """
        return max(2 * self.rarest, self.pace.surprise) / self.spent if self.spent else 0

    @property
    def collections_matter(self) -> bool:
        return sum(self.collections) > RARE_COSTS_MATTER * self.spent

    @property
    def spikes_matter(self) -> bool:
        return sum(self.spikes) > RARE_COSTS_MATTER * self.spent

    def usual_spike(self) -> float:
        """The size of a rare cost that has come often enough to matter, or 0."""
        if len(self.spikes) < FEWEST_SPIKES or not self.spikes_matter:
            return 0
        return median(spike for spike in self.spikes if spike > max(self.spikes) / 4)

    def amounts(self) -> Amounts:
        laps = self.laps.entries
        return Amounts([x.cost for x in laps], [x.calls for x in laps], [x.typical for x in laps])
