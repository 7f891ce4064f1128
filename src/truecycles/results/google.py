"""Google Benchmark's JSON, as versions 1.7 to 1.9 write it."""

import json
from statistics import fmean
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

from truecycles.errors import InputError
from truecycles.results.bounds import Amount, Count

_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}


class Context(Struct):
    date: str = ""
    executable: str = ""
    num_cpus: Annotated[int, Meta(ge=-1, le=2**32)] | None = None
    library_version: str | None = None
    """Since 1.8.4."""


class _Row(Struct):
    name: str
    run_name: str = ""
    aggregate_name: str | None = None
    threads: Annotated[int, Meta(ge=1, le=2**32)] = 1
    iterations: Count = 0
    real_time: Amount | None = None
    cpu_time: Amount | None = None
    time_unit: Literal["ns", "us", "ms", "s"] = "ns"
    error_occurred: bool = False
    error_message: str = ""
    skipped: bool = False
    skip_message: str = ""


class _GoogleFile(Struct):
    context: Context
    benchmarks: list[dict[str, object]]


class Repetition(NamedTuple):
    """An iteration is one pass of the loop in every thread."""

    iterations: int | None
    """None if the benchmark reports only aggregates."""
    seconds: float
    """For one: elapsed, or what a benchmark with manual time says."""
    cpu: float
    """For one, in all the threads that the library started, or with `MeasureProcessCPUTime` in all."""
    threads: int


class Reported(NamedTuple):
    repetitions: list[Repetition]
    error: str | None = None
    skipped: str | None = None


def has_option(name: str, option: str) -> bool:
    """Such as "manual_time", which the library puts in the name."""
    return option in name.split("/")[1:]


def parse(data: bytes, source: str) -> tuple[Context, dict[str, Reported]]:
    """`source` stands for the file in messages."""
    try:
        file = msgspec.convert(json.loads(data), _GoogleFile)  # counters may be NaN, which is not JSON
        wanted = (each for each in file.benchmarks if each.get("aggregate_name") in (None, "mean"))
        entries = msgspec.convert(list(wanted), list[_Row])
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} is cut short, or is not Google Benchmark's JSON: {error}") from None
    by_name: dict[str, list[_Row]] = {}
    for entry in entries:
        by_name.setdefault(entry.run_name or entry.name, []).append(entry)
    return file.context, {name: _benchmark(name, own, file.context) for name, own in by_name.items()}


def mean_of(repetitions: list[Repetition]) -> Repetition:
    """With the iterations of all."""
    weights = [each.iterations or 1 for each in repetitions]
    seconds, cpu = (fmean([each[at] or 0 for each in repetitions], weights) for at in (1, 2))
    return Repetition(repetitions[0].iterations and sum(weights), seconds, cpu, repetitions[0].threads)


def _benchmark(name: str, entries: list[_Row], context: Context) -> Reported:
    for entry in entries:
        if entry.error_occurred:
            return Reported([], error=entry.error_message)
        if entry.skipped:
            return Reported([], skipped=entry.skip_message)
    # Before 1.9, the times that all threads share were divided by their number once more.
    divided = (context.library_version or "v1.8.").startswith("v1.8.")
    repetitions = []
    for entry in [each for each in entries if not each.aggregate_name] or entries:
        if entry.real_time is not None and entry.cpu_time is not None:
            unit, threads = _SECONDS[entry.time_unit], entry.threads
            repetitions.append(
                Repetition(
                    None if entry.aggregate_name else max(entry.iterations // threads, 1),
                    entry.real_time * unit * (threads if divided else 1),
                    entry.cpu_time
                    * unit
                    * (threads if divided or not has_option(name, "process_time") else 1),
                    threads,
                )
            )
    return Reported(repetitions, None if repetitions else "it has no times")
