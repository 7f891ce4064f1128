"""Whole runs of the gate, with real workers on a scripted clock."""

import os
import signal
import subprocess
import sys

import pytest
from support.gating import snapshot, verdicts, work
from support.waiting import is_running, wait_until

from truecycles.cli import main
from truecycles.gate.evidence import GATE_RULE

SLOWER = "def work():\n    machine.spend(104_000)\n"


def test_an_unchanged_tree_passes(repository, gate):
    status, findings = gate()
    assert (status, findings["test_work"]["ratio"]) == (0, pytest.approx(1, abs=3e-3))
    assert findings["test_work"]["after"]["cycles"] == pytest.approx(100_000, rel=3e-3)


def test_the_real_schedule_of_looks(repository, gate):
    """One benchmark is clear at the first look. The other's processes differ, and it needs a later one."""
    benchmarks = """
    import library

    def test_work(benchmark):
        benchmark(library.work)

    def test_noisy(benchmark):
        with open("pairs.txt", "a") as file:
            odd = file.tell() % 2
            file.write(".")
        benchmark(machine.spend, 100_000 + library.NOISE * (1 if odd else -1))
    """
    repository.write("tests/test_speed.py", benchmarks)
    repository.write("src/library/__init__.py", work(100_000) + "NOISE = 0")
    repository.commit()
    repository.write("src/library/__init__.py", SLOWER + "NOISE = 1000")
    status, findings = gate("HEAD", "--jobs", "1")
    assert (status, verdicts(findings)) == (1, {"test_work": "regression", "test_noisy": "pass"})
    assert [finding["pairs"] for finding in findings.values()] == [GATE_RULE.fewest, 8]


@pytest.mark.real_start
@pytest.mark.parametrize("platform", ["forked", "spawned"])
def test_a_slowdown_is_named_and_nothing_of_the_users_changes(repository, gate, monkeypatch, platform):
    if platform == "spawned":
        monkeypatch.setattr("truecycles.gate.pool.WorkerPool.fork_after", lambda *_: None)
    repository.write("stashed.txt", "")
    repository.git("stash", "--include-untracked")
    repository.write("src/library/__init__.py", "from library.new import work\n")
    repository.git("add", "--all")
    repository.write("src/library/new.py", SLOWER)
    before, affinity = snapshot(repository.root), getattr(os, "sched_getaffinity", int)(0)
    status, findings = gate()
    assert (status, findings["test_work"]["ratio"]) == (1, pytest.approx(1.04, abs=3e-3))
    assert (snapshot(repository.root), getattr(os, "sched_getaffinity", int)(0)) == (before, affinity)
    assert list(repository.scratch.iterdir()) == []


def test_todays_benchmarks_run_on_both_sides_each_with_its_threshold(repository, gate):
    repository.write("src/library/__init__.py", SLOWER)
    repository.write("tests/helpers.py", "ROUNDS = 7")
    repository.write("pytest.ini", "[pytest]\naddopts = --benchmark-disable -x\n")
    benchmarks = """
    import library, pytest
    from helpers import ROUNDS

    @pytest.mark.benchmark(threshold="5%")
    def test_work(benchmark):
        benchmark(library.work)

    def test_pedantic(benchmark):
        setups = []
        benchmark.pedantic(library.work, setup=lambda: setups.append(1), rounds=ROUNDS)
        assert len(setups) == ROUNDS

    def test_async(benchmark):
        async def twice():
            library.work()
            machine.spend(200_000)
        benchmark(twice)

    @pytest.mark.skip
    def test_skipped(benchmark): ...

    def test_ordinary():
        raise SystemExit
    """
    repository.write("tests/test_speed.py", benchmarks)
    status, findings = gate()
    assert verdicts(findings) == {"test_work": "pass", "test_pedantic": "regression", "test_async": "pass"}
    assert (status, findings["test_async"]["ratio"]) == (1, pytest.approx(304 / 300, abs=3e-3))
    assert "tests/helpers.py, tests/test_speed.py" in gate.report["notes"][0]


