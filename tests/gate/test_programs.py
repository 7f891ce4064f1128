"""The gate on commands and imports. The changes are far larger than any noise."""

import json
import os
import shutil
import sys

import pytest

from truecycles.analysis.callgrind import valgrind_missing
from truecycles.cli import main
from truecycles.gate.sides import layout
from truecycles.gate.suites.programs.imports import parse_import_times
from truecycles.stats.imports import ModuleTime, dearer_modules

needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

PROGRAM = """
#include <stdio.h>
int main(int count, char **words) {
    long n = 1;
    if (count > 1 && fscanf(fopen(words[1], "r"), "%%ld", &n) != 1) return 1;
    for (volatile long i = 0; i < n * %d; i++) {}
}
"""
BUILD = ("--build", "cc main.c -o program")


def pause(seconds):
    return f"#!/bin/sh\nsleep {seconds}\n"


@pytest.fixture
def repository(programs):
    programs.write("tool", pause(0.001))
    (programs.root / "tool").chmod(0o755)
    programs.write("main.c", PROGRAM % 1000)
    programs.write("src/package/__init__.py", "")
    programs.commit()
    return programs


def test_an_added_wait_is_a_regression(repository, judge):
    repository.write("tool", pause(0.3))
    status, report = judge("--run", "./tool")
    (finding,) = report["findings"]
    assert (status, finding["name"]) == (1, "./tool")
    assert finding["after"]["seconds"] > 0.1
    assert (finding["after"]["unit"], finding["after"]["gc"]) == ("run", None)


def test_cycles_leave_a_wait_out(repository, judge):
    repository.write("tool", pause(0.2))
    _, report = judge("--run", "./tool", "--metric", "cycles")
    assert report["findings"][0]["ratio"] < 10


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        ("echo 'no such key' >&2; exit 7", "status 7. Its standard error ends:\n  no such key"),
        ("sleep 60", "timeout"),
    ],
)
def test_a_command_that_fails_or_hangs_is_failed_with_its_side(repository, judge, script, problem):
    repository.write("tool", f"#!/bin/sh\n{script}\n")
    status, report = judge("--run", "./tool", "--timeout", "3")
    (finding,) = report["findings"]
    assert (status, finding["verdict"]) == (3, "failed")
    assert finding["problem"].startswith("It fails in the working tree")
    assert problem in finding["problem"]
    assert not list(repository.scratch.iterdir())


@pytest.mark.parametrize("command", ["cat main.c", "sh -c 'wc < main.c'", "python -c 'import json'"])
def test_a_program_from_outside_the_trees_is_refused(repository, judge, command):
    status, message = judge("--run", "./tool", "--run", command)
    assert status == 2
    assert f"`{command}` runs none of the project's code" in message


def test_cached_bytecode_counts_as_its_source(repository, judge):
    commands = [word for number in "12" for word in ("--run", f"python -S -c 'import package' {number}")]
    assert [bool(finding["pairs"]) for finding in judge(*commands)[1]["findings"]] == [True, True]


@pytest.mark.parametrize("ignored", ["program", ""])
def test_the_working_trees_own_build_is_never_run(repository, judge, ignored):
    repository.write(".gitignore", ignored)
    shutil.copy(shutil.which("true"), repository.root / "program")
    status, message = judge("--run", f"{repository.root}/program")
    assert status == 2
    assert "there is no program: make it with --build" in message


def test_any_way_to_the_projects_program_leads_to_each_sides(repository, judge, monkeypatch):
    commands = [f"{repository.root}/tool", "tool", "cd src && ../tool > out", "./tool '2**9' " + "x" * 300]
    monkeypatch.setenv("PATH", f"{repository.root}{os.pathsep}{os.environ['PATH']}")
    repository.write("tool", "#!/bin/sh\nexit 1\n")
    _, report = judge(*(f"--run={command}" for command in commands))
    assert [f["problem"].partition(":")[0] for f in report["findings"]] == [
        "It fails in the working tree"
    ] * 4


def test_an_installed_copy_of_the_package_is_refused(repository, judge, tmp_path, monkeypatch):
    repository.git("mv", "src", "python")
    repository.commit()
    shutil.copytree(repository.root / "python", tmp_path / "site-packages")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site-packages"))
    status, message = judge("--import", "package")
    assert (status, "outside that side's tree" in message) == (2, True)
    assert judge("--import", "package", "--path", "python")[0] != 2


@needs_cc
def test_a_native_regression_has_its_instructions_and_its_layout_said(repository, judge):
    repository.write("main.c", PROGRAM % 30_000_000)
    status, report = judge(*BUILD, "--run", "./program", explain=True)
    assert (status, report["notes"]) == (1, [layout.ALIGNED])
    if not valgrind_missing():
        counts = report["findings"][0]["simulated"]
        assert (counts["verdict"], counts["functions"][0][:2]) == ("more", ["main", "program"])


@needs_cc
def test_alignment_keeps_the_builds_own_flags_and_can_be_turned_off(repository, judge, monkeypatch):
    monkeypatch.delenv("CFLAGS", raising=False)
    source = "void f(void) {}\nvoid g(void) {}\nint main(void) { return (long)f % 64 || (long)g % 64; }\n"
    repository.write("main.c", source)
    repository.commit()
    build = ("--build", 'test -z "$CFLAGS" && cc main.c -o program', "--run", "./program", "--budget", "5")
    assert judge(*build)[1]["findings"][0]["verdict"] != "failed"
    assert judge(*build, "--no-align")[1]["findings"][0]["verdict"] == "failed"
    direct = ("--build", f"{shutil.which('cc')} main.c -o program", "--run", "./program || true")
    _, report = judge(*direct, "--budget", "10")
    assert report["notes"] == [layout.UNALIGNED]


