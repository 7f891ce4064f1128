"""`gate --memory`, and asv's suites under the gate."""

import sys

import pytest
from support.gating import verdicts

from truecycles.cli import main

pytest.importorskip("memray")

LIBRARY = """
import copy, truecycles.analysis.memory
kept, truecycles.analysis.memory.STRETCH_CALLS = [], 20

def work():
    machine.spend(100_000)
    steady = bytes(200_000)
    {}
    return steady
"""
ASV = """
import library

class Suite:
    params = [1]

    def peakmem_work(self, n):
        library.work()

    def time_work(self, n):
        library.work()

def track_lines():
    return 1
"""


@pytest.fixture
def change(repository):
    def change(line):
        repository.write("src/library/__init__.py", "\n" + LIBRARY.format(line))

    repository.write("src/library/__init__.py", LIBRARY.format("pass"))
    repository.commit()
    return change


def test_growth_fails_and_names_the_line(change, gate, tmp_path):
    change("extra = copy.copy(bytearray(20_000))")
    assert gate("HEAD")[0] == 0
    status, findings = gate("HEAD", "--memory", "5%", "--markdown", str(tmp_path / "summary.md"))
    memory = findings["test_work"]["memory"]
    assert (status, memory["grew"]) == (1, ["peak"])
    assert memory["peak"]["ratio"] == pytest.approx(1.2, abs=0.02)
    assert [(x["file"], x["line"], x["function"]) for x in memory["lines"]] == [
        ("src/library/__init__.py", 9, "work")
    ]
    assert "`src/library/__init__.py:9`" in (tmp_path / "summary.md").read_text()


def test_growth_within_the_limit_passes(change, gate):
    change("extra = bytes(6000)")
    status, findings = gate("HEAD", "--memory", "5%")
    assert (status, findings["test_work"]["memory"]["peak"]["difference"]) == (
        0,
        pytest.approx(6033, abs=200),
    )


def test_a_new_leak_fails(change, capsys):
    change("kept.append(bytes(100))")
    assert main(["gate", "HEAD", "--memory", "5%"]) == 1
    output = capsys.readouterr().out
    assert "retained by each call" in output
    assert ("kept.append(bytes(100))" in output, output.count("| `src/library/__init__.py:")) == (True, 1)


def test_markers_choose_and_an_exact_count_never_passes_unmeasured(repository, change, gate):
    repository.write(
        "tests/test_speed.py",
        """
        import library, pytest

        @pytest.mark.benchmark(memory=False)
        def test_never(benchmark): benchmark(library.work)

        @pytest.mark.benchmark(memory=True)
        def test_always(): library.work()

        def test_exact(benchmark): benchmark.pedantic(library.work, rounds=20)
        """,
    )
    repository.commit()
    change("extra = bytes(100_000)")
    expected = {"test_never": "pass", "test_always": "regression", "test_exact": "pass"}
    assert verdicts(gate("HEAD")[1]) == expected
    assert verdicts(gate("HEAD", "--memory=5%")[1]) == expected | {"test_exact": "inconclusive"}


@pytest.mark.parametrize(
    ("line", "worse"), [("extra = bytes(100_000)", "peakmem"), ("machine.spend(50_000)", "time")]
)
def test_asv_judges_each_kind_on_its_own_figure(repository, change, gate, line, worse):
    repository.write("tests/test_speed.py", "def test_nothing(): pass\n")
    repository.write("asv.conf.json", "{}")
    repository.write("benchmarks/__init__.py", "")
    repository.write("benchmarks/suite.py", ASV)
    repository.commit()
    change(line)
    status, findings = gate("HEAD")
    kinds = {f"Suite::{k}_work[1]": "regression" if k == worse else "pass" for k in ("peakmem", "time")}
    assert (status, verdicts(findings)) == (1, kinds)
    assert "track_lines" in " ".join(gate.report["notes"])


@pytest.mark.real_start
def test_another_environment_borrows_memray(change, gate, environment):
    change("extra = bytes(100_000)")
    assert gate("HEAD", "--memory=5%", "--python", environment("other")[0])[0] == 1


def test_without_the_extra_it_stops_at_once(repository, gate, monkeypatch):
    monkeypatch.setitem(sys.modules, "memray", None)
    status, message = gate("HEAD", "--memory=5%")
    assert (status, "pip install '.[memory]'" in message) == (2, True)
