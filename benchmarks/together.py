"""How often `truecycles run --together` finds 2% more work, beside hyperfine on the same commands."""

import math
import random
import shlex
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.programs import hyperfine_verdict, run_hyperfine, run_ours, tally

MORE = 0.02
SECONDS = 10
LINES = 100_000


def figures(repeats: int) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        commands = _commands(Path(folder))
        for name, command in commands.items():
            verdicts, value, baseline = _tries([(command(0), command(MORE))] * max(repeats // 2, 1))
            met = verdicts.count("slower") >= 0.9 * len(verdicts)
            yield Figure(f"{name}, {MORE:.0%} more", value, baseline, f"9 in 10, within {SECONDS} s", met)
        same = [(command(0), command(0)) for command in commands.values()] * repeats
        verdicts, value, baseline = _tries(same[:repeats])
        met = verdicts.count("slower") + verdicts.count("faster") <= repeats / 20
        yield Figure("Each against itself", value, baseline, "at most 1 in 20 differ", met)


def _commands(folder: Path) -> dict[str, Callable[[float], str]]:
    shuffler = random.Random(0)
    words = ["".join(shuffler.choices("etaoinshrdlu", k=shuffler.randint(2, 9))) for _ in range(5000)]
    lines = [" ".join(shuffler.choices(words, k=3)) + "\n" for _ in range(round(LINES * (1 + MORE)))]

    def text(more: float) -> str:
        (file := folder / f"{more:.2f}.txt").write_text("".join(lines[: round(LINES * (1 + more))]))
        return shlex.quote(str(file))

    def python(more: float) -> str:
        code = f"for i in range({round(2_000_000 * (1 + more))}): i * i"
        return shlex.join([sys.executable, "-S", "-c", code])

    return {
        "gzip": lambda more: f"gzip -c {text(more)}",
        "sort": lambda more: f"sort {text(more)}",
        "A Python loop": python,
    }


def _tries(pairs: list[tuple[str, str]]) -> tuple[list[str], str, str]:
    """An answer that came too late is none. hyperfine gets as many runs as fit in the same time."""
    ours, theirs, longest = [], [], 0.0
    for pair in pairs:
        started = time.monotonic()
        comparison = run_ours("--together", *pair, runs=None)
        seconds, (change,) = time.monotonic() - started, comparison.changes
        ours.append((change.verdict if seconds <= SECONDS else "late", change.ratio))
        longest = max(longest, seconds)
        if shutil.which("hyperfine"):
            runs = math.ceil(seconds / 2 / comparison.results[0].seconds.mean)
            theirs.append(hyperfine_verdict(*run_hyperfine(*pair, runs=runs)))
    baseline = f"hyperfine: {tally(theirs)}" if theirs else "hyperfine is not installed"
    return [verdict for verdict, _ in ours], f"{tally(ours)}, in up to {longest:.1f} s", baseline
