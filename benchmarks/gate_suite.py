"""The gate on a suite of 100 quick benchmarks, of which five are slowed."""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.figures import Figure, commit_all
from benchmarks.gate import LIBRARY, STEPS

SLOWDOWN = 0.06

_SLOWED = """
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
class TestUnchanged:
    def test_encode(self, benchmark, size):
        benchmark(library.encode, {str(i): i for i in range(size)})

    def test_words(self, benchmark, size):
        benchmark(library.words, "alpha1 beta gamma2 " * (size // 5))

    def test_ranked(self, benchmark, size):
        benchmark(library.ranked, [(i * 7919) % 1000 - 500 for i in range(size)])

    def test_tally(self, benchmark, size):
        benchmark(library.tally, [str(i % 50) for i in range(size)])

    def test_joined(self, benchmark, size):
        benchmark(",".join, [str(i) for i in range(size)])
"""


def figures(repeats: int) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        root = make_repository(Path(folder))
        reports = [_gate(root) for _ in range(max(1, repeats // 2))]
    times = [report["seconds"] for report in reports]
    name = f"100 quick benchmarks at 2%, {len(reports)} runs"
    value = f"median {median(times):.0f} s, longest {max(times):.0f} s"
    yield Figure(name, value, target="100 s; aim: 60", met=max(times) <= 100)
    counts = Counter(_outcome(finding) for report in reports for finding in report["findings"])
    value = ", ".join(f"{counts[outcome]} {outcome}" for outcome in ("right", "inconclusive", "wrong"))
    yield Figure(
        f"Their verdicts, five being {SLOWDOWN:.0%} slower",
        value,
        "",
        "all right",
        counts.keys() == {"right"},
    )


def make_repository(root: Path) -> Path:
    library = LIBRARY.format(steps=STEPS)
    (root / "test_speed.py").write_text(_BENCHMARKS)
    (root / "library.py").write_text(library + _SLOWED.format(steps=300))
    commit_all(root)
    (root / "library.py").write_text(library + _SLOWED.format(steps=round(300 * (1 + SLOWDOWN))))
    return root


def _gate(root: Path) -> dict:
    command = [sys.executable, "-m", "truecycles", "gate", "HEAD", "--json"]
    return json.loads(subprocess.run(command, cwd=root, stdout=subprocess.PIPE, check=False).stdout)


def _outcome(finding: dict) -> str:
    right = "regression" if "test_slowed" in finding["name"] else "pass"
    if finding["verdict"] == "inconclusive":
        return "inconclusive"
    return "right" if finding["verdict"] == right and not finding["improved"] else "wrong"
