"""Changes as they come: new functions, renames, edited benchmarks and work that is done once."""

import importlib.util
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
from support.gating import BACKEND, PYPROJECT, verdicts, work

import truecycles
from truecycles.cli import main
from truecycles.report.export import FORMATS

ADDED = "def added():\n    machine.spend(50_000)\n"


def benchmarks(imports="", **targets):
    tests = (f"def test_{name}(benchmark):\n    benchmark({target})\n" for name, target in targets.items())
    return "\n".join(["import library", imports, *tests])


@pytest.mark.parametrize("where", ["tests/test_speed.py", "tests/conftest.py"])
@pytest.mark.parametrize(("cycles", "status"), [(100_000, 0), (150_000, 1)])
def test_old_benchmarks_are_judged_beside_a_new_function(repository, gate, where, cycles, status):
    repository.write("src/library/__init__.py", work(cycles) + ADDED)
    repository.write("tests/test_speed.py", benchmarks(work="library.work", added="library.added"))
    file = repository.root / where
    file.write_text("from library import added\n" + (file.read_text() if file.exists() else ""))
    found, findings = gate()
    assert (found, findings["test_work"]["ratio"]) == (status, pytest.approx(cycles / 100_000, rel=1e-2))
    assert findings["test_added"]["verdict"] == "new"
    assert findings["test_added"]["after"]["cycles"] == pytest.approx(50_000, rel=1e-2)


def test_both_sides_then_run_the_old_file_even_under_new_names_and_paths(repository, gate):
    repository.write("tests/test_size.py", benchmarks(size="machine.spend, 100_000"))
    repository.commit()
    repository.write("src/library/__init__.py", work(100_000) + ADDED)
    needs = "from library import added"
    repository.write("tests/test_size.py", benchmarks(needs, size="machine.spend, 200_000"))
    repository.write("tests/test_speed.py", benchmarks(needs, renamed="library.work"))
    repository.write("tests/test_added.py", benchmarks(needs, added="added"))
    status, findings = gate("HEAD", "--", "tests/test_added.py", "tests/test_size.py", "tests/test_speed.py")
    assert (status, verdicts(findings)) == (
        0,
        {"test_added": "new", "test_size": "pass", "test_renamed": "pass"},
    )
    assert findings["test_size"]["after"]["cycles"] == pytest.approx(100_000, rel=1e-2)


def test_a_benchmark_follows_its_function_to_a_new_name(repository, gate):
    repository.write("src/library/__init__.py", work(150_000).replace("work", "toil"))
    repository.write("tests/test_speed.py", benchmarks(work="library.toil"))
    status, findings = gate()
    assert (status, findings["test_work"]["ratio"]) == (1, pytest.approx(1.5, rel=1e-2))
    assert any("Each side ran its own version of test_work" in note for note in gate.report["notes"])


def test_a_broken_baseline_makes_nothing_new(repository, gate):
    repository.write("src/library/__init__.py", "import nothing_of_the_kind")
    repository.commit()
    repository.write("src/library/__init__.py", work(100_000))
    status, findings = gate("HEAD", "--allow", "missing,inconclusive")
    assert (status, verdicts(findings)) == (3, {"test_work": "failed"})


def test_a_new_benchmark_must_run(repository, gate):
    repository.write("src/library/__init__.py", work(100_000) + "from os import abort as added")
    repository.write("tests/test_added.py", benchmarks("from library import added", added="added"))
    status, findings = gate()
    assert (status, verdicts(findings)) == (3, {"test_added": "failed", "test_work": "pass"})


def test_a_rename_passes_and_a_deletion_has_to_be_allowed(repository, gate, capsys):
    repository.write("tests/test_other.py", benchmarks(other="machine.spend, 9000"))
    repository.commit()
    repository.git("rm", "tests/test_speed.py")
    repository.write("tests/test_moved.py", benchmarks(renamed="library.work"))
    status, findings = gate()
    assert (status, verdicts(findings)) == (0, {"test_renamed": "pass", "test_other": "pass"})
    repository.git("rm", "tests/test_other.py")
    assert [gate("HEAD", "--allow", word)[0] for word in ("inconclusive", "missing")] == [3, 0]
    repository.write("src/library/__init__.py", work(150_000))
    assert gate("HEAD", "--allow", "missing")[0] == 1
    with pytest.raises(SystemExit, match="2"):
        main(["gate", "HEAD", "--allow", "failed"])


def test_an_edit_that_keeps_a_files_size_and_time_is_not_hidden_by_its_bytecode(repository, gate):
    """Every file is written within one second, as on a quick machine."""
    repository.write("tests/test_speed.py", benchmarks(work="machine.spend, 100_000"))
    repository.commit()
    repository.write("tests/test_speed.py", benchmarks(work="machine.spend, 200_000"))
    copy = shutil.copy

    def copy_at_once(source, destination):
        os.utime(copy(source, destination), (10**9, 10**9))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shutil, "copy", copy_at_once)
        status, findings = gate("HEAD", "--build", "TZ=UTC touch -t 200109090146.40 tests/test_speed.py")
    assert (status, findings["test_work"]["ratio"]) == (0, pytest.approx(1, rel=1e-3))


ONCE = {
    "functools": "import functools\n@functools.cache\ndef once():\n    machine.spend(%d)\n"
    "def work():\n    once()\n    machine.spend(1000)\n",
    "dict": "known = {}\ndef work():\n    if not known:\n        known[1] = machine.spend(%d)\n",
    "drained": "items = iter(range(100))\ndef work():\n    return [machine.spend(%d / 100) for _ in items]\n",
}