def test_a_benchmark_that_one_side_cannot_run_is_named(repository, gate):
    repository.write("src/library/__init__.py", "NEW = True\ndef work():\n    machine.spend(100_000)\n")
    repository.write(
        "tests/test_new.py", "from library import NEW\ndef test_import(benchmark): benchmark(int)\n"
    )
    benchmarks = """
    import library, os, pytest

    def test_fails(benchmark):
        benchmark(lambda: library.NEW)

    def test_fails_afterwards(benchmark):
        benchmark(library.work)
        assert not hasattr(library, "NEW")

    @pytest.mark.skipif(not hasattr(library, "NEW"), reason="old")
    def test_skipped(benchmark):
        benchmark(machine.spend, 1000)

    def test_crashes(benchmark):
        benchmark(os.abort if hasattr(library, "NEW") else library.work)

    def test_another(benchmark):
        benchmark(lambda: library.work())

    def test_fails_everywhere(benchmark):
        benchmark(lambda: library.NEW / 0)
    """
    repository.write("tests/test_speed.py", benchmarks)
    status, findings = gate("HEAD", "--allow", "inconclusive,missing")
    problems = {name: (f["verdict"], (f["problem"] or "").partition("\n")[0]) for name, f in findings.items()}
    assert status == 3
    assert problems == {
        "test_import": ("new", "It cannot be collected at HEAD:"),
        "test_fails": ("new", "It fails at HEAD:"),
        "test_fails_afterwards": ("failed", "It fails in the working tree:"),
        "test_skipped": ("new", "It is skipped at HEAD."),
        "test_crashes": (
            "failed",
            f"In the working tree, the worker crashed: {signal.strsignal(signal.SIGABRT)}",
        ),
        "test_another": ("pass", ""),
        "test_fails_everywhere": ("failed", "It fails on both sides:"),
        "test_work": ("missing", "It exists at HEAD, but not in the working tree."),
    }


def test_a_worker_that_hangs_is_named(repository, gate, monkeypatch):
    from truecycles.gate.messages import RunTest
    from truecycles.workers.worker import Worker

    def send(worker, order, send=Worker.send):
        """Impatient only with the side that hangs, so that a busy machine does not matter."""
        if isinstance(order, RunTest) and "working" in worker.subject.label:
            worker.timeout = 0.2
        send(worker, order)

    monkeypatch.setattr(Worker, "send", send)
    repository.write("src/library/__init__.py", "import time\ndef work():\n    time.sleep(600)\n")
    status, findings = gate()
    assert (status, "In the working tree, the worker hung" in findings["test_work"]["problem"]) == (3, True)


EDITABLE_FINDER = """
import importlib.util, sys

class Finder:
    def find_spec(name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, %r) if name == "library" else None

sys.meta_path.append(Finder)
"""


@pytest.mark.parametrize("install", ["path", "finder", "conftest"])
def test_each_side_imports_its_own_tree_in_spite_of_an_editable_install(
    repository, gate, monkeypatch, install
):
    repository.git("mv", "src", "lib")
    source = repository.root / "lib"
    hook = {"finder": EDITABLE_FINDER % str(source / "library/__init__.py")}.get(
        install, f"import sys; sys.path.insert(0, {str(source)!r})"
    )
    repository.write("tests/conftest.py" if install == "conftest" else "../site/sitecustomize.py", hook)
    monkeypatch.setenv("PYTHONPATH", str(repository.root.parent / "site"), prepend=os.pathsep)
    repository.commit()
    repository.write("lib/library/__init__.py", SLOWER)
    assert gate()[0] == 1


def test_an_installed_copy_is_refused_until_the_source_is_named(repository, gate, monkeypatch):
    repository.git("mv", "src", "lib")
    repository.commit()
    for folder in "lib", "../site":
        repository.write(f"{folder}/library/__init__.py", SLOWER)
    monkeypatch.setenv("PYTHONPATH", str(repository.root.parent / "site"), prepend=os.pathsep)
    status, error = gate()
    assert (status, "import library from" in error, "--path" in error) == (2, True, True)
    assert gate("HEAD", "--path", "lib")[0] == 1


