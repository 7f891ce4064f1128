"""The rate of the tick timer: what the hardware declares, checked against the OS clock.

`Timer.seconds` loads this module while a timer may be running, so it imports nothing heavy.
"""

from truecycles import _core

TOLERANCE = 2e-5
"""A declared rate is believed this close to the measured one, and calibration stops at this error."""

_SHORTEST_NS = 2_000_000
_DEADLINE_NS = 12_000_000

_found: dict[str, tuple[float, str]] = {}


def tick_hz() -> float:
    """Ticks per second. The first call calibrates for a few milliseconds."""
    return tick_rate()[0]


def tick_rate() -> tuple[float, str]:
    """Ticks per second, and where that figure came from."""
    # Of threads that race to calibrate, all take the first answer.
    return _found.get("rate") or _found.setdefault("rate", _find())


def _find() -> tuple[float, str]:
    if _core.TICK_SOURCE == "monotonic":
        return 1e9, "monotonic clock"
    measured = _calibrate()
    for hz, source in _declared():
        if abs(hz / measured - 1) <= TOLERANCE:
            return hz, source
    return measured, "calibration"


def _declared() -> list[tuple[float, str]]:
    if _core.TICK_SOURCE == "cntvct":
        return [(float(_core.cntfrq()), "CNTFRQ_EL0")]
    denominator, numerator, crystal, _ = _core.cpuid(0x15)
    return [
        (crystal * numerator / denominator if denominator else 0.0, "CPUID 0x15"),
        (_core.cpuid(0x40000010)[0] * 1e3, "hypervisor leaf 0x40000010"),
        ((_core.cpuid(0x16)[0] & 0xFFFF) * 1e6, "CPUID 0x16"),
    ]


def _calibrate() -> float:
    """Compare both clocks over three spans, so that one spoilt by a move between CPUs is outvoted."""
    return sorted(_span_hz() for _ in range(3))[1]


def _span_hz() -> float:
    first_ticks, first_ns, first_width = _core.clock_pair()
    while True:
        ticks, ns, width = _core.clock_pair()
        span, span_ns = ticks - first_ticks, ns - first_ns
        # Where in its bracket the OS clock is read varies by far less than the bracket's width.
        error = max(1, (first_width + width) / 4)
        precise = span_ns >= _SHORTEST_NS and error <= TOLERANCE * span
        if precise or span_ns >= _DEADLINE_NS / 3:
            return max(span, 1) * 1e9 / span_ns
