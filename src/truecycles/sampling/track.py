"""One target's part in a run: its warm-up, its turns and its samples."""

import math
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from functools import partial, reduce
from statistics import median, median_low

from msgspec.structs import replace

from truecycles.options import Options
from truecycles.sampling.controls import Controls
from truecycles.sampling.estimation import sibling_beside
from truecycles.sampling.garbage import set_collector
from truecycles.sampling.heap import stir_heap
from truecycles.sampling.instrument import Instrument, Reading, cost_of, is_helped
from truecycles.sampling.laps import COST_TOLERANCE, TURN_SECONDS, Lap, Pace, Thinned, Turn, Use
from truecycles.sampling.samples import Sample, Totals
from truecycles.stats.figures import NEIGHBOURS_POWER
from truecycles.stats.floors import floor_beside
from truecycles.targets.base import Call, Target

_TIMER_STEPS_PER_BATCH = 2000
_SPECIALISED_CALLS = 8
"""CPython specialises a function's bytecode within this many calls."""
_COMPILED_CALLS, _COMPILING_SECONDS = 8400, 0.03
"""CPython's JIT compiles a loop after about 4,000 turns, and a branch out of it after as many more."""
_WARM_INPUT_BYTES, _FEWEST_FRESH_CALLS = 256 * 2**10, 16
"""A batch of fresh inputs this small is still in the cache, as a single new input would be."""

first_call_context: ContextVar[Callable[[], AbstractContextManager[None]]] = ContextVar(
    "first_call_context", default=nullcontext
)
"""A caller's own for each target's first call, unless that is a sample. The validity checks don't see it."""


