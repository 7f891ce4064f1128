"""Suites written for airspeed velocity."""

import pytest

import truecycles as tc
from truecycles.gate.suites.pytest.asv import suite_folders

QUICK = "--benchmark-max-time=0.01"
SUITE = """
from pathlib import Path
from .common import UNIT

def time_plain():
    machine.spend(UNIT)

class Sizes:
    params = [[2, 3], ["a", "skip"]]
    param_names = ["n"]

    def setup(self, n, word):
        if word == "skip":
            raise NotImplementedError("no such word")
        machine.spend(10**6)
        self.cost = n * UNIT

    def time_spend(self, n, word):
        machine.spend(self.cost)

class Cached:
    params = [object(), len]
    made = []

    def setup_cache(self):
        self.made.append(1)
        Path("data").write_text("4")
        return [UNIT]

    def setUp(self, cache, value):
        self.cost = cache[0] * int(Path("data").read_text()) * len(self.made)

    def time_read(self, cache, value):
        machine.spend(self.cost)

class Drained:
    number = 1
    held = []

    def setup(self):
        assert not self.held
        self.held.append(1)
        self.left = [5 * UNIT]

    def teardown(self):
        self.held.pop()

    def time_pop(self):
        machine.spend(self.left.pop())

    def time_pop_again(self):
        machine.spend(self.left.pop())

def track_count():
    return 1
"""
COSTS = {
    "time_plain": 10,
    "Sizes::time_spend[2-a]": 20,
    "Sizes::time_spend[3-a]": 30,
    "Cached::time_read[param10]": 40,
    "Cached::time_read[len]": 40,
    "Drained::time_pop": 50,
    "Drained::time_pop_again": 50,
}


@pytest.fixture
def suite(project):
    project.write("asv.conf.json", '{\n// "benchmark_dir": "old",\n"benchmark_dir": "speed"\n}')
    project.write("speed/__init__.py", "")
    project.write("speed/common.py", "UNIT = 10_000\n")
    project.write("speed/suite.py", SUITE)
    project.write("tests/test_a.py", "def test_a(): pass\n")
    project.write("tests/helpers.py", "raise SystemExit\ndef time_ago(): pass\n")
    return project


def measured(project, *arguments):
    run = project.pytest(QUICK, "--truecycles-save=out.json", *arguments)
    assert run.returncode == 0, run.stdout
    return {r.test.fullname.partition("::")[2]: r for r in tc.load("out.json").records}, run.stdout


@pytest.mark.parametrize("named", [[], ["speed"], ["speed/suite.py"], ["--import-mode=importlib"]])
def test_a_suite_runs_unchanged(suite, named):
    results, output = measured(suite, *named)
    assert {name: round(result.cycles.mean / 1000) for name, result in results.items()} == COSTS
    assert results["Sizes::time_spend[2-a]"].test.params == {"n": 2, "param2": "a"}
    assert "2 (the suite skips it: no such word):\n  speed/suite.py::Sizes::time_spend[2-skip]" in output
    assert "not supported):\n  speed/suite.py::track_count" in output
    assert not (suite.root / "data").exists()


@pytest.mark.parametrize("choice", [["speed/suite.py::Sizes::time_spend[3-a]"], ["-k", "Sizes and 3-a"]])
def test_one_can_be_chosen(suite, choice):
    assert list(measured(suite, *choice)[0]) == ["Sizes::time_spend[3-a]"]


@pytest.mark.parametrize("arguments", [[], ["."], ["tests"]])
def test_nothing_is_collected_unasked(suite, arguments):
    run = suite.pytest(*arguments)
    assert (run.returncode, run.stdout.splitlines()[-1].partition(" in ")[0]) == (0, "1 passed")


def test_other_benchmarks_come_first(suite):
    suite.write("tests/test_b.py", "def test_b(benchmark): benchmark(machine.spend, 1000)\n")
    assert list(measured(suite)[0]) == ["test_b"]


@pytest.mark.parametrize("named", ["benchmarks", "benchmarks/one.py"])
def test_a_named_suite_needs_no_configuration(project, named):
    project.write("benchmarks/one.py", "def time_a(): machine.spend(1000)\n")
    assert list(measured(project, named)[0]) == ["time_a"]


