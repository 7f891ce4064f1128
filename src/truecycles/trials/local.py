"""The trials of targets that this process calls or drives, from the end of their warm-up to the last one."""

import contextlib
from collections.abc import Callable, Sequence
from itertools import chain, compress
from typing import NamedTuple

from truecycles.sampling.garbage import collections
from truecycles.sampling.instrument import cost_of
from truecycles.sampling.laps import Lap, Pace
from truecycles.sampling.load import LoadWatch
from truecycles.sampling.samples import Sample
from truecycles.sampling.track import Track
from truecycles.stats.decision import MISS
from truecycles.stats.figures import NEIGHBOURS_POWER
from truecycles.stats.ratios import Observation, estimate_ratio
from truecycles.trials.forks import ForkSafety, OpenInstrument, forked
from truecycles.trials.pairing import Pairing
from truecycles.trials.schedule import Schedule, follow
from truecycles.trials.sides import LocalSides
from truecycles.trials.taking import Closeness, exact_loops
from truecycles.trials.tallies import Trial, in_blocks, observations


class Sampled(NamedTuple):
    """Holds the trials of a run that has ended."""

    pairing: Pairing
    chance: float = MISS
    """With which each end of an interval may miss, given how often the run looked."""
    idle: Sequence[Trial] = ()
    """The rounds that had the core to themselves, in parts, if only those give the figures."""

    def observations(self, candidate: int = 1, baseline: int = 0) -> list[Observation]:
        """Set one side against another. Where a busy core changes the ratio, only the idle rounds count."""
        observed, idle = (
            self.pairing.observations(candidate, baseline),
            observations(self.idle, candidate, baseline),
        )
        if idle and (alone := estimate_ratio(idle, MISS)) and (every := estimate_ratio(observed, MISS)):
            return observed if alone.low <= every.value <= alone.high else idle
        return observed

    def with_idle(self, tracks: Sequence[Track], rounds: Sequence[bool]) -> "Sampled":
        """Add the idle rounds of tracks that took turns. Tracks with unequal samples share no rounds."""
        if any(len(track.samples) != len(rounds) for track in tracks):
            return self
        laps = [[_lap_of(sample, track) for sample in compress(track.samples, rounds)] for track in tracks]
        return self._replace(idle=in_blocks(laps, [track.pace for track in tracks]))


def _lap_of(sample: Sample, track: Track) -> Lap:
    """Return the batch of a sample as a turn of its own."""
    cost = (cost_of(sample.work, track.instrument) - sample.empty.ticks) / track.instrument.tick_hz
    return Lap(sample.calls, cost, cost / sample.calls, cost)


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
        return Sampled(self._pairing, chance)

    def _elapsed(self) -> float:
        return self._tracks[0].now() - self._started

    def _take(self) -> None:
        pairing = self._pairing
        # Under a JIT a move costs many calls that don't count, and rare costs would be lost with them.
        if pairing.trials and not (pairing.period and self._tracks[0].target.is_jitted()):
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

    def _forget(self) -> None:
        for track in self._tracks:
            track.forget()

    def _share_garbage(self) -> bool:
        """Tell whether full collections matter. In turns, they fall on whichever side happens to run."""
        in_turns = len(self._tracks) > 1 and self._pairing.closeness is Closeness.TURNS
        return in_turns and self._pairing.period > 0 and collections()[-1] > self._full_collections + 1

    def _was_still_warming(self) -> bool:
        """Tell whether a target's calls, early in the run, are now far quicker than in its warm-up."""
        latest = zip(self._paces, self._pairing.trials[-1].paired, strict=True)
        quicker = (pace.seconds > NEIGHBOURS_POWER * own.spent for pace, own in latest)
        return any(quicker) and not self._pairing.period and self._elapsed() < self._schedule.seconds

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
