"""Whole pytest runs: flags, files, and life beside other plugins."""

import json
import re
from importlib.util import find_spec

import pytest

import truecycles as tc

SUITE = """
import pytest

@pytest.mark.benchmark(group="spend", min_rounds=5)
@pytest.mark.parametrize("cycles", [6000, 3000])
def test_spend(benchmark, cycles):
    benchmark(machine.spend, cycles * {factor})
    benchmark.extra_info["note"] = "set afterwards"

def test_decorated(benchmark):
    benchmark.threshold = "50%"

    @benchmark
    def value():
        machine.spend(9000 * {factor})
        return 42

    assert value == 42

def test_plain():
    assert True
"""
QUICK = "--benchmark-max-time=0.01"


@pytest.fixture
def suite(project):
    project.write("test_speed.py", SUITE.format(factor=1))
    return project


def rows(output):
    return [
        [cell.strip(" `") for cell in line.split("|")[1:-1]] for line in re.findall(r"^\| `.*", output, re.M)
    ]


def test_the_table_has_cycles_and_the_files_have_the_labels(suite):
    hook = "def pytest_benchmark_update_json(output_json):\n    output_json['mine'] = 1\n"
    suite.write("conftest.py", (suite.root / "conftest.py").read_text() + hook)
    run = suite.pytest(QUICK, "--benchmark-json", "out/theirs.json", "--truecycles-save=ours.json")
    assert run.returncode == 0, run.stdout
    expected = [["test_decorated", "9,000"], ["test_spend[3000]", "3,000"], ["test_spend[6000]", "6,000"]]
    assert [[row[0], row[2]] for row in rows(run.stdout)] == expected
    assert "estimated at 3.00 GHz" in run.stdout
    theirs = json.loads((suite.root / "out/theirs.json").read_text())
    first = theirs["benchmarks"][0]
    assert (first["fullname"], first["group"]) == ("test_speed.py::test_spend[6000]", "spend")
    assert (first["params"], first["extra_info"]) == ({"cycles": 6000}, {"note": "set afterwards"})
    assert (first["stats"]["median"], theirs["mine"]) == (pytest.approx(2e-6, rel=1e-3), 1)
    assert len(tc.load("ours.json").records) == 3


def test_columns_order_and_groups_follow_the_flags(suite):
    flags = ["--benchmark-columns=Median, ops", "--benchmark-sort=name", "--benchmark-group-by=param:cycles"]
    run = suite.pytest(
        QUICK, *flags, "--benchmark-only", "--benchmark-warmup=on", "--benchmark-min-time=1e-5"
    )
    assert "3 passed, 1 skipped" in run.stdout
    assert "`cycles=3000`:" in run.stdout
    assert rows(run.stdout)[1] == ["test_spend[3000]", "3,000", "1.00 µs", "1,000,000"]


@pytest.mark.parametrize(
    ("flags", "outcome", "measured"),
    [
        (["--benchmark-disable"], "4 passed", 0),
        (["--benchmark-disable", "--benchmark-enable"], "4 passed", 3),
        (["--benchmark-skip"], "1 passed, 3 skipped", 0),
    ],
)
def test_benchmarks_can_be_switched_off(suite, flags, outcome, measured):
    run = suite.pytest(QUICK, *flags)
    assert (outcome in run.stdout, len(rows(run.stdout))) == (True, measured)


def test_a_stored_run_is_compared_and_a_regression_exits_1(suite):
    assert suite.pytest(QUICK, "--benchmark-save=base").returncode == 0
    stored = sorted(path.name for path in suite.root.glob(".benchmarks/*/*"))
    assert stored == ["0001_base.json", "0001_base.truecycles"]
    check = [QUICK, "--benchmark-compare=1", "--benchmark-compare-fail=median:1.5%"]
    assert suite.pytest(*check).returncode == 0
    suite.write("test_speed.py", SUITE.format(factor=1.1))
    run = suite.pytest(*check)
    assert run.returncode == 1
    assert re.findall(r"FAILED test_speed.py::(\S+): median rose", run.stdout) == [
        "test_spend[6000]",
        "test_spend[3000]",
    ]


def test_a_renamed_benchmark_does_not_pass(suite):
    suite.pytest(QUICK, "--benchmark-autosave", "-k", "decorated")
    suite.write("test_speed.py", SUITE.format(factor=1).replace("decorated", "renamed"))
    run = suite.pytest(QUICK, "-k", "renamed", "--benchmark-compare", "--benchmark-compare-fail=mean:5%")
    assert (run.returncode, "test_renamed is not in the stored run" in run.stdout) == (1, True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--benchmark-compare-fail=mean:5%"], "needs --benchmark-compare"),
        (["--benchmark-compare=7", "--benchmark-compare-fail=mean:5%"], "no stored run matches '7'"),
        (["--benchmark-compare"], "save a new baseline"),
        (["--benchmark-compare-fail=soon"], "not a limit"),
        (["--benchmark-columns=colour"], "'colour' is none of"),
    ],
)
def test_a_mistake_in_the_flags_shows_before_any_test_runs(suite, flags, message):
    from truecycles.pytest_plugin.history import History

    suite.write(History(suite.root / ".benchmarks").folder / "0001_theirs.json", "{}")
    run = suite.pytest(*flags)
    assert (run.returncode, message in run.stdout, "passed" in run.stdout) == (4, True, False)


