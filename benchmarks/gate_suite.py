"""The gate on a suite of 100 quick benchmarks, of which five are slowed and the rest are edited harmlessly.

BARE_GATE may name a command to time beside it, in which {before} and {after} stand for the two trees.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.figures import Figure, commit_all
from benchmarks.gate import LIBRARY, STEPS

SLOWDOWN = 0.06
TARGETS = {"2%": 20, "1%": 60}
"""The most seconds at each threshold."""

_SLOWED = """
def joined(values):
    return ",".join(values)

def slowed(extra):
    x = 1
    for _ in repeat(None, {steps} + extra):
        x = x * 5 & 31
    return x
"""
_BENCHMARKS = """
import library
import pytest

SIZES = range(10, 200, 10)

@pytest.mark.parametrize("extra", range(5))
def test_slowed(benchmark, extra):
    benchmark(library.slowed, extra)

@pytest.mark.parametrize("size", SIZES)
class TestEdited:
    def test_encode(self, benchmark, size):
        benchmark(library.encode, {str(i): i for i in range(size)})

    def test_words(self, benchmark, size):
        benchmark(library.words, "alpha1 beta gamma2 " * (size // 5))

    def test_ranked(self, benchmark, size):
        benchmark(library.ranked, [(i * 7919) % 1000 - 500 for i in range(size)])

    def test_tally(self, benchmark, size):
        benchmark(library.tally, [str(i % 50) for i in range(size)])

    def test_joined(self, benchmark, size):
        benchmark(library.joined, [str(i) for i in range(size)])
"""


def figures(repeats: int) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        root = make_repository(Path(folder))
        for threshold, most in TARGETS.items():
            reports = [_gate(root, threshold) for _ in range(max(1, repeats // 2))]
            times = [report["seconds"] for report in reports]
            name = f"100 quick benchmarks at {threshold}, {len(reports)} runs"
            value = f"median {median(times):.0f} s, longest {max(times):.0f} s"
            yield Figure(
                name, value, _bare_gate(root) if threshold == "2%" else "", f"{most} s", max(times) <= most
            )
            counts = Counter(_outcome(finding) for report in reports for finding in report["findings"])
            value = ", ".join(
                f"{counts[outcome]} {outcome}" for outcome in ("right", "inconclusive", "wrong")
            )
            name = f"Their verdicts, five being {SLOWDOWN:.0%} slower"
            yield Figure(name, value, "", "all right", counts.keys() == {"right"})


def make_repository(folder: Path) -> Path:
    """Commit the suite in `after`, copy it to `before`, and then edit every function that it runs."""
    root, library = folder / "after", LIBRARY.format(steps=STEPS)
    root.mkdir()
    (root / "test_speed.py").write_text(_BENCHMARKS)
    (root / "library.py").write_text(library + _SLOWED.format(steps=300))
    commit_all(root)
    shutil.copytree(root, folder / "before")
    slowed = library + _SLOWED.format(steps=round(300 * (1 + SLOWDOWN)))
    renamed = re.sub(r"\b(record|text|values|keys|counts)\b", r"given_\1", slowed)
    (root / "library.py").write_text(re.sub(r"(def \w+.*:\n)", r'\1    """Edited."""\n', renamed))
    return root


def _gate(root: Path, threshold: str) -> dict:
    command = [sys.executable, "-m", "truecycles", "gate", "HEAD", "--json", "--threshold", threshold]
    return json.loads(subprocess.run(command, cwd=root, stdout=subprocess.PIPE, check=False).stdout)


def _bare_gate(root: Path) -> str:
    if not (command := os.environ.get("BARE_GATE")):
        return ""
    started = time.monotonic()
    command = command.format(before=root.with_name("before"), after=root)
    subprocess.run(command, shell=True, capture_output=True, check=True)
    return f"a bare gate: {time.monotonic() - started:.0f} s"


def _outcome(finding: dict) -> str:
    right = "regression" if "test_slowed" in finding["name"] else "pass"
    if finding["verdict"] == "inconclusive":
        return "inconclusive"
    return "right" if finding["verdict"] == right and not finding["improved"] else "wrong"
