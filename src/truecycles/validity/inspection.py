"""Watches what targets do to their inputs and what they return, from the first call to the run's end."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from truecycles.results.records import Caveat, Result
from truecycles.sampling.track import Track
from truecycles.validity import returned
from truecycles.validity.mutation import MutationWatch, find_mutations

_QUICK_CALL_SECONDS = 0.05


class Inspection:
    def __init__(self, cleanup: ExitStack) -> None:
        self.values: dict[Track, object] = {}
        """What each first call returned."""
        self._watches: dict[Track, MutationWatch] = {}
        self._caveats: dict[Track, list[Caveat]] = {}
        self._cleanup = cleanup

    @contextmanager
    def first_call(self, track: Track) -> Iterator[None]:
        """Encloses the call. Earlier targets may have run many times by now."""
        self._watches[track] = MutationWatch(track.target.watched())
        yield
        self._watches[track].checkpoint()
        self.values[track], self._caveats[track] = track.last_value, returned.check_value(track.last_value)
        if any(caveat.code == "unawaited" for caveat in self._caveats[track]):
            self._cleanup.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", "coroutine .* was never awaited", RuntimeWarning)

    def conclude(
        self, tracks: Sequence[Track], results: Sequence[Result], *, rivals: bool
    ) -> list[list[Caveat]]:
        """Each target's warnings, once sampling is over. Rivals do one job, so their values should agree."""
        if rivals:
            self._compare_values(tracks)
        mutations = find_mutations([self._watches[track] for track in tracks])
        return [
            [mutated_input(mutated)] * bool(mutated) + self._caveats[track]
            for track, mutated in zip(tracks, mutations, strict=True)
        ]

    def _compare_values(self, tracks: Sequence[Track]) -> None:
        baseline, expected = tracks[0], self.values[tracks[0]]
        differing = [track for track in tracks[1:] if returned.differ(expected, self.values[track])]
        quick = not baseline.exact and baseline.first_seconds < _QUICK_CALL_SECONDS
        if differing and quick and returned.differ(expected, baseline.call_once()):
            return  # it doesn't even agree with itself: random numbers, a clock
        for track in differing:
            self._caveats[track].append(returned.results_differ())


def mutated_input(names: list[str]) -> Caveat:
    listed = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
    return Caveat(
        "mutated-input",
        f"It changes {listed}, so later calls don't see what the first one saw.",
        "Give each call its own input with `fresh=` (`--fresh`).",
    )
