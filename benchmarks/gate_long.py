"""The gate on a call of about a second."""

import timeit
from collections.abc import Iterator
from statistics import median

from benchmarks.figures import Figure
from benchmarks.oracle_gate import gated
from benchmarks.ordinary import pair_of


def figures(repeats: int) -> Iterator[Figure]:
    seconds = min(timeit.repeat("spin(10**6)", pair_of("", "").setup, number=1))
    steps, tries = round(10**6 / seconds), max(1, repeats // 2)
    for extra, right in (0, "pass"), (0.04, "regression"):
        pair = pair_of("", "", f"spin({steps})", f"spin({round(steps * (1 + extra))})")
        answers = [gated(pair) for _ in range(tries)]
        hits = sum(answer.verdict == right and answer.seconds <= 60 for answer in answers)
        times, ratios = [answer.seconds for answer in answers], [answer.ratio or 0 for answer in answers]
        value = f"{hits} of {tries}; {min(ratios) - 1:+.1%} to {max(ratios) - 1:+.1%}; "
        value += f"median {median(times):.0f} s, longest {max(times):.0f} s"
        name = f"A call of 1 s with {extra:.0%} more work is a {right}"
        yield Figure(name, value, "", "9 of 10, in 60 s", hits >= 0.9 * tries)
