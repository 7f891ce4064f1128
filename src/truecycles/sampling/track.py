"""One target's part in a run: its warm-up, its turns and its samples."""

import itertools
import math
import random
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from functools import partial
from statistics import median

from msgspec.structs import replace

from truecycles.options import Options
from truecycles.sampling.estimation import sibling_beside
from truecycles.sampling.garbage import collections, set_collector
from truecycles.sampling.heap import stir_heap
from truecycles.sampling.instrument import Instrument, Reading, cost_of
from truecycles.sampling.plan import SPECIALISED_CALLS
from truecycles.sampling.samples import Leads, Sample, Totals
from truecycles.sampling.side import RARE_COSTS_MATTER
from truecycles.sampling.turns import Alignment, Lap, Pace, Thinned, Turn
from truecycles.stats.intervals import quantile
from truecycles.stats.verdicts import floor_beside
from truecycles.targets.base import Call, Target

BATCH_SECONDS = 40e-6
"""Short, so that most batches miss every interrupt, and meet the conditions that their probes met."""
_TIMER_STEPS_PER_BATCH = 2000
_FIXED_COST_SHARE = 0.1
STILL_WARMING = 0.8
OUTPACED = 0.4
"""Less than a busy SMT sibling can explain by going idle."""
CONTROL_SECONDS = (150e-6, 4e-3)
_MOST_LATE_CONTROLS, _LATE_CONTROL_SECONDS = 32, 0.02
WARM_INPUT_BYTES = 256 * 2**10
"""A batch of fresh inputs this small is still in the cache, as a single new input would be."""
_FEWEST_FRESH_CALLS = 16
ODD_LEADS = 1 / 4
"""Leads with one call more, or a cost in every other call could fall in the leads alone."""
STRETCH_STANDS_OUT = 1.5
_BATCHES_PER_EMPTY = 16
_THREADED_SHARE = 0.1
_COMPILED_CALLS = 8400
"""CPython's JIT compiles a loop after about 4,000 turns, and a branch out of it after as many more."""
_INNER_LOOPS_SHARE = 0.1
"""Of the calls that can be spared, if those are too few to compile the loop around them."""
_ONE_COMPILATION_SECONDS = 1e-3
_INTERPRETED = 3
"""Times slower than compiled, at most."""
_FEWEST_ALONE = 6
ALONE_SHARE = 0.04
"""A call that takes more of the budget gets too short a warm-up to show its cost alone."""

first_call_context: ContextVar[Callable[[], AbstractContextManager[None]]] = ContextVar(
    "first_call_context", default=nullcontext
)
"""A caller's own for each target's first call, unless that is a sample. The validity checks don't see it."""


def is_threaded(others_ns: float, seconds: float) -> bool:
    """Whether other threads or processes did notable work in a batch of that length."""
    return others_ns / 1e9 > max(_THREADED_SHARE * seconds, BATCH_SECONDS)


