"""The gate's profile of a regression. The scripted clock decides the verdict, and real work the profile."""

import pytest

import truecycles as tc
from truecycles.cli import main
from truecycles.report.export import export

LIBRARY = """
def same():
    for _ in range(2000): pass

def changed():
    for _ in range({steps}): pass

def work():
    same()
    changed()
    machine.spend({steps} * 10)
"""


@pytest.fixture
def slower(repository, monkeypatch):
    monkeypatch.setattr("truecycles.gate.passes.profiles.SECONDS", 0.4)
    repository.write("src/library/__init__.py", LIBRARY.format(steps=2000))
    repository.commit()
    repository.write("src/library/__init__.py", "import os" + LIBRARY.format(steps=30_000))
    return repository


def test_a_regression_names_its_function_everywhere(slower, gate, tmp_path):
    saved, summary = tmp_path / "gate.json", tmp_path / "summary.md"
    status, findings = gate("HEAD", "--save", str(saved), "--markdown", str(summary), explain=True)
    top = findings["test_work"]["profile"]["functions"][0]
    assert (status, top["name"], top["file"], top["only"]) == (1, "changed", "src/library/__init__.py", None)
    assert (top["calls_before"], top["calls_after"]) == (1, 1)
    assert f"`src/library/__init__.py:{top['line']}`" in summary.read_text()
    assert "changed (src/library/__init__.py:" in export(tc.load(saved), "folded")
    assert "Differential flame graph" in tc.load(saved)._repr_html_()


def test_no_explain_leaves_it_out(slower, capsys):
    assert main(["gate", "HEAD", "--no-explain"]) == 1
    assert "own time" not in capsys.readouterr().out


def test_an_exact_count_of_calls_is_kept(slower, gate):
    benchmark = "import library\ndef test_work(benchmark):\n    benchmark.pedantic(library.work, rounds=20)\n"
    slower.write("tests/test_speed.py", benchmark)
    status, findings = gate(explain=True)
    assert (status, findings["test_work"]["profile"]) == (1, None)
    assert any("exact count" in note for note in gate.report["notes"])
