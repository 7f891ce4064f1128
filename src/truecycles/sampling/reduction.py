"""From a track's raw readings to its Result."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from msgspec.structs import replace

from truecycles.options import Options
from truecycles.results.records import Caveat, Result, Samples, Settings, Stat
from truecycles.sampling import estimation, selection
from truecycles.sampling.instrument import Instrument
from truecycles.sampling.machine import this_machine
from truecycles.sampling.track import Sample, Track
from truecycles.stats.intervals import summarize

Column = list[float | None]

_NEVER_RAN = "the event opened but never got a counter; ask for fewer events, or stop other profilers"


@dataclass(frozen=True)
class _Counts:
    """Each event's count in each batch, less the empty loop's."""

    columns: dict[str, Column]
    scaled: list[str]


def reduce(track: Track, instrument: Instrument, options: Options) -> tuple[Result, estimation.Conditions]:
    samples, tick_hz = track.samples, instrument.tick_hz
    work = [sample.work for sample in samples]
    conditions = estimation.assess(work, [sample.empty for sample in samples], instrument)
    loop_ticks = _smoothed([sample.empty.ticks for sample in samples])
    counts = _count(samples, instrument)
    counted = options.cycles != "estimated" and any(v is not None for v in counts.columns.get("cycles", ()))
    if counted:
        cycles, hz = counts.columns["cycles"], _counted_clock(samples, conditions, instrument)
    else:
        cycles, hz = _estimate(track, conditions, loop_ticks, instrument), conditions.hz
    if options.rounds is not None or (counted and instrument.probe.doubt):
        kept = [True] * len(samples)
    else:
        kept = selection.quietest(conditions)
        kept = kept if track.control_loops else selection.trim(kept, cycles)

    divisor = track.batch * float(options.per)
    columns = Samples(
        batch=track.batch,
        start=[round((reading.start - work[0].start) / tick_hz, 7) for reading in work],
        ticks=[max(reading.ticks, 0) for reading in work],
        seconds=[
            max(r.ticks - loop, 0) / tick_hz / divisor for r, loop in zip(work, loop_ticks, strict=True)
        ],
        cycles=_divided(cycles, divisor),
        hz=[rate and float(round(rate)) for rate in hz],
        kept=kept,
        events={
            name: _divided(counts.columns[name], divisor) for name in options.events if name in counts.columns
        },
    )
    events = {name: _summary(columns.events.get(name, ()), kept) for name in options.events}
    clock = _summary(columns.hz, kept)
    result = Result(
        name=track.target.name,
        cycles=_summary(columns.cycles, kept),
        seconds=summarize(columns.kept_seconds),
        ticks=summarize([seconds * tick_hz for seconds in columns.kept_seconds]),
        cycle_source="counted" if counted else "estimated",
        includes_kernel=instrument.meter.includes_kernel if counted or any(events.values()) else True,
        hz=clock.median if clock else None,
        shared_core=None if instrument.probe.doubt else selection.shared_core(conditions, kept),
        calls=track.calls,
        events=events,
        warnings=_caveats(counts, counted, instrument),
        samples=columns,
        settings=settings_of(options),
        machine=this_machine(),
    )
    return replace(result, reasons=_reasons(result, counts, instrument)), conditions


def settings_of(options: Options) -> Settings:
    return Settings(
        budget=float(options.budget) if options.rounds is None else None,
        rounds=options.rounds,
        per=float(options.per),
        gc=bool(options.gc),
        fresh=options.fresh is not None,
        processes=options.processes,
        setup=options.setup if isinstance(options.setup, str) else None,
    )


def _estimate(
    track: Track, conditions: estimation.Conditions, loop_ticks: list[float], instrument: Instrument
) -> Column:
    cycles = [
        None if hz is None else max(ticks - loop, 0) * hz / instrument.tick_hz
        for ticks, loop, hz in zip(conditions.on_cpu, loop_ticks, conditions.hz, strict=True)
    ]
    return estimation.remove_interrupts(cycles, track.samples, track.control_loops, instrument)


def _count(samples: Sequence[Sample], instrument: Instrument) -> _Counts:
    meter = instrument.meter
    if not meter.names:
        return _Counts({}, [])
    work = [meter.counts(sample.work.counts) for sample in samples]
    empty = [meter.counts(sample.empty.counts) for sample in samples]
    columns: dict[str, Column] = {}
    scaled = []
    for name in meter.names:
        loop = median([count for row in empty if (count := row[name][0]) is not None] or [0])
        columns[name] = [None if (count := row[name][0]) is None else max(count - loop, 0) for row in work]
        if any(row[name][1] for row in work):
            scaled.append(name)
    return _Counts(columns, scaled)


def _counted_clock(
    samples: Sequence[Sample], conditions: estimation.Conditions, instrument: Instrument
) -> Column:
    """Cycles over time, unless the count leaves out the kernel's share and the probe knows better."""
    if not instrument.meter.includes_kernel and not instrument.probe.doubt:
        return conditions.hz
    rates: Column = []
    for sample, ticks in zip(samples, conditions.on_cpu, strict=True):
        work, empty = (instrument.meter.counts(r.counts)["cycles"][0] for r in (sample.work, sample.empty))
        cycles, net = (work or 0) - (empty or 0), ticks - sample.empty.ticks
        # An empty target leaves too little to divide.
        usable = cycles > 0 and net > ticks / 2
        rates.append(cycles * instrument.tick_hz / net if usable else None)
    return rates if any(rates) else conditions.hz


def _reasons(result: Result, counts: _Counts, instrument: Instrument) -> dict[str, str]:
    never_ran = {
        name: _NEVER_RAN for name, column in counts.columns.items() if all(v is None for v in column)
    }
    reasons = instrument.meter.reasons | never_ran
    if result.cycles is None:
        reasons["cycles"] = "no counter is available, and the timer is too coarse for the clock probe"
    return reasons


def _caveats(counts: _Counts, counted: bool, instrument: Instrument) -> list[Caveat]:
    caveats = []
    if instrument.probe.doubt and not counted:
        caveats.append(untrusted_estimate(instrument.probe.doubt))
    if counts.scaled:
        caveats.append(multiplexed(counts.scaled))
    return caveats


def multiplexed(names: Sequence[str]) -> Caveat:
    message = f"{', '.join(names)} shared the counters, so some counts are scaled up."
    return Caveat("multiplexed", message, "Ask for fewer events at a time.")


def untrusted_estimate(doubt: str) -> Caveat:
    return Caveat(
        "untrusted-estimate",
        f"The cycles and the clock can't be trusted: {doubt}.",
        "Go by time, or measure on real hardware. `truecycles doctor` tests this machine.",
    )


def _smoothed(values: Sequence[int]) -> list[float]:
    """A running median: it follows the clock, but not an interrupt in one empty loop."""
    ticks = [max(value, 0) for value in values]
    return [median(ticks[max(0, index - 2) : index + 3]) for index in range(len(ticks))]


def _divided(column: Column, divisor: float) -> Column:
    return [None if value is None else value / divisor for value in column]


def _summary(column: Sequence[float | None], kept: Sequence[bool]) -> Stat | None:
    """Of the kept samples or, for a multiplexed event that missed nearly all of those, of every sample."""
    values = [value for value, keep in zip(column, kept, strict=False) if keep and value is not None]
    if len(values) < sum(kept) / 4:
        values = [value for value in column if value is not None]
    return summarize(values) if values else None