@needs_cc
@pytest.mark.parametrize("state", ["changed", "new", "ignored"])
def test_both_sides_read_the_same_input(repository, judge, state):
    repository.write(".gitignore", "size.txt\n" * (state == "ignored"))
    if state == "changed":
        repository.write("size.txt", "no number")
    repository.commit()
    repository.write("size.txt", "5")
    _, report = judge(*BUILD, "--run", "./program size.txt")
    assert report["findings"][0]["pairs"]
    assert ("Both sides ran the working tree's version of size.txt." in report["notes"]) == (
        state != "ignored"
    )


@pytest.mark.skipif(bool(valgrind_missing()), reason="needs Valgrind")
@needs_cc
def test_instructions_as_the_metric(repository, judge):
    repository.write("main.c", PROGRAM % 1_000_000)
    repository.commit()
    repository.write("main.c", PROGRAM % 1_050_000)
    status, report = judge(*BUILD, "--run", "./program", "--metric", "instructions", "--threshold", "2%")
    assert (status, report["findings"][0]["ratio"]) == (1, pytest.approx(1.049, abs=0.002))


def test_peak_memory_is_judged_with_no_tracer(repository, judge, monkeypatch):
    monkeypatch.setitem(sys.modules, "memray", None)
    repository.write("src/package/__init__.py", "table = b'x' * 2**24\n")
    status, report = judge("--run", "python -c 'import package'", "--import", "package", "--memory", "50%")
    assert status == 1
    for finding in report["findings"]:
        before, after = (finding["memory"][side] for side in ("before", "after"))
        assert after["peak"] - before["peak"] == pytest.approx(2**24, rel=0.1)
        assert (finding["memory"]["grew"], after["retained"]) == (["peak"], None)


def test_a_slower_import_names_the_new_module_and_its_importer(repository, judge, capfd):
    repository.write("src/package/__init__.py", "import package.heavy\n")
    repository.write("src/package/heavy.py", "import time, package.inner\ntime.sleep(0.1)\n")
    repository.write("src/package/inner.py", "import time\ntime.sleep(0.1)\n")
    status, report = judge("--import", "package", "--save", "../saved.json")
    (finding,) = report["findings"]
    assert (status, finding["name"]) == (1, "import package")
    module = finding["modules"][0]
    assert (module["module"], module["importer"], module["new"]) == ("package.heavy", "package", True)
    assert module["after"] >= 0.2
    assert main(["show", "../saved.json"]) == 0
    assert "Modules that are new or dearer in `import package`" in capfd.readouterr().out


def test_import_times_keep_their_importers():
    rows = [(5, 5, "c"), (7, 3, "b"), (1, 3, "d"), (20, 1, "a")]
    log = "".join(f"import time: {own:9} | {99:10} |{' ' * depth}{name}\r\n" for own, depth, name in rows)
    found = {each.name: each[1:] for each in parse_import_times(log.replace("\r", ""))}
    assert found == {"a": (None, 20e-6), "b": ("a", 7e-6), "c": ("b", 5e-6), "d": ("a", 1e-6)}


def test_a_dearer_module_is_told_from_a_slower_machine():
    def run(speed, extra):
        return [ModuleTime(f"m{at}", "top", speed * (1 + extra * (at == 3))) for at in range(10)]

    (change,) = dearer_modules([[run(1, 0), run(2, 1)]] * 11, 1.1)
    assert (change.module, change.importer, change.new, change.before, change.after) == (
        "m3",
        "top",
        False,
        1,
        2,
    )


@pytest.mark.parametrize("benchmark_words", [["--import", "package"], ["--run", "python bench/time_it.py"]])
def test_bisect_finds_the_commit_with_a_benchmark_that_was_never_committed(
    repository, capfd, benchmark_words
):
    commits = []
    for number, seconds in enumerate([0.002, 0.002, 0.1, 0.1]):
        repository.write("src/package/__init__.py", f"import time\ntime.sleep({seconds})  # {number}\n")
        repository.commit()
        commits.append(repository.git("rev-parse", "HEAD").strip())
    repository.write("bench/time_it.py", "import helper, package\n")
    repository.write("bench/helper.py", "")
    assert main(["bisect", commits[0], "HEAD", "--json", "--threshold", "50%", *benchmark_words]) == 0
    assert json.loads(capfd.readouterr().out)["culprit"] == commits[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--import", "a; b"], "takes a module's name"),
        (["--run", " "], "is empty"),
        (["--run", "./tool", "--", "tests"], "only -k PATTERN may follow"),
        (["--run", "./tool", "-k", "other"], "-k chose none"),
        (["--google-benchmark", "absent"], "there is no absent"),
        (["--google-benchmark", "tool"], "does not answer as Google Benchmark's"),
    ],
)
def test_bad_input_is_named(repository, judge, arguments, message):
    status, error = judge(*arguments)
    assert (status, message in error) == (2, True), error
