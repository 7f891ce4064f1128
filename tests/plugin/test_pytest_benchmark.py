"""What suites written for pytest-benchmark use of its classes and hooks, with that package and without it."""

import json

import pytest

QUICK = "--benchmark-max-time=0.01"
HIDDEN = """
import importlib.machinery, sys

class Hiding(importlib.machinery.PathFinder):
    @classmethod
    def find_spec(cls, name, *more):
        return None if name.startswith("pytest_benchmark") else super().find_spec(name, *more)

sys.meta_path[sys.meta_path.index(importlib.machinery.PathFinder)] = Hiding
"""
SUITE = """
import pytest
import pytest_benchmark
from pytest_benchmark.fixture import BenchmarkFixture
from pytest_benchmark.stats import Metadata

@pytest.mark.parametrize("cycles", [6000])
def test_figures(benchmark: BenchmarkFixture, cycles):
    assert isinstance(benchmark, BenchmarkFixture) and pytest_benchmark.__version__
    assert benchmark.stats is None
    benchmark(machine.spend, cycles)
    assert not (benchmark.has_error or benchmark.skipped)
    stats = benchmark.stats
    assert stats.stats.mean == stats["mean"] == stats.get("mean") == stats.as_dict(flat=True)["mean"]
    assert (stats.name, stats["params"], stats.get("none", 1)) == (benchmark.name, {"cycles": 6000}, 1)
    assert stats.stats.sorted_data[0] <= stats.stats.as_dict()["median"]

def test_error(benchmark):
    with pytest.raises(ZeroDivisionError):
        benchmark(divmod, 1, 0)
    assert benchmark.has_error
"""
HOOKS = """
import pytest

def pytest_benchmark_generate_commit_info():
    return {"id": "mine"}

def pytest_benchmark_update_machine_info(machine_info):
    del machine_info["python_compiler"]

@pytest.hookimpl(wrapper=True)
def pytest_benchmark_generate_json(benchmarks):
    benchmarks[0].group = "renamed"
    return (yield)

def pytest_benchmark_update_json(config, benchmarks, output_json):
    output_json["seen"] = [[b.name, b.params, b.stats.median, b["median"], b.has_error] for b in benchmarks]
    benchmarks[0].extra_info["count"] = len(config._benchmarksession.benchmarks)
"""


@pytest.mark.parametrize("installed", [False, True])
def test_its_classes_and_hooks_work(project, installed):
    if installed:
        pytest.importorskip("pytest_benchmark.plugin")
    project.write("hidden.py", HIDDEN)
    project.write("test_it.py", SUITE)
    project.write("conftest.py", (project.root / "conftest.py").read_text() + HOOKS)
    plugins = ["pytest_benchmark.plugin" if installed else "hidden", "truecycles"]
    run = project.pytest(QUICK, "--truecycles", "--benchmark-json=out.json", plugins=plugins)
    assert run.returncode == 0, run.stdout
    written, median = json.loads((project.root / "out.json").read_text()), pytest.approx(2e-6, rel=1e-3)
    assert written["seen"] == [["test_figures[6000]", {"cycles": 6000}, median, median, False]]
    (entry,) = written["benchmarks"]
    assert (entry["group"], entry["extra_info"]) == ("renamed", {"count": 1})
    assert written["commit_info"] == {"id": "mine"}


def test_naming_the_absent_plugin_does_not_make_truecycles_stand_back(project):
    project.write("hidden.py", HIDDEN)
    project.write("test_it.py", SUITE)
    named = 'pytest_plugins = ["pytest_benchmark.plugin"]\n'
    project.write("conftest.py", (project.root / "conftest.py").read_text() + named)
    run = project.pytest(QUICK, plugins=["hidden", "truecycles"])
    assert run.returncode == 0, run.stdout


def test_weave_measures_a_call_that_other_code_makes(project):
    pytest.importorskip("aspectlib")
    project.write(
        "test_it.py",
        """
        class Parser:
            def inner(self): machine.spend(9000)

        def test_inner(benchmark):
            benchmark.weave(Parser.inner, lazy=True)
            Parser().inner()
            assert round(benchmark.result.cycles.mean, -3) == 9000
        """,
    )
    run = project.pytest(QUICK, "-Wignore")
    assert run.returncode == 0, run.stdout
