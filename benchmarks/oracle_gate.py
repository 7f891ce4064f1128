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

_BENCHMARK = "import library\n\ndef test_work(benchmark):\n    benchmark(library.work)\n"


def figures(repeats: int) -> Iterator[Figure]:
    yield from judged("gate", gated, THRESHOLD)


def gated(pair: Pair) -> Answer:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "test_speed.py").write_text(_BENCHMARK)
        (root / "library.py").write_text(f"{pair.setup}\nwork = before\n")
        commit_all(root)
        (root / "library.py").write_text(f"{pair.setup}\nwork = after\n")
        command = [
            sys.executable,
            "-m",
            "truecycles",
            "gate",
            "HEAD",
            "--json",
            "--budget",
            "10",
            "--no-explain",
        ]
        environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        report = json.loads(
            subprocess.run(command, cwd=root, env=environment, stdout=subprocess.PIPE, check=False).stdout
        )
    (finding,) = report["findings"]
    reason = next((w["code"] for w in finding["warnings"] if w["code"] in ("uneven", "interference")), "")
    return Answer(finding["ratio"], finding["verdict"], reason or finding["problem"], report["seconds"])
