import json
import shutil
import sys
import venv
import zipfile

import pytest
from support.gating import BACKEND, PYPROJECT

from truecycles.cli import main
from truecycles.gate.sides import installers

BENCHMARKS = """
import library

def test_work(benchmark):
    benchmark(library.work)
"""


@pytest.fixture
def brief(project, monkeypatch, tmp_path):
    """A gate with a short schedule, and a temporary folder of its own."""
    if not shutil.which("git") or sys.platform == "win32":
        pytest.skip("needs git and a POSIX shell")
    monkeypatch.setattr("truecycles.gate.schedule.DEFAULT_JOBS", 1)
    monkeypatch.setattr("truecycles.gate.schedule.PILOT_SECONDS", (0.005, 0.005))
    monkeypatch.setattr("truecycles.gate.pairs._LONGEST_SECONDS", 0)
    monkeypatch.setattr("truecycles.trials.pairing._SHORTEST_LOOP_SECONDS", 0.02)
    monkeypatch.setattr("truecycles.gate.pool._PAIRS_WITH_OWN_PARENTS", 0.1)
    project.scratch = tmp_path / "scratch"
    project.scratch.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(project.scratch))
    monkeypatch.setenv("TMPDIR", str(project.scratch))


@pytest.fixture
def repository(project, brief, monkeypatch, tmp_path):
    """A committed src layout. The scripted clock has no noise, so two short pairs decide."""
    monkeypatch.setattr("truecycles.stats.gating.FEWEST_PAIRS", 2)
    monkeypatch.setattr("truecycles.stats.memory_gating.LOOKS", (2, 6, 12))
    monkeypatch.setattr("truecycles.gate.pairs._SHORTEST_SECONDS", 0.001)
    monkeypatch.setattr("truecycles.gate.passes.profiles.SECONDS", 0.02)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    project.write("src/library/__init__.py", "def work():\n    machine.spend(100_000)\n")
    project.write("tests/test_speed.py", BENCHMARKS)
    project.commit()
    return project


@pytest.fixture
def gate(capsys):
    """Returns the status, and the findings by test name, or the error."""

    def gate(*arguments, explain=False):
        status = main(["gate", "--json", *["--no-explain"] * (not explain), *(arguments or ["HEAD"])])
        output, error = capsys.readouterr()
        if status == 2:
            return status, error
        gate.report = json.loads(output)
        return status, {finding["name"].partition("::")[2]: finding for finding in gate.report["findings"]}

    return gate


@pytest.fixture
def environment(tmp_path):
    """Makes an empty virtual environment. Returns its interpreter and its site-packages."""

    def make(name):
        venv.create(tmp_path / name, symlinks=True)
        return str(tmp_path / name / "bin/python"), next((tmp_path / name).glob("lib/*/site-packages"))

    return make


@pytest.fixture
def programs(project, brief, monkeypatch):
    """An empty project, for benchmarks that are real processes."""
    if sys.platform != "linux":
        pytest.skip("needs Linux")
    monkeypatch.setattr("truecycles.stats.gating.FEWEST_PAIRS", 3)
    monkeypatch.setattr("truecycles.trials.programs._SHORTEST_SECONDS", 0.01)
    monkeypatch.setattr("truecycles.trials.programs.LONG_TURN_SECONDS", 0.005)
    monkeypatch.setattr("truecycles.gate.pairs._SHORTEST_SECONDS", 0.01)
    monkeypatch.setattr("truecycles.gate.passes.imports._RUNS", 3)
    monkeypatch.setattr("truecycles.gate.passes.profiles.SECONDS", 0.3)
    for name in "conftest.py", "pytest.ini":
        (project.root / name).unlink()
    return project


@pytest.fixture
def judge(capfd):
    """The gate, where only a doubling counts. Returns the status, and the report or the error."""

    def judge(*arguments, explain=False):
        options = ["--json", "--threshold", "99%", "--budget", "1", *["--no-explain"] * (not explain)]
        status = main(["gate", "HEAD", *options, *arguments])
        output, error = capfd.readouterr()
        return status, json.loads(output) if output else error

    return judge


@pytest.fixture
def installable(repository):
    repository.write("pyproject.toml", PYPROJECT)
    repository.write("backend.py", BACKEND)
    repository.commit()
    return repository


@pytest.fixture
def uv(monkeypatch, tmp_path):
    """It is not on the path, but names itself, as under `uv run`."""
    program = pytest.importorskip("uv").find_uv_bin()
    monkeypatch.setenv("UV", program)
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    monkeypatch.setattr(installers, "has_pip", lambda: False)
    return program


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Offers a wheel of one module."""
    (tmp_path / "index").mkdir()
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "index"))

    def publish(name, version, code, needs=()):
        record = f"{name}-{version}.dist-info"
        with zipfile.ZipFile(tmp_path / f"index/{name}-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{name}.py", code)
            metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
            wheel.writestr(f"{record}/METADATA", metadata + "".join(f"Requires-Dist: {n}\n" for n in needs))
            wheel.writestr(f"{record}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
            wheel.writestr(f"{record}/RECORD", "")

    return publish
