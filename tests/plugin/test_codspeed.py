"""Suites written for pytest-codspeed, with that package and without it."""

import pytest

import truecycles as tc

QUICK = "--benchmark-max-time=0.01"
SUITE = """
import unittest
import pytest

pytestmark = pytest.mark.benchmark

@pytest.fixture
def cost():
    machine.spend(10**6)
    return 2000

def test_whole(cost):
    machine.spend(cost)

@pytest.mark.codspeed_benchmark(max_rounds=5)
class TestClass:
    def test_method(self):
        machine.spend(3000)

class TestUnit(unittest.TestCase):
    def test_case(self):
        machine.spend(4000)

def test_fixture(codspeed_benchmark):
    machine.spend(10**6)
    codspeed_benchmark(machine.spend, 5000)

def test_by_name(request):
    request.getfixturevalue("benchmark")(machine.spend, 6000)

def measure(request, *call):
    request.getfixturevalue("codspeed_benchmark")(*call)

def test_through_a_helper(request):
    measure(request, machine.spend, 7000)

def test_setup_gets_the_arguments(codspeed_benchmark):
    codspeed_benchmark.pedantic(machine.spend, args=(8000,), setup=lambda cycles: None, rounds=3)
"""
WITHOUT_THE_PACKAGE = """
import importlib.machinery, sys

class Hiding(importlib.machinery.PathFinder):
    @classmethod
    def find_spec(cls, name, *more):
        return None if name == "pytest_codspeed" else super().find_spec(name, *more)

sys.meta_path[sys.meta_path.index(importlib.machinery.PathFinder)] = Hiding
"""


def costs(project, *arguments, **options):
    run = project.pytest(QUICK, "--truecycles-save=out.json", *arguments, **options)
    assert run.returncode == 0, run.stdout
    return {result.name: round(result.cycles.mean, -3) for result in tc.load("out.json").records}


@pytest.mark.parametrize("rivals", [[], ["codspeed"]])
def test_every_form_is_measured(project, rivals):
    for name in rivals:
        pytest.importorskip(f"pytest_{name}")
    project.write("test_a.py", SUITE)
    found = costs(project, "--truecycles", "--strict-markers", plugins=["truecycles", *rivals])
    assert list(found.values()) == list(range(2000, 9000, 1000))


@pytest.mark.parametrize("plugin", ["asyncio", "anyio"])
def test_a_marked_async_test_is_measured(project, plugin):
    pytest.importorskip("pytest_asyncio" if plugin == "asyncio" else plugin)
    project.write(
        "test_a.py",
        f"""
        import pytest

        @pytest.fixture
        def anyio_backend():
            return "asyncio"

        @pytest.mark.{plugin}
        @pytest.mark.benchmark
        async def test_a():
            machine.spend(50_000)
        """,
    )
    assert costs(project, "-Wignore", plugins=["truecycles", plugin]) == {"test_a": 50_000}


def test_unasked_a_marked_test_runs_once_and_is_listed(project):
    project.write(
        "test_a.py",
        """
        import pytest
        left = [1]

        @pytest.mark.benchmark(own_setting=1)
        def test_once():
            left.pop()

        def test_forgot(benchmark):
            pass
        """,
    )
    run = project.pytest()
    assert run.returncode == 0
    assert "unless you pass --truecycles):\n  test_a.py::test_once\n" in run.stdout
    assert "never called):\n  test_a.py::test_forgot\n" in run.stdout
    assert "1 passed, 1 skipped" in project.pytest("--benchmark-skip").stdout
    assert "no setting 'own_setting'" in project.pytest("--truecycles").stdout


def test_a_test_that_cannot_repeat_is_told_why_it_failed(project):
    project.write("test_a.py", "import pytest\nx = [1]\n@pytest.mark.benchmark\ndef test_a(): x.pop()\n")
    run = project.pytest("--truecycles")
    assert (run.returncode, "must be able to repeat" in run.stdout) == (1, True)


def test_the_package_can_be_dropped(project):
    project.write("hiding.py", WITHOUT_THE_PACKAGE)
    project.write(
        "test_b.py",
        """
        from pytest_codspeed import BenchmarkFixture
        from pytest_codspeed.plugin import BenchmarkFixture as Same

        def test_b(benchmark: BenchmarkFixture):
            assert isinstance(benchmark, Same)
            benchmark(machine.spend, 3000)

        def test_other():
            raise AssertionError
        """,
    )
    guarded = "import pytest\npytest.importorskip('pytest_codspeed')\n"
    project.write("test_a.py", guarded + "def test_a(benchmark): benchmark(machine.spend, 2000)\n")
    plugins = ["hiding", "truecycles"]
    found = costs(project, "--codspeed", "--codspeed-mode", "walltime", plugins=plugins)
    assert found == {"test_a": 2000, "test_b": 3000}
    assert "1 passed, 1 skipped" in project.pytest(QUICK, "-k", "not other", plugins=plugins).stdout
