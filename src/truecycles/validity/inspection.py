"""Observes each target of a run, and turns what it sees into warnings."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from truecycles.results.records import Caveat, Result
from truecycles.sampling.track import Track
from truecycles.targets.inputs import Watched
from truecycles.validity.checks import run_checks
from truecycles.validity.observation import Behaviour


class Inspection:
    def __init__(self, cleanup: ExitStack, *, watches_inputs: bool = True) -> None:
        self.values: dict[Track, object] = {}
        """What each first call returned."""
        self._observations: dict[Track, Behaviour] = {}
        self._cleanup, self._watches_inputs = cleanup, watches_inputs

    @contextmanager
    def first_call(self, track: Track) -> Iterator[None]:
        """Encloses the call. Earlier targets may have run many times by now."""
        watched = track.target.watched() if self._watches_inputs else Watched()
        seen = self._observations[track] = Behaviour(track, watched)
        yield
        seen.after_first_call()
        self.values[track] = track.last_value
        if seen.pending:
            self._cleanup.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", "coroutine .* was never awaited", RuntimeWarning)

    def steady_value(self, track: Track) -> object:
        """After `conclude`, for a target whose rival is in another process."""
        return self._observations[track].steady_value()

    def conclude(
        self, tracks: Sequence[Track], results: Sequence[Result], *, rivals: bool
    ) -> list[list[Caveat]]:
        """Each target's warnings, once sampling is over. Rivals do one job, so their values should agree."""
        everyone = [self._observations[track] for track in tracks]
        for seen, result in zip(everyone, results, strict=True):
            seen.after_run(result, everyone, compared=rivals)
        found = [run_checks(seen) for seen in everyone]
        everyone.clear()  # a cycle, which would keep the inputs alive
        return found
