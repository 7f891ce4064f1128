"""How much time the gate's benchmarks get, and on which CPUs."""

import os
import random
from collections.abc import Sequence
from typing import TypeVar

from truecycles.cpu import sysfs
from truecycles.trials.pairing import LONGEST_LOOP_SECONDS

T = TypeVar("T")

DEFAULT_JOBS = 2
_SECONDS_PER_BENCHMARK = 5.0
_SMALLEST_CAP = 120.0
_PILOTS_SECONDS = 4.0
"""For each side of all the benchmarks together."""
PILOT_SECONDS = (0.1, 0.6)


def time_allowed(budget: float | None, benchmarks: int) -> float:
    return budget or max(_SMALLEST_CAP, _SECONDS_PER_BENCHMARK * benchmarks)


def pilot_seconds(budget: float | None, benchmarks: int) -> float:
    """For each side of one benchmark."""
    shortest, longest = PILOT_SECONDS
    usual = min(max(_PILOTS_SECONDS / benchmarks, shortest), longest)
    return min(usual, time_allowed(budget, benchmarks) / benchmarks / 5)


def longest_loop(budget: float | None, benchmarks: int) -> float:
    """For one side of a pair. Six pairs of such loops and their long turns may take twice the allowance."""
    return min(LONGEST_LOOP_SECONDS, time_allowed(budget, benchmarks) / benchmarks / 12)


def shares(benchmarks: Sequence[T], new: Sequence[T], jobs: int) -> list[list[T]]:
    """What each job measures. One job takes a new benchmark's pilot, and all take a pair of the others.

    Each starts at another place, so that two seldom run one benchmark, and use its files, at once.
    """
    owners = {each: number % jobs for number, each in enumerate(new)}
    lists = [[each for each in benchmarks if owners.get(each, job) == job] for job in range(jobs)]
    starts = [0 if len(new) == len(benchmarks) else job * len(own) // jobs for job, own in enumerate(lists)]
    return [own[start:] + own[:start] for own, start in zip(lists, starts, strict=True) if own]


def cpus_for(jobs: int | None) -> Sequence[int | None]:
    """One for each job, on separate cores as far as they go. By default no two share a core."""
    if not hasattr(os, "sched_getaffinity"):
        return [None] * min(jobs or 1, os.cpu_count() or 1)
    allowed = sorted(os.sched_getaffinity(0))
    random.Random().shuffle(allowed)
    cores = list(
        {sysfs.read(f"cpu{cpu}/topology/thread_siblings_list") or cpu: cpu for cpu in allowed}.values()
    )
    return list(dict.fromkeys([*cores, *allowed]))[:jobs] if jobs else cores[:DEFAULT_JOBS]
