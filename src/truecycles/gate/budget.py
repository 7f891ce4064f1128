"""How the gate's time is divided, and how a cap that the user sets is kept."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from truecycles.trials.pairing import Pairing

_SECONDS_PER_BENCHMARK, _SMALLEST_DEFAULT = 5.0, 120.0
_LOOKS_SECONDS = 2.0
"""For each side of all the benchmarks together."""
_LOOK_SECONDS = (0.02, 0.5)
"""The least and the most for each side of one benchmark."""


class Budget:
    """Counts down from the start of the measuring.

    The default is a guide: it never stops a benchmark short of its first look. One that was given is a cap.
    """

    def __init__(self, given: float | None, benchmarks: int) -> None:
        self.is_cap, self._benchmarks = given is not None, max(benchmarks, 1)
        self.seconds = given or max(_SMALLEST_DEFAULT, _SECONDS_PER_BENCHMARK * benchmarks)
        self._started = time.monotonic()

    def left(self, share: float = 1) -> float:
        """Return the seconds that remain of this share of the budget."""
        return share * self.seconds - (time.monotonic() - self._started)

    def pairing(self, *, together: bool) -> Pairing:
        """Make one benchmark's pairing. The more benchmarks there are, the shorter is the look at each."""
        least, most = _LOOK_SECONDS
        # However rare its costs, four trials must fit. Under a cap they must even after the pairing has
        # started over. Trials below the least would only add to the time that goes on starting them.
        share = self.seconds / self._benchmarks / (30 if self.is_cap else 12)
        longest = min(max(share, least), 4 * most)
        look = min(max(_LOOKS_SECONDS / self._benchmarks, least), most, longest)
        return Pairing(seconds=look / 3, look=look, longest=longest, separate=True, together=together)

    @contextmanager
    def enforced(self, stop: Callable[[], None], share: float = 1) -> Iterator[None]:
        """Have another thread call `stop` if the block outlasts this share of a cap."""
        if not self.is_cap:
            yield
            return
        alarm = threading.Timer(self.left(share), stop)
        alarm.daemon = True
        alarm.start()
        try:
            yield
        finally:
            alarm.cancel()
            alarm.join()
