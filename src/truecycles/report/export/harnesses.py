"""The result files of pyperf, pytest-benchmark and Google Benchmark. All three hold time."""

import math
from collections.abc import Sequence
from datetime import datetime
from itertools import compress
from statistics import fmean, median, stdev
from typing import Any

from truecycles.report.content.figures import by_mean, centre
from truecycles.results.hardware import hardware_of
from truecycles.results.labels import plain
from truecycles.results.naming import distinct
from truecycles.results.provenance import source_text
from truecycles.results.records import BenchmarkTest, Machine, Result
from truecycles.stats.intervals import quantile
from truecycles.text import short_name

Json = dict[str, Any]

_SMALLEST_SECONDS = 1e-15
"""Stands for a sample that vanished in the loop's overhead: the readers refuse zero, or divide by it."""


def pyperf(results: dict[str, Result]) -> Json:
    """One run for each process."""
    names = distinct([_one_line(name) for name in results])
    benchmarks = [
        {
            "metadata": {"name": name, **_pyperf_metadata(result)},
            "runs": [
                {"metadata": {"loops": part.samples.batch}, "values": _seconds(part)}
                for part in result.parts or [result]
            ],
        }
        for name, result in zip(names, results.values(), strict=True)
    ]
    return {"version": "1.0", "metadata": {"unit": "second"}, "benchmarks": benchmarks}


def pytest_benchmark(results: dict[str, Result]) -> Json:
    machine = next(iter(results.values())).machine
    return {
        "machine_info": _machine_info(machine),
        "commit_info": {},
        "benchmarks": [pytest_entry(name, result) for name, result in results.items()],
        "datetime": machine.date,
        "version": f"truecycles {machine.truecycles}",
    }


def google(results: dict[str, Result]) -> Json:
    """One repetition for each process, so that a test of significance gets independent observations."""
    benchmarks = []
    for family, (name, result) in enumerate(results.items()):
        parts = result.parts or [result]
        benchmarks += [
            {
                "name": name,
                "family_index": family,
                "per_family_instance_index": 0,
                "run_name": name,
                "run_type": "iteration",
                "repetitions": len(parts),
                "repetition_index": index,
                "threads": 1,
                **_google_figures(part),
            }
            for index, part in enumerate(parts)
        ]
    return {"context": _google_context(next(iter(results.values()))), "benchmarks": benchmarks}


def _seconds(result: Result) -> list[float]:
    return [max(value, _SMALLEST_SECONDS) for value in result.samples.kept_seconds]


def _one_line(text: str) -> str:
    return short_name(text, 10 * len(text)).strip() or "unnamed"


def _pyperf_metadata(result: Result) -> Json:
    machine = result.machine
    metadata: Json = {
        "cpu_model_name": _one_line(machine.processor_name),
        "python_version": _one_line(machine.python),
        "platform": _one_line(machine.system),
    }
    if date := _pyperf_date(machine.date):
        metadata["date"] = date
    if result.cycles:
        metadata |= {"cycles": result.cycles.median, "cycle_source": source_text([result])}
    return metadata | _memory(result)


def _memory(result: Result) -> Json:
    if not (use := result.memory):
        return {}
    return {"peak_memory_bytes": use.peak, "retained_bytes": use.retained, "allocations": use.allocations}


def _pyperf_date(date: str) -> str | None:
    try:
        return datetime.fromisoformat(date).replace(tzinfo=None).isoformat(" ", "seconds")
    except ValueError:
        return None


def _machine_info(machine: Machine) -> Json:
    hardware = hardware_of(machine)
    implementation, _, version = machine.python.partition(" ")
    system, _, release = machine.system.partition(" ")
    return {
        "node": "",
        "processor": machine.processor_name,
        "machine": hardware.architecture,
        "python_implementation": implementation,
        "python_implementation_version": version,
        "python_version": version,
        "release": release,
        "system": system,
        "cpu": {"brand_raw": hardware.brand, "vendor_id_raw": hardware.vendor, "count": hardware.threads},
    }


