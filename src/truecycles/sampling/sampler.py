"""The one sampler: rounds in which every track takes one sample, in shuffled order."""

import math
import random
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple, Protocol, TypeVar

from truecycles.options import Options
from truecycles.sampling.track import Track
from truecycles.stats.intervals import BLOCKS

MAX_KEPT_ROUNDS = 8192
"""Past this, every other round is dropped, so that memory is bounded and the samples still span the run."""

_WARM_UP_SHARE = 0.08
_MAX_RESTARTS = 4
SIMILAR_BATCHES = 2.5
_LAYOUTS = 2 * BLOCKS
_ROUNDS_PER_LAYOUT = 12
_ALWAYS_PROBED = 30
_PROBED_ROUNDS = 3
"""A comparison probes one round in this many, and spends the time saved on more pairs."""
_TURN_WARM_UP_SECONDS = 0.004
_EXACT_TURNS = 100


class Sampled(Protocol):
    def sample(self, *, keep: bool = True) -> None: ...


class Turn(NamedTuple):
    """One sample, so that the rival's is as near in time as it can be, or else a move of the code."""

    batch: int
    relocate: bool = False


class Turns(Protocol):
    def wait(self, track: Track) -> Turn | None:
        """Hand the CPU to the rival process until this one's next turn. None if there are no more."""


T = TypeVar("T", bound=Sampled)


def sample_exactly(
    tracks: Sequence[T], options: Options, around_first: Callable[[T], AbstractContextManager[None]]
) -> None:
    """Make just the calls asked for. Each track's first batch runs inside `around_first`."""
    shuffler = random.Random()
    for number in range(options.warmup + (options.rounds or 0)):
        for track in shuffler.sample(tracks, len(tracks)):
            with nullcontext() if number else around_first(track):
                track.sample(keep=number >= options.warmup)


def sample_in_turns(
    track: Track,
    options: Options,
    turns: Turns,
    around_first: Callable[[Track], AbstractContextManager[None]],
) -> None:
    """Sample as told by a process that also paces the rival. Exact-count mode keeps its counts."""
    if options.rounds is not None:
        total = options.warmup + options.rounds
        for number in range(total):
            if number % math.ceil(total / _EXACT_TURNS) == 0:
                turns.wait(track)
            with nullcontext() if number else around_first(track):
                track.sample(keep=number >= options.warmup)
        turns.wait(track)
        return
    with around_first(track):
        track.first_call()
    turns.wait(track)
    track.warm_up(_TURN_WARM_UP_SECONDS)
    track.samples = []
    while (turn := turns.wait(track)) or not track.samples:
        track.batch, relocate = turn or Turn(track.batch)
        if relocate:
            track.relocate()
        else:
            track.sample(probe=len(track.samples) % _PROBED_ROUNDS == 0)


def sample_for_budget(tracks: Sequence[Track], budget: float, now: Callable[[], float]) -> None:
    """Warm up and sample for about `budget` seconds, and start again if a target speeds up sharply."""
    for restarts_left in range(_MAX_RESTARTS, -1, -1):
        deadline = now() + budget
        _warm_up(tracks, budget * _WARM_UP_SHARE)
        if _take_rounds(tracks, budget, deadline, now, may_restart=restarts_left > 0):
            return


def _warm_up(tracks: Sequence[Track], seconds: float) -> None:
    for track in tracks:
        track.samples = []
        track.warm_up(seconds / len(tracks))
    paired = all(track.samples for track in tracks)
    baseline = tracks[0]
    for track in tracks:
        if not paired:
            track.samples = []
        # Batches of one size share their fixed costs, which then cancel in a ratio.
        similar = 1 / SIMILAR_BATCHES < track.batch / baseline.batch < SIMILAR_BATCHES
        if similar and not paired and not (track.target.fresh and track.batch < baseline.batch):
            track.batch = baseline.batch


def _take_rounds(
    tracks: Sequence[Track], budget: float, deadline: float, now: Callable[[], float], *, may_restart: bool
) -> bool:
    """False if the run has to start again."""
    shuffler, order = random.Random(), list(tracks)  # our own, since the target may use the shared one
    started = now()
    span = max(deadline - started, budget / 2)
    rounds = layout = layout_began = 0
    stride = 1
    while not _enough(len(tracks[0].samples), now() - started, span):
        stretch = int(_LAYOUTS * (now() - started) / span)
        if stretch > layout and rounds - layout_began >= _ROUNDS_PER_LAYOUT:
            layout, layout_began = stretch, rounds
            for track in order:
                track.relocate()
        shuffler.shuffle(order)
        probe = len(order) == 1 or rounds < _ALWAYS_PROBED or rounds % _PROBED_ROUNDS == 0
        for track in order:
            track.sample(keep=rounds % stride == 0, probe=probe)
        rounds += 1
        if may_restart and any(track.outpaced() for track in tracks):
            return False
        if len(tracks[0].samples) >= MAX_KEPT_ROUNDS:
            stride *= 2
            for track in tracks:
                del track.samples[1::2]
    return True


def _enough(rounds: int, elapsed: float, span: float) -> bool:
    """A slow target overruns its budget for the few samples that an interval needs."""
    if elapsed < span:
        return False
    return (
        rounds >= 6 or (rounds >= 3 and elapsed >= 2 * span) or (rounds >= 2 and elapsed >= max(2 * span, 2))
    )
