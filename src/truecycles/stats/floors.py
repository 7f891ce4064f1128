"""The smallest cost that can be told from the loop around it."""

from statistics import median

from truecycles.results.records import Result

_COLD_START_SECONDS = 0.5e-6


def floor_seconds(result: Result) -> float:
    """Return the smallest cost that stands out from the loop, with which a call's work can overlap."""
    samples, per = result.samples, result.settings.per
    scale = result.machine.tick_hz * per
    columns = samples.ticks, samples.calls or [samples.batch] * len(samples), samples.seconds
    loop = median(ticks / scale / max(calls, 1) - net for ticks, calls, net in zip(*columns, strict=True))
    # Exact-count mode makes no untimed calls to warm the caches, so each batch starts cold.
    cold = _COLD_START_SECONDS / samples.batch / per if result.settings.rounds else 0
    return floor_beside(loop) + cold


def floor_beside(loop: float) -> float:
    """Return the floor for a loop that takes that long for each call."""
    return max(loop, 0) / 4