def test_disabled_each_runs_once(suite):
    assert "7 passed, 3 skipped" in suite.pytest("speed", "--benchmark-disable").stdout


def test_every_call_has_its_own_setup_unless_told_otherwise(project):
    project.write(
        "one.py", "left = []\ndef setup(): left.append(9000)\ndef time_a(): machine.spend(left.pop())\n"
    )
    assert project.pytest(QUICK, "one.py", "--truecycles-setup-once").returncode == 1
    for flags in [], ["--truecycles-setup-each"]:
        assert round(measured(project, "one.py", *flags)[0]["time_a"].cycles.mean, -3) == 9000


def test_a_setup_may_set_number(project):
    project.write(
        "one.py",
        """
        class Suite:
            def setup(self):
                self.number, self.left = 1, [9000]

            def time_a(self):
                machine.spend(self.left.pop())
        """,
    )
    results, _ = measured(project, "one.py", "--truecycles-setup-once")
    assert round(results["Suite::time_a"].cycles.mean, -3) == 9000


@pytest.mark.parametrize("decorator", ["", "@classmethod"])
def test_classes_that_inherit_one_setup_cache_each_get_their_own(project, decorator):
    project.write(
        "one.py",
        f"""
        from pathlib import Path

        class _Base:
            {decorator}
            def setup_cache(self):
                Path("name").write_text(str(self.cost))
                return self.cost

            def time_a(self, cost):
                assert Path("name").read_text() == str(cost)
                machine.spend(cost)

        class Small(_Base): cost = 20_000
        class Large(_Base): cost = 70_000
        """,
    )
    costs = {name: round(result.cycles.mean, -3) for name, result in measured(project, "one.py")[0].items()}
    assert costs == {"Small::time_a": 20_000, "Large::time_a": 70_000}


@pytest.mark.parametrize(
    "text",
    [
        '{"project_url": "https://example.invalid/", "benchmark_dir": "speed"}',
        '{/* "benchmark_dir": "old" */ benchmark_dir: \'speed\', version: 0x1,}',
        '\ufeff{"matrix": {"benchmark_dir": "old"},\n"benchmark_dir": // why\n"sp\\u0065ed"}',
    ],
)
def test_the_configuration_is_json5(project, text):
    project.write("asv.conf.json", text)
    assert suite_folders(project.root) == [project.root.resolve() / "speed"]


@pytest.mark.parametrize("text", ["{", "[]", '{"benchmark_dir": 1}'])
def test_a_broken_configuration_is_named_and_stops_no_other_test(suite, text):
    suite.write("asv.conf.json", text)
    run = suite.pytest("tests")
    assert (run.returncode, "asv.conf.json" in run.stdout) == (0, True)
    run = suite.pytest("--benchmark-only")
    assert (run.returncode, "asv.conf.json" in run.stdout) == (4, True)


def test_a_failure_is_followed_by_the_teardown(project):
    project.write(
        "one.py", "def teardown(): print('torn', 'down')\ndef time_a(): raise NotImplementedError\n"
    )
    run = project.pytest("one.py")
    assert (run.returncode, "torn down" in run.stdout) == (1, True)


def test_asvs_own_marks_skip(project):
    pytest.importorskip("asv_runner")
    project.write(
        "one.py",
        """
        from asv_runner.benchmarks.mark import *
        from asv_runner.benchmarks.mark import SkipNotImplemented

        @skip_benchmark
        def time_never(): 1 / 0

        @skip_for_params([(1,)])
        @parameterize({"n": [1, 2, 3]})
        def time_some(n):
            if n == 3:
                raise SkipNotImplemented
            machine.spend(1000 / (n - 1))
        """,
    )
    assert list(measured(project, "one.py")[0]) == ["time_some[2]"]


def test_peakmem_is_the_calls_own_peak(project):
    pytest.importorskip("memray")
    project.write(
        "one.py",
        """
        class Suite:
            def setup(self):
                self.sizes = [10**6, bytes(10**7)]

            def peakmem_bytes(self):
                machine.spend(10**5)
                bytes(self.sizes.pop(0))
        """,
    )
    results, _ = measured(project, "one.py")
    assert results["Suite::peakmem_bytes"].memory.peak == pytest.approx(10**6, rel=0.001)