def test_an_error_shows_the_users_frames_alone(project):
    project.write("test_a.py", "def test_a(benchmark):\n    benchmark(lambda: 1 / 0)\n")
    run = project.pytest()
    assert (run.returncode, "ZeroDivisionError" in run.stdout) == (1, True)
    assert not re.search(r"truecycles\S*\.py:", run.stdout)


def test_names_stay_text(project):
    test = (
        "def test_a(benchmark):\n    benchmark.group = '[red]\\x1b[2J|'\n    benchmark(machine.spend, 900)\n"
    )
    project.write("test_a.py", test)
    assert "`[red]\\x1b[2J|`:" in project.pytest(QUICK).stdout


def test_a_run_without_benchmarks_loads_no_measuring_code(project):
    project.write("conftest.py", "")
    test = (
        "import sys\ndef test_a():\n    print('loaded', sorted(m for m in sys.modules if m.startswith(%r)))\n"
    )
    project.write("test_a.py", test % (("truecycles.measure", "truecycles.results", "msgspec", "rich"),))
    assert "loaded []" in project.pytest("-s", fork=False).stdout


def test_a_projects_own_flag_and_fixture_win(project):
    conftest = """
    import pytest

    def pytest_addoption(parser):
        parser.addoption("--benchmark-sort", type=int)

    @pytest.fixture
    def benchmark(request):
        return request.config.getoption("benchmark_sort")
    """
    project.write("conftest.py", conftest)
    project.write("test_a.py", "def test_a(benchmark):\n    assert benchmark == 3\n")
    assert project.pytest("--benchmark-sort=3").returncode == 0


def test_importing_the_package_before_pytest_starts_raises_no_warning(project, monkeypatch):
    project.write("test_a.py", "def test_a():\n    assert True\n")
    project.write("site/sitecustomize.py", "import truecycles")
    if find_spec("pytest_asyncio"):  # it warns unless it is given this setting
        settings = (project.root / "pytest.ini").read_text()
        project.write("pytest.ini", settings + "asyncio_default_fixture_loop_scope = function\n")
    monkeypatch.delenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD")
    monkeypatch.setenv("PYTHONPATH", str(project.root / "site"), prepend=":")
    run = project.pytest(plugins=())
    assert (run.returncode, "warning" in run.stdout) == (0, False), run.stdout


@pytest.mark.parametrize("rivals", [["benchmark"], ["benchmark", "codspeed"]], ids="+".join)
@pytest.mark.parametrize("ours_first", [False, True])
def test_it_stands_back_for_other_plugins_unless_told(project, rivals, ours_first):
    for name in rivals:
        pytest.importorskip(f"pytest_{name}")
    project.write("test_a.py", "def test_a(benchmark):\n    print('served by', type(benchmark).__module__)\n")
    plugins = ["truecycles", *rivals] if ours_first else [*rivals, "truecycles"]
    flags = ["-s", "--benchmark-columns=min", "-Wignore"]
    assert "served by pytest_benchmark" in project.pytest(*flags, plugins=plugins).stdout
    run = project.pytest(*flags, "--truecycles", plugins=plugins)
    assert (run.returncode, "served by truecycles" in run.stdout) == (0, True)


def test_flags_that_do_nothing_beside_another_plugin_are_named(project):
    pytest.importorskip("pytest_benchmark")
    project.write("test_a.py", "def test_a():\n    pass\n")
    plugins = ["truecycles", "benchmark"]
    assert "did nothing" not in project.pytest(plugins=plugins).stdout
    run = project.pytest("--truecycles-save=ours.json", "--truecycles-memory", plugins=plugins)
    assert (run.returncode, "--truecycles-save, --truecycles-memory did nothing" in run.stdout) == (0, True)


def test_xdist_workers_send_their_results_home(suite):
    run = suite.pytest(QUICK, "-n", "2", "--truecycles-save=ours.json", plugins=["truecycles", "xdist"])
    assert [row[2] for row in rows(run.stdout)] == ["9,000", "3,000", "6,000"]
    assert ("side by side" in run.stdout, len(tc.load("ours.json").records)) == (True, 3)


def test_coverage_sees_the_target(suite):
    coverage = pytest.importorskip("coverage")
    assert suite.pytest(QUICK, python=["-m", "coverage", "run", "--source=."]).returncode == 0
    data = coverage.Coverage(data_file=suite.root / ".coverage")
    data.load()
    assert data.analysis("test_speed.py")[2] == []
