"""Waiting for an idle core, since only a figure from one repeats.

A lone run that met a busy SMT sibling goes on, and tries the other CPUs, until its idle rounds have taken
about as long as an ordinary run.
"""

from statistics import fmean

from truecycles.sampling.selection import choose_rounds, idle_limit, is_idle
from truecycles.sampling.track import Track

LONGEST_WAIT_SECONDS = 2.0
_MOST_VAIN_WAITS = 3


class IdleWait:
    vain_waits = 0
    """Those in a row in this process, so that a suite stops waiting on a host that is never idle."""

    def __init__(self, track: Track) -> None:
        self._track, self._instrument = track, track.instrument
        self._ordinary = self._next_look = 0.0

    def goes_on(self, elapsed: float) -> bool:
        """Asked after every trial, once the run has had its ordinary time."""
        if self._instrument.now() < self._next_look:
            return True
        self._ordinary = self._ordinary or elapsed
        pause = self._ordinary / 5  # judging all the samples again takes time
        siblings = [sample.sibling for sample in self._track.samples]
        rounds, limit = choose_rounds([siblings]), idle_limit(siblings) or 0
        idle = [is_idle(each, limit) for each in siblings]
        wanted = rounds.shared or (rounds.idle and fmean(idle) * elapsed < 0.8 * self._ordinary)
        may_wait = IdleWait.vain_waits < _MOST_VAIN_WAITS and self._ordinary < LONGEST_WAIT_SECONDS / 4
        if wanted and may_wait and elapsed < LONGEST_WAIT_SECONDS:
            if fmean(idle[-1 - int(len(idle) * pause / elapsed) :]) < 0.5:
                self._instrument.try_another_cpu()
            self._next_look = self._instrument.now() + pause
            return True
        IdleWait.vain_waits = IdleWait.vain_waits + may_wait if rounds.shared else 0
        return False
