"""Where results' cycles came from, in the words that the gate's JSON and every table use."""

from collections.abc import Sequence

from truecycles.results.records import Result
from truecycles.units import format_hz


def source_text(results: Sequence[Result]) -> str:
    """Such as "estimated at 2.39 GHz"."""
    labels = dict.fromkeys(source_label(result) for result in results)
    clocks = sorted(result.hz for result in results if result.hz)
    low, high = (format_hz(clocks[end] if clocks else None) for end in (0, -1))
    return f"{' or '.join(labels)} at {high if low == high else low.removesuffix(' GHz') + ' to ' + high}"


def source_label(result: Result) -> str:
    if any(warning.code == "untrusted-estimate" for warning in result.warnings):
        return "estimated (not trustworthy)"
    user_only = result.cycle_source == "counted" and not result.includes_kernel
    return "counted (user mode only)" if user_only else result.cycle_source
