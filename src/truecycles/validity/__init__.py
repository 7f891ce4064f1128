"""Every warning: why a figure may not mean what it seems to."""

CODES = frozenset(
    {
        *("first-call", "mutated-input", "unconsumed-generator", "unawaited", "not-waited", "results-differ"),
        *("below-floor", "off-cpu", "preempted", "other-threads", "unstable", "tracing", "few-samples"),
        *("untrusted-estimate", "multiplexed", "uneven", "interference", "not-linear"),
        *("failed-runs", "left-running"),
    }
)
