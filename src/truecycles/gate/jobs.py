"""The gate's jobs: on which CPUs they run, and which benchmarks each takes."""

import os
import random
from collections.abc import Mapping, Sequence
from typing import TypeVar

from truecycles.cpu import sysfs

T = TypeVar("T")

DEFAULT_JOBS = 2


def shares(trials: Mapping[T, int], jobs: int) -> list[list[T]]:
    """Deal out each benchmark's trials, at most one to a job, and return the lists that are not empty.

    Each job starts at another place, so that two seldom run one benchmark, and use its files, at once.
    """
    lists: list[list[T]] = [[] for _ in range(jobs)]
    for number, each in enumerate(each for each, count in trials.items() for _ in range(count)):
        lists[number % jobs].append(each)
    starts = [job * len(own) // jobs for job, own in enumerate(lists)]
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
