"""Searches through small histories, with real workers on a scripted clock."""

import json

import pytest
from support.gating import snapshot, work

from truecycles.cli import main
from truecycles.gate.messages import RunTest
from truecycles.workers.worker import Worker

LIBRARY = "src/library/__init__.py"


@pytest.fixture
def history(repository):
    """Commits each cost, in thousands of cycles, or text. Returns the hashes, from the one before."""

    def history(*costs):
        commits = [repository.git("rev-parse", "HEAD").strip()]
        for number, cost in enumerate(costs):
            repository.write(LIBRARY, (cost if isinstance(cost, str) else work(1000 * cost)) + f"# {number}")
            repository.commit()
            commits.append(repository.git("rev-parse", "HEAD").strip())
        return commits

    return history


@pytest.fixture
def bisect(capsys):
    def bisect(*arguments):
        status = main(["bisect", "--json", *arguments])
        output, error = capsys.readouterr()
        return status, error if status == 2 else json.loads(output)

    return bisect


def test_the_commit_is_named_and_the_checkout_is_left_alone(repository, history, bisect, tmp_path):
    """A smaller slowdown, past the threshold, comes first. The benchmark is newer than both."""
    commits = history(103, 103, 120)
    repository.write("tests/test_new.py", "import library\ndef test_new(benchmark): benchmark(library.work)")
    commits += history(120)[1:]
    repository.write(LIBRARY, "no Python at all")
    before = snapshot(repository.root)
    status, found = bisect(commits[0], "HEAD", "--markdown", "../summary.md", "--", "tests/test_new.py")
    assert (status, found["culprit"], found["benchmark"]) == (0, commits[3], "tests/test_new.py::test_new")
    assert [found[part]["ratio"] for part in ("whole", "own")] == pytest.approx([1.2, 120 / 103], rel=1e-3)
    assert (tmp_path / "summary.md").read_text(encoding="utf-8").startswith(f"**Found**: `{commits[3]}`")
    assert (snapshot(repository.root), list(repository.scratch.iterdir())) == (before, [])


def test_commits_that_do_not_build_or_run_are_skipped(history, bisect):
    commits = history(100, "unbuilt = 1", "raise ImportError", 100, 110)
    status, found = bisect(commits[0], "HEAD", "--build", f"! grep unbuilt {LIBRARY}")
    assert (status, found["culprit"]) == (0, commits[5])
    assert {step["commit"] for step in found["steps"] if step["problem"]} == set(commits[2:4])


def test_a_skipped_commit_beside_the_step_leaves_candidates(history, bisect, tmp_path):
    commits = history("raise ImportError", 110)
    status, found = bisect(commits[0], "HEAD", "--markdown", "../summary.md")
    assert (status, found["outcome"], found["culprit"], found["candidates"]) == (
        3,
        "skipped",
        None,
        commits[1:],
    )
    assert "one of the 2 listed" in (tmp_path / "summary.md").read_text(encoding="utf-8")


def test_a_slowdown_that_is_spread_has_no_culprit(history, bisect):
    commits = history(100, 104, 108, 112, 112)
    status, found = bisect(commits[0], "HEAD")
    assert (status, found["outcome"], found["culprit"], found["candidates"]) == (
        3,
        "spread",
        None,
        commits[2:5],
    )


def test_the_search_goes_on_into_a_merged_branch(repository, history, bisect):
    repository.git("branch", "trunk")
    commits = history(110, 110)
    repository.git("checkout", "trunk")
    repository.write("other.txt", "")
    repository.commit()
    repository.git("merge", "--no-ff", commits[2], "-m", "Merge")
    assert bisect(commits[0], "HEAD")[1]["culprit"] == commits[1]


def test_with_no_slowdown_or_no_way_between_them_nothing_is_named(history, bisect, capsys):
    commits = history(100)
    assert main(["bisect", *commits]) == 3
    assert "there is no slowdown" in capsys.readouterr().out
    assert "must be an ancestor" in bisect(*reversed(commits))[1]


def test_ends_that_do_not_pass_are_never_called_no_slowdown(history, bisect):
    commits = history("def work():\n    raise ValueError\n")
    status, found = bisect(*commits)
    assert (status, found["outcome"]) == (3, "inconclusive")


def test_a_commit_that_hangs_counts_as_slow(history, bisect, monkeypatch):
    commits = history(100, "import time\ndef work():\n    time.sleep(600)\n", 150)

    def send(worker, order, send=Worker.send):
        """Impatient only with the side that hangs, so that a busy machine does not matter."""
        if isinstance(order, RunTest) and commits[2][:8] in worker.subject.label:
            worker.timeout = 0.2
        send(worker, order)

    monkeypatch.setattr(Worker, "send", send)
    status, found = bisect(commits[0], "HEAD")
    assert (status, found["culprit"], found["own"]["hung"]) == (0, commits[2], True)


def test_a_commit_too_quick_for_a_ratio_gets_a_direction_and_no_figure(history, bisect):
    commits = history(100, 0, 200)
    status, found = bisect(commits[1], "HEAD")
    assert (status, found["culprit"]) == (0, commits[3])
    assert (found["own"].get("ratio"), found["own"]["direction"]) == (None, "slower")
