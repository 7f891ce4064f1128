import json
import shutil
import sys
import venv
import zipfile

import pytest
from support.gating import BACKEND, PYPROJECT

from truecycles.cli import main
from truecycles.gate.sides import installers

NOISY_CONFTEST = """
import builtins
import pytest
from support.scripted import ScriptedMachine

builtins.machine = ScriptedMachine(noise=0.001).install(pytest.MonkeyPatch())
machine.timer_step = 300  # so coarse that turns are long, and few
"""
BENCHMARKS = """
import library

def test_work(benchmark):
    benchmark(library.work)
"""


@pytest.fixture
def contained(project, monkeypatch, tmp_path):
    """A gate with a temporary folder of its own, and with trials as short as in a large suite."""
    if not shutil.which("git") or sys.platform == "win32":
        pytest.skip("needs git and a POSIX shell")
    monkeypatch.setattr("truecycles.gate.budget._LOOKS_SECONDS", 0)
    project.scratch = tmp_path / "scratch"
    project.scratch.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(project.scratch))
    monkeypatch.setenv("TMPDIR", str(project.scratch))


@pytest.fixture
def repository(project, contained, monkeypatch, tmp_path):
    """A committed src layout. The gate has its real defaults, and its workers a scripted clock with noise."""
    project.write("conftest.py", NOISY_CONFTEST)
    monkeypatch.setattr("truecycles.gate.passes.profiles.SECONDS", 0.1)  # which are real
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
def programs(project, contained, monkeypatch):
    """An empty project, for benchmarks that are real processes."""
    if sys.platform != "linux":
        pytest.skip("needs Linux")
    monkeypatch.setattr("truecycles.gate.passes.imports._RUNS", 3)
    for name in "conftest.py", "pytest.ini":
        (project.root / name).unlink()
    return project


@pytest.fixture
def judge(capfd):
    """The gate, where only a doubling counts. Returns the status, and the report or the error."""

    def judge(*arguments, explain=False):
        options = ["--json", "--threshold", "99%", *["--no-explain"] * (not explain)]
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
