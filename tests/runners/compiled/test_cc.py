"""TC_BENCH files, really compiled. Costs that are compared differ by far more than any noise."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import truecycles as tc
from truecycles.cli import main

pytestmark = pytest.mark.skipif(
    not (shutil.which("cc") and sys.platform == "linux"), reason="needs a C compiler and Linux"
)

HEAD = '#include <stdio.h>\n#include <stdlib.h>\n#include "truecycles_bench.h"\n'
CHAIN = """
#ifndef STEPS
#define STEPS 100
#endif
static __attribute__((noinline)) uint64_t chain(uint64_t x, size_t steps) {
    while (steps--) { x *= x; tc_hide(x); }
    return x;
}
TC_BENCH(chain) { uint64_t x = 3; size_t n = tc_size(STEPS); TC_LOOP { x = chain(x, n); tc_keep(x); } }
"""
KINDS = """
struct wide { char bytes[40]; };
static unsigned total(const unsigned char *p) {
    unsigned sum = 0;
    for (int i = 0; i < 99; i++) sum = sum * 31 + p[i];
    return sum;
}
TC_BENCH(one_cycle) { uint64_t x = 1, y = 3; tc_hide(y); TC_LOOP { x += y; tc_hide(x); } }
TC_BENCH(kinds) {
    static struct wide w; unsigned char a[99] = {1}; float f = 1; double d = 1; short s = 1;
    tc_keep(a); tc_items(99);
    TC_LOOP { tc_hide(f); tc_hide(d); tc_hide(s); tc_hide(w); tc_clobber(); tc_keep(total(a)); tc_keep(w); }
}
TC_BENCH(unused) { unsigned char a[99] = {1}; TC_LOOP { total(a); } }
TC_BENCH(folded) { TC_LOOP { tc_keep(6 * 7); } }
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(text, name="k.c"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(HEAD + text, encoding="utf-8")
    return name


@pytest.mark.parametrize("compiler", ["gcc -std=c99", "clang -std=c99", "gcc -std=c++11", "clang++"])
def test_the_header_is_clean_and_only_an_emptied_loop_is_flagged(compiler):
    if not shutil.which(compiler.split()[0]) or ("++" in compiler and not shutil.which("g++")):
        pytest.skip(f"needs {compiler}")
    file = write(KINDS, "k.cpp" if "++" in compiler else "k.c")
    strict = f"{compiler} -Wall -Wextra -Wpedantic -Werror"
    assert list(tc.compile(file, strict)) == ["one_cycle", "kinds", "unused", "folded"]
    results = {name: tc.bench(each, budget=0.02) for name, each in tc.compile(file, f"{strict} -O2").items()}
    flagged = [name for name, r in results.items() if any("optimised away" in w.message for w in r.warnings)]
    assert flagged == ["unused", "folded"]
    assert results["kinds"].settings.per == 99


def test_the_set_up_and_the_end_run_once_around_an_exact_count(capfd):
    file = write('TC_BENCH(n) { int n = 0; puts("start"); TC_LOOP n++; printf("%d\\n", n); }')
    assert tc.bench(tc.compile(file)["n"], rounds=7, batch=5, warmup=1).calls == 40
    assert capfd.readouterr().out == "start\n40\n"


FAILURES = {
    "TC_LOOP { int *volatile p = 0; *p = 1; }": "crashed: Segmentation fault",
    "long n = 0; TC_LOOP if (++n == 100000) exit(0);": "ended with status 0",
    "TC_LOOP for (;;) tc_clobber();": "hung",
    "TC_LOOP raise(SIGILL);": "instruction that this processor lacks",
    "TC_LOOP break;": "left its TC_LOOP early",
    "TC_LOOP return;": "left its TC_LOOP early",
    "TC_LOOP rand(); TC_LOOP rand();": "second TC_LOOP",
    "tc_items(0); TC_LOOP rand();": "positive count",
    "": "without reaching a TC_LOOP",
}


def test_each_failure_is_named_and_the_others_report(capfd):
    blocks = "".join(f"TC_BENCH(bad{number}) {{ {body} }}\n" for number, body in enumerate(FAILURES))
    file = write(f"#include <signal.h>\n{blocks}{CHAIN}")
    assert main(["cc", file, "--timeout", "3", "--budget", "0.05", "--save", "out.json"]) == 2
    err = capfd.readouterr().err
    assert tc.load("out.json").name == "chain"
    for number, (line, words) in enumerate(zip(err.splitlines(), FAILURES.values(), strict=True)):
        assert f"bad{number} " in line
        assert words in line


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
def test_an_exception_leaves_the_interpreter_running():
    file = write('#include <stdexcept>\nTC_BENCH(b) { TC_LOOP throw std::runtime_error("boom"); }', "k.cpp")
    with pytest.raises(tc.InputError, match=r"(?s)b threw an exception.*boom"):
        tc.bench(tc.compile(file)["b"])


def test_a_compilers_error_is_shown_and_leaves_nothing(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert main(["cc", write("TC_BENCH(b) { no_such_name; }")]) == 2
    assert "k.c:4" in capsys.readouterr().err
    assert os.listdir() == ["k.c"]


def test_sources_headers_and_macros_reach_the_compiler_without_a_shell(capfd):
    Path("my é").mkdir()
    Path("my é/lib.h").write_text("double root(double);")
    write("#include <math.h>\ndouble root(double x) { return cbrt(x); }", "my é/$(touch x).c")
    file = write('#include "lib.h"\nTC_BENCH(b) { puts(TEXT); TC_LOOP tc_keep(root(2)); }', "-k;.c")
    more = {"sources": ["my é/$(touch x).c"], "include": "my é", "define": {"TEXT": '"`id`"'}}
    tc.bench(tc.compile(file, libraries="m", **more)["b"], budget=0.01)
    assert capfd.readouterr().out == "`id`\n"


def test_compilers_are_compared_over_layouts():
    compilers = ["--compiler", "cc -O2", "--compiler", "cc -O2 -DSTEPS=2000"]
    assert main(["cc", write(CHAIN), *compilers, "--layouts", "6", "--save", "out.json"]) == 0
    comparison = tc.load("out.json")
    assert [len(result.parts) for result in comparison.results] == [6, 6]
    assert (comparison.changes[0].pairs, comparison.changes[0].candidate) == (6, f"chain [{compilers[3]}]")
    assert comparison.changes[0].typical_ratio > 4


@pytest.mark.skipif(not shutil.which("nm") or platform.machine() != "x86_64", reason="needs nm, on x86-64")
def test_four_layouts_cover_a_cache_line():
    build = tc.compile(write(CHAIN))["chain"].build
    tables = [subprocess.check_output(["nm", build.program(n)], text=True).splitlines() for n in range(4)]
    starts = [int(line[:16], 16) for table in tables for line in table if line.endswith("tc_bench_chain")]
    assert sorted(start % 64 for start in starts) == [0, 16, 32, 48]


def test_a_python_rival_takes_turns_with_a_block():
    chain = tc.compile(write(CHAIN), layouts=2)["chain"]
    comparison = tc.compare(chain, "sum(range(5000))", budget=0.2)
    assert [result.name for result in comparison.results] == ["chain", "sum(range(5000))"]
    assert comparison.changes[0].typical_ratio > 10


def test_a_sweep_sets_the_size():
    targets = tc.compile(write(CHAIN + "TC_BENCH(fixed) { TC_LOOP rand(); }"))
    small, large = tc.sweep(targets["chain"], int, [100, 10_000], budget=0.1).results
    assert large.seconds.min > 10 * small.seconds.min
    with pytest.raises(tc.InputError, match="takes no size"):
        tc.sweep(targets["fixed"], int, [1, 2])


def test_a_sweep_of_several_is_a_race():
    file = write(CHAIN + "TC_BENCH(long_chain) { size_t n = 30 * tc_size(1); TC_LOOP tc_keep(chain(3, n)); }")
    assert main(["cc", file, "--sweep", "100,400", "--budget", "0.4", "--save", "out.json"]) == 0
    quick, slow = tc.load("out.json").sweeps
    assert (quick.name, slow.name, slow.sizes) == ("chain", "long_chain", [100, 400])
    assert slow.results[1].seconds.min > 5 * quick.results[1].seconds.min


def test_the_fixture_takes_a_block(project):
    write(CHAIN, str(project.root / "k.c"))
    project.write("conftest.py", "")
    project.write(
        "test_c.py", "import truecycles\ndef test_c(benchmark): benchmark(truecycles.compile('k.c')['chain'])"
    )
    run = project.pytest()
    assert run.returncode == 0, run.stdout
    assert "per iteration" in run.stdout
