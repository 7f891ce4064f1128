"""One target's part in a run: its warm-up, its batch size and its samples."""

import gc
from typing import NamedTuple

from truecycles.options import Options
from truecycles.sampling.garbage import set_collector
from truecycles.sampling.instrument import Instrument, Reading
from truecycles.targets.base import Call, Target

_BATCH_SECONDS = 40e-6
"""Short, so that most batches miss every interrupt, and meet the conditions that their probes met."""
_TIMER_STEPS_PER_BATCH = 2000
_FIXED_COST_SHARE = 0.1
_STILL_WARMING = 0.8
_OUTPACED = 0.4
"""Less than a busy SMT sibling can explain by going idle."""
_CONTROL_SECONDS = (150e-6, 4e-3)
_LEAD_IN_BELOW_SECONDS = 150e-6
"""Starting cold costs about 2 µs, which a longer call absorbs."""
_REWARM_BELOW_SECONDS = 5e-3
_WARM_INPUT_BYTES = 256 * 2**10
"""A batch of fresh inputs this small is still in the cache, as a single new input would be."""
_FEWEST_FRESH_CALLS = 16


class Sample(NamedTuple):
    work: Reading
    empty: Reading
    control: Reading | None = None
    """A chain of known length that ran as long as the batch, and so met as many interrupts."""


