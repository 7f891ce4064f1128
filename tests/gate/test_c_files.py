"""The gate on a repository that has only C in it. The changes are far larger than any noise."""

import json
import shutil
import sys

import pytest

from truecycles import get_include
from truecycles.analysis.callgrind import valgrind_missing
from truecycles.cli import main
from truecycles.gate.request import Request
from truecycles.gate.suites.kinds import suite_for
from truecycles.gate.suites.sources import functions_in

pytestmark = pytest.mark.skipif(
    not (shutil.which("cc") and sys.platform == "linux"), reason="needs a C compiler and Linux"
)

WORK = "void work(int n) { for (volatile int i = 0; i < n * %d; i++) {} }\n"
BLOCK = '#include "truecycles_bench.h"\nvoid work(int);\nTC_BENCH(%s) { TC_LOOP work(%d); }\n'


@pytest.fixture
def gate(project, programs, capfd):
    project.write("lib.c", WORK % 1)
    project.write("k.c", BLOCK % ("b", 100))
    project.commit()

    def run(*files):
        options = ["--json", "--no-explain", "--threshold", "99%"]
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


def test_a_constant_that_a_helper_uses_is_code_under_test(project, gate):
    source = "#define TIMES %d\n" + BLOCK.replace("work(%d)", "helper()").replace(
        "TC_BENCH(%s)", "TC_BENCH(b)"
    )
    helper = "static void helper(void) { work(100 * TIMES); }\nTC_BENCH"
    project.write("k.c", source.replace("TC_BENCH", helper) % 1)
    project.commit()
    project.write("k.c", source.replace("TC_BENCH", helper) % 30)
    assert gate("k.c", "lib.c")[0] == 1


@pytest.mark.parametrize("committed", [True, False])
def test_both_sides_read_the_input_that_the_benchmark_names(project, gate, committed):
    read = 'int n; if (fscanf(fopen("data/size.txt", "r"), "%d", &n) != 1) __builtin_abort(); TC_LOOP'
    project.write("k.c", "#include <stdio.h>\n" + (BLOCK % ("b", 1)).replace("TC_LOOP", read))
    if committed:
        project.write("data/size.txt", "no number")
    project.commit()
    project.write("data/size.txt", "5")
    _, report = gate("k.c", "lib.c")
    assert report["findings"][0]["pairs"]
    assert report["notes"] == ["Both sides ran the working tree's version of data/size.txt."]


def test_bisect_with_a_file_that_only_the_working_tree_has(project, gate, capfd):
    good = project.git("rev-parse", "HEAD").strip()
    for factor in 200, 201:
        project.write("lib.c", WORK % factor)
        project.commit()
    project.write("bench/new.c", BLOCK % ("parse", 100))
    assert main(["bisect", good, "HEAD", "--json", "--no-explain", "--", "bench/new.c", "lib.c"]) == 0
    assert json.loads(capfd.readouterr().out)["culprit"] == project.git("rev-parse", "HEAD^").strip()


def test_a_program_from_the_projects_own_build(project, gate, capfd, monkeypatch):
    monkeypatch.delenv("LD_PRELOAD", raising=False)
    monkeypatch.setenv("INCLUDE", get_include())
    project.write(
        "lib.c", "#include <stdlib.h>\n" + (WORK % 30).replace("{ for", "{ free(malloc(9999)); for")
    )
    build = 'cc -I "$INCLUDE" k.c lib.c "$INCLUDE/truecycles_main.c" -o bench'
    options = ["--json", "--threshold", "99%", "--memory", "10%", "--build", build]
    assert main(["gate", "HEAD", *options, "--", "bench", "-k", "b"]) == 1
    (finding,) = json.loads(capfd.readouterr().out)["findings"]
    assert (finding["name"], finding["memory"]["after"]["peak"]) == ("bench::b", 9999)
    assert finding["profile"]["functions"][0]["name"] == "work"
    assert valgrind_missing() or finding["simulated"]["verdict"] == "more"


def test_a_pattern_is_not_taken_for_a_file():
    request = Request(threshold=0.02, arguments=["tests", "-k", "parse.c"])
    assert suite_for(request).collector == "pytest"
