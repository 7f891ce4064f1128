"""How often `truecycles run` is right, and what it adds to a run, beside hyperfine on the same work."""

import json
import math
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import truecycles as tc
from benchmarks.figures import Figure, counted
from truecycles.units import format_seconds

RUNS = 30
STEPS = 100_000


def work(extra: float = 0) -> str:
    return f"awk 'BEGIN {{ for (i = 0; i < {round(STEPS * (1 + extra))}; i++) x += i }}'"


def figures(repeats: int) -> Iterator[Figure]:
    hyperfine = shutil.which("hyperfine")
    absent = "hyperfine is not installed"

    def compare(extra: float, tries: int) -> tuple[Counter, str, str]:
        ours, theirs = [], []
        for _ in range(tries):
            change = run_ours(work(), work(extra)).changes[0]
            ours.append((change.verdict, change.ratio))
            if hyperfine:
                theirs.append(hyperfine_verdict(*run_hyperfine(work(), work(extra))))
        baseline = f"hyperfine: {tally(theirs)}" if hyperfine else absent
        return Counter(verdict for verdict, _ in ours), tally(ours), baseline

    verdicts, value, baseline = compare(0, repeats)
    met = verdicts["faster"] + verdicts["slower"] <= repeats / 20
    yield Figure(f"The same command twice, {RUNS} runs", value, baseline, "at most 1 in 20 differ", met)
    _, value, baseline = compare(0.1, max(1, repeats // 2))
    yield Figure(f"A loop 10% longer, {RUNS} runs", value, baseline)

    ours, theirs = [], []
    for _ in range(5):
        ours.append(run_ours("true", runs=100).seconds.median)
        if hyperfine:
            theirs.append(run_hyperfine("true", runs=100)[0]["median"])
    baseline = f"hyperfine: {format_seconds(median(theirs))}" if hyperfine else absent
    yield Figure("`true`, which is all start and exit", format_seconds(median(ours)), baseline)


def run_ours(*commands: str, runs: int | None = RUNS):
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "run.json")
        length = ["-r", runs] if runs else []
        _call(sys.executable, "-m", "truecycles", "run", "--json", "--save", saved, *length, *commands)
        return tc.load(saved)


def run_hyperfine(*commands: str, runs: int = RUNS) -> list[dict]:
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "run.json")
        _call("hyperfine", "-N", "--warmup", 1, "--export-json", saved, "--runs", runs, *commands)
        return json.loads(saved.read_bytes())["results"]


def _call(*argv: object) -> None:
    subprocess.run([str(word) for word in argv], check=True, capture_output=True)


def hyperfine_verdict(first: dict, second: dict) -> tuple[str, float]:
    """hyperfine always names a winner, by "ratio ± deviation". It counts here only if that excludes 1."""
    ratio = second["mean"] / first["mean"]
    factor = max(ratio, 1 / ratio)
    deviation = factor * math.hypot(*(result["stddev"] / result["mean"] for result in (first, second)))
    return "within its ±" if factor - deviation <= 1 else "slower" if ratio > 1 else "faster", ratio


def tally(changes: list[tuple[str, float]]) -> str:
    verdicts, ratios = zip(*changes, strict=True)
    return f"{counted(verdicts)} ({min(ratios) - 1:+.1%} to {max(ratios) - 1:+.1%})"
