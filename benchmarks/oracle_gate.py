"""The gate on the oracle's pairs, each as a change to a repository of its own."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure, commit_all
from benchmarks.oracle import Answer, judged
from benchmarks.ordinary import Pair

THRESHOLD = 0.02

_BENCHMARK = "import library\n\ndef test_work(benchmark):\n    {}\n"


def figures(repeats: int) -> Iterator[Figure]:
    yield from judged("gate", lambda pair: gated(pair, "--budget", "10"), THRESHOLD)


def gated(pair: Pair, *arguments: str, call: str = "benchmark(library.work)") -> Answer:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "test_speed.py").write_text(_BENCHMARK.format(call))
        (root / "library.py").write_text(f"{pair.setup}\nwork = before\n")
        commit_all(root)
        (root / "library.py").write_text(f"{pair.setup}\nwork = after\n")
        command = [sys.executable, "-m", "truecycles", "gate", "HEAD", "--json", "--no-explain", *arguments]
        environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        report = json.loads(
            subprocess.run(command, cwd=root, env=environment, stdout=subprocess.PIPE, check=False).stdout
        )
    (finding,) = report["findings"]
    reason = finding["problem"] or finding["pairing"]
    return Answer(finding["ratio"], finding["verdict"], reason, report["seconds"])
