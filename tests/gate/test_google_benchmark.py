"""Google Benchmark's executables: a scripted one for exact figures, and the real library if it is here."""

import json
import shutil
import subprocess
import sys

import pytest

from truecycles.analysis.callgrind import valgrind_missing
from truecycles.cli import main
from truecycles.gate.suites.choosing import chosen
from truecycles.gate.suites.sources import changes_code

SCRIPTED = """#!{python} -S
import json, sys
flags = dict(word[len("--benchmark_"):].split("=", 1) for word in sys.argv[1:])
benchmarks = {benchmarks!r}
print("a banner")
if "list_tests" in flags:
    if flags["filter"] == "^$":
        sys.exit("Failed to match any benchmarks against regex: ^$")
    sys.exit(print(*benchmarks, sep="\\n"))
name, count = flags["filter"][1:-1], int(flags["min_time"][:-1])
with open({log!r}, "a") as log:
    print({side!r}, name, count, file=log)
entry = dict(name=name, iterations=count, time_unit="us", **benchmarks[name])
with open(flags["out"], "w") as file:
    json.dump(dict(context=dict(library_version="v1.9.5"), benchmarks=[entry]), file)
"""
LIBRARY = "void work(long n) { for (volatile long i = 0; i < n * %d; i++) {} }\n"
SOURCE = r"""
#include <benchmark/benchmark.h>
void work(long);
static void plain(benchmark::State& state) { for (auto _ : state) work(state.range(0)); }
BENCHMARK(plain)->Arg(100)->Name("odd<a::b, [c]>(x)+{y}^$|\\*");
BENCHMARK(plain)->Arg(1000)->Iterations(500)->Name("fixed");
BENCHMARK(plain)->Arg(1000)->Threads(2)->Name("threads");
BENCHMARK(plain)->Arg(1000)->Repetitions(2)->ReportAggregatesOnly()->Name("aggregates");
static void paused(benchmark::State& state) {
    for (auto _ : state) { state.PauseTiming(); work(1000); state.ResumeTiming(); }
}
BENCHMARK(paused);
static void broken(benchmark::State& state) { state.SkipWithError("no device"); }
BENCHMARK(broken);
struct Fixture : benchmark::Fixture { void SetUp(const benchmark::State&) override { work(10); } };
BENCHMARK_F(Fixture, test)(benchmark::State& state) { for (auto _ : state) work(100); }
BENCHMARK_MAIN();
"""
REAL = ("--build", "c++ bench.cc lib.cc -lbenchmark -pthread -o bench", "--google-benchmark", "bench")


def timed(microseconds):
    return {"real_time": microseconds, "cpu_time": microseconds}


@pytest.fixture
def script(programs, tmp_path):
    def script(side, **benchmarks):
        names = {name.replace("__", "/"): fields for name, fields in benchmarks.items()}
        text = SCRIPTED.format(python=sys.executable, benchmarks=names, log=str(script.log), side=side)
        programs.write("bench", text)
        (programs.root / "bench").chmod(0o755)

    script.log = tmp_path / "calls.log"
    return script


@pytest.fixture
def real(programs):
    probe = ["c++", "-E", "-include", "benchmark/benchmark.h", "-x", "c++", "/dev/null"]
    if not shutil.which("c++") or subprocess.run(probe, capture_output=True, check=False).returncode:
        pytest.skip("needs a C++ compiler and Google Benchmark")
    programs.write("lib.cc", LIBRARY % 1)
    programs.commit()
    programs.write("bench.cc", SOURCE)
    return programs


def by_name(report):
    return {finding["name"].partition("::")[2]: finding for finding in report["findings"]}


def test_each_benchmark_gets_its_own_verdict(programs, script, judge):
    skip, error = {"skipped": True}, {"error_occurred": True, "error_message": "no device"}
    manual = {"real_time": 7, "cpu_time": 500}
    same = {"same": timed(500), "never": skip}
    script(
        "old",
        **same,
        slower=timed(500),
        gone=timed(500),
        off=timed(500),
        bad=timed(500),
        m__manual_time=manual,
    )
    programs.commit()
    manual = {"real_time": 14, "cpu_time": 500}
    script("new", **same, slower=timed(550), added=timed(500), off=skip, bad=error, m__manual_time=manual)
    status, report = judge("--google-benchmark", "bench", "--threshold", "5%")
    found = by_name(report)
    assert (status, {name: finding["verdict"] for name, finding in found.items()}) == (
        1,
        {
            "same": "pass",
            "slower": "regression",
            "m/manual_time": "regression",
            "added": "new",
            "gone": "missing",
            "off": "missing",
            "bad": "failed",
        },
    )
    assert found["slower"]["ratio"] == pytest.approx(1.1, rel=0.01)
    assert found["slower"]["before"]["unit"] == "iteration"
    assert found["m/manual_time"]["after"]["seconds"] == pytest.approx(14e-6)
    assert "no device" in found["bad"]["problem"]
    assert any("bench::never" in note for note in report["notes"])


