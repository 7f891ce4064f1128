"""Statements measured in several new processes, one after another. Each process is one observation."""

import dataclasses
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence

from truecycles.errors import InputError
from truecycles.options import Options
from truecycles.results.records import Change, Result, results_of
from truecycles.results.storage import load
from truecycles.stats.pooling import pool_changes, pool_results

_ERROR_BYTES = 4000


def measure_in_processes(
    statements: Sequence[object], options: Options, names: Sequence[str] | None, margin: float
) -> tuple[list[Result], list[Change]]:
    code = [*statements, options.setup or "", options.fresh or ""]
    if options.globals is not None or not all(isinstance(item, str) for item in code):
        raise InputError(
            "with processes, the targets, setup and fresh must be strings, and globals does not apply"
        )
    request: dict[str, object] = {
        "statements": statements,
        "options": dataclasses.asdict(options) | {"processes": 1},
        "names": names,
        "path": [os.fspath(entry) for entry in sys.path],
    }
    runs = [_run_worker(request) for _ in range(options.processes)]
    by_target = list(zip(*runs, strict=True))
    changes = [pool_changes(by_target[0], candidate, margin) for candidate in by_target[1:]]
    return [pool_results(parts) for parts in by_target], changes


def _run_worker(request: dict[str, object]) -> list[Result]:
    with tempfile.TemporaryDirectory(prefix="truecycles-") as folder, tempfile.TemporaryFile() as errors:
        output = os.path.join(folder, "result.json")
        status = subprocess.run(
            [sys.executable, "-P", "-m", "truecycles.runners.worker"],
            input=json.dumps(request | {"output": output}, default=float).encode(),
            stderr=errors,
            check=False,
        ).returncode
        if status == 0 and os.path.exists(output):
            return results_of(load(output))
        errors.seek(max(0, errors.tell() - _ERROR_BYTES))
        message = errors.read().decode(errors="replace").strip()
        raise InputError(f"a measuring process ended with status {status}:\n{message}")
