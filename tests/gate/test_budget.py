"""Who gets the next pairs, and what the gate says when its time is up or it is interrupted."""

import json
import os
import signal
import subprocess
import sys
import sysconfig
import time

import pytest
from support.gating import verdicts, work

import truecycles as tc
from truecycles.cli import main
from truecycles.gate import jobs
from truecycles.trials.loop import Need, next_round

NEEDS = {
    "far": Need(8, seconds=1, outlook=500),
    "near": Need(2, seconds=1, outlook=2),
    "middling": Need(4, seconds=1, outlook=10),
    "young": Need(1, owed=True, seconds=1),
}
NEVER_ENDS = """
import library, pathlib, time
def test_work(benchmark): benchmark(library.work)
def test_stuck(benchmark):
    with open("runs.txt", "a") as file:
        runs = file.tell()
        file.write(".")
    if runs == 4:
        pathlib.Path({signal!r}).touch()
        time.sleep(600)
    benchmark(machine.spend, library.UNSTEADY[runs % 2])
"""


@pytest.mark.parametrize(
    ("names", "left", "chosen"),
    [
        (["far", "near", "middling"], 1000, {"far": 2, "near": 2, "middling": 2}),
        (["far", "near", "middling"], 100, {"near": 2, "middling": 2}),
        (["far", "near", "middling"], 1.5, {"near": 2}),
        (["near", "young"], -5, {"young": 1}),
        (["near"], 0, {}),
    ],
)
def test_time_goes_where_it_buys_a_verdict(names, left, chosen):
    assert next_round({name: NEEDS[name] for name in names}, left, 2) == chosen


def test_jobs_divide_the_trials_and_start_at_different_places():
    assert jobs.shares(dict.fromkeys("abcd", 1), 2) == [["a", "c"], ["d", "b"]]
    assert jobs.shares(dict.fromkeys("abcd", 2), 2) == [list("abcd"), list("cdab")]
    assert jobs.shares({"a": 1}, 2) == [["a"]]


def test_jobs_get_separate_cores_before_any_share_one(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2, 3}, raising=False)
    monkeypatch.setattr(jobs.sysfs, "read", lambda path: "0-1" if path[3] in "01" else "2-3")
    for _ in range(10):
        assert {cpu // 2 for cpu in jobs.cpus_for(None)} == {0, 1}
        assert sorted(jobs.cpus_for(9)) == [0, 1, 2, 3]
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    assert len(jobs.cpus_for(None)) == 1


def test_several_jobs_give_the_same_findings_and_leave_nothing(repository, gate):
    tests = "import library, os\ndef test_work(benchmark): benchmark(library.work)\n"
    tests += "def test_same(benchmark): benchmark(machine.spend, 50_000)\n"
    tests += "def test_crash(benchmark): benchmark(os.abort)\n"
    repository.write("tests/test_speed.py", tests)
    repository.commit()
    repository.write("src/library/__init__.py", work(110_000))
    status, findings = gate("HEAD", "--jobs", "2", "--no-explain")
    assert verdicts(findings) == {"test_work": "regression", "test_same": "pass", "test_crash": "failed"}
    assert (status, findings["test_work"]["ratio"]) == (1, pytest.approx(1.1, rel=3e-3))
    assert list(repository.scratch.iterdir()) == []
    assert "--jobs must be between 1" in gate("HEAD", "--jobs", "0")[1]


def test_an_inconclusive_report_says_what_would_decide_it(repository, capsys, monkeypatch):
    noisy = """
    with open("pairs.txt", "a") as file:
        cycles = 100_000 + 20_000 * (1 if file.tell() % 2 else -1)
        file.write(".")
    def work():
        machine.spend(cycles)
    """
    repository.write("src/library/__init__.py", noisy)
    monkeypatch.setattr("truecycles.gate.budget.Budget.left", lambda *_: 0)
    assert main(["gate", "HEAD", "--jobs", "1"]) == 3
    output = " ".join(capsys.readouterr().out.split())
    assert ("About --budget " in output, "should decide it, and --threshold " in output) == (True, True)


def test_a_budget_is_a_cap_even_on_a_call_that_outlasts_it(repository, gate):
    repository.write("src/library/__init__.py", "import time\ndef work(): time.sleep(600)")
    repository.commit()
    status, findings = gate("HEAD", "--budget", "0.5", "--timeout", "900")
    assert (status, verdicts(findings)) == (3, {"test_work": "inconclusive"})
    assert "The budget ran out" in findings["test_work"]["problem"]
    assert list(repository.scratch.iterdir()) == []


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_gate_reports_and_saves_what_it_has(repository, tmp_path, ending):
    """One benchmark is decided after four pairs. The other is too noisy for that, and then hangs."""
    repository.write("tests/test_speed.py", NEVER_ENDS.format(signal=str(tmp_path / "stuck")))
    repository.write("src/library/__init__.py", work(100_000) + "UNSTEADY = 100_000, 100_000")
    repository.commit()
    repository.write("src/library/__init__.py", work(150_000) + "UNSTEADY = 80_000, 120_000")
    options = [
        "--json",
        "--jobs",
        "1",
        "--save",
        tmp_path / "saved.json",
        "--markdown",
        tmp_path / "comment.md",
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "truecycles", "gate", "HEAD", *options],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not (tmp_path / "stuck").exists():
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(ending)
        report = json.load(process.stdout)
    assert (process.returncode, report["interrupted"]) == (130, True)
    assert [finding["verdict"] for finding in report["findings"]] == ["regression", "inconclusive"]
    assert len(tc.load(tmp_path / "saved.json").records) == 2
    assert "interrupted" in (tmp_path / "comment.md").read_text()
    assert list(repository.scratch.iterdir()) == []


@pytest.mark.real_start
def test_the_installed_command_with_nothing_patched(project, contained):
    """Its clock is real, so the slowdown is far larger than a busy machine could hide."""
    (project.root / "conftest.py").unlink()
    project.write("test_speed.py", "import library\ndef test_work(benchmark): benchmark(library.work)")
    project.write("library.py", "def work(): sum(range(1000))")
    project.commit()
    project.write("library.py", "def work(): sum(range(10_000))")
    command = [os.path.join(sysconfig.get_path("scripts"), "truecycles"), "gate", "HEAD"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, "Regression: " in done.stdout) == (1, True), done.stdout + done.stderr