def pytest_entry(name: str, result: Result) -> Json:
    test, settings = result.test or BenchmarkTest(), result.settings
    cycles = {"cycles": result.cycles and result.cycles.median, "cycle_source": result.cycle_source}
    return {
        "group": None if test.group is None else str(test.group),
        "name": result.name,
        "fullname": name,
        "params": plain(test.params),
        "param": test.param,
        "extra_info": plain(test.extra_info),
        "options": {"disable_gc": not settings.gc, "timer": "truecycles", "max_time": settings.budget},
        "stats": pytest_stats(result),
        "truecycles": cycles | _memory(result),
    }


def pytest_stats(result: Result, *rivals: Result) -> Json:
    """`mean`, `ops` and `max` cover every call, if it and its rivals do. The rest is of the kept samples."""
    data = _seconds(result)
    mean, deviation = fmean(data), stdev(data) if len(data) > 1 else 0.0
    whole = max(result.seconds.mean, _SMALLEST_SECONDS) if by_mean(result, *rivals) else mean
    q1, q3 = _quartiles(data)
    fence = 1.5 * (q3 - q1)
    within = [value for value in data if q1 - fence <= value <= q3 + fence] or data
    far_from_mean = sum(abs(value - mean) > deviation for value in data) if deviation else 0
    return {
        "min": min(*data, whole),
        "max": max(*data, whole, result.seconds.max if by_mean(result, *rivals) else 0),
        "mean": whole,
        "stddev": deviation,
        "rounds": len(data),
        "median": median(data),
        "iqr": q3 - q1,
        "q1": q1,
        "q3": q3,
        "iqr_outliers": len(data) - len(within),
        "stddev_outliers": far_from_mean,
        "outliers": f"{far_from_mean};{len(data) - len(within)}",
        "ld15iqr": min(within),
        "hd15iqr": max(within),
        "ops": 1 / whole,
        "total": math.fsum(data),
        "data": data,
        "iterations": result.samples.batch,
    }


def _quartiles(data: Sequence[float]) -> tuple[float, float]:
    """As pytest-benchmark defines them: at ranks n/4 + 1/2 and 3n/4 + 1/2, counting from 1."""
    share = (len(data) / 4 - 0.5) / (len(data) - 1) if len(data) > 1 else 0.0
    return quantile(data, share), quantile(data, 1 - share)


def _google_figures(result: Result) -> Json:
    samples, mean = result.samples, by_mean(result)
    elapsed = max(centre(result.seconds, mean), _SMALLEST_SECONDS)
    cycles = result.cycles and centre(result.cycles, mean)
    on_cpu = cycles / result.hz if cycles and result.hz and result.hz >= 1 else 0
    calls = samples.calls or [samples.batch] * len(samples)
    figures = {
        "iterations": sum(calls if mean else compress(calls, samples.kept)),
        "real_time": elapsed * 1e9,
        "cpu_time": (on_cpu or elapsed) * 1e9,
        "time_unit": "ns",
        **_memory(result),
    }
    return figures | ({f"{result.cycle_source}_cycles": cycles} if result.cycles else {})


def _google_context(result: Result) -> Json:
    hardware = hardware_of(result.machine)
    threads = hardware.performance_cores.threads or 1
    caches = [
        {
            "type": (cache.type or "unified").capitalize(),
            "level": cache.level,
            "size": cache.size,
            "num_sharing": max(1, threads // (cache.instances or threads)),
        }
        for cache in hardware.caches
    ]
    return {
        "date": result.machine.date,
        "host_name": "",
        "executable": f"truecycles {result.machine.truecycles}",
        "num_cpus": hardware.threads,
        "mhz_per_cpu": result.hz and round(result.hz / 1e6),
        "caches": caches,
    }