def test_both_sides_make_the_same_iterations(programs, script, judge):
    script("old", work=timed(100), other=timed(1))
    programs.commit()
    script("new", work=timed(400), other=timed(1))
    judge("--google-benchmark", "bench", "--", "-k", "work")
    rows = [line.split() for line in script.log.read_text().splitlines()]
    old, new = ([row[1:] for row in rows if row[0] == side][-3:] for side in ("old", "new"))
    assert old == new
    assert old[-1] == old[-2]  # alone as many as together, or a periodic cost might never come
    assert {row[1] for row in rows} == {"work"}


def test_the_real_library_with_a_source_that_only_the_working_tree_has(real, judge):
    real.write("lib.cc", LIBRARY % 50)
    _, report = judge(*REAL, explain=True)
    found = by_name(report)
    assert found.pop("broken")["verdict"] == "failed"
    assert found.pop("paused")["ratio"] < 10
    assert len(found) == 5
    assert {finding["verdict"] for finding in found.values()} == {"regression"}
    assert "Both sides ran the working tree's version of bench.cc." in report["notes"]
    if not valgrind_missing():
        counts = found["fixed/1000/iterations:500"]["simulated"]
        assert 25 < counts["ratio"] < 200
        assert any("loops of several threads" in note for note in report["notes"])


@pytest.mark.skipif(bool(valgrind_missing()), reason="needs Valgrind")
def test_paused_work_is_never_counted_as_instructions(real, judge):
    _, report = judge(*REAL, "--metric", "instructions", "-k", "paused or Fixture")
    found = by_name(report)
    assert found["Fixture/test"]["verdict"] == "pass"
    assert (found["paused"]["verdict"], "PauseTiming" in found["paused"]["problem"]) == ("failed", True)


def test_a_baseline_that_cannot_build_the_new_source_builds_its_own(real, judge):
    real.commit()
    real.write("lib.cc", LIBRARY % 1 + "void more() {}\n")
    added = (
        "void more(); static void fresh(benchmark::State& s) { for (auto _ : s) more(); } BENCHMARK(fresh);"
    )
    real.write("bench.cc", SOURCE + added)
    found = by_name(report := judge(*REAL, "-k", "fresh", "-k", "Fixture")[1])
    assert "Each side was built with its own version of bench.cc." in report["notes"]
    assert (found["fresh"]["verdict"], bool(found["Fixture/test"]["pairs"])) == ("new", True)


def test_bisect_over_history_that_never_had_the_benchmark(real, capfd):
    good = real.git("rev-parse", "HEAD").strip()
    for factor in 200, 201:
        real.write("lib.cc", LIBRARY % factor)
        real.git("commit", "-qam", f"By {factor}")
    assert main(["bisect", good, "HEAD", "--json", "--no-explain", *REAL, "-k", "Fixture"]) == 0
    assert json.loads(capfd.readouterr().out)["culprit"] == real.git("rev-parse", "HEAD^").strip()


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [("a/1", "a/1"), ("/1", "a/1 a/10 ab/1"), ("a*/1", "a/1 ab/1"), ("^a/[0-9]+$", "a/1 a/10"), ("(", "")],
)
def test_patterns(pattern, expected):
    assert chosen(["a/1", "a/10", "ab/1"], [pattern]) == set(expected.split())


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("#define N 1", "#define N 2", True),
        ("static const int M = 1, N = M;", "static const int M = 2, N = M;", True),
        ("enum { N = 1 };", "enum { N = 2 };", True),
        ("constexpr int N{1};", "constexpr int N{2};", True),
        ("int N[] = {1};", "int N[] = {1, 2};", True),
        ("#define SIZE 1", "#define SIZE 2", False),
        ("BENCHMARK(b)->Arg(1);", "BENCHMARK(b)->Arg(2);", False),
        ("void c(State &s) { f(1); }", "void c(State &s) { f(2); }", False),
        ("", "int more() { return 1; }", False),
    ],
)
def test_what_counts_as_code_under_test_in_a_benchmarks_file(tmp_path, old, new, expected):
    for name, text in ("old", old), ("new", new):
        rest = "int helper() { return N; }\r\nvoid b(benchmark::State& s) { use(SIZE); }"
        (tmp_path / name).write_bytes(f"\ufeff{text}\r\n{rest}".encode())
    assert changes_code(tmp_path / "old", tmp_path / "new") == expected
