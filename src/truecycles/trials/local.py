"""The trials of targets that this process calls or drives, from the end of their warm-up to the last one."""

import contextlib
import math
from collections.abc import Callable, Sequence
from itertools import chain
from statistics import median
from typing import NamedTuple

from truecycles.sampling.garbage import collections
from truecycles.sampling.laps import Pace
from truecycles.sampling.load import LoadWatch
from truecycles.sampling.selection import NEIGHBOURS_POWER, idle_limit
from truecycles.sampling.track import Track
from truecycles.stats.decision import MISS
from truecycles.stats.ratios import Observation, estimate_ratio
from truecycles.trials.forks import ForkSafety, OpenInstrument, forked
from truecycles.trials.pairing import Pairing
from truecycles.trials.schedule import Schedule, follow
from truecycles.trials.sides import LocalSides
from truecycles.trials.taking import Closeness, exact_loops
from truecycles.trials.tallies import FEWEST_TURNS, in_blocks


class Sampled(NamedTuple):
    """Holds the trials of a run that has ended."""

    pairing: Pairing
    chance: float = MISS
    """With which each end of an interval may miss, given how often the run looked."""
    idle: Sequence[bool] = ()
    """For each trial, whether it had the core to itself. Empty if that is not known."""

    def observations(self, candidate: int = 1, baseline: int = 0) -> list[Observation]:
        """Set one side against another. A busy core can change a ratio, and then only idle trials count."""
        observed = self.pairing.observations(candidate, baseline)
        if 2 * FEWEST_TURNS <= sum(self.idle) < len(observed):
            kinds = [
                [own for own, idle in zip(observed, self.idle, strict=True) if idle is kind]
                for kind in (True, False)
            ]
            alone, shared = (estimate_ratio(kind, MISS) for kind in kinds)
            if alone and shared and not alone.low <= shared.value <= alone.high:
                return kinds[0]
        return observed


def take_exact_rounds(tracks: Sequence[Track], schedule: Schedule) -> Sampled:
    """Make just the calls that exact-count mode asks for, in turns of one batch."""
    paces, load = [track.warm_up(0) for track in tracks], LoadWatch()
    turns = (paces[0].rounds or 1) if len(tracks) > 1 else 1
    laps = LocalSides(tracks).in_turns(exact_loops(paces, turns))
    pairing = schedule.pairing(len(tracks))
    pairing.trials = in_blocks(laps, paces, load.share(chain(*laps)))
    return Sampled(pairing)


class Meeting:
    """Takes the trials of tracks that have warmed up."""

    def __init__(self, tracks: Sequence[Track], schedule: Schedule, spent: float = 0) -> None:
        """`spent` is the part of the schedule's seconds that the warm-up took."""
        self._tracks, self._schedule = tracks, schedule
        self._started = tracks[0].now() - spent
        self._paces: list[Pace] = [track.pace for track in tracks]
        self._pairing = schedule.pairing(len(tracks))
        self._safety, self._full_collections = ForkSafety(), collections()[-1]
        self._siblings: list[float] = []
        """For each trial, the wide probe's median."""

    def run(
        self,
        goes_on: Callable[[float], bool] = lambda _: False,
        open_instrument: OpenInstrument | None = None,
    ) -> Sampled:
        """Follow the schedule. With a way to open an instrument, plain loops may run in forks."""

        def wants_forks() -> bool:
            return bool(open_instrument) and self._suits_forks()

        chance = follow(
            self._schedule, self._pairing, self._take, self._elapsed, goes_on=goes_on, stops=wants_forks
        )
        if open_instrument and wants_forks():
            return self._in_forks(open_instrument) or self.run(goes_on)
        limit = idle_limit([sample.sibling for track in self._tracks for sample in track.samples]) or 0
        return Sampled(self._pairing, chance, [0 < wide <= limit for wide in self._siblings])

    def _elapsed(self) -> float:
        return self._tracks[0].now() - self._started

    def _take(self) -> None:
        pairing, counts = self._pairing, [len(track.samples) for track in self._tracks]
        if pairing.trials:
            for track in self._tracks:
                track.move()
        if pairing.take(LocalSides(self._tracks), self._paces):
            if self._share_garbage():
                pairing.start_over(Closeness.PLAIN_LOOPS)
            elif self._was_still_warming():
                pairing.start_over(pairing.closeness)
                self._paces = [track.warm_up(0) for track in self._tracks]
        if not pairing.trials:
            self._forget()
            return
        latest = (
            track.samples[min(count, len(track.samples) - 1) :]
            for track, count in zip(self._tracks, counts, strict=True)
        )
        self._siblings.append(median(sample.sibling.wide for sample in chain(*latest)))

    def _forget(self) -> None:
        self._siblings.clear()
        for track in self._tracks:
            track.forget()

    def _share_garbage(self) -> bool:
        """Tell whether full collections matter. In turns, they fall on whichever side happens to run."""
        in_turns = len(self._tracks) > 1 and self._pairing.closeness is Closeness.TURNS
        return in_turns and self._pairing.period > 0 and collections()[-1] > self._full_collections + 1

    def _was_still_warming(self) -> bool:
        """Tell whether a target has become much faster than it was in every trial before the latest two."""
        trials = self._pairing.trials
        for side, pace in enumerate(self._paces):
            costs = [trial.paired[side].typical or math.nan for trial in trials]
            if len(costs) > 2 and min(costs[:-2]) > NEIGHBOURS_POWER * max(*costs[-2:], 4 * pace.floor):
                return self._elapsed() < self._schedule.seconds
        return False

    def _suits_forks(self) -> bool:
        pairing = self._pairing
        if pairing.trials or pairing.closeness is not Closeness.PLAIN_LOOPS or not pairing.rivals:
            return False
        plain = pairing.all_work and not any(pace.queues or pace.elsewhere for pace in self._paces)
        return plain and self._safety.allows_forks()

    def _in_forks(self, open_instrument: OpenInstrument) -> Sampled | None:
        """Take the plain loops in forks. If one of them fails, return None so that this process tries."""
        pairing = self._pairing
        with contextlib.suppress(EOFError, OSError), forked(self._tracks, open_instrument) as sides:
            chance = follow(self._schedule, pairing, lambda: pairing.take(sides, self._paces), self._elapsed)
            sides.gather()
            return Sampled(pairing, chance)
        pairing.start_over(Closeness.PLAIN_LOOPS)
        self._forget()
        return None
