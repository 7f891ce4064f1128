"""A target that takes its turns with its stack being sampled."""

import dataclasses
import gc
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from statistics import median
from typing import Any

from msgspec.structs import replace

from truecycles.analysis.kernel_time import with_kernel_time
from truecycles.analysis.places import Places
from truecycles.analysis.stack_sampling import (
    Alarm,
    Sighting,
    ThreadSampler,
    alarm,
    alarm_at_hand,
    choose_sampler,
)
from truecycles.options import Options
from truecycles.results.profiles import FIXED_PLACES, SKIPPED, TARGET, OwnTimes, Place, TurnTimes
from truecycles.sampling.driven import Driven
from truecycles.sampling.garbage import collector_restored, set_collector
from truecycles.sampling.instrument import Instrument, Reading, cost_of, open_instrument
from truecycles.sampling.laps import Lap, Pace, Thinned, Turn
from truecycles.sampling.track import Track
from truecycles.targets.base import Call, Target

TURN_SECONDS = 2e-3
_COARSE_TURN_SECONDS = 10e-3
_WARM_UP_SHARE = 0.01
_WARM_UP_BUDGET = 0.1
"""A call that takes a quarter of this share gets no warm-up."""
_TRACE_SHARE = 0.2
WAITS = 0.03
"""The share of a target's time off the CPU from which samples come only at ticks, whatever the alarm."""
_UNSAMPLED_EVERY = 12
"""One batch in this many has a twin with no samples, which shows how much they slow it."""
_USUAL_DISTURBANCE = 0.2
_FRESH_BYTES = 2**20
_MAX_STACKS = 20_000

_GENTLE = "A target waits, so samples came only at the scheduler's ticks, which cut no wait short."
_INTERRUPTED = (
    "A target waited too seldom for that to be foreseen, so a sample may have cut a wait short. "
    "None does where perf events are allowed: see `truecycles doctor`."
)
_UNPLACED = (
    "No sample showed where {:.0%} of a target's time went, in the kernel. It is counted as `(target)`."
)
_BY_THREAD = (
    "Native symbols are missing, and a very short function's time may go to a neighbour. "
    "A second thread took the samples, since {}."
)


@contextmanager
def profilers(targets: Sequence[Target], options: Options, seconds: float) -> Iterator[list["Profiler"]]:
    """For a pass of that many seconds, a part of which goes into warming up and tracing each target."""
    options = dataclasses.replace(options, budget=_WARM_UP_BUDGET * seconds)
    with open_instrument((), "estimated") as instrument, collector_restored(), alarm_at_hand():
        made = [
            t.profiler(options, seconds)
            if isinstance(t, Driven)
            else Profiler(t, instrument, options, seconds)
            for t in targets
        ]
        gentle = any(profiler.gentle for profiler in made)
        for profiler in made:
            profiler.gentle = gentle
        gc.collect()  # or a full collection that earlier work made due would fall on one of them
        yield made


