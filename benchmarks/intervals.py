"""Whether 95% intervals cover the truth, and how far medians move between processes."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from statistics import median, stdev

import truecycles as tc
from benchmarks.figures import Figure, busy, covered_in_groups
from benchmarks.workloads import REAL, namespace

_PROCESSES = 5


def figures(repeats: int) -> Iterator[Figure]:
    for load in 0, 1:
        yield from at_load(2 * repeats, load)


def at_load(processes: int, load: int) -> Iterator[Figure]:
    """Each process compares every workload with a second compilation of itself, so the true ratio is 1."""
    command = [sys.executable, "-m", "benchmarks.intervals"]
    with busy(load) if load else nullcontext():
        runs = [json.loads(subprocess.check_output(command)) for _ in range(processes)]
    label = "a busy process per CPU" if load else "idle"
    for name in REAL:
        rows = [run[name] for run in runs]
        alone = [row for row in rows if row["shared"] is False]
        yield Figure(
            f"{name}, {label}",
            f"covered {sum(row['covers'] for row in rows)} of {len(rows)}, "
            f"±{median(row['half_width'] for row in rows):.2%}; "
            f"medians move {_movement(rows)} between processes, "
            f"{_movement(alone)} between the {len(alone)} that had the core alone",
        )
    rows = [row for run in runs for row in run.values()]
    covered, wrong = sum(row["covers"] for row in rows) / len(rows), sum(row["wrong"] for row in rows)
    # A true 95% falls below this in one run of forty.
    lowest = 0.95 - 2 * (0.95 * 0.05 / len(rows)) ** 0.5
    value = f"{covered:.1%} of {len(rows)}; {wrong} said faster or slower"
    yield Figure(f"Coverage of ratios, {label}", value, "", "95%", covered >= lowest)
    yield _absolute_coverage(runs, label)


def _movement(rows: list[dict]) -> str:
    """The standard deviation, as a share."""
    medians = [row["cycles"] for row in rows]
    return f"{stdev(medians) / median(medians):.1%}" if len(medians) > 1 else "n/a"


def _absolute_coverage(runs: list[dict], label: str) -> Figure:
    """How often an interval for cycles holds the median over all the processes."""
    single, pooled = [], []
    for name in REAL:
        medians = [run[name]["cycles"] for run in runs]
        truth = median(medians)
        single += [run[name]["low"] <= truth <= run[name]["high"] for run in runs]
        pooled += covered_in_groups(medians, _PROCESSES)
    return Figure(
        f"Coverage of cycles by {_PROCESSES} processes, {label}",
        f"{sum(pooled)} of {len(pooled)}",
        f"by one process: {sum(single) / len(single):.0%}",
    )


def _one_process() -> None:
    names, report = namespace(), {}
    for name, statement in REAL.items():
        comparison = tc.compare(statement, statement, globals=names, budget=0.25)
        change, cycles = comparison.changes[0], comparison.results[0].cycles
        report[name] = {
            "covers": change.low <= 1 <= change.high,
            "half_width": (change.high - change.low) / 2,
            "wrong": change.verdict in ("faster", "slower"),
            "cycles": cycles.median,
            "shared": comparison.results[0].shared_core,
            "low": cycles.low,
            "high": cycles.high,
        }
    print(json.dumps(report))


if __name__ == "__main__":
    _one_process()
