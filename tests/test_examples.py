"""Each example runs and prints what it promises. Only lower bounds are set on times."""

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


def output_of(name):
    command = [sys.executable, "-X", "utf8", EXAMPLES / f"{name}.py"]
    run = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    assert run.returncode == 0, run.stderr
    return run.stdout


def test_every_example_has_a_test():
    assert [path.name for path in EXAMPLES.glob("*.py") if f"test_{path.stem}" not in globals()] == []


def test_async_handler():
    _heading, *rows, summary = output_of("async_handler").splitlines()
    counts = {row.split()[-1]: int(row.split()[0]) for row in rows}
    assert counts == {"request": 200, "parse": 200, "query": 190, "render": 190}
    assert float(re.fullmatch(r"99% of requests took at most (.*) ms", summary)[1]) > 30


def test_fresh_inputs():
    same, fresh = output_of("fresh_inputs").split("A new copy")
    assert "mutated-input" in same
    assert "mutated-input" not in fresh
    assert len(re.findall(r"list\.sort: .*\d cycles", fresh)) == 2


def test_c_kernel():
    line = re.search(r"^strlen: (\S+) cycles per byte, and -?\d+ per call$", output_of("c_kernel"), re.M)
    assert float(line[1]) > 0


@pytest.mark.skipif(not find_spec("numba"), reason="needs numba")
def test_numpy_or_numba():
    output = output_of("numpy_or_numba")
    costs = re.findall(
        r"^with_(\w+)\(a, b\): ([\d.]+) (?:counted|estimated) cycles per element$", output, re.M
    )
    assert [name for name, cycles in costs if float(cycles) > 0] == ["numpy", "numba"]
    assert "results-differ" not in output