class Profiler:
    """A `Contender`."""

    def __init__(self, target: Target, instrument: Instrument, options: Options, seconds: float) -> None:
        self._target, self._instrument, self._options = target, instrument, options
        self._waited = False
        track = Track(target, instrument, options, lambda _: nullcontext())
        self._pace = track.warm_up(_WARM_UP_SHARE * seconds)
        self._by_thread = False
        self._prepare(seconds)
        readings = [reading for _, reading in track.warm_up_batches[1:] or track.warm_up_batches]
        whole = sum(cost_of(reading, instrument) for reading in readings) / instrument.tick_hz
        waits = self._alarm(False) is Alarm.ANY_TIME and any(reading.waits > 0 for reading in readings)
        self.gentle = waits or sum(map(self._waiting, readings)) > WAITS * whole
        """Whether to sample so that no wait is cut short. Rivals must agree on it."""
        self.helped = track.helped
        self._turns: Thinned[TurnTimes] = Thinned()
        self._stacks: defaultdict[tuple[int, ...], float] = defaultdict(float)
        self._samples = self._batches = 0
        self._slowdowns: deque[float] = deque(maxlen=1000)

    def now(self) -> float:
        """Return the seconds on the instrument's clock."""
        return self._instrument.now()

    def warm_up(self, seconds: float) -> Pace:
        """Return the pace, with a batch that is long enough to be sampled. The target is warm already."""
        coarse = self.gentle or self._by_thread
        calls = int((_COARSE_TURN_SECONDS if coarse else TURN_SECONDS) / self._pace.seconds)
        return replace(self._pace, batch=max(calls, self._pace.batch), per=1)

    def take(self, turn: Turn) -> Lap:
        """Sample the calls of one turn."""
        times = TurnTimes(0, 0, 0, {})
        while times.calls < turn.calls:
            self._sample(min(turn.calls, self._largest_batch()), times)
        self._turns.add(times)
        cost = times.busy + times.waiting
        return Lap(times.calls, cost, cost / times.calls, times.busy)

    def own_times(self) -> OwnTimes:
        places, calls, notes = self._seen()
        turns, stacks = self._turns.entries, self._stacks.copy()
        if self._alarm(self.gentle) is Alarm.USER_TIME:
            turns, lost = with_kernel_time(turns)
            if lost:
                notes.append(_UNPLACED.format(lost))
                stacks[FIXED_PLACES.index(TARGET),] += lost
        if self.gentle and not self._by_thread:
            notes.append(_GENTLE)
        if self._waited and self._alarm(self.gentle) is Alarm.ANY_TIME:
            notes.append(_INTERRUPTED)
        if self.helped:
            notes.append(
                "Other threads or processes did some of the work. Only the calling thread is sampled."
            )
        return OwnTimes(
            places=places,
            turns=turns,
            stacks=list(stacks.items()),
            calls=calls,
            samples=self._samples,
            disturbance=max(median(self._slowdowns or [_USUAL_DISTURBANCE]), 0),
            notes=notes,
        )

    def _prepare(self, seconds: float) -> None:
        """This, `_stack`, `_seen` and `_read` are all that is particular to calls in this process."""
        self._places = Places()
        self._sampler = choose_sampler(self._places.codes)
        self._by_thread = isinstance(self._sampler, ThreadSampler)
        set_collector(False)  # or the finalizers of others' garbage would be counted
        self._places.trace.run(self._target.batch(1), _TRACE_SHARE * seconds)

    def _stack(self, sighting: Sighting) -> tuple[int, ...]:
        return self._places.stack(sighting)

    def _seen(self) -> tuple[list[Place], dict[int, int] | None, list[str]]:
        """The places, their calls, and notes."""
        calls, problem = self._places.counts(), self._places.trace.problem
        notes = [f"Calls were not counted, since {problem}."] if problem else []
        if isinstance(self._sampler, ThreadSampler):
            notes.append(_BY_THREAD.format(self._sampler.reason))
        return list(self._places.indexes), calls, notes

    def _largest_batch(self) -> int:
        fresh, room = self._target.fresh, min(self._options.fresh_memory, _FRESH_BYTES)
        return self._options.batch or (max(room // (fresh.input_bytes or 1), 1) if fresh else 2**40)

    def _read(self, calls: int, *, sampled: bool) -> tuple[Any, Reading]:
        if self._target.fresh:
            set_collector(True)  # the garbage of making inputs is not the target's
        batch = self._target.batch(calls)
        call = Call(self._sampler.run, (batch, self.gentle)) if sampled else batch
        try:
            set_collector(self._options.gc)
            return self._instrument.read(call, probed=False)
        finally:
            set_collector(not self._options.gc)

    def _sample(self, calls: int, times: TurnTimes) -> None:
        (seen, busy), reading = self._read(calls, sampled=True)
        self._batches += 1
        self._waited |= reading.waits > 0
        if not self._batches % _UNSAMPLED_EVERY and (plain := self._read(calls, sampled=False)[1].cpu) > 0:
            instrument = self._instrument
            self._slowdowns.append(busy * instrument.tick_hz / instrument.ticks_per_cpu_unit / plain - 1)
        # A sampling thread makes the target wait for the GIL.
        waits = self.gentle or not self._by_thread
        times.absorb(TurnTimes(calls, busy, self._waiting(reading) * waits, {}))
        for sighting in seen:
            self._add(sighting, times.weights)

    def _add(self, sighting: Sighting, weights: dict[int, float]) -> None:
        stack = self._stack(sighting)
        if len(self._stacks) >= _MAX_STACKS and len(stack) > 3 and stack not in self._stacks:
            stack = stack[0], FIXED_PLACES.index(SKIPPED), stack[-1]
        weight, place = abs(sighting.weight), stack[-1] if sighting.weight >= 0 else ~stack[-1]
        self._stacks[stack] += weight
        weights[place] = weights.get(place, 0) + weight
        self._samples += 1

    def _alarm(self, gentle: bool) -> Alarm | None:
        return None if self._by_thread else alarm(gentle)

    def _waiting(self, reading: Reading) -> float:
        """Seconds off the CPU by the target's own choice."""
        instrument = self._instrument
        away = cost_of(reading, instrument) - reading.cpu * instrument.ticks_per_cpu_unit
        return max(away, 0) / instrument.tick_hz if reading.waits else 0
