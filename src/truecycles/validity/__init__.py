"""Every warning: why a figure may not mean what it seems to."""

from collections.abc import Iterable

from truecycles.errors import InputError
from truecycles.validity.checks import CHECKS

CODES = frozenset(
    {
        *CHECKS,
        # These are about samples, verdicts, fits and whole programs, and are given where those are made.
        *("below-floor", "off-cpu", "preempted", "other-threads", "unstable", "tracing", "few-samples"),
        *("untrusted-estimate", "multiplexed", "uneven", "interference", "not-linear"),
        *("failed-runs", "left-running", "partly-simulated", "manual-time", "short-timed-part"),
    }
)


def check_codes(codes: Iterable[str]) -> None:
    if unknown := set(codes) - CODES:
        raise InputError(
            f"ignore: there is no warning {min(unknown)!r}; there are {', '.join(sorted(CODES))}"
        )
