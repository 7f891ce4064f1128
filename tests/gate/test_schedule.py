"""Who gets the next pairs."""

import os

import pytest
from support.gating import verdicts, work

from truecycles.cli import main
from truecycles.gate import schedule
from truecycles.trials.loop import Need, next_round

NEEDS = {
    "far": Need(500, 1),
    "near": Need(2, 1),
    "middling": Need(10, 1),
    "young": Need(1, 1, owed=True),
    "much slower": Need(500, 1, owed=True, urgent=True),
}


@pytest.mark.parametrize(
    ("names", "left", "chosen"),
    [
        (["far", "near", "middling"], 1000, ["far", "near", "middling"]),
        (["far", "near", "middling"], 100, ["near", "middling"]),
        (["far", "near", "middling"], 1.5, ["near"]),
        (["near", "young"], -5, ["young"]),
        (["near", "much slower"], 1000, ["much slower"]),
        (["near", "much slower"], -5, ["much slower"]),
        (["near"], 0, []),
    ],
)
def test_time_goes_where_it_buys_a_verdict(names, left, chosen):
    assert next_round({name: NEEDS[name] for name in names}, left, 2) == chosen


def test_jobs_divide_the_pilots_and_each_take_a_pair_of_the_rest():
    assert schedule.shares("abcd", "abcd", 2) == [["a", "c"], ["b", "d"]]
    assert schedule.shares("abcd", "", 2) == [list("abcd"), list("cdab")]
    assert schedule.shares("a", "a", 2) == [["a"]]


def test_jobs_get_separate_cores_before_any_share_one(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2, 3}, raising=False)
    monkeypatch.setattr(schedule.sysfs, "read", lambda path: "0-1" if path[3] in "01" else "2-3")
    for _ in range(10):
        assert {cpu // 2 for cpu in schedule.cpus_for(None)} == {0, 1}
        assert sorted(schedule.cpus_for(9)) == [0, 1, 2, 3]
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    assert len(schedule.cpus_for(None)) == 1


def test_several_jobs_give_the_same_findings_and_leave_nothing(repository, gate):
    tests = "import library, os\ndef test_work(benchmark): benchmark(library.work)\n"
    tests += "def test_same(benchmark): benchmark(machine.spend, 50_000)\n"
    tests += "def test_crash(benchmark): benchmark(os.abort)\n"
    repository.write("tests/test_speed.py", tests)
    repository.commit()
    repository.write("src/library/__init__.py", work(110_000))
    status, findings = gate("HEAD", "--jobs", "2", "--no-explain")
    assert verdicts(findings) == {"test_work": "regression", "test_same": "pass", "test_crash": "failed"}
    assert (status, findings["test_work"]["ratio"]) == (1, pytest.approx(1.1, rel=1e-3))
    assert list(repository.scratch.iterdir()) == []
    assert "--jobs must be between 1" in gate("HEAD", "--jobs", "0")[1]


def test_an_inconclusive_report_says_what_would_decide_it(repository, capsys):
    noisy = """
    with open("pairs.txt", "a") as file:
        cycles = 100_000 + 100 * (1 if file.tell() % 2 else -1)
        file.write(".")
    def work():
        machine.spend(cycles)
    """
    repository.write("src/library/__init__.py", noisy)
    assert main(["gate", "HEAD", "--budget", "0.001"]) == 3
    output = " ".join(capsys.readouterr().out.split())
    assert ("About --budget " in output, "should decide it, and --threshold " in output) == (True, True)
