"""zlib's checksums under `truecycles cc`, Google Benchmark and nanobench, each with its defaults.

nanobench compares in pairs, with the 52 epochs of its own example.

One run of a tool measures a checksum of 50,000 bytes, or sets that beside one of 51,000.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean, median, stdev

from benchmarks.figures import Figure

KERNELS = ("crc32", "adler32")
COMMON = """
#include <zlib.h>
static unsigned char data[51000];
static const bool filled = [] { unsigned x = 1; for (auto &b : data) b = (x *= 69069) >> 24; return true; }();
"""
OURS = """
#include "truecycles_bench.h"
TC_BENCH(base) { TC_LOOP tc_keep(KERNEL(1, data, 50000)); }
TC_BENCH(more) { TC_LOOP tc_keep(KERNEL(1, data, 51000)); }
"""
GOOGLE = """
#include <benchmark/benchmark.h>
static void run(benchmark::State &state) {
    for (auto _ : state) benchmark::DoNotOptimize(KERNEL(1, data, state.range(0)));
}
BENCHMARK(run)->Arg(50000)->Arg(51000);
BENCHMARK_MAIN();
"""
NANOBENCH = """
#define ANKERL_NANOBENCH_IMPLEMENT
#include <nanobench.h>
#include <cstdio>
using ankerl::nanobench::Result;
int main(int count, char **) {
    ankerl::nanobench::Bench bench;
    bench.output(nullptr);
    auto base = [] { ankerl::nanobench::doNotOptimizeAway(KERNEL(1, data, 50000)); };
    auto more = [] { ankerl::nanobench::doNotOptimizeAway(KERNEL(1, data, 51000)); };
    if (count > 1)
        std::printf("%g", 1 / bench.epochs(52).compare("base", base, "more", more)[1].relative);
    else
        std::printf("%g", bench.run("base", base).results()[0].median(Result::Measure::elapsed));
}
"""
NEEDS = "needs g++, zlib1g-dev and libbenchmark-dev from apt, and a nanobench.h with compare() on CPATH"


def figures(repeats: int) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        for kernel in KERNELS:
            try:
                tools = _tools(Path(folder), kernel)
            except (OSError, subprocess.CalledProcessError):
                yield Figure("Not run", NEEDS)
                return
            yield from _figures(kernel, tools, max(2, repeats // 2))


def _figures(
    kernel: str, tools: dict[str, tuple[Callable[[bool], float], float]], runs: int
) -> Iterator[Figure]:
    costs, times, sizes = ({name: [] for name in tools} for _ in range(3))
    for _ in range(runs):
        for name, (tool, _) in tools.items():
            started = time.monotonic()
            costs[name].append(tool(False))
            times[name].append(time.monotonic() - started)
            sizes[name].append(100 * (tool(True) - 1))
    rows = {
        f"spread over {runs} runs": ("{:.2f}%", {n: 100 * stdev(v) / fmean(v) for n, v in costs.items()}),
        "time from source to answer": ("{:.2f} s", {n: median(times[n]) + tools[n][1] for n in tools}),
        "time to answer, the peers built before": ("{:.2f} s", {n: median(times[n]) for n in tools}),
        "mean error in 2% more work": (
            "{:.2f} points",
            {n: fmean(abs(x - 2) for x in sizes[n]) for n in tools},
        ),
    }
    for title, (form, values) in rows.items():
        ours = values.pop("truecycles")
        peers = "; ".join(f"{name} {form.format(value)}" for name, value in values.items())
        yield Figure(
            f"{kernel}: {title}", form.format(ours), peers, "the least", ours <= min(values.values())
        )


def _tools(folder: Path, kernel: str) -> dict[str, tuple[Callable[[bool], float], float]]:
    """Each gives the cost or, if asked for both sizes, the ratio. With it come the seconds to build it."""

    def build(name: str, source: str, *libraries: str) -> float:
        (folder / f"{name}.cc").write_text(COMMON + source)
        started = time.monotonic()
        _output(folder, "c++", "-O2", f"-DKERNEL={kernel}", f"{name}.cc", "-o", name, "-lz", *libraries)
        return time.monotonic() - started

    def ours(both: bool) -> float:
        command = [sys.executable, "-m", "truecycles", "cc", "ours.cc", f"-DKERNEL={kernel}", "-lz", "--json"]
        record = json.loads(_output(folder, *command, "--compare" if both else "-kbase"))["record"]
        return record["changes"][0]["ratio"] if both else record["cycles"]["mean"]

    def google(both: bool) -> float:
        chosen = f"--benchmark_filter={'run' if both else '50000'}"
        rows = json.loads(_output(folder, "./google", "--benchmark_format=json", chosen))["benchmarks"]
        return rows[-1]["cpu_time"] / (rows[0]["cpu_time"] if both else 1)

    def nanobench(both: bool) -> float:
        return float(_output(folder, "./nanobench", *["both"] * both))

    (folder / "ours.cc").write_text(COMMON + OURS)
    return {
        "truecycles": (ours, 0),
        "Google Benchmark": (google, build("google", GOOGLE, "-lbenchmark", "-pthread")),
        "nanobench": (nanobench, build("nanobench", NANOBENCH)),
    }


def _output(folder: os.PathLike[str], *command: str) -> bytes:
    return subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout
