"""Simulated instructions: whether they repeat, size a small change and are exact, and what they cost."""

import ctypes
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from statistics import median

import truecycles as tc
from benchmarks.figures import Figure, busy
from truecycles.analysis.callgrind import valgrind_missing

SETUP = """import json, re
d = {str(i): i for i in range(50)}
words = [f"word{i * 7919 % 1000}" for i in range(200)]
text = json.dumps([d] * 5)
class Point:
    def __init__(self, x): self.x = x
def work(n):
    total = 0
    for _ in range(n // 50):
        for i in range(50): total ^= i
"""
README = ["-s", "import json; d = {str(i): i for i in range(50)}", "json.dumps(d)"]
WORKLOADS = [
    "json.dumps(d)",
    "json.loads(text)",
    "sorted(set(words))",
    "[Point(i).x for i in range(100)]",
    "re.sub('[0-9]+', '-', text)",
]
PROCESSES = 10
STEPS = 100_000
INSTRUCTIONS_PER_STEP = 10
"""Of `shift_xor` in kernels.c, on either architecture."""


def figures(repeats: int) -> Iterator[Figure]:
    if missing := valgrind_missing():
        yield Figure("Simulated counts", f"not run: {missing}")
        return
    yield from repeatability(min(repeats, PROCESSES))
    yield from exactness()
    yield from cost(min(repeats, 3))


def repeatability(processes: int) -> Iterator[Figure]:
    """Every process has another folder and size of environment, and every second one a busy machine."""
    runs = []
    for number in range(processes):
        with tempfile.TemporaryDirectory(suffix="x" * 13 * number) as folder:
            padding = {f"PADDING_{i}": "x" * 37 * i for i in range(5 * number)}
            with busy(1) if number % 2 else nullcontext():
                record = _bench("-s", SETUP, *WORKLOADS, "--budget=0.5", cwd=folder, env=os.environ | padding)
        runs.append([result["simulated"]["instructions"] for result in record["results"]])
    for statement, counts in zip(WORKLOADS, zip(*runs, strict=True), strict=True):
        spread = (max(counts) - min(counts)) / median(counts)
        name = f"`{statement}`, {median(counts):,.0f} instructions: range over {processes} processes"
        yield Figure(name, f"{spread:.4%}", target="0.05%", met=spread <= 0.0005)


def exactness() -> Iterator[Figure]:
    before, after = (tc.bench(f"work({n})", SETUP, simulate=True).simulated or {} for n in (25_000, 25_050))
    change = 100 * (after["instructions"] / before["instructions"] - 1)
    name = "0.2% more work, in separate processes"
    yield Figure(name, f"{change:+.4f}%", target="within 0.05 points", met=abs(change - 0.2) <= 0.05)
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("kernels.c"), Path(folder, "kernels.so")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
        kernel = ctypes.CDLL(str(library)).shift_xor
        kernel.argtypes = [ctypes.c_uint64]
        found = (tc.bench(tc.native(kernel, STEPS), simulate=True).simulated or {})["instructions"]
    known = STEPS * INSTRUCTIONS_PER_STEP
    name = f"A native loop of {known:,} instructions"
    yield Figure(name, f"{found:,.1f}", target="within 0.01%", met=abs(found / known - 1) <= 0.0001)


def cost(repeats: int) -> Iterator[Figure]:
    many = [f"json.dumps(d); {number}" for number in range(19)]
    commands = [
        lambda: subprocess.run(["valgrind", "-q", "--tool=none", sys.executable, "-c", "pass"], check=True),
        lambda: _bench(*README),
        lambda: _bench(*README, *many),
    ]
    seconds: list[list[float]] = [[] for _ in commands]
    for _ in range(repeats):
        for command, own in zip(commands, seconds, strict=True):
            started = time.perf_counter()
            command()
            own.append(time.perf_counter() - started)
    bare, one, twenty = map(median, seconds)
    baseline = f"{bare:.2f} s for `valgrind --tool=none python -c pass`"
    value = f"{one:.2f} s, {one / bare:.1f}×"
    yield Figure("`bench --simulate` of the README's statement", value, baseline, "5×", one <= 5 * bare)
    value = f"{twenty:.2f} s, {twenty / one:.1f}×"
    yield Figure("The same with 20 statements", value, f"{one:.2f} s for one", "3×", twenty <= 3 * one)


def _bench(*arguments: str, **options: object) -> dict:  # type: ignore[type-arg]
    command = [sys.executable, "-m", "truecycles", "bench", "--simulate", "--json", *arguments]
    output = subprocess.check_output(command, **options)  # type: ignore[call-overload]
    return dict(json.loads(output)["record"])
