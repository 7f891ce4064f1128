"""How often `bisect` names a 5% step among 64 commits."""

import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.figures import Figure, commit_all
from benchmarks.gate import make_repository, slow_down

COMMITS = 64


def figures(repeats: int) -> Iterator[Figure]:
    tries = max(1, repeats // 2)
    found, times = zip(*(_try(random.randint(1, COMMITS)) for _ in range(tries)), strict=True)
    value = f"{sum(found)} of {tries}; median {median(times):.0f} s, longest {max(times):.0f} s"
    met = sum(found) >= 0.9 * tries and max(times) <= 120
    yield Figure(f"A 5% step among {COMMITS} commits is named", value, "", "9 of 10, 120 s", met)


def _try(culprit: int) -> tuple[bool, float]:
    with tempfile.TemporaryDirectory() as folder:
        root = make_repository(Path(folder))
        for number in range(1, COMMITS + 1):
            slow_down(root, 0.05 if number >= culprit else 0)
            with open(root / "src/library/__init__.py", "a") as library:
                library.writelines(f"def added_{earlier}(): ...\n" for earlier in range(number))
            commit_all(root)
        wanted = subprocess.check_output(
            ["git", "rev-parse", f"HEAD~{COMMITS - culprit}"], cwd=root, text=True
        )
        command = [sys.executable, "-m", "truecycles", "bisect", f"HEAD~{COMMITS}", "HEAD", "--json"]
        done = subprocess.run(
            [*command, "--", "-k", "checksum"], cwd=root, stdout=subprocess.PIPE, check=False
        )
    report = json.loads(done.stdout)
    return report["culprit"] == wanted.strip(), report["seconds"]