def test_the_build_runs_in_each_tree(repository, gate):
    repository.write(".gitignore", "built.py\n")
    repository.write("source.txt", "def work():\n    machine.spend(100_000)\n")
    repository.write("src/library/__init__.py", "from library.built import work\n")
    repository.commit()
    repository.write("source.txt", SLOWER)
    repository.write("src/library/built.py", SLOWER)
    assert gate("HEAD", "--build", "cp source.txt src/library/built.py")[0] == 1
    assert (gate()[0], "src/library/built.py, which git ignores" in gate.report["notes"][0]) == (0, True)
    status, error = gate("HEAD", "--build", "echo no compiler; exit 7")
    assert (status, "status 7 at HEAD:\nno compiler" in error) == (2, True)


def test_a_submodule_is_taken_at_each_sides_commit(repository, gate, monkeypatch):
    (repository.root / "src").rename(repository.root.parent / "inner")
    monkeypatch.chdir(repository.root.parent / "inner")
    repository.commit()
    monkeypatch.chdir(repository.root)
    repository.commit()
    repository.git("-c", "protocol.file.allow=always", "submodule", "add", "../inner", "src")
    repository.commit()
    repository.write("src/library/__init__.py", SLOWER)
    assert gate()[0] == 1


def test_it_runs_from_a_folder_with_pytests_arguments(repository, gate, monkeypatch):
    repository.write("tests/test_other.py", "def test_other(benchmark):\n    raise SystemExit\n")
    monkeypatch.chdir(repository.root / "tests")
    status, findings = gate("HEAD", "--", str(repository.root / "tests"), "-k", "work")
    assert (status, list(findings)) == (0, ["test_work"])


def test_names_stay_text_in_the_terminal_and_in_markdown(repository, capsys):
    repository.write(
        "pytest.ini", "[pytest]\ndisable_test_id_escaping_and_forfeit_all_rights_to_community_support = 1"
    )
    benchmarks = """
    import library, pytest

    @pytest.mark.parametrize("name", ["<b>|`\\x1b[2J"])
    def test_work(benchmark, name):
        benchmark(library.work)

    def test_fails(benchmark):
        raise ValueError("```<i>\\x1b[2J")
    """
    repository.write("tests/test_speed.py", benchmarks)
    repository.write("../summary.md", "Earlier text\n")
    assert main(["gate", "HEAD", "--markdown", "../summary.md"]) == 3
    markdown = (repository.root.parent / "summary.md").read_text(encoding="utf-8")
    assert markdown.startswith("Earlier text\n")
    assert "\n````\n" in markdown
    for text in markdown, capsys.readouterr().out:
        assert "| `` test_work[<b>\\|`\\x1b[2J] `` |" in text
        assert "\x1b" not in text


def test_bad_input_gets_a_message_and_status_2(repository, gate, monkeypatch, tmp_path):
    assert "no revision 'nowhere'" in gate("nowhere")[1]
    assert "no revision 'HEAD:pytest.ini'" in gate("HEAD:pytest.ini")[1]
    assert "there are no benchmarks" in gate("HEAD", "--", "-k", "nothing")[1]
    assert "unrecognized arguments: --nonsense" in gate("HEAD", "--", "--nonsense")[1]
    repository.write("tests/test_speed.py", "import nothing_of_the_kind")
    assert "nothing_of_the_kind" in gate()[1]
    repository.commit()
    repository.git("clone", "--depth=1", repository.root.as_uri(), str(tmp_path / "shallow"))
    monkeypatch.chdir(tmp_path / "shallow")
    assert "shallow clone" in gate("HEAD~1")[1]
    monkeypatch.chdir(repository.scratch)
    assert "needs a git repository" in gate()[1]


@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_nothing_is_left_after_an_interrupt_or_a_kill(repository, tmp_path, name):
    marker = tmp_path / "pid"
    spin = (
        f"import os\ndef work():\n    os.symlink(str(os.getpid()), {str(marker)!r})\n    while True: pass\n"
    )
    repository.write("src/library/__init__.py", spin)
    before = snapshot(repository.root)
    code = "import signal, sys; from truecycles.cli import main; "
    code += "signal.signal(signal.SIGINT, signal.default_int_handler); sys.exit(main(['gate', 'HEAD']))"
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.DEVNULL) as process:
        wait_until(marker.is_symlink)
        process.send_signal(getattr(signal, name))
    assert process.returncode == (130 if name == "SIGINT" else -signal.SIGKILL)
    wait_until(lambda: not is_running(int(os.readlink(marker))) and not any(repository.scratch.iterdir()))
    assert snapshot(repository.root) == before
