"""From a track's raw readings to its Result."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median, median_low

from msgspec.structs import replace

from truecycles.options import Options
from truecycles.results.records import Caveat, Result, Samples, Settings, Stat
from truecycles.sampling import estimation, selection
from truecycles.sampling.instrument import Instrument, cost_of
from truecycles.sampling.machine import this_machine
from truecycles.sampling.means import Means
from truecycles.sampling.samples import Sample
from truecycles.sampling.track import Track
from truecycles.stats.figures import with_allowance
from truecycles.stats.intervals import Estimate, summarize

Column = list[float | None]

_NEVER_RAN = "the event opened but never got a counter; ask for fewer events, or stop other profilers"


@dataclass(frozen=True)
class _Counts:
    """Each event's count in each batch, less the empty loop's."""

    columns: dict[str, Column]
    scaled: list[str]


def reduce(track: Track, rounds: selection.Rounds) -> tuple[Result, estimation.Conditions]:
    samples, instrument, options = track.samples, track.instrument, track.options
    tick_hz = instrument.tick_hz
    work = [sample.work for sample in samples]
    conditions = estimation.assess(work, [sample.empty for sample in samples], instrument)
    loop_ticks = _loop_ticks(samples)
    counts = _count(samples, instrument)
    counted = options.cycles != "estimated" and any(v is not None for v in counts.columns.get("cycles", ()))
    if counted:
        cycles, hz = counts.columns["cycles"], _counted_clock(samples, conditions, instrument)
    else:
        cycles, hz = _estimate(conditions, loop_ticks, instrument), conditions.hz
    dilations = estimation.dilations(samples, track.controls.loops, instrument)
    cycles, dilation = estimation.remove_interrupts(cycles, dilations), median(dilations or [1.0])
    unselected = options.rounds is not None or (counted and instrument.probe.doubt)
    kept = [True] * len(samples) if unselected else selection.quietest(conditions.disturbance, rounds.idle)

    calls, per = [sample.calls for sample in samples], float(options.per)
    divisors = [count * per for count in calls]
    columns = Samples(
        batch=median_low(calls),
        calls=calls if len(set(calls)) > 1 else [],
        start=[round((reading.start - work[0].start) / tick_hz, 7) for reading in work],
        ticks=[max(reading.ticks, 0) for reading in work],
        seconds=[
            max(r.ticks - loop, 0) / tick_hz / divisor
            for r, loop, divisor in zip(work, loop_ticks, divisors, strict=True)
        ],
        cycles=_divided(cycles, divisors),
        hz=[rate and float(round(rate)) for rate in hz],
        kept=kept,
        events={
            name: _divided(counts.columns[name], divisors)
            for name in options.events
            if name in counts.columns
        },
    )
    clock = _summary(columns.hz, kept)
    means = Means(samples, instrument, per, hz, dilation)

    def summary(values: Column, totals: Column) -> Stat | None:
        return _summary(values, kept, *means.whole(totals, values, rounds.idle))

    events = {
        name: summary(columns.events[name], means.counts(name)) if name in columns.events else None
        for name in options.events
    }
    costs: Column = [
        max(cost_of(r, instrument) - loop, 0) / d
        for r, loop, d in zip(work, loop_ticks, divisors, strict=True)
    ]
    mean, largest = means.whole(means.costs(), costs, rounds.idle)
    assert mean
    on_cpu = means.on_cpu(conditions)
    own = means.counts("cycles") if counted else means.as_cycles(on_cpu)
    own_cycles = summary(columns.cycles, own)
    others = [
        max(r.others_ns, 0) / 1e9 * (rate or 0) / d for r, rate, d in zip(work, hz, divisors, strict=True)
    ]
    together = [
        None if value is None else value + more for value, more in zip(columns.cycles, others, strict=True)
    ]
    with_others = means.with_others(own)
    result = Result(
        name=track.target.name,
        cycles=own_cycles,
        all_cycles=summary(together, with_others) if with_others else own_cycles,
        seconds=summarize(
            columns.kept_seconds, Estimate(*(each / tick_hz for each in mean)), largest / tick_hz
        ),
        ticks=summarize([seconds * tick_hz for seconds in columns.kept_seconds], mean, largest),
        first_call=track.first_seconds,
        cycle_source="counted" if counted else "estimated",
        includes_kernel=instrument.meter.includes_kernel if counted or any(events.values()) else True,
        hz=clock.median if clock else None,
        shared_core=rounds.shared,
        on_cpu=min(max(sum(on_cpu) / spent, 0), 1)
        if (spent := sum(s.totals.cost for s in samples)) > 0
        else 1,
        calls=track.calls,
        events=events,
        warnings=_caveats(counts, counted, instrument),
        samples=columns,
        settings=settings_of(options),
        machine=this_machine(),
    )
    return with_allowance(replace(result, reasons=_reasons(result, counts, instrument))), conditions


def settings_of(options: Options) -> Settings:
    return Settings(
        budget=float(options.seconds) if options.rounds is None else None,
        rounds=options.rounds,
        per=float(options.per),
        gc=bool(options.gc),
        fresh=options.fresh is not None,
        processes=options.processes,
        setup=options.setup if isinstance(options.setup, str) else None,
    )


def _estimate(conditions: estimation.Conditions, loop_ticks: list[float], instrument: Instrument) -> Column:
    return [
        None if hz is None else max(ticks - loop, 0) * hz / instrument.tick_hz
        for ticks, loop, hz in zip(conditions.on_cpu, loop_ticks, conditions.hz, strict=True)
    ]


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
        columns[name] = [
            None if (count := row[name][0]) is None else max(count - loop, 0)
            for row, sample in zip(work, samples, strict=True)
        ]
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


def _loop_ticks(samples: Sequence[Sample]) -> list[float]:
    """A running median: it follows the clock, but not an interrupt in one empty loop."""
    ticks = [max(sample.empty.ticks, 0) / sample.calls for sample in samples]
    return [
        median(ticks[max(0, index - 2) : index + 3]) * sample.calls for index, sample in enumerate(samples)
    ]


def _divided(column: Column, divisors: Sequence[float]) -> Column:
    return [
        None if value is None else value / divisor for value, divisor in zip(column, divisors, strict=True)
    ]


def _summary(
    column: Sequence[float | None], kept: Sequence[bool], mean: Estimate | None = None, largest: float = 0
) -> Stat | None:
    """Of the kept samples or, for a multiplexed event that missed nearly all of those, of every sample."""
    values = [value for value, keep in zip(column, kept, strict=False) if keep and value is not None]
    if len(values) < sum(kept) / 4:
        values = [value for value in column if value is not None]
    return summarize(values, mean, largest) if values else None