class Track:
    def __init__(
        self, target: Target, instrument: Instrument, options: Options, *, rewarm: bool = False
    ) -> None:
        """`rewarm` precedes even a long call with an untimed one, to refill caches that rivals emptied."""
        self.target = target
        self.batch = options.batch or 1
        self.exact = options.rounds is not None
        self.calls = 0
        self.first_seconds = 0.0
        self.control_loops = 0
        self.last_value: object = None
        """What the last call returned, after `first_call` and in exact-count mode."""
        self.samples: list[Sample] = []
        self._instrument = instrument
        self._options = options
        self._rewarm = rewarm
        self._call_ticks = float("inf")
        self._making_seconds = 0.0
        self._fast_streak = 0
        self._taken = 0

    def first_call(self) -> None:
        """One call on its own, which may compile or import, and is neither a sample nor in the budget."""
        self.calls += 1
        self.last_value, reading = self._read(self.target.first_batch())
        self.first_seconds = max(reading.ticks, 0) / self._instrument.tick_hz

    def call_once(self) -> object:
        """One more call, for its value alone. Not for exact-count mode."""
        self.calls += 1
        return self._read(self.target.first_batch())[0]

    def warm_up(self, seconds: float) -> None:
        """Grow the batch to its size, and run it for that long and until it stops getting faster."""
        now, tick_hz = self._instrument.now, self._instrument.tick_hz
        started = now()
        self.batch, self._call_ticks, self._fast_streak = self._options.batch or 1, float("inf"), 0
        fixed = min(self._read(self.target.empty_batch(1))[1].ticks for _ in range(3))
        wanted = max(
            _BATCH_SECONDS * tick_hz,
            _TIMER_STEPS_PER_BATCH * self._instrument.timer_step,
            fixed / _FIXED_COST_SHARE,
        )
        slow = max(self._options.budget / 4, _REWARM_BELOW_SECONDS) * tick_hz
        while True:
            reading = self._read(self._prepare(self.batch), probed=True)[1]
            call_ticks = max(reading.ticks - fixed, reading.ticks / 10, 1) / self.batch
            improving = call_ticks < _STILL_WARMING * self._call_ticks
            self._call_ticks = min(self._call_ticks, call_ticks)
            if min(reading.ticks, self._cpu_or_waiting(reading)) > slow:
                # Too slow to spare: it counts, unless later calls turn out much faster.
                self.samples = [Sample(reading, self._read(self.target.empty_batch(self.batch))[1])]
                break
            size = self._options.batch or min(round(wanted / self._call_ticks) or 1, self._largest_batch())
            if size <= 1.5 * self.batch and not improving and now() - started >= seconds:
                self.batch = size
                break
            self.batch = min(size, 10 * self.batch)
        self._size_control(reading)

    def sample(self, *, keep: bool = True, probe: bool = True) -> None:
        """Without `probe` a short batch is timed alone: good for a ratio, but not for estimating cycles."""
        probed = probe or self.batch_ticks > _CONTROL_SECONDS[0] * self._instrument.tick_hz
        call = self._prepare(self.batch, keep_value=True) if self.exact else self._prepare_warm()
        self.last_value, work = self._read(call, probed=probed)
        empty = self._read(self.target.empty_batch(self.batch))[1]
        if self.exact and not self._taken:
            self._size_control(work)
            self.first_seconds = max(work.ticks, 0) / self._instrument.tick_hz
        controlled = self.control_loops and (self._taken < 8 or self._taken % 3 == 0)
        control = self._instrument.read_control(self.control_loops) if controlled else None
        self._taken += 1
        self._fast_streak = self._fast_streak + 1 if work.ticks < _OUTPACED * self.batch_ticks else 0
        if keep:
            self.samples.append(Sample(work, empty, control))

    def relocate(self) -> None:
        """Move the target's code, and run it until the interpreter has specialised the copy."""
        self.target.relocate(self._call_ticks / self._instrument.tick_hz)
        self._read(self._prepare(self.batch))

    @property
    def probed(self) -> list[Reading]:
        return [sample.work for sample in self.samples if sample.work.probed]

    @property
    def batch_ticks(self) -> float:
        """What a batch took, at best, during the warm-up."""
        return self._call_ticks * self.batch

    def outpaced(self) -> bool:
        """Whether it now runs far faster than it did in the warm-up, as when a JIT has just compiled it."""
        return self._fast_streak >= (3 if len(self.samples) > 5 else 1)

    def _cpu_or_waiting(self, reading: Reading) -> float:
        """The batch's ticks without any that it lost to preemption."""
        return reading.ticks if reading.waits else reading.cpu * self._instrument.ticks_per_cpu_unit

    def _largest_batch(self) -> int:
        fresh = self.target.fresh
        if not fresh:
            return 2**40
        # The lead-in's inputs need room too.
        by_memory = min(self._inputs_that_fit() * 8 / 9, self._inputs_that_fit() - 1)
        by_time = self._options.budget / 50 / max(self._making_seconds, 1e-9)
        by_cache = max(_FEWEST_FRESH_CALLS, _WARM_INPUT_BYTES // (fresh.input_bytes or 1))
        return max(1, int(min(by_memory, by_time, by_cache)))

    def _inputs_that_fit(self) -> float:
        fresh = self.target.fresh
        return self._options.fresh_memory // (fresh.input_bytes or 1) if fresh else float("inf")

    def _size_control(self, reading: Reading) -> None:
        instrument, (shortest, longest) = self._instrument, _CONTROL_SECONDS
        on_cpu = min(self.batch_ticks, reading.ticks, reading.cpu * instrument.ticks_per_cpu_unit)
        seconds = on_cpu / instrument.tick_hz
        self.control_loops = 0
        if seconds > shortest and "cycles" not in instrument.meter.names:
            probe = instrument.probe
            hz = max(
                probe.multiply_hz(reading.multiplies_before), probe.multiply_hz(reading.multiplies_after)
            )
            self.control_loops = round(min(seconds, longest) * hz / probe.cycles_per_multiply_loop)

    def _prepare_warm(self) -> Call:
        """A batch, with untimed calls run last to refill what the sampler or `fresh` took from the caches."""
        limit = _REWARM_BELOW_SECONDS if self._rewarm else _LEAD_IN_BELOW_SECONDS
        if self._call_ticks >= limit * self._instrument.tick_hz:
            return self._prepare(self.batch)
        lead_in = max(1, self.batch // 8)
        call = self._prepare(self.batch) if self.batch + lead_in <= self._inputs_that_fit() else None
        self._read(self._prepare(lead_in))
        return call or self._prepare(self.batch)

    def _prepare(self, calls: int, *, keep_value: bool = False) -> Call:
        started = self._instrument.now()
        call = self.target.batch(calls, keep_value=keep_value)
        self._making_seconds = (self._instrument.now() - started) / calls
        self.calls += calls
        return call

    def _read(self, call: Call, *, probed: bool = False) -> tuple[object, Reading]:
        """The collector is set as asked for the timed call only, so garbage never piles up."""
        was_enabled = gc.isenabled()
        try:
            set_collector(self._options.gc)
            return self._instrument.read(call, probed=probed)
        finally:
            set_collector(was_enabled)
