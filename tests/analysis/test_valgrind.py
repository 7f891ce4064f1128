"""Counts from the real Valgrind. Each test costs a few seconds, so each covers several things."""

import ctypes
import functools
import json
import platform
import shutil
import subprocess
import sys
import threading

import pytest

import truecycles as tc
from truecycles.analysis.callgrind import valgrind_missing
from truecycles.cli import main

pytestmark = pytest.mark.skipif(
    bool(valgrind_missing()) or not shutil.which("cc"), reason="needs Valgrind and a C compiler"
)

BACK = {"x86_64": "sub $20, %0; jg 1b", "aarch64": "subs %0, %0, #20; b.gt 1b"}.get(platform.machine())
STEP = f"1: .rept 38; nop; .endr; {BACK}"
"""Twenty steps between branches, since a branch takes Callgrind far longer than another instruction."""
SOURCE = f"""
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
void spin(long steps, const int *unused) {{ __asm__ volatile("{STEP}" : "+r"(steps) : : "cc"); }}
int main(int count, char **words) {{
    spin(atol(words[1]), 0);
    if (fork()) wait(0); else spin(atol(words[1]), 0);
}}
"""
TESTS = """
import ctypes, pytest
from truecycles import _core, native
spin = ctypes.CDLL({!r}).spin

@pytest.fixture
def steps():
    return 10_000

def test_spin(benchmark, steps):
    benchmark(native(spin, steps))

def test_pedantic(benchmark):
    benchmark.pedantic(spin, setup=lambda: ((500_000,), {{}}), rounds=2, warmup_rounds=1)

def test_failing(benchmark):
    assert not _core.under_valgrind(), "too slow"
    benchmark(int)
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A step of `spin` is two instructions."""
    folder = tmp_path_factory.mktemp("spin 100% é")
    (folder / "spin.c").write_text(SOURCE)
    for flags in ["-o", "spin"], ["-shared", "-fPIC", "-o", "spin.so"]:
        subprocess.run(["cc", "-O2", "spin.c", *flags], cwd=folder, check=True)
    return folder


def instructions(results):
    return [result.simulated["instructions"] for result in results]


def test_every_kind_of_target_is_counted_in_one_process(built):
    library = ctypes.CDLL(str(built / "spin.so"))
    library.spin.argtypes = [ctypes.c_long, ctypes.POINTER(ctypes.c_int)]
    spin, data, steps = library.spin, (ctypes.c_int * 4)(), 500_000

    async def awaited():
        spin(steps, data)

    def threaded():
        (thread := threading.Thread(target=spin, args=(steps, None))).start()
        thread.join()

    names = {"spin": spin, "unused": threading.Lock()}
    targets = [tc.native(spin, steps, data), tc.native(spin, 501_000, data), "pass", "spin(500_000, None)"]
    targets += [lambda: library.spin(steps, data), functools.partial(spin, steps, data), awaited]
    comparison = tc.compare(*targets, threaded, globals=names, budget=0.05, margin=0.001, simulate=True)
    exact, more, nothing, *from_python, in_thread = instructions(comparison.results)
    assert exact == pytest.approx(1_000_000, rel=0.0001)
    assert more - exact == pytest.approx(2000, abs=0.01)
    assert nothing < 1
    assert from_python == pytest.approx([1_000_000] * 4, rel=0.03)
    assert 1_000_000 < in_thread < 1_500_000
    assert comparison.changes[0].simulated.verdict == "more"
    assert comparison.results[0].simulation.instruction_set


def test_a_sweep_makes_its_inputs_again_outside_the_counts(built):
    spin = ctypes.CDLL(str(built / "spin.so")).spin

    def make(size):
        spin(size)
        return size

    found = tc.sweep("spin(x)", make, [100_000, 200_000], globals={"spin": spin}, fresh=True, simulate=True)
    small, large = instructions(found.results)
    assert large - small == pytest.approx(200_000, abs=200)


def test_what_cannot_travel_is_refused_before_it_is_timed():
    lock, calls = threading.Lock(), []
    with pytest.raises(tc.InputError, match=r"lock.*`setup` string"):
        tc.bench(lambda: calls.append(lock), simulate=True)
    assert calls == []


def test_a_program_is_counted_once_with_its_children(built, capfd, monkeypatch):
    monkeypatch.chdir(built)
    assert main(["run", "--simulate", "--json", "-r", "2", "./spin 1000000", "./spin 2000000"]) == 0
    change = json.loads(capfd.readouterr().out)["record"]["changes"][0]["simulated"]
    assert change["after"] - change["before"] == pytest.approx(4_000_000, abs=200)


PROBE = """
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
static sigjmp_buf back;
static void handle(int number) { siglongjmp(back, number); }
int main(int count, char **words) {
    if (words[1][0] == 'h') signal(SIGILL, handle);
    if (getenv("DEBUGINFOD_URLS") && getenv("LD_PRELOAD")) abort();
    if (getenv("LD_PRELOAD") && !sigsetjmp(back, 1)) __asm__ volatile(UNKNOWN);
}
"""