def test_work_that_only_the_first_call_does_is_judged(repository, gate):
    cases = {f"{kind}_{cycles}": (ONCE[kind], cycles) for kind in ONCE for cycles in (100_000, 30_000_000)}
    imports = f"from library import {', '.join(cases)}"
    repository.write("tests/test_speed.py", benchmarks(imports, **{name: f"{name}.work" for name in cases}))
    for factor in 1, 10:
        repository.commit()
        for name, (code, cycles) in cases.items():
            repository.write(f"src/library/{name}.py", code % (factor * cycles))
    status, findings = gate()
    assert (status, verdicts(findings)) == (1, {f"test_{name}": "regression" for name in cases})
    assert [each["first_call"]["ratio"] for each in findings.values()] == pytest.approx([10] * 6, rel=0.02)


def test_an_unchanged_first_call_passes(repository, gate):
    repository.write("src/library/__init__.py", ONCE["functools"] % 30_000_000)
    repository.commit()
    status, findings = gate()
    assert (status, findings["test_work"]["first_call"]["verdict"]) == (0, "pass")


def test_a_file_may_become_a_folder_and_a_folder_a_file(repository, gate):
    for path in "tests/data", "tests/inputs/one", "src/notes":
        repository.write(path, "text")
    repository.commit()
    repository.git("rm", "-r", "tests/inputs")
    for path in "tests/data", "src/notes":
        (repository.root / path).unlink()
        repository.write(f"{path}/one", "text")
    repository.write("tests/inputs", "text")
    repository.write(
        "tests/conftest.py",
        "from os.path import isfile\nassert isfile('tests/data/one') and isfile('tests/inputs')",
    )
    status, findings = gate()
    assert (status, findings["test_work"]["pairs"]) == (0, 4)


@pytest.mark.usefixtures("uv")
@pytest.mark.real_start
def test_the_manuals_job_runs_in_a_checkout_like_that_of_actions(repository, monkeypatch, tmp_path):
    manual = Path(__file__).parents[2] / "docs/recipes.md"
    if not manual.exists():
        pytest.skip("needs the manual")
    job = re.search(r"```yaml\n(.*?)```", manual.read_text(encoding="utf-8"), re.DOTALL)[1]
    repository.write("vendor/truecycles/src/truecycles/__init__.py", "")
    repository.write("vendor/truecycles/tests/test_own.py", "import only_for_its_own_tests")
    repository.write("pyproject.toml", PYPROJECT)
    repository.write("backend.py", BACKEND)
    repository.commit()
    repository.git("checkout", "-b", "request")
    repository.write("src/library/__init__.py", work(150_000))
    repository.commit()
    repository.git("checkout", "--detach", "request~")
    repository.git("merge", "--no-ff", "request", "-m", "Merge")
    repository.git("update-ref", "refs/pull/1/merge", "HEAD")
    (tmp_path / "runner").mkdir()
    monkeypatch.chdir(tmp_path / "runner")
    repository.git("init")
    depth = re.search(r"fetch-depth: (\d+)", job)[1]
    reference = "+refs/pull/1/merge:refs/remotes/pull/1/merge"
    repository.git("fetch", "--no-tags", f"--depth={depth}", repository.root.as_uri(), reference)
    repository.git("checkout", "--force", "refs/remotes/pull/1/merge")
    command = re.search(r"run: truecycles (.*)", job)[1].replace("$GITHUB_STEP_SUMMARY", "../summary.md")
    assert main(shlex.split(command)) == 1
    summary = (tmp_path / "summary.md").read_text(encoding="utf-8")
    assert (summary.startswith("**Regression**"), "test_own" in summary) == (True, False)


def test_regressions_come_first_then_improvements_in_every_output(repository, gate, capsys, tmp_path):
    costs = {"same": 1, "faster": 1 / 27, "slower": 1.1, "slowest": 2}
    tests = benchmarks(**{name: f"machine.spend, 270_000 * library.COSTS.get({name!r}, 1)" for name in costs})
    repository.write("tests/test_speed.py", tests)
    repository.write("src/library/__init__.py", "COSTS = {}")
    repository.commit()
    repository.write("src/library/__init__.py", f"COSTS = {costs}")
    saved, page = str(tmp_path / "gate.json"), tmp_path / "summary.md"
    _, findings = gate("HEAD", "--save", saved, "--markdown", str(page))
    assert [(name, f["verdict"], f["improved"]) for name, f in findings.items()] == [
        ("test_slowest", "regression", False),
        ("test_slower", "regression", False),
        ("test_faster", "pass", True),
        ("test_same", "pass", False),
    ]
    assert gate.report["geometric_mean"] == pytest.approx((2.2 / 27) ** 0.25, rel=1e-2)
    shown, _, folded = page.read_text(encoding="utf-8").partition("<details>")
    assert ("Improved: `test_faster`" in shown, "test_same" in shown, "test_same" in folded) == (
        True,
        False,
        True,
    )
    changes = [comparison.changes[0] for comparison in truecycles.load(saved).records]
    assert [(c.candidate, c.ratio) for c in changes] == [(name, f["ratio"]) for name, f in findings.items()]
    assert [change.verdict for change in changes] == ["slower", "slower", "faster", "same"]
    html = ["--html", str(tmp_path / "report.html")] if importlib.util.find_spec("matplotlib") else []
    for more in [], [saved], ["--json"], html, *(["--export", name] for name in FORMATS):
        assert main(["show", saved, *more]) == 0
        assert "test_slowest" in capsys.readouterr().out
