"""The gate on a repository that has only C in it. The changes are far larger than any noise."""

import json
import shutil

import pytest

from truecycles import _core
from truecycles.cli import main
from truecycles.gate.suites.sources import functions_in

pytestmark = pytest.mark.skipif(
    not (shutil.which("cc") and hasattr(_core, "start_loop")), reason="needs a C compiler and glibc"
)

WORK = "void work(int n) { for (volatile int i = 0; i < n * %d; i++) {} }\n"
BLOCK = '#include "truecycles_bench.h"\nvoid work(int);\nTC_BENCH(%s) { TC_LOOP work(%d); }\n'


@pytest.fixture
def gate(project, capfd):
    for name in "conftest.py", "pytest.ini":
        (project.root / name).unlink()
    project.write("lib.c", WORK % 1)
    project.write("k.c", BLOCK % ("b", 100))
    project.commit()

    def run(*files):
        options = ["--json", "--no-explain", "--threshold", "99%", "--budget", "1"]
        status = main(["gate", "HEAD", *options, "--", *files])
        out, err = capfd.readouterr()
        return status, json.loads(out) if out else err

    return run


def test_a_slower_library_is_found_beside_a_benchmark_that_crashes(project, gate):
    project.write("lib.c", WORK % 30)
    project.write("k.c", BLOCK % ("b", 100) + "TC_BENCH(bad) { TC_LOOP __builtin_abort(); }")
    status, report = gate("k.c", "l*.c")
    assert {f["name"]: f["verdict"] for f in report["findings"]} == {
        "k.c::b": "regression",
        "k.c::bad": "failed",
    }
    assert (status, report["findings"][0]["after"]["gc"]) == (1, None)


def test_an_edited_benchmark_runs_on_both_sides(project, gate):
    project.write("k.c", BLOCK % ("b", 3000))
    _, report = gate("k.c", "lib.c")
    assert report["findings"][0]["ratio"] < 5
    assert report["notes"] == ["Both sides ran the working tree's version of k.c."]


def test_code_under_test_in_the_benchmark_file_stays_each_sides_own(project, gate):
    project.write("k.c", BLOCK % ("b", 100) + WORK % 1)
    project.commit()
    project.write("k.c", BLOCK % ("b", 100) + WORK % 30)
    status, report = gate("k.c")
    assert status == 1
    assert "Each side ran its own version of k.c" in report["notes"][0]


def test_a_compilers_error_exits_2(project, gate):
    project.write("lib.c", "no such thing")
    status, message = gate("k.c", "lib.c")
    assert status == 2
    assert "lib.c:1" in message


def test_functions_are_read_without_comments_or_layout(tmp_path):
    text = '\ufeffnamespace n { int f() {\r\n return 1; /* } */ } }\r\nTC_BENCH( b ) { puts("}"); }'
    (tmp_path / "k.cc").write_bytes(text.encode())
    assert functions_in(tmp_path / "k.cc") == ({"b": '{ puts ( "}" ) ; }'}, {"{ return 1 ; }"})