def test_a_program_may_try_an_instruction_but_not_die_of_one(tmp_path, capfd, monkeypatch):
    """It does so only under Valgrind, which must not ask a server for symbols either."""
    unknown = {"x86_64": ".byte 0x62, 0xf1, 0x7d, 0x48, 0xfe, 0xc0", "aarch64": ".inst 0x04bf5020"}
    flags = [f'-DUNKNOWN="{unknown[platform.machine()]}"', "-xc", "-", "-o", "probe"]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DEBUGINFOD_URLS", tmp_path.as_uri())
    monkeypatch.delenv("LD_PRELOAD", raising=False)
    subprocess.run(["cc", *flags], input=PROBE, text=True, check=True)
    assert main(["run", "--simulate", "--json", "-r", "2", "./probe handles"]) == 0
    assert json.loads(capfd.readouterr().out)["record"]["simulated"]["instructions"] > 0
    assert main(["run", "--simulate", "--shell", "-r", "2", "./probe dies; true"]) == 2
    assert "cannot run an instruction in main" in capfd.readouterr().err


FILLS = """
#include <string.h>
#include "truecycles_bench.h"
char from[1 << 18], to[1 << 18];
TC_BENCH(set) { size_t n = sizeof to; TC_LOOP { tc_hide(n); memset(to, 1, n); tc_keep(&to[0]); } }
TC_BENCH(copy) { size_t n = sizeof to; TC_LOOP { tc_hide(n); memcpy(to, from, n); tc_keep(&to[0]); } }
"""


@pytest.mark.skipif(
    platform.libc_ver()[0] != "glibc" or int(platform.libc_ver()[1].split(".")[1]) < 33,
    reason="needs glibc 2.33",
)
def test_filling_memory_takes_far_less_than_an_instruction_a_byte(tmp_path, monkeypatch):
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.malloc.arena_max=1")
    (tmp_path / "fills.c").write_text(FILLS)
    blocks = tc.compile(tmp_path / "fills.c", layouts=1).values()
    found = tc.compare(*blocks, "bytes(data)", setup="data = bytearray(2**18)", rounds=2, simulate=True)
    assert all(2**18 / 128 < count < 2**18 / 4 for count in instructions(found.results))


def test_pytest_counts_each_test_with_its_fixtures(built, tmp_path, monkeypatch):
    (tmp_path / "test_it.py").write_text(TESTS.format(str(built / "spin.so")), encoding="utf-8")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    flags = ["-p", "truecycles", "--truecycles-simulate", "--truecycles-save=saved.json"]
    flags += ["--benchmark-max-time=0.05"]
    subprocess.run([sys.executable, "-m", "pytest", *flags], cwd=tmp_path, check=True)
    *counted, failing = tc.load(tmp_path / "saved.json").records
    assert instructions(counted) == pytest.approx([20_000, 1_000_000], rel=0.01)
    assert failing.simulated is None
    assert "too slow" in failing.reasons["simulated counts"]


BLOCKS = """
#include "truecycles_bench.h"
TC_BENCH(spin) {{ TC_LOOP {{ long steps = {}; __asm__ volatile("{}" : "+r"(steps) : : "cc"); }} }}
TC_BENCH(nothing) {{ TC_LOOP {{ tc_clobber(); }} }}
"""


def test_c_blocks_share_a_process(tmp_path, capfd):
    (tmp_path / "blocks.c").write_text(BLOCKS.format(1000, STEP))
    assert main(["cc", str(tmp_path / "blocks.c"), "--simulate", "--json", "--budget", "0.02"]) == 0
    records = json.loads(capfd.readouterr().out)["record"]["records"]
    found = {record["name"]: record["simulated"]["instructions"] for record in records}
    assert found == pytest.approx({"spin": 2003, "nothing": 2}, abs=2)


def test_the_gate_gives_the_change_and_goes_by_time(built, project, capfd):
    library = "import ctypes\nspin = ctypes.CDLL({!r}).spin\ndef work(): machine.spend(2_000_000); spin({})"
    project.write("library.py", library.format(str(built / "spin.so"), 100_000))
    project.write("test_it.py", "import library\ndef test_work(benchmark): benchmark(library.work)")
    project.commit()
    project.write("library.py", library.format(str(built / "spin.so"), 150_000))
    assert main(["gate", "HEAD", "--simulate", "--json", "--save", "saved.json"]) == 0
    (finding,) = json.loads(capfd.readouterr().out)["findings"]
    change = finding["simulated"]
    assert (finding["verdict"], change["verdict"]) == ("pass", "more")
    assert change["after"] - change["before"] == pytest.approx(100_000, rel=0.01)
    before, after = tc.load("saved.json").records[0].results
    assert instructions([before, after]) == [change["before"], change["after"]]
    assert (before.machine.dirty, after.machine.dirty) == (False, True)


def test_instructions_can_be_the_verdict_of_the_gate_and_of_bisect(built, project, capfd):
    """The scripted time stays the same."""
    library = "import ctypes\nspin = ctypes.CDLL({!r}).spin\ndef work(): machine.spend(2_000_000); spin({})"
    project.write("test_it.py", "import library\ndef test_work(benchmark): benchmark(library.work)")
    for steps in 100_000, 110_000:
        project.write("library.py", library.format(str(built / "spin.so"), steps))
        project.commit()
    options = ["--metric", "instructions", "--json", "--save", "saved.json"]
    assert main(["bisect", "HEAD^", "HEAD", *options]) == 0
    found = json.loads(capfd.readouterr().out)
    (finding,) = found["gate"]["findings"]
    assert (found["culprit"], finding["verdict"]) == (found["bad"], "regression")
    assert finding["ratio"] == finding["simulated"]["ratio"] == pytest.approx(1.1, abs=0.01)
    assert main(["show", "saved.json"]) == 0
    assert "instructions change" in capfd.readouterr().out
