"""Every warning: why a figure may not mean what it seems to."""

from truecycles.validity.checks import CHECKS

CODES = frozenset(
    {
        *CHECKS,
        # These are about samples, verdicts, fits and whole programs, and are given where those are made.
        *("below-floor", "off-cpu", "preempted", "other-threads", "unstable", "tracing", "few-samples"),
        *("untrusted-estimate", "multiplexed", "uneven", "interference", "not-linear"),
        *("failed-runs", "left-running"),
    }
)
