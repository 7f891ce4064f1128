"""What every benchmark shares: the row it reports, and a busy machine to run on."""

import json
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from truecycles.stats.intervals import process_interval


@dataclass(frozen=True)
class Figure:
    """One measured figure. `met` is None for a row that has no target, such as a peer's."""

    name: str
    value: str
    baseline: str = ""
    target: str = ""
    met: bool | None = None


# It ends by itself if the benchmark is killed.
_SPIN = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(100_000))"


def covered_in_groups(medians: list[float], processes: int) -> list[bool]:
    """For each group of that many processes, whether its interval holds the median of all."""
    groups = (
        medians[start : start + processes] for start in range(0, len(medians) - processes + 1, processes)
    )
    intervals = (process_interval(median(group), group) for group in groups)
    return [low <= median(medians) <= high for _, low, high in intervals]


def counted(verdicts: Iterable[str]) -> str:
    return ", ".join(f"{count} {verdict}" for verdict, count in Counter(verdicts).most_common())


def bench_record(setup: str, *statements: str, **variables: str) -> dict:
    """From `truecycles bench`, in a new process."""
    command = [sys.executable, "-m", "truecycles", "bench", "--json", "-s", setup, *statements]
    return json.loads(subprocess.check_output(command, env=os.environ | variables))["record"]


def commit_all(root: Path) -> None:
    identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    for command in ["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Baseline"]:
        subprocess.run(["git", *command], cwd=root, check=True)


@contextmanager
def busy(per_cpu: int) -> Iterator[None]:
    """Keep that many processes spinning for each CPU."""
    count = per_cpu * (os.cpu_count() or 1)
    spinners = [subprocess.Popen([sys.executable, "-c", _SPIN]) for _ in range(count)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()
