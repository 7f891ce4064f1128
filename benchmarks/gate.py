"""How often the gate is right on a scratch repository, beside pytest-benchmark's own check."""

import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from statistics import median

from benchmarks.figures import Figure, busy, commit_all

STEPS = 1000
SLOWED = "tests/test_speed.py::test_checksum"

LIBRARY = """
import json
import re
from itertools import repeat

WORD = re.compile(r"[a-z]+[0-9]")

def checksum():
    x = 1
    for _ in repeat(None, {steps}):
        x = x * 5 & 31
    return x

def encode(record):
    return json.dumps(record)

def words(text):
    return WORD.findall(text)

def ranked(values):
    return sorted(values, key=abs)

def tally(keys):
    counts = {{}}
    for key in keys:
        counts[key] = counts.get(key, 0) + 1
    return counts
"""

BENCHMARKS = """
import library

def test_checksum(benchmark):
    benchmark(library.checksum)

def test_encode(benchmark):
    benchmark(library.encode, {str(i): i for i in range(100)})

def test_words(benchmark):
    benchmark(library.words, "alpha1 beta gamma2 " * 50)

def test_ranked(benchmark):
    benchmark(library.ranked, [(i * 7919) % 1000 - 500 for i in range(300)])

def test_tally(benchmark):
    benchmark(library.tally, [str(i % 50) for i in range(400)])
"""

# The slowdown of one benchmark, and the threshold.
CASES = [(0, "2%"), (0.04, "2%"), (0, "1%"), (0.02, "1%")]


def figures(repeats: int) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        repository = make_repository(Path(folder))
        for loaded in False, True:
            with busy(1) if loaded else nullcontext():
                for extra, threshold in CASES:
                    tries = max(1, repeats // 2) if loaded else repeats
                    yield _figure(repository, extra, threshold, tries, loaded=loaded)


def make_repository(root: Path) -> Path:
    for folder in "src/library", "tests":
        (root / folder).mkdir(parents=True)
    (root / "tests/test_speed.py").write_text(BENCHMARKS)
    (root / "pytest.ini").write_text("[pytest]\npythonpath = src\n")
    (root / ".gitignore").write_text(".benchmarks/\n.pytest_cache/\n__pycache__/\n")
    slow_down(root, 0)
    commit_all(root)
    return root


def slow_down(root: Path, extra: float) -> None:
    (root / "src/library/__init__.py").write_text(LIBRARY.format(steps=round(STEPS * (1 + extra))))


def _figure(root: Path, extra: float, threshold: str, tries: int, *, loaded: bool) -> Figure:
    slow_down(root, extra)
    outcomes, times = zip(*(_gate(root, threshold) for _ in range(tries)), strict=True)
    counts = Counter(outcomes)
    right = "regression" if extra else "pass"
    wrong = tries - counts[right] - counts["inconclusive"]
    met = not wrong and (loaded or counts[right] >= 0.95 * tries) and max(times) <= 30
    name = f"{f'{extra:.0%} slower' if extra else 'Unchanged'}, threshold {threshold}{', busy CPUs' * loaded}"
    value = ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())
    value += f"; median {median(times):.0f} s, longest {max(times):.0f} s"
    target = "no wrong verdict, 30 s" if loaded else f"95% {right}, no wrong verdict, 30 s"
    return Figure(name, value, _peer(root, extra, threshold, max(1, tries // 4)), target, met)


def _gate(root: Path, threshold: str) -> tuple[str, float]:
    started = time.perf_counter()
    command = [sys.executable, "-m", "truecycles", "gate", "HEAD", "--threshold", threshold, "--json"]
    done = subprocess.run(command, cwd=root, capture_output=True, check=False)
    report = json.loads(done.stdout)
    named = [finding["name"] for finding in report["findings"] if finding["verdict"] == "regression"]
    outcome = {0: "pass", 1: "regression", 3: "inconclusive"}[done.returncode]
    return "misnamed" if named not in ([], [SLOWED]) else outcome, time.perf_counter() - started


def _peer(root: Path, extra: float, threshold: str, tries: int) -> str:
    """Each run is checked against a baseline saved just before, with the median, its steadiest figure."""
    command = [sys.executable, "-B", "-m", "pytest", "-q", "--benchmark-max-time=0.25"]
    check = ["--benchmark-compare", f"--benchmark-compare-fail=median:{threshold}"]
    failed = 0
    for _ in range(tries):
        slow_down(root, 0)
        subprocess.run([*command, "--benchmark-autosave"], cwd=root, capture_output=True, check=True)
        slow_down(root, extra)
        failed += bool(
            subprocess.run([*command, *check], cwd=root, capture_output=True, check=False).returncode
        )
    return f"pytest-benchmark fails {failed} of {tries}"
