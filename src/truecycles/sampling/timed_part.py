"""The reading for the timed part of a batch, of which only the length is known."""

from msgspec.structs import replace

from truecycles.sampling.instrument import Instrument, Reading

_SLICE_SECONDS = 1e-3
"""A batch that computes for longer may be preempted more than once."""


def timed_part(reading: Reading, timed: int, instrument: Instrument) -> Reading:
    """`timed` is in ticks. A single stay off the CPU was in the part that is long enough for it."""
    busy = reading.cpu * instrument.ticks_per_cpu_unit
    untimed, away, share = reading.ticks - timed, reading.ticks - busy, timed / max(reading.ticks, 1)
    if untimed < 0 or (reading.waits <= 0 and busy > _SLICE_SECONDS * instrument.tick_hz and away > busy / 2):
        lost = away * share
    elif away > max(timed, untimed):
        lost = max(away * share, away - untimed)
    else:
        lost = 0 if away > timed else away if away < 0 or away > untimed else away * share
    return replace(
        reading,
        ticks=timed,
        cpu=round((timed - lost) / instrument.ticks_per_cpu_unit),
        waits=reading.waits if lost > 0 else min(reading.waits, 0),
        others_ns=round(reading.others_ns * share),
    )
