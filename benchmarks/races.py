"""Crossovers that are built at a known size, and races between identical targets."""

import hashlib
import math
from collections.abc import Callable, Iterator
from itertools import repeat

import truecycles as tc
from benchmarks.figures import Figure

SIZES = [64, 128, 256, 512, 1024]


def loop(steps: Callable[[int], int]) -> Callable[[int], None]:
    """Every target runs the same code, so two cost the same where their steps are equal."""
    counts = {size: steps(size) for size in SIZES}

    def work(size: int) -> None:
        x = 1
        for _ in repeat(None, counts[size]):
            x = x * 5 & 31

    return work


BUILT = {
    "Two lines": (300, lambda n: 2 * n, lambda n: 300 + n),
    "A square and a line": (180, lambda n: n * n // 180, lambda n: n),
    "Lines whose slopes differ by a tenth": (400, lambda n: 11 * n // 10, lambda n: 40 + n),
}
IDENTICAL = {
    "Identical loops": ([loop(int), loop(int)], int),
    "Three identical hashes": ([lambda x: hashlib.sha256(x).digest() for _ in range(3)], bytes),
}


def figures(repeats: int) -> Iterator[Figure]:
    for name, (truth, *steps) in BUILT.items():
        found = [tc.sweep(list(map(loop, steps)), int, SIZES).crossovers for _ in range(repeats)]
        single = [own[0] for own in found if len(own) == 1]
        near = sum(abs(math.log2(each.size / truth)) <= 1 for each in single)
        covered = sum(each.low <= truth <= each.high for each in single)
        sizes = sorted(each.size for each in single) or [math.nan]
        yield Figure(
            name,
            f"{near} of {repeats} within a step, {covered} covered ({sizes[0]:.0f} to {sizes[-1]:.0f})",
            f"truth: {truth}",
            "all within a step",
            near == repeats,
        )
    for name, (targets, make_input) in IDENTICAL.items():
        races = [tc.sweep(targets, make_input, SIZES) for _ in range(repeats)]
        crossed = sum(bool(race.crossovers) for race in races)
        standings = [at for race in races for at in race.standings]
        won, tied = sum(bool(at.winner) for at in standings), sum(bool(at.tied) for at in standings)
        yield Figure(
            name,
            f"{crossed} of {repeats} with a crossover; of {len(standings)} sizes, {tied} tied and {won} won",
            target="no crossover",
            met=not crossed,
        )
