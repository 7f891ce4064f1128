"""Inputs on which close pairing goes wrong unless it is checked, each tried again and again."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

from benchmarks.figures import Figure, busy, commit_all, counted
from benchmarks.oracle import python, truth
from benchmarks.oracle_gate import gated
from benchmarks.ordinary import pair_of

_REFILLED = """
import itertools
words, table, calls = [str(n) for n in range(60)], {}, itertools.count()
def lookup():
    if next(calls) % 1000 == 0:
        table.clear()
        table.update((n, n) for n in range(40_000))
    return table[59]
"""
_CHAIN = """
#include <stdlib.h>
static void **chain(size_t bytes) {
    size_t count = bytes / 64, *order = malloc(count * sizeof *order);
    void **lines = aligned_alloc(64, count * 64);
    for (size_t i = 0; i < count; i++) order[i] = i;
    for (size_t i = count - 1; i > 0; i--) {
        size_t j = (size_t)rand() % i, kept = order[i];
        order[i] = order[j], order[j] = kept;
    }
    for (size_t i = 0; i < count; i++) lines[8 * i] = &lines[8 * order[i]];
    return lines;
}
"""
_BLOCK = """
#include "truecycles_bench.h"
TC_BENCH(chase) { void **at = chain(tc_size(768000)); TC_LOOP { at = *at; tc_keep(at); } }
"""
_PLAIN_CHASE = """
#include <stdio.h>
#include <time.h>
int main(void) {
    void **at = chain(768000);
    clock_t began = clock();
    for (long i = 0; i < 50000000; i++) at = *at;
    printf("%g", (double)(clock() - began) / CLOCKS_PER_SEC / 50000000);
    return !at;
}
"""
_HASHES = """
import hashlib, threading
data = bytes(4_000_000)
def in_threads():
    other = threading.Thread(target=hashlib.sha256, args=(data,))
    other.start()
    hashlib.sha256(data)
    other.join()
"""
_BY_AFFINITY = "spin({} if len(os.sched_getaffinity(0)) > 1 else 1000)"
_COMPARE = """
import json, truecycles
change = truecycles.compare({}).changes[0]
print(json.dumps([change.verdict, change.ratio, change.low, change.high]))
"""


def figures(repeats: int) -> Iterator[Figure]:
    tries = range(max(1, repeats // 2))
    yield _refill(tries)
    yield from _chases(tries)
    yield _long_calls(tries)
    yield from _gates(tries)
    yield from _budgets()


def _refill(tries: range) -> Figure:
    pair = pair_of(
        "A dict that is refilled on every 1,000th call", _REFILLED, "words.index('59')", "lookup()"
    )
    found = [
        python(_COMPARE.format(f"\"words.index('59')\", 'lookup()', setup={_REFILLED!r}")) for _ in tries
    ]
    known, ratios = truth(pair), sorted(ratio for _, ratio, _, _ in found)
    hits = sum(low <= known.high and known.low <= high for _, _, low, high in found)
    value = f"{ratios[0]:.3g} to {ratios[-1]:.3g}; {hits} of {len(found)} intervals reach the plain loops"
    return Figure(pair.name, value, f"plain loops: {known}", "all within 10%", all(map(known.sizes, ratios)))


def _chases(tries: range) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "chase.c").write_text(_CHAIN + _BLOCK)
        Path(folder, "plain.c").write_text(_CHAIN + _PLAIN_CHASE)
        subprocess.run(["cc", "-O2", "plain.c", "-o", "plain"], cwd=folder, check=True)
        command = [
            sys.executable,
            "-m",
            "truecycles",
            "cc",
            "chase.c",
            "--json",
            "--sweep",
            "16k,256k,768k,4M,256M",
        ]
        for label in "idle", "every CPU busy":
            with busy(1) if label != "idle" else nullcontext():
                plain = sorted(float(subprocess.check_output("./plain", cwd=folder)) for _ in tries)
                records = [json.loads(subprocess.check_output(command, cwd=folder))["record"] for _ in tries]
            ours = sorted(record["results"][2]["seconds"]["mean"] for record in records)
            value, baseline = (f"{1e9 * own[0]:.1f} to {1e9 * own[-1]:.1f} ns" for own in (ours, plain))
            met = plain[0] / 1.25 < ours[0] and ours[-1] < 1.25 * plain[-1]
            name = f"A pointer chase of 768 kB in a sweep up to 256 MB, {label}"
            yield Figure(name, value, f"plain loops: {baseline}", "within 25% of their range", met)


def _long_calls(tries: range) -> Figure:
    setup = "def f(n):\n    for i in range(n * 200_000): i * i"
    found = [python(_COMPARE.format(f"'f(50)', 'f(52)', setup={setup!r}, processes=6")) for _ in tries]
    verdicts, ratios = [each[0] for each in found], sorted(each[1] - 1 for each in found)
    value = f"{counted(verdicts)}; {ratios[0]:+.1%} to {ratios[-1]:+.1%}"
    return Figure(
        "4% more work in a long call, with 6 processes", value, "", "all slower", set(verdicts) == {"slower"}
    )


def _gates(tries: range) -> Iterator[Figure]:
    serial = "hashlib.sha256(data); hashlib.sha256(data)"
    pair = pair_of("A lost thread, with every CPU busy", _HASHES, "in_threads()", serial)
    with busy(1):
        verdicts = [gated(pair, "--budget", "6").verdict for _ in tries]
    yield Figure(pair.name, counted(verdicts), "", "never a pass", "pass" not in verdicts)
    pair = pair_of(
        "Three times the work, but only on several CPUs", "import os", *map(_BY_AFFINITY.format, (1000, 3000))
    )
    verdicts = [gated(pair).verdict for _ in tries]
    yield Figure(pair.name, counted(verdicts), "", "all regressions", set(verdicts) == {"regression"})


def _budgets() -> Iterator[Figure]:
    test = (
        "import pytest\n@pytest.mark.parametrize('n', range({}))\ndef test_work(benchmark, n): benchmark({})"
    )
    unsteady = "sum, range(1000 + id(object()) // 4096 % 7 * __import__('os').getpid() % 500)"
    for count, budget, call in (1000, 30, "sum, range(100 + n)"), (1, 20, unsteady):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "test_speed.py").write_text(test.format(count, call))
            commit_all(Path(folder))
            command = [sys.executable, "-m", "truecycles", "gate", "HEAD", "--json", "--budget", str(budget)]
            started = time.monotonic()
            report = json.loads(subprocess.run(command, cwd=folder, capture_output=True, check=False).stdout)
            seconds = time.monotonic() - started
        value = f"{seconds:.0f} s: {counted(finding['verdict'] for finding in report['findings'])}"
        yield Figure(f"--budget {budget} on {count:,}", value, "", "a tenth more", seconds < 1.1 * budget)
