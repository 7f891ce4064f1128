"""Estimated cycles: time on the CPU, times the clock that the probes beside the sample saw."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

from truecycles.counters.clock.probe import Probe
from truecycles.sampling.instrument import Instrument, Reading
from truecycles.sampling.samples import Sample, Sibling
from truecycles.stats.intervals import quantile

STEADY = 0.01
"""How far the chains beside a sample may disagree, for its clock to count as read well."""
_NEARBY_SECONDS = 2e-3
_LARGEST_DILATION = 1.1
_COARSE_CLOCK_NEEDS_SECONDS = 0.06


@dataclass(frozen=True)
class Conditions:
    """What the machine was doing around each reading."""

    hz: list[float | None]
    on_cpu: list[float]
    """Ticks."""
    disturbance: list[float]
    """A fraction; 0 is undisturbed, and infinity unusable."""


def assess(readings: Sequence[Reading], empties: Sequence[Reading], instrument: Instrument) -> Conditions:
    probe = _refitted(instrument.probe, readings)
    rates = [_chain_rates(reading, probe) for reading in readings]
    best = [max(four) for four in rates]
    on_cpu = _on_cpu_ticks(readings, empties, instrument)
    reach = _NEARBY_SECONDS * instrument.tick_hz
    disturbance, starts = [], [reading.start for reading in readings]
    for index, reading in enumerate(readings):
        # A sibling can slow both kinds of chain alike; only the neighbours show that.
        first, last = bisect_left(starts, reading.start - reach), bisect_right(starts, reading.start + reach)
        top = max([best[index], *best[first:last]])
        slowest = min(rates[index])
        if reading.ticks < 0 or not slowest:
            disturbance.append(math.inf)
        else:
            preempted = 0.0 if reading.waits > 0 else 1 - on_cpu[index] / max(reading.ticks, 1)
            disturbance.append(top / slowest - 1 + preempted + reading.migrated)
    return Conditions([_clock(four) for four in rates], on_cpu, disturbance)


def sibling_beside(reading: Reading, probe: Probe) -> Sibling:
    if probe.doubt or not (reading.wide and min(rates := _chain_rates(reading, probe))):
        return Sibling()
    return Sibling(probe.wide_cycles(reading.wide, max(rates)), max(rates) / min(rates) - 1 <= STEADY)


def dilations(samples: Sequence[Sample], control_loops: int, instrument: Instrument) -> list[float]:
    """By what factors interrupts stretched the control chains, smallest first."""
    controls = [sample.control for sample in samples if sample.control]
    if len(controls) < 2:
        return []
    conditions = assess(controls, [sample.empty for sample in samples], instrument)
    known = control_loops * instrument.probe.cycles_per_multiply_loop * instrument.tick_hz
    pairs = zip(conditions.on_cpu, conditions.hz, strict=True)
    return sorted(min(max(ticks * hz / known, 1), _LARGEST_DILATION) for ticks, hz in pairs if hz)


def remove_interrupts(cycles: list[float | None], dilations: Sequence[float]) -> list[float | None]:
    """Take out of long batches what interrupts added, as the control chains show it.

    Interrupts stretch some batches more than others, so each is matched with the control of its rank.
    """
    ranked = sorted((value, index) for index, value in enumerate(cycles) if value is not None)
    if len(dilations) < 2 or not ranked:
        return cycles
    corrected = list(cycles)
    floor = ranked[0][0] / dilations[0]
    for rank, (value, index) in enumerate(ranked):
        corrected[index] = max(value / quantile(dilations, (rank + 0.5) / len(ranked)), floor)
    return corrected


def _refitted(probe: Probe, readings: Sequence[Reading]) -> Probe:
    """Reading the timer costs half as much again on a shared core, so find its cost at this run's best."""
    costs = [
        (r.one_loop * probe.loops - min(r.multiplies_before, r.multiplies_after)) / (probe.loops - 1)
        for r in readings
        if r.one_loop > 0
    ]
    return replace(probe, overhead=max(0.0, quantile(costs, 0.1))) if len(costs) >= 5 else probe


def _chain_rates(reading: Reading, probe: Probe) -> tuple[float, float, float, float]:
    return (
        probe.add_hz(reading.adds_before),
        probe.multiply_hz(reading.multiplies_before),
        probe.add_hz(reading.adds_after),
        probe.multiply_hz(reading.multiplies_after),
    )


def _clock(rates: tuple[float, float, float, float]) -> float | None:
    """The mean of both sides, each read by its faster chain."""
    sides = [hz for hz in (max(rates[:2]), max(rates[2:])) if hz]
    return sum(sides) / len(sides) if sides else None


def cpu_clock_is_coarse(empties: Sequence[Reading]) -> bool:
    """One that moves only at scheduler ticks can show a target that mostly waits, and no more."""
    return median(empty.cpu for empty in empties) == 0


def _on_cpu_ticks(
    readings: Sequence[Reading], empties: Sequence[Reading], instrument: Instrument
) -> list[float]:
    scale = instrument.ticks_per_cpu_unit
    elapsed = [max(reading.ticks, 0) for reading in readings]
    if cpu_clock_is_coarse(empties):
        total = sum(elapsed)
        long_enough = total > _COARSE_CLOCK_NEEDS_SECONDS * instrument.tick_hz
        share = scale * sum(reading.cpu for reading in readings) / total if long_enough else 1.0
        return [ticks * (share if share < 0.4 else 1.0) for ticks in elapsed]
    reading_cost = max(0.0, median(empty.cpu * scale - empty.ticks for empty in empties))
    return [
        ticks if reading.cpu * scale >= ticks else max(0.0, reading.cpu * scale - reading_cost)
        for reading, ticks in zip(readings, elapsed, strict=True)
    ]
