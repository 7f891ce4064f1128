"""A block runs in an ordinary program. Costs that are compared differ by far more than any noise."""

import os
import platform
import random
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from msgspec.structs import replace
from support.counting import needs_perf
from support.saved import scaled

import truecycles as tc
from truecycles.analysis.callgrind import valgrind_missing
from truecycles.cli import main
from truecycles.results.records import Settings
from truecycles.runners.compiled import checks
from truecycles.runners.compiled.instrument import ProgramInstrument
from truecycles.runners.compiled.process import Batch
from truecycles.sampling.instrument import Reading

pytestmark = pytest.mark.skipif(
    not (shutil.which("cc") and shutil.which("c++") and sys.platform == "linux"),
    reason="needs C and C++ compilers, and Linux",
)

HEAD = "".join(
    f"#include <{name}.h>\n" for name in ("stdio", "stdlib", "string", "unistd", "truecycles_bench")
)
SPIN = "static void spin(long n) { for (volatile long i = 0; i < n; i++) {} }\n"
TOUCH = """
#include <sys/mman.h>
static void touch(int pages) {
    volatile char *start = mmap(0, pages << 16, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int page = 0; page < pages; page++) start[page << 16] = 1;
    munmap((void *)start, pages << 16);
}
"""
OWN_NEW = """
#include <new>
void *operator new(size_t size) { return (char *)malloc(size + 16) + 16; }
void operator delete(void *block) noexcept { free((char *)block - 16); }
"""
OWN_MALLOC = """
static char arena[1 << 24] __attribute__((aligned(16))); static size_t used;
void *malloc(size_t size) { void *block = arena + used; used = (used + size + 15) / 16 * 16; return block; }
void *calloc(size_t count, size_t size) { return malloc(count * size); }
void *realloc(void *block, size_t size) { return block ? memcpy(malloc(size), block, size) : malloc(size); }
void free(void *block) { (void)block; }
TC_BENCH(b) { char *copy = strdup("x"); if (copy < arena || copy > arena + used) abort();
    TC_LOOP tc_keep(rand()); }
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LD_PRELOAD", raising=False)  # a sanitizer's, which is for the extension


def block(text, name="k.c", compiler="cc -O2", **more):
    Path(name).write_text(HEAD + text)
    return tc.compile(name, compiler, **more)["b"]


def codes(result):
    return [warning.code for warning in result.warnings]


def test_the_main_is_kept_for_each_command_and_a_cache_is_optional(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for compiler in "cc -O2", "cc -O2 -DSIZE=2", "cc -O2 -fno-plt":
        assert tc.bench(block("TC_BENCH(b) { TC_LOOP rand(); }", compiler=compiler), rounds=1).calls
    assert len(list(tmp_path.glob("truecycles/main/*.o"))) == 2
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    assert block("TC_BENCH(b) { TC_LOOP rand(); }").name == "b"


def test_no_python_is_in_the_process(capfd):
    maps = 'char line[999]; FILE *f = fopen("/proc/self/maps", "r"); while (fgets(line, 999, f)) puts(line);'
    tc.bench(block(f"TC_BENCH(b) {{ {maps} TC_LOOP rand(); }}"), rounds=1)
    output = capfd.readouterr().out
    assert "libc" in output
    assert "python" not in output.replace(os.getcwd(), "")


def test_an_own_malloc_serves_libc_too_and_has_a_reason_for_no_memory():
    result = tc.bench(block(OWN_MALLOC), budget=0.01, memory=True)
    assert (result.memory, "a malloc of its own" in result.reasons["memory"]) == (None, True)


@pytest.mark.skipif(not os.path.exists("/usr/include/jemalloc/jemalloc.h"), reason="needs jemalloc")
def test_a_linked_allocator_is_the_one_that_runs_and_is_traced():
    check = (
        'size_t n = 8; uint64_t *made; mallctl("thread.allocatedp", &made, &n, 0, 0); uint64_t was = *made;'
    )
    body = (
        f"{check} TC_LOOP {{ char *p = new char[1000]; tc_keep(p); delete[] p; }} if (*made == was) abort();"
    )
    target = block(f"#include <jemalloc/jemalloc.h>\nTC_BENCH(b) {{ {body} }}", "k.cc", libraries="jemalloc")
    use = tc.bench(target, budget=0.01, memory=True).memory
    assert (use.peak, use.allocations, use.retained) == (1000, 1, 0)


@pytest.mark.parametrize(
    ("head", "body", "expected"),
    [
        (OWN_NEW, "int *p = new int; tc_keep(p); delete p;", (20, 1, 0)),
        ("", "tc_keep(malloc(100)); void *p = calloc(9, 100); tc_keep(p); free(p);", (1000, 2, 100)),
        ("void *kept;", "free(kept); tc_keep(kept = malloc(500));", (500, 1, 0)),
        ("void *p;", "TC_UNTIMED { p = malloc(700); } tc_keep(p = realloc(p, 1000)); free(p);", (300, 1, 0)),
        ("void *p;", "free(p); tc_keep(p = realloc(NULL, 500));", (500, 1, 0)),
        (
            "#include <sys/mman.h>\nvoid *p = mmap(0, 1 << 16, PROT_READ, MAP_PRIVATE | MAP_ANON, -1, 0);",
            "p = mremap(p, 1 << 16, 1 << 20, MREMAP_MAYMOVE); TC_UNTIMED mremap(p, 1 << 20, 1 << 16, 0);",
            (2**20 - 2**16, 1, 0),
        ),
    ],
)
def test_memory_is_exact(head, body, expected):
    use = tc.bench(
        block(f"{head}\nTC_BENCH(b) {{ TC_LOOP {{ {body} }} }}", "k.cc"), budget=0.01, memory=True
    ).memory
    assert (use.peak, use.allocations, use.retained) == expected
    assert bool(use.unseen) == (head is OWN_NEW)


def test_an_untimed_section_runs_in_every_iteration_and_is_not_counted(capfd):
    body = 'int n = 0; TC_LOOP { TC_UNTIMED { n++; usleep(20000); continue; } spin(100); } printf("%d", n);'
    result = tc.bench(block(f"{SPIN}TC_BENCH(b) {{ {body} }}"), rounds=9, batch=1, warmup=0)
    assert capfd.readouterr().out == "9"
    assert result.seconds.min < 0.01
    assert "off-cpu" not in codes(result)


@pytest.mark.parametrize(("steps", "warned"), [(1, True), (100_000, False)])
def test_a_timed_part_too_short_for_its_pause_is_warned_of(steps, warned):
    target = block(f"{SPIN}TC_BENCH(b) {{ TC_LOOP {{ TC_UNTIMED spin(9); spin({steps}); }} }}")
    assert ("short-timed-part" in codes(tc.bench(target, budget=0.05, cycles="estimated"))) == warned


@pytest.mark.parametrize(
    ("hz", "said"), [(2e9, "Only 200 cycles are timed"), (None, "Only 100 ns are timed")]
)
def test_a_short_timed_part_is_in_cycles_only_where_there_is_a_clock(hz, said, monkeypatch):
    monkeypatch.setattr(checks, "later_seconds", lambda result: 100e-9)
    result = replace(scaled(), hz=hz, settings=Settings(rounds=1))
    (warning,) = checks.with_warnings(result, None, SimpleNamespace(pauses=7, iterations=7), None, 0).warnings
    assert (said in warning.message, "cycles" in warning.message) == (True, bool(hz))


@pytest.mark.parametrize(
    ("timed", "untimed", "cpu", "expected"),
    [(100, 50, 152, 102), (4100, 50, 150, 100), (100, 4050, 150, 100), (1100, 1100, 2000, 1000)],
)
def test_a_stay_off_the_cpu_goes_to_the_part_that_it_fits_in(timed, untimed, cpu, expected):
    batch = Batch(Reading(0, timed + untimed, cpu), untimed, 1, [])
    reading = ProgramInstrument.timed_part(SimpleNamespace(ticks_per_cpu_unit=1, tick_hz=2e9), batch)
    assert (reading.ticks, reading.cpu) == (timed, expected)


@needs_perf
def test_events_are_the_programs_own_and_leave_untimed_sections_out():
    source = TOUCH + "TC_BENCH(b) { TC_LOOP { TC_UNTIMED touch(5); touch(2); } }"
    result = tc.bench(block(source), budget=0.05, events=["page-faults"])
    assert result.events["page-faults"].median == pytest.approx(2, abs=0.01)


def test_simulated_counts_leave_untimed_sections_out():
    if valgrind_missing():
        pytest.skip("needs Valgrind")
    plain, paused = (
        tc.bench(
            block(f"{SPIN}TC_BENCH(b) {{ TC_LOOP {{ {more} spin(1000); }} }}"), budget=0.02, simulate=True
        )
        for more in ("", "TC_UNTIMED spin(5000);")
    )
    assert paused.simulated["instructions"] == pytest.approx(plain.simulated["instructions"], abs=10)


@pytest.mark.parametrize(("restore", "warned"), [("", True), ("TC_UNTIMED left = 100000;", False)])
def test_a_first_iteration_that_uses_up_its_input_is_warned_of(restore, warned, monkeypatch):
    monkeypatch.setattr("truecycles.runners.compiled.checks._LONGEST_REPEATED", 99)
    source = f"{SPIN}TC_BENCH(b) {{ long left = 100000; TC_LOOP {{ {restore} spin(left); left = 10; }} }}"
    assert ("first-call" in codes(tc.bench(block(source), budget=0.05))) == warned


@pytest.mark.skipif(not shutil.which("objdump"), reason="needs binutils")
def test_an_explanation_names_libcs_functions_and_each_source_file():
    Path("parse.c").write_text(
        "#include <stdlib.h>\n\ndouble parse(char *text) { return 1 + strtod(text, 0); }\n"
    )
    source = 'double parse(char *); TC_BENCH(b) { TC_LOOP tc_keep(parse("1.23456789012345678e-300")); }'
    functions = tc.explain(block(source, sources=["parse.c"]), budget=0.5).functions
    assert (functions[0].name, "libc" in functions[0].file) == ("strtod", True)
    assert [(f.file, f.line) for f in functions if f.name == "parse"] == [("parse.c", 3)]


@pytest.mark.parametrize("name", ["k.c", "k.cc"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_bit_fields_can_be_kept_and_hiding_a_constant_is_explained(name, compiler):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    strict = f"{compiler} -O2 -Wall -Wextra -Wpedantic -Werror"
    fine = "struct { int bits : 3; } s = {1}; volatile int v = 1;"
    fine += "TC_LOOP { TC_UNTIMED tc_hide(v); tc_keep(s.bits); }"
    block(f"TC_BENCH(b) {{ {fine} }}\n", name, strict)
    with pytest.raises(tc.InputError, match=r"needs.a.variable.that.is.not.const"):
        block("TC_BENCH(b) { const int n = 1; TC_LOOP tc_hide(n); }\n", name, compiler)


@pytest.mark.parametrize(
    "compiler", ["gcc -std=c++17", "c++ -O2 -flto", "c++ -O2 -static", "c++ -x c++ -DERROR"]
)
def test_ordinary_flags_and_a_main_of_the_files_own(compiler):
    source = (
        "#include <string>\nint main() { abort(); }\nTC_BENCH(b) { TC_LOOP tc_keep(std::string(99, 'x')); }"
    )
    assert tc.bench(block(source, "k.cc", compiler), rounds=2, batch=1, warmup=0).calls == 2


@pytest.mark.skipif(not shutil.which("nm") or platform.machine() != "x86_64", reason="needs nm, on x86-64")
def test_layouts_differ_when_unused_sections_are_dropped():
    random.seed(0)
    build = block(
        "TC_BENCH(b) { TC_LOOP rand(); }", compiler="cc -O2 -ffunction-sections -Wl,--gc-sections"
    ).build
    tables = [subprocess.check_output(["nm", build.program(n)], text=True).splitlines() for n in range(4)]
    assert (
        len({int(line[:16], 16) % 64 for table in tables for line in table if line.endswith("bench_b")}) == 4
    )


@pytest.mark.parametrize("compiler", ["cc -std=c11", "c++ -std=c++11 -x c++", "clang -std=c99"])
def test_a_program_built_by_hand_runs_by_hand_and_under_cc(compiler, capfd):
    if not shutil.which(compiler.split()[0]):
        pytest.skip(f"needs {compiler}")
    body = 'long n = 0, size = tc_size(7); TC_LOOP n++; printf("%ld of %ld\\n", n, size);'
    Path("k.c").write_text(f"{HEAD}TC_BENCH(b) {{ {body} }}\nTC_BENCH(a) {{ TC_LOOP rand(); }}\n")
    flags = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-I", tc.get_include(), "-o", "bench"]
    subprocess.run([*compiler.split(), *flags, "k.c", f"{tc.get_include()}/truecycles_main.c"], check=True)
    assert subprocess.check_output(["./bench"], text=True) == "b\na\n"
    assert subprocess.check_output(["./bench", "b", "5", "9"], text=True).endswith("each\n5 of 9\n")
    assert [subprocess.call(["./bench", *words]) for words in (["c"], ["b", "x"])] == [2, 2]
    assert main(["cc", "bench", "--budget", "0.02", "--save", "out.json"]) == 0
    assert [result.name for result in tc.load("out.json").records] == ["b", "a"]
    assert main(["cc", "bench", "-lm"]) == 2
    assert "built already" in capfd.readouterr().err


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
def test_the_cmake_example():
    example = Path(__file__).parents[3] / "examples/cmake"
    subprocess.run(
        ["cmake", "-S", example, "-B", "build", f"-DTRUECYCLES_INCLUDE={tc.get_include()}"], check=True
    )
    subprocess.run(["cmake", "--build", "build"], check=True)
    targets = tc.compile("build/sorting")
    assert list(targets) == ["sort", "stable_sort"]
    assert "first-call" not in codes(tc.bench(targets["sort"], budget=0.05))