class Track:
    """A `Contender` in this process."""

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

        One that is `paced` from another process keeps its control chains for `add_late_controls`.
        """
        self._paced = paced
        self.target = target
        self.instrument = instrument
        self.exact = options.rounds is not None
        self.calls = 0
        self.first_seconds = 0.0
        self.last_value: object = None
        """What the first call returned, or with `keep_last` the last."""
        self.stretches: list[list[tuple[int, Reading]]] = []
        """For each warm-up, the calls and the reading of every batch."""
        self.options, self._around_first, self._keep_last = options, around_first, keep_last
        self._call_ticks = float("inf")
        self._rare = 0.0
        """Ticks in batches that stood out while moved code was compiled."""
        self.making_seconds = 0.0
        """For the input of one call."""
        self._shuffler = random.Random()  # our own, since the target may use the shared one
        self._loops: dict[int, deque[int]] = defaultdict(partial(deque, maxlen=5))
        self._leads: dict[tuple[int, bool, bool], Leads] = defaultdict(Leads)
        self.forget()

    @property
    def samples(self) -> list[Sample]:
        return self._kept.entries

    @property
    def compiled_late(self) -> bool:
        """Whether a JIT may have compiled it only after its first warm-up."""
        return self.target.is_jitted() and sum(calls for calls, _ in self.stretches[0]) < 2 * _COMPILED_CALLS

    def forget(self) -> None:
        self._kept: Thinned[Sample] = Thinned()
        self._since_check: Totals | None = None
        self.control_loops = self._taken = self._fast_streak = 0

    def call_once(self) -> object:
        """One more call, for its value alone. Not for exact-count mode."""
        return self.time_once()[0]

    def time_once(self) -> tuple[object, Reading]:
        self.calls += 1
        return self._read(self.target.first_batch())

    def warm_up(self, seconds: float) -> Pace:
        """Grow the batch to its size, and run it for that long and until it stops getting faster."""
        instrument, options = self.instrument, self.options
        tick_hz = instrument.tick_hz
        if options.rounds is not None:
            return Pace(options.batch or 1, rounds=options.warmup + options.rounds, per=float(options.per))
        if not self.calls:
            with self._around_first(self), first_call_context.get()():
                self.last_value, first = self.time_once()
            self._note_first(first)
            self._call_ticks = max(cost_of(first, instrument), 1)
        started, batch = instrument.now(), options.batch or 1
        fixed = min(self._read_empty(1).ticks for _ in range(3))
        wanted = max(BATCH_SECONDS * tick_hz, _TIMER_STEPS_PER_BATCH * instrument.timer_step)
        wanted = max(wanted, fixed / _FIXED_COST_SHARE, self.target.shortest_batch * tick_hz)
        stretch: list[tuple[int, Reading]] = []
        # A call that takes much of the budget is too slow to spare.
        while self._call_ticks < max(options.seconds / 4, 100 * BATCH_SECONDS) * tick_hz:
            reading = self._read(self._prepare(batch), probed=True)[1]
            stretch.append((batch, reading))
            cost = cost_of(reading, instrument)
            call_ticks = max(cost - fixed, cost / 10, 1) / batch
            improving = call_ticks < STILL_WARMING * self._call_ticks
            self._call_ticks = min(self._call_ticks, call_ticks)
            size = options.batch or min(round(wanted / self._call_ticks) or 1, self._largest_batch())
            enough = (
                len(stretch) >= _FEWEST_ALONE or self._call_ticks > ALONE_SHARE * options.seconds * tick_hz
            )
            if size <= 1.5 * batch and not improving and enough and instrument.now() - started >= seconds:
                batch = size
                break
            batch = min(size, 10 * batch)
        self.stretches.append(stretch)
        instrument.children.follow()
        costs = [(calls, cost_of(reading, instrument)) for calls, reading in stretch]
        late = costs[len(costs) // 4 :] or [(1, self._call_ticks)]
        quickest = self._call_ticks / tick_hz
        surprises = [cost / tick_hz - calls * quickest for calls, cost in costs]
        recent = [reading for _, reading in stretch[len(stretch) // 2 :]] or [self._first]
        return Pace(
            batch,
            quickest=quickest,
            mean=max(sum(cost for _, cost in late), 1) / sum(calls for calls, _ in late) / tick_hz,
            floor=floor_beside(self._read_empty(batch).ticks / batch / tick_hz / options.per),
            surprise=max([self.first_seconds - quickest, *surprises]),
            warm_up=instrument.now() - started,
            fixed=options.batch is not None,
            per=float(options.per),
            queues=self.target.shortest_batch > 0,
            jitted=self.target.is_jitted(),
            threaded=self._threaded(sum(r.others_ns for r in recent), sum(r.ticks for r in recent)),
        )

    def take(self, turn: Turn) -> Lap:
        return self._take_exactly(turn) if self.exact else self._take(turn)

    @property
    def call_seconds(self) -> float:
        """Of the quickest calls so far."""
        return self._call_ticks / self.instrument.tick_hz

    def calls_in(self, seconds: float) -> int:
        """For a batch of about that length. It is a power of two, so that like rivals get like batches."""
        calls = min(max(seconds, self.target.shortest_batch) / self.call_seconds, self._largest_batch())
        return self.options.batch or 1 << round(math.log2(max(calls, 1)) - 0.4)

    def back_to_back(self, size: int, *, together: bool) -> Iterator[Sample]:
        """Batches without end, with as little between them as can be."""
        for _ in range(2):
            self._empty(size)
        for number in itertools.count():
            work = self._read(self._prepare(size), probed=True)[1]
            work = self._without_rival(work) if together else work
            if number % _BATCHES_PER_EMPTY == 0:
                empty = self._empty(size)
            yield self._sample(work, size, 1, empty)

    def keep(self, sample: Sample) -> None:
        self._add_control(sample)
        self._kept.add(sample)

    def _without_rival(self, work: Reading) -> Reading:
        """As if the rival had not held the CPU for half of the time."""
        return replace(work, ticks=round(cost_of(work, self.instrument)), delay_ns=0)

    def _take_exactly(self, turn: Turn) -> Lap:
        options, laps = self.options, []
        for _ in range(turn.rounds):
            first, last = not self._taken, self._taken + 1 == options.warmup + (options.rounds or 0)
            # A value that is kept is not freed inside the batch, so few are.
            keep = first or (last and self._keep_last)
            if first:
                with (
                    self._around_first(self),
                    first_call_context.get()() if options.warmup else nullcontext(),
                ):
                    self.last_value, work = self._read(self._prepare(turn.calls, keep=True), probed=True)
                self._note_first(work)
            else:
                value, work = self._read(self._prepare(turn.calls, keep=keep), probed=True)
                self.last_value = value if keep else self.last_value
            sample = self._sample(self._without_rival(work) if turn.together else work, turn.calls, 1)
            self._add_control(sample)
            if self._taken > options.warmup:
                self.samples.append(sample)
                laps.append(self._lap(sample, sample.totals))
        whole = Lap(0, 0, median(lap.typical for lap in laps) if laps else 0)
        for lap in laps:
            whole.absorb(lap)
            whole.threaded |= lap.threaded
        return whole

    def _take(self, turn: Turn) -> Lap:
        full = collections()[-1]
        size = min(turn.calls, self.options.batch or self._largest_batch())
        batches = round(turn.calls / size)
        rare = self._move(turn, size) if turn.move else []
        lead, ready, lead_size = None, None, size + (self._shuffler.random() < ODD_LEADS)
        until = turn.until
        if turn.lead:
            lead_size = min(lead_size, max(size, self._inputs_that_fit()))
            # Making inputs disturbs the caches, so that comes before the lead if both fit.
            ready = [self._prepare(size)] if size + lead_size <= self._inputs_that_fit() else None
            lead, leads, reached = self._run(lead_size, batches, until, None, probed=False)
            until = until if reached else None
        work, batches, aligned = self._run(size, batches, until, ready, probed=True)
        sample = self._sample(work, size, batches)
        batch = sample.totals
        if lead and not turn.until:
            before = self._totals(
                lead, sample.empty if lead_size == size else self._empty(lead_size), lead_size, leads
            )
            sample.totals = self._leads[turn.calls, turn.move, turn.after_rival].join(
                before, batch, turn.uneven
            )
        collected = collections()[-1] > full
        if turn.check:
            sample.totals = self._like_turns(sample, rare=turn.uneven or collected)
        for each in rare:
            self._rare += each.cost
            each.add(sample.totals)
            sample.totals = each
        lap = self._lap(sample, batch)
        lap.aligned, lap.collected = aligned, collected
        if not turn.aside:
            self._since_check = self._since_check or Totals(0, 0, 0, 0, (0,) * len(batch.counts))
            self._since_check.add(sample.totals)
            self._add_control(sample)
            call_ticks = cost_of(work, self.instrument) / sample.calls
            self._fast_streak = self._fast_streak + 1 if call_ticks < OUTPACED * self._call_ticks else 0
            if self._fast_streak >= (3 if self._taken > 5 else 1):
                lap.outpaced, self._call_ticks = True, max(call_ticks, 1)
        self._kept.add(sample, aside=turn.aside)
        return lap

    def _move(self, turn: Turn, size: int) -> list[Totals]:
        """Under a JIT, code stays put while rare costs matter, since every call must then count."""
        jitted = self.target.is_jitted()
        if jitted and (turn.uneven or self._rare > RARE_COSTS_MATTER * self.calls * self._call_ticks):
            return []
        stir_heap()
        self.target.relocate(self.call_seconds, turn.calls < SPECIALISED_CALLS)
        share = 1 if turn.spare > _COMPILED_CALLS / 2 else _INNER_LOOPS_SHARE
        return self._compile(size, min(share * turn.spare, _COMPILED_CALLS)) if jitted else []

    def _compile(self, size: int, calls: float) -> list[Totals]:
        """Calls that count for nothing: the move made the JIT compile again, which a plain loop would not.

        Returns the batches that are too slow for that to explain, and so must count.
        """
        for _ in range(2):
            self._read_empty(_COMPILED_CALLS // 2)
        empty, rare = self._empty(size), []
        last = self.calls + calls * self._shuffler.uniform(1, 1.5)  # out of step with any rare cost
        most = _INTERPRETED * size * self._call_ticks + _ONE_COMPILATION_SECONDS * self.instrument.tick_hz
        while self.calls < last:
            if (batch := self._totals(self._read(self._prepare(size))[1], empty, size, 1)).cost > most:
                rare.append(batch)
        return rare

    def _like_turns(self, stretch: Sample, *, rare: bool) -> Totals:
        """A stretch's calls count as those of the turns before it did, unless it may hold a rare cost."""
        turns, self._since_check, own = self._since_check, None, stretch.totals
        if rare or not turns:
            return own
        like, wide = (
            turns.for_calls(own.calls),
            [each.sibling.wide for each in [*self.samples[-255:], stretch]],
        )
        # A sibling that has been seen lately may have come for the stretch.
        slowdown = max(quantile(wide, 0.98), wide[-1]) / quantile(wide, 0.1) if min(wide) > 0 else 1
        return like if own.cost < STRETCH_STANDS_OUT * min(slowdown, 2) * like.cost else own

    def _run(
        self, size: int, batches: int, until: Alignment | None, ready: list[Call] | None, *, probed: bool
    ) -> tuple[Reading, int, bool]:
        """That many batches, or as many as reach a rare cost. Says how many, and whether they did."""
        tick_hz, before = self.instrument.tick_hz, collections() if until else []
        whole = last = self._read(ready.pop() if ready else self._prepare(size), probed=probed)[1]
        made = 1
        while until or made < batches:
            if until:
                seconds, now = cost_of(whole, self.instrument) / tick_hz, collections()
                slower = (cost_of(last, self.instrument) - size * self._call_ticks) / tick_hz
                if slower > until.spike if until.spike else now[-1] > before[-1]:
                    return whole, made, True
                # With no younger collections, a full one will never come.
                if seconds > until.within / (1 if until.spike or now[1] > before[1] else 10):
                    break
            last = self._read(self._prepare(size), probed=probed and made % 8 == 0)[1]
            whole, made = whole.then(last), made + 1
        return whole, made, False

    def _sample(self, work: Reading, size: int, batches: int, empty: Reading | None = None) -> Sample:
        empty, sibling = empty or self._empty(size), sibling_beside(work, self.instrument.probe)
        return Sample(work, empty, size * batches, batches, self._totals(work, empty, size, batches), sibling)

    def _empty(self, size: int) -> Reading:
        empty = self._read_empty(size)
        # Unless it waits for a device, time off the CPU went to another process. A coarse clock may read 0.
        on_cpu = 0 if self.target.shortest_batch else round(empty.cpu * self.instrument.ticks_per_cpu_unit)
        self._loops[size].append(max(min(empty.ticks, on_cpu or empty.ticks), 0))
        return empty

    def _totals(self, reading: Reading, empty: Reading, size: int, batches: int) -> Totals:
        instrument, recent = self.instrument, sorted(self._loops[size])
        loop = recent[(len(recent) - 1) // 2] * batches  # not an interrupted one
        reads = max(empty.cpu * instrument.ticks_per_cpu_unit - empty.ticks, 0) * batches
        return Totals(
            size * batches,
            cost_of(reading, instrument) - loop,
            reading.cpu * instrument.ticks_per_cpu_unit - reads - loop,
            reading.others_ns * instrument.tick_hz / 1e9,
            reading.counts,
        )

    def _lap(self, sample: Sample, batch: Totals) -> Lap:
        scale, totals, work = self.instrument.tick_hz * self.options.per, sample.totals, sample.work
        threaded = self._threaded(work.others_ns, work.ticks)
        typical = batch.cost / batch.calls / scale
        return Lap(totals.calls, totals.cost / scale, typical, threaded=threaded, sibling=sample.sibling)

    def _threaded(self, others_ns: float, ticks: float) -> bool:
        return is_threaded(others_ns, ticks / self.instrument.tick_hz)

    def _note_first(self, reading: Reading) -> None:
        self._first = reading
        self.first_seconds = cost_of(reading, self.instrument) / self.instrument.tick_hz
        self.instrument.children.follow()

    def add_late_controls(self) -> None:
        """Between processes, a chain can make the turn after it a tenth slower. So these follow the last."""
        due = [sample for index, sample in enumerate(self.samples) if self._has_control(index)]
        deadline = self.instrument.now() + _LATE_CONTROL_SECONDS
        for number, sample in enumerate(due[:_MOST_LATE_CONTROLS]):
            if number < 3 or self.instrument.now() < deadline:
                sample.control = self.instrument.read_control(self.control_loops)

    def _has_control(self, index: int) -> bool:
        return self.control_loops > 0 and (index < 8 or index % 3 == 0)

    def _add_control(self, sample: Sample) -> None:
        instrument, (shortest, longest), work = self.instrument, CONTROL_SECONDS, sample.work
        if not self._taken:
            on_cpu = min(
                self._call_ticks * sample.calls, work.ticks, work.cpu * instrument.ticks_per_cpu_unit
            )
            if (seconds := on_cpu / instrument.tick_hz) > shortest and "cycles" not in instrument.meter.names:
                probe = instrument.probe
                hz = max(probe.multiply_hz(work.multiplies_before), probe.multiply_hz(work.multiplies_after))
                self.control_loops = round(min(seconds, longest) * hz / probe.cycles_per_multiply_loop)
        if self._has_control(self._taken) and not self._paced:
            sample.control = instrument.read_control(self.control_loops)
        self._taken += 1

    def _largest_batch(self) -> int:
        if not (fresh := self.target.fresh):
            return 2**40
        by_time = self.options.seconds / 50 / max(self.making_seconds, 1e-9)
        by_cache = max(_FEWEST_FRESH_CALLS, WARM_INPUT_BYTES // (fresh.input_bytes or 1))
        return max(1, int(min(self._inputs_that_fit(), by_time, by_cache)))

    def _inputs_that_fit(self) -> int:
        return self.target.inputs_that_fit(self.options.fresh_memory)

    def _prepare(self, calls: int, *, keep: bool = False) -> Call:
        started = self.instrument.now()
        if self.target.fresh:
            set_collector(True)  # the garbage of making inputs is not the target's
        call = self.target.batch(calls, keep_value=keep)
        self.making_seconds = (self.instrument.now() - started) / calls
        self.calls += calls
        return call

    def _read(self, call: Call, *, probed: bool = False) -> tuple[object, Reading]:
        """The collector runs either inside timed calls, so that they pay for it, or between them."""
        try:
            set_collector(self.options.gc)
            return self.instrument.read(call, probed=probed)
        finally:
            set_collector(not self.options.gc)

    def _read_empty(self, calls: int) -> Reading:
        return self.instrument.read(self.target.empty_batch(calls), probed=False, scheduled=False)[1]
