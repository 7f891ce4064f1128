"""Environments under uv, dependency groups, and what the report says of them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.gating import PYPROJECT, work

from truecycles.cli import main
from truecycles.gate.sides import environments, installers
from truecycles.gate.sides.loans import equip
from truecycles.workers.scratch import Scratch

GROUPS = """
[dependency-groups]
base = ["plain"]
Bench_Tools = [{include-group = "base"}, "listed"]
"""
LOCKED = """
[project]
name = "library"
version = "1"
requires-python = ">=3.11"
dependencies = ["engine"]

[dependency-groups]
bench = ["plain"]
"""


@pytest.mark.parametrize("installer", ["uv", "pip"])
def test_groups_are_installed_and_packages_that_differ_are_named(
    installable, gate, publish, request, monkeypatch, installer
):
    if installer == "uv":
        request.getfixturevalue("uv")
    else:
        monkeypatch.setattr(installers, "find_uv", lambda: None)
    for name, version in ("engine", 1), ("engine", 2), ("plain", 1), ("listed", 1):
        publish(name, version, work(version * 100_000))
    installable.write("src/library/__init__.py", "from engine import work")
    made_by = f"assert distribution('plain').read_text('INSTALLER').strip() == {installer!r}"
    installable.write(
        "tests/conftest.py", f"import plain, listed\nfrom importlib.metadata import distribution\n{made_by}"
    )
    installable.write("needs.txt", "Requires-Dist: engine==1\n")
    installable.commit()
    installable.write("needs.txt", "Requires-Dist: engine==2\n")
    installable.write("pyproject.toml", PYPROJECT + GROUPS)
    status, findings = gate("HEAD", "--install", "--group", "bench-tools")
    assert (status, findings["test_work"]["ratio"]) == (1, pytest.approx(2, rel=1e-2))
    assert gate.report["packages"] == [{"name": "engine", "before": "1", "after": "2"}]


def test_each_side_gets_the_versions_of_its_own_lock(installable, gate, publish, uv, tmp_path):
    for name, version in ("engine", 1), ("engine", 2), ("engine", 3), ("plain", 1):
        publish(name, version, work(version * 100_000))
    installable.write("src/library/__init__.py", "from engine import work")
    installable.write("tests/conftest.py", "import plain")
    installable.write("needs.txt", "Requires-Dist: engine\n")
    installable.write("pyproject.toml", PYPROJECT + LOCKED)
    options = "HEAD", "--install", "--locked", "--group", "bench"
    assert "--locked finds no uv.lock" in gate(*options)[1]
    for version in 1, 2:
        installable.commit()
        index = "--no-index", "--find-links", tmp_path / "index", "--python", sys.executable
        subprocess.run([uv, "lock", "-q", *index, "--upgrade-package", f"engine=={version}"], check=True)
    status, findings = gate(*options)
    assert (status, findings["test_work"]["ratio"]) == (1, pytest.approx(2, rel=1e-2))


def test_mistakes_in_what_to_install_are_named(installable, gate, uv, monkeypatch):
    installable.write("pyproject.toml", PYPROJECT + GROUPS)
    assert "no dependency group docs" in gate("HEAD", "--install", "--group", "docs")[1]
    assert "--group needs --install" in gate("HEAD", "--group", "base")[1]
    assert "--locked needs --install" in gate("HEAD", "--locked")[1]
    monkeypatch.setattr("truecycles.cli.gate.find_uv", lambda: None)
    assert "--locked needs uv" in gate("HEAD", "--install", "--locked")[1]


def test_a_tool_that_nobody_has_is_fetched_and_hides_nothing(repository, publish, uv, environment, tmp_path):
    publish("harness", 1, "", needs=["colours", "hooks"])
    publish("colours", 2, "")
    publish("hooks", 1, "")
    with Scratch() as scratch:
        bare = environments.find_environment(scratch, environment("bare")[0])
        bare.packages["colours"] = "1"
        equip(installers.Installer(scratch), bare, tmp_path / "loans", ["harness"])
        assert {file.stem for file in (tmp_path / "loans").glob("*.py")} == {"harness", "hooks"}


@pytest.mark.real_start
def test_packages_lent_from_an_environment_inside_the_project_are_not_its_code(
    repository, gate, environment, monkeypatch
):
    """`uv run --with` puts the project's .venv on the path of another environment."""
    site = repository.root / ".venv/lib/site-packages"
    repository.write(".gitignore", ".venv")
    repository.write(".venv/lib/site-packages/plug/__init__.py", "def late():\n    import plug.part")
    repository.write(".venv/lib/site-packages/plug/part.py", "")
    (loans := repository.scratch.parent / "loans").mkdir()
    (loans / "plug").symlink_to(site / "plug")
    monkeypatch.setenv("PYTHONPATH", f"{os.environ['PYTHONPATH']}{os.pathsep}{loans}")
    repository.write("tests/conftest.py", "import plug\nplug.late()")
    assert gate()[0] == 0


@pytest.mark.real_start
def test_truecycles_in_an_environment_of_its_own_uses_the_projects(
    repository, gate, environment, monkeypatch
):
    repository.write("src/library/__init__.py", "from engine import work")
    repository.commit()
    (environment("project/.venv")[1] / "engine.py").write_text(work(100_000))
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    assert "add --install" in gate()[1]
    everything = {
        environments.canonical(each.name) for each in environments.importlib.metadata.distributions()
    }
    monkeypatch.setattr(environments, "_SEEDS", everything)
    assert gate()[0] == 0
    assert str(Path.cwd() / ".venv") in str(gate.report["notes"])


def test_columns_name_the_environments(repository, environment, capsys):
    (old, _), (new, _) = environment("stable"), environment("nightly")
    assert main(["gate", "HEAD", "--base-python", old, "--python", new]) == 0
    output = capsys.readouterr().out
    heading = next(line for line in output.splitlines() if "verdict" in line)
    assert [cell.strip() for cell in heading.split("|")[2:4]] == ["stable", "nightly"]
    assert ("with `nightly`" in output, "Packages differ" in output) == (True, False)