class Track:
    """Is the `Contender` for a target that this process calls, or drives batch by batch."""

    def __init__(
        self,
        target: Target,
        instrument: Instrument,
        options: Options,
        around_first: Callable[["Track"], AbstractContextManager[None]],
        *,
        keep_last: bool = False,
        paced: bool = False,
    ) -> None:
        """With `keep_last`, exact-count mode keeps the last call's value too.

        A track is `paced` if it takes its turns against a rival in another process.
        """
        self.target, self.instrument, self.options = target, instrument, options
        self.exact = options.rounds is not None
        self.calls = 0
        self.first_seconds = 0.0
        self.pace = Pace(0)
        """What the latest warm-up showed."""
        self.last_value: object = None
        """What the first call returned, or with `keep_last` the last."""
        self.warm_up_batches: list[tuple[int, Reading]] = []
        """The calls and the reading of each, from the first call on."""
        self.making_seconds = 0.0
        """For the input of one call."""
        self._around_first, self._keep_last, self._paced = around_first, keep_last, paced
        self._call_ticks = math.inf
        """Of the quickest calls in the warm-up, unless far quicker ones have come since."""
        self._empties: dict[int, deque[Reading]] = defaultdict(partial(deque, maxlen=5))
        """The latest readings of the empty loop, by the size of the batch."""
        self.forget()

    @property
    def samples(self) -> list[Sample]:
        """Return the samples so far, in time order."""
        return self._kept.entries

    @property
    def helped(self) -> bool:
        """Tell whether other threads or child processes did notable work in the warm-up."""
        return any(is_helped(reading, self.instrument) for _, reading in self.warm_up_batches[-3:])

    def now(self) -> float:
        """Return the seconds on the instrument's clock."""
        return self.instrument.now()

    def forget(self) -> None:
        """Drop the samples so far."""
        self._kept: Thinned[Sample] = Thinned()
        self._unsampled: Totals | None = None
        self.controls = Controls(self.instrument, late=self._paced)

    def call_once(self) -> object:
        """Make one more call, for its value alone. Exact-count mode allows none."""
        return self.time_once()[0]

    def time_once(self) -> tuple[object, Reading]:
        """Make one more call, and return its value and its reading."""
        self.calls += 1
        return self._read(self.target.first_batch())

    def warm_up(self, seconds: float) -> Pace:
        """Make the first call, and then run batches for that long and until they stop getting faster."""
        instrument, options = self.instrument, self.options
        per, elsewhere = float(options.per), instrument.elsewhere
        if options.rounds is not None:
            rounds = options.warmup + options.rounds
            self.pace = Pace(0, batch=options.batch or 1, per=per, rounds=rounds, elsewhere=elsewhere)
            return self.pace
        if not self.calls:
            with self._around_first(self), first_call_context.get()():
                self.last_value, first = self.time_once()
            self._note_first(first)
            self.warm_up_batches = [(1, first)]
            self._call_ticks = max(cost_of(first, instrument), 1)
        earlier = len(self.warm_up_batches)
        fixed, gap = min(self._time_the_harness() for _ in range(3))
        shortest = max(
            _TIMER_STEPS_PER_BATCH * instrument.timer_step,
            10 * fixed,
            self.target.shortest_batch * instrument.tick_hz,
        )
        self._run_until_warm(seconds, max(shortest, TURN_SECONDS / 2 * instrument.tick_hz), fixed)
        instrument.children.follow()
        late = self.warm_up_batches[(earlier + len(self.warm_up_batches)) // 2 :]
        calls = sum(calls for calls, _ in late)
        ticks = sum(cost_of(reading, instrument) for _, reading in late) / calls if late else self._call_ticks
        size = late[-1][0] if late else 1
        self.pace = Pace(
            seconds=max(ticks, 1) / instrument.tick_hz + self.making_seconds,
            first=self.first_seconds,
            batch=options.batch or min(math.ceil(2 * shortest / self._call_ticks), self._largest_batch()),
            gap=3 * gap,  # a turn has two batches and an empty loop
            floor=floor_beside(self._read_empty(size).ticks / size / instrument.tick_hz / per),
            per=per,
            queues=self.target.shortest_batch > 0,
            elsewhere=elsewhere,
        )
        return self.pace

    def take(self, turn: Turn) -> Lap:
        """Make the calls, of which the last batch is the sample. Another before it warms the caches."""
        if self.exact:
            return self._take_rounds(turn)
        parts = 1 if self._paced and turn.use is not Use.SAMPLE else 2
        size = self.options.batch or min(math.ceil(turn.calls / parts), self._largest_batch())
        batches, sampled = max(round(turn.calls / size), 1), turn.use is Use.SAMPLE
        readings = [
            self._read(self._prepare(size), probed=sampled and number == batches - 1)[1]
            for number in range(batches)
        ]
        return self._lap(readings, size, turn)

    def move(self) -> None:
        """Give the code and later allocations new addresses, so that luck in layout averages out."""
        call_seconds = self._call_ticks / self.instrument.tick_hz
        stir_heap()
        briefly = _SPECIALISED_CALLS * call_seconds > 4 * TURN_SECONDS
        self.target.relocate(call_seconds, briefly)
        # Moved code is specialised and compiled again, which it would not be in a plain loop.
        calls = 0 if briefly else _SPECIALISED_CALLS
        if self.target.is_jitted():
            calls = min(_COMPILED_CALLS, math.ceil(_COMPILING_SECONDS / call_seconds))
            self._read_empty(_COMPILED_CALLS)
        if calls:
            self.take(Turn(calls, Use.NOTHING))

    def _time_the_harness(self) -> tuple[int, float]:
        """Return the ticks that an empty batch reads, and the seconds that it takes to read them."""
        started = self.now()
        return self._read_empty(1).ticks, self.now() - started

    def _run_until_warm(self, seconds: float, wanted: float, fixed: float) -> None:
        """Grow the batch until it takes `wanted` ticks, of which `fixed` are not the calls' own."""
        instrument, options, started = self.instrument, self.options, self.now()
        batch, too_slow = options.batch or 1, max(options.seconds / 4, 20 * TURN_SECONDS) * instrument.tick_hz
        while self._call_ticks < too_slow:
            reading = self._read(self._prepare(batch), probed=True)[1]
            self.warm_up_batches.append((batch, reading))
            cost = cost_of(reading, instrument)
            call_ticks = max(cost - fixed, cost / 10, 1) / batch
            improving = call_ticks < (1 - COST_TOLERANCE) * self._call_ticks
            self._call_ticks = min(self._call_ticks, call_ticks)
            size = options.batch or min(round(wanted / self._call_ticks) or 1, self._largest_batch())
            specialising = self.calls <= _SPECIALISED_CALLS < too_slow / self._call_ticks
            if size <= 1.5 * batch and not (improving or specialising) and self.now() - started >= seconds:
                return
            batch = min(size, 10 * batch)

    def _take_rounds(self, turn: Turn) -> Lap:
        """Make batches of exactly the size that was asked for, and keep each as a sample."""
        options, size, laps = self.options, self.options.batch or 1, []
        rounds, start = options.warmup + (options.rounds or 0), self.calls // size
        for done in range(start, min(start + turn.calls // size, rounds)):
            if done == 0:
                lead_in = first_call_context.get()() if options.warmup else nullcontext()
                with self._around_first(self), lead_in:
                    self.last_value, work = self._read(self._prepare(size, keep=True), probed=True)
                self._note_first(work)
            else:
                # A value that is kept is not freed inside the batch, so only the last one is.
                keep = self._keep_last and done + 1 == rounds
                value, work = self._read(self._prepare(size, keep=keep), probed=True)
                self.last_value = value if keep else self.last_value
            if done >= options.warmup:
                laps.append(self._lap([work], size, turn))
        if not laps:
            return Lap(0, 0, 0, 0, counts=False)
        columns = zip(*((lap.cost, lap.cpu, lap.helpers, lap.lost) for lap in laps), strict=True)
        cost, cpu, helpers, lost = map(sum, columns)
        return Lap(size * len(laps), cost, median(lap.typical for lap in laps), cpu, helpers, lost)

    def _lap(self, readings: list[Reading], size: int, turn: Turn) -> Lap:
        """Record a turn's batches as its `use` asks, and return what they cost."""
        instrument, tick_hz = self.instrument, self.instrument.tick_hz
        if turn.together:  # as if the rival had not held the CPU for half of the time
            readings = [replace(r, ticks=round(cost_of(r, instrument)), delay_ns=0) for r in readings]
        empties = self._empties[size]
        if turn.use is Use.SAMPLE or len(empties) < 3:
            empties.append(self._read_empty(size))
        loop, batches = median_low(map(self._loop_ticks, empties)), len(readings)
        whole, costs = reduce(Reading.then, readings), [cost_of(r, instrument) - loop for r in readings]
        reads = max(empties[-1].cpu * instrument.ticks_per_cpu_unit - empties[-1].ticks, 0)
        cpu = whole.cpu * instrument.ticks_per_cpu_unit - (reads + loop) * batches
        totals = Totals(size * batches, sum(costs), cpu, whole.others_ns * tick_hz / 1e9, whole.counts)
        lap = Lap(
            calls=totals.calls,
            cost=totals.cost / tick_hz,
            typical=costs[-1] / size / tick_hz,
            cpu=(min(cpu, totals.cost) if whole.waits else totals.cost) / tick_hz,
            helpers=whole.others_ns / 1e9,
            lost=(whole.ticks - loop * batches - totals.cost) / tick_hz,
            untimed=totals.calls * self.making_seconds + loop * batches / tick_hz,
            counts=turn.use is not Use.NOTHING,
        )
        self._call_ticks = min(self._call_ticks, NEIGHBOURS_POWER * max(whole.ticks, 1) / totals.calls)
        if lap.counts:
            if self._unsampled:
                totals.add(self._unsampled)
            self._unsampled = totals
        if turn.use is Use.SAMPLE:
            sample = Sample(
                readings[-1], empties[-1], size, totals, sibling_beside(readings[-1], instrument.probe)
            )
            self._unsampled = None
            self.controls.add_to(sample)
            if self.exact:
                self.samples.append(sample)
            else:
                self._kept.add(sample)
        return lap

    def _loop_ticks(self, empty: Reading) -> float:
        """Return what an empty loop cost. Unless it waits for a device, time off the CPU was lost."""
        on_cpu = 0 if self.target.shortest_batch else empty.cpu * self.instrument.ticks_per_cpu_unit
        return max(min(empty.ticks, on_cpu or empty.ticks), 0)  # a coarse clock may read 0

    def _note_first(self, reading: Reading) -> None:
        self.first_seconds = cost_of(reading, self.instrument) / self.instrument.tick_hz
        self.instrument.children.follow()

    def _largest_batch(self) -> int:
        """Return the most calls in a batch, which only fresh inputs limit."""
        if not (fresh := self.target.fresh):
            return 2**40
        by_memory = self.target.inputs_that_fit(self.options.fresh_memory)
        by_time = self.options.seconds / 50 / max(self.making_seconds, 1e-9)
        by_cache = max(_FEWEST_FRESH_CALLS, _WARM_INPUT_BYTES // (fresh.input_bytes or 1))
        return max(1, int(min(by_memory, by_time, by_cache)))

    def _prepare(self, calls: int, *, keep: bool = False) -> Call:
        started = self.now()
        if self.target.fresh:
            set_collector(True)  # the garbage of making inputs is not the target's
        call = self.target.batch(calls, keep_value=keep)
        self.making_seconds = (self.now() - started) / calls
        self.calls += calls
        return call

    def _read(self, call: Call, *, probed: bool = False) -> tuple[object, Reading]:
        """Time a batch. The collector runs either inside timed calls, which pay for it, or between them."""
        try:
            set_collector(self.options.gc)
            return self.instrument.read(call, probed=probed)
        finally:
            set_collector(not self.options.gc)

    def _read_empty(self, calls: int) -> Reading:
        return self.instrument.read(self.target.empty_batch(calls), probed=False, scheduled=False)[1]
