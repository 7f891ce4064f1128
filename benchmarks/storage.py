"""How saving, loading and reporting grow from a usual result to one ten times its size."""

import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

from msgspec.structs import replace

import truecycles as tc
from benchmarks.figures import Figure
from truecycles.records import Suite
from truecycles.report import markdown
from truecycles.report.content.contrast import contrast_document
from truecycles.report.export import FORMATS, export
from truecycles.report.terminal import record_text
from truecycles.stats.contrast import SavedRun, contrast

_BENCHMARKS, _SAMPLES = 20, 500
_LINEAR = 15
"""Ten times the size may cost this much more, as the data leave the caches. A square law gives 100."""


def figures(repeats: int) -> Iterator[Figure]:
    usual = _suite(_BENCHMARKS, _SAMPLES)
    larger = {
        "benchmarks": _suite(10 * _BENCHMARKS, _SAMPLES),
        "samples": _suite(_BENCHMARKS, 10 * _SAMPLES),
    }
    turns = max(1, repeats // 4)
    with tempfile.TemporaryDirectory() as folder:
        small = _jobs(usual, Path(folder, "usual.json"))
        for what, suite in larger.items():
            for name, job in _jobs(suite, Path(folder, f"{what}.json")).items():
                pairs = [(_seconds(small[name], 10), _seconds(job, 1)) for _ in range(turns)]
                before = median(first for first, _ in pairs)
                held = _peak_bytes(small[name])
                slower, bigger = median(second / first for first, second in pairs), _peak_bytes(job) / held
                yield Figure(
                    f"{name}, 10× the {what}",
                    f"{slower:.1f}× time, {bigger:.1f}× memory",
                    f"{_BENCHMARKS} × {_SAMPLES} samples: {before * 1e3:.0f} ms, {held / 2**20:.2f} MiB",
                    f"{_LINEAR}×",
                    max(slower, bigger) <= _LINEAR,
                )


def _suite(benchmarks: int, samples: int) -> Suite:
    result = tc.bench("sum(range(100))", rounds=samples, batch=10)
    kept = replace(result.samples, kept=[True] * samples)  # so that a busy machine doesn't change the size
    return Suite(records=[replace(result, name=f"test_{n}", samples=kept) for n in range(benchmarks)])


def _jobs(suite: Suite, path: Path) -> dict[str, Callable[[], object]]:
    """In an order in which the file is saved before it is loaded."""
    run = SavedRun("run", suite)
    return {
        "Save": partial(suite.save, path),
        "Load": partial(tc.load, path),
        "Print": partial(record_text, suite),
        "Compare": lambda: markdown.write(contrast_document(contrast(run, run))),
        "Every export": lambda: [export(suite, name) for name in FORMATS],
    }


def _seconds(job: Callable[[], object], times: int) -> float:
    """For one call, on the CPU, which leaves out waiting for the disk."""
    started = time.process_time()
    for _ in range(times):
        job()
    return (time.process_time() - started) / times


def _peak_bytes(job: Callable[[], object]) -> int:
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
