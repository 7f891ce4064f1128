"""Measures code whose cost is known, to show how far this machine's cycle figures can be trusted."""

import ctypes
from dataclasses import dataclass
from typing import Literal

from truecycles import _core
from truecycles.counters.clock.probe import calibrated_probe
from truecycles.counters.perf.meter import open_meter
from truecycles.runners.benchmarking import bench
from truecycles.targets.native import native

TOLERANCE = 0.02

_STEPS = 2000
_BUDGET = 0.15


@dataclass(frozen=True)
class Check:
    """A kernel's cycles per step as measured by one source, set against its latency or its counted cycles."""

    kernel: str
    source: Literal["counted", "estimated"]
    against: Literal["known", "counted"]
    measured: float | None
    expected: float
    error: float | None
    passed: bool


@dataclass(frozen=True)
class SelfTest:
    checks: list[Check]
    doubt: str | None
    """Why the clock probe, and so estimated cycles, can't be trusted here."""


def self_test() -> SelfTest:
    with open_meter(["cycles"]) as meter:
        can_count = bool(meter.names)
    checks = []
    for kernel, (address, latency) in _core.kernels().items():
        estimated = _cycles_per_step(address, "estimated")
        checks.append(_check(kernel, "estimated", "known", estimated, latency))
        if can_count:
            counted = _cycles_per_step(address, "counted")
            checks.append(_check(kernel, "counted", "known", counted, latency))
            if counted:
                checks.append(_check(kernel, "estimated", "counted", estimated, counted))
    return SelfTest(checks, calibrated_probe().doubt)


def _cycles_per_step(address: int, source: Literal["counted", "estimated"]) -> float | None:
    target = native(ctypes.CFUNCTYPE(None, ctypes.c_uint64)(address), _STEPS)
    cycles = bench(target, per=_STEPS, budget=_BUDGET, cycles=source).cycles
    return cycles.median if cycles else None


def _check(
    kernel: str,
    source: Literal["counted", "estimated"],
    against: Literal["known", "counted"],
    measured: float | None,
    expected: float,
) -> Check:
    error = None if measured is None else measured / expected - 1
    return Check(
        kernel, source, against, measured, expected, error, error is not None and abs(error) <= TOLERANCE
    )
