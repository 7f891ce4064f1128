"""Profiles of real code. The differences are large and in CPU time, so a busy machine changes nothing."""

import cProfile
import ctypes
import gc
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import truecycles as tc
from truecycles import _core
from truecycles.analysis import stack_sampling
from truecycles.targets.base import Call

BUDGET = 0.3
SAMPLER = stack_sampling.choose_sampler({})
by_signal = pytest.mark.skipif(
    not isinstance(SAMPLER, stack_sampling.SignalSampler), reason="stacks can't be sampled by signal here"
)
compiled = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

LIBRARY = """
def short(x):
    return x
def numbers(n):
    for i in range(n):
        yield i
class Box:
    def total(self, n):
        return sum(numbers(n))
def work():
    for i in range(300):
        short(i)
    return Box().total(300)
"""
SPIN = "def spin(n):\n    for _ in range(n): pass\n"


def version(folder, source):
    names = {}
    exec(compile(source, f"/{folder}/library.py", "exec"), names)
    return names["work"]


def by_name(explanation):
    return {f.name: f for f in explanation.functions}


@pytest.mark.skipif(not hasattr(_core, "sample_stacks"), reason="needs Linux")
def test_the_frames_of_every_supported_python_can_be_read():
    reason = getattr(SAMPLER, "reason", "")
    assert sys.version_info >= (3, 14) or "unknown way" not in reason


@by_signal
@pytest.mark.parametrize(
    ("name", "line", "calls", "old", "new"),
    [
        ("short", 5, 300, "return x", "return x" + " * x % 97" * 40),
        ("numbers", 7, 1, "yield i", "yield i" + " * i % 97" * 40),
        ("Box.total", 11, 1, "return sum", "for _ in range(20_000): pass\n        return sum"),
    ],
)
def test_the_changed_function_comes_first(name, line, calls, old, new):
    moved = version("new", "\n\n\n" + LIBRARY.replace(old, new))
    f = tc.explain(version("old", LIBRARY), moved, budget=BUDGET).functions[0]
    assert (f.name, f.file, f.line, f.only) == (name, "/new/library.py", line, None)
    assert (f.calls_before, f.calls_after) == (calls, calls)
    assert f.low < f.change < f.high
    assert f.change > 1


def test_more_calls_are_told_from_slower_ones():
    found = by_name(tc.explain("spin(9000)", "spin(9000); spin(9000); spin(9000)", SPIN, BUDGET))
    assert (found["spin"].calls_before, found["spin"].calls_after) == (1, 3)


@pytest.mark.parametrize(
    ("statement", "name", "calls"),
    [
        ("zlib.compress(data)", "zlib.compress", 1),
        ("data.count(b'ab')", "bytes.count", 1),
        ("set(data)", "set", None),
    ],
)
def test_time_in_c_goes_to_the_function_that_python_called(statement, name, calls):
    setup = "import os, zlib; data = os.urandom(300_000)"
    explanation = tc.explain(statement, setup=setup, budget=BUDGET)
    functions, heaviest = (
        explanation.functions,
        max(explanation.profile.stacks, key=lambda stack: stack.after),
    )
    called = functions[heaviest.frames[1]]
    assert (called.name, called.kind, called.calls_after) == (name, "c", calls)
    assert sum(f.change for f in functions) == pytest.approx(1)


def test_the_collector_has_a_row():
    setup = "import gc; young = [[] for _ in range(1000)]"
    f = tc.explain("pass", "gc.collect()", setup, BUDGET).functions[0]
    assert (f.name, f.kind) == ("(garbage collector)", "collector")


@pytest.mark.skipif(sys.platform != "linux", reason="calls usleep")
def test_waiting_has_a_row_and_is_not_cut_short():
    usleep, interrupted = ctypes.CDLL(None).usleep, []
    explanation = tc.explain(lambda: usleep(200), lambda: interrupted.append(usleep(5000)), budget=BUDGET)
    assert (explanation.functions[0].name, explanation.functions[0].cycles) == ("(waiting)", None)
    assert not any(interrupted)


@by_signal
@compiled
def test_a_static_c_function_is_named(tmp_path):
    source = """
    static __attribute__((noinline)) void hidden(int n) { for (volatile int i = 0; i < n; i++); }
    int shown(int n) { hidden(n); return 0; }
    """
    paths = tmp_path / "whole.so", tmp_path / "stripped.so"
    for path, flags in zip(paths, ([], ["-s"]), strict=True):
        command = ["cc", "-O1", "-shared", "-fPIC", *flags, "-xc", "-", "-o", path]
        subprocess.run(command, input=source, text=True, check=True)
    whole, stripped = (ctypes.CDLL(str(path)).shown for path in paths)
    f = tc.explain(tc.native(whole, 10_000), tc.native(whole, 100_000), budget=BUDGET).functions[0]
    assert (f.name, f.kind, f.file, f.calls_after) == ("hidden", "native", str(paths[0]), None)
    assert tc.explain(tc.native(stripped, 100_000), budget=BUDGET).functions[0].name == "(stripped.so)"
    assert tc.explain("f(100_000)", globals={"f": stripped}, budget=BUDGET).functions[0].name == "f"


@by_signal
def test_where_reading_is_denied_the_python_view_stays(monkeypatch):
    def denied(layout):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr(_core, "read_stack", denied)
    interval = sys.getswitchinterval()
    explanation = tc.explain("pass", "spin(200_000)", SPIN, BUDGET)
    assert (explanation.functions[0].name, explanation.functions[0].only) == ("spin", "new")
    assert "denied (Operation not permitted)" in explanation.profile.notes[0]
    assert sys.getswitchinterval() == interval


def test_a_function_that_the_traced_call_missed_is_named():
    setup = f"{SPIN}import sys\ndef work(): sys.getprofile() or spin(50_000)"
    f = tc.explain("work()", setup=setup, budget=BUDGET).functions[0]
    assert (f.name, f.calls_after) == ("spin", 0)


def test_coroutines_and_fresh_inputs():
    setup = f"{SPIN}async def work(x): x.pop(); spin(50_000)"
    found = by_name(tc.explain("await work(x)", setup=setup, fresh="[1]", budget=BUDGET))
    assert (next(iter(found)), found["work"].calls_after) == ("spin", 1)


def test_it_works_off_the_main_thread_and_in_two_at_once():
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(tc.explain, "spin(50_000)", None, SPIN, BUDGET) for _ in range(2)]
    for run in runs:
        assert next(f for f in run.result().functions if f.kind != "waiting").name == "spin"


def test_deep_recursion_is_cut_off():
    setup = f"{SPIN}def down(n): return down(n - 1) if n else spin(200_000)"
    explanation = tc.explain("down(500)", setup=setup, budget=BUDGET)
    assert by_name(explanation)["down"].calls_after == 501
    assert max(len(stack.frames) for stack in explanation.profile.stacks) <= stack_sampling.DEEPEST + 4
    assert "(more frames)" in by_name(explanation)


def test_code_that_is_freed_while_it_is_sampled():
    explanation = tc.explain("exec('def f(): return [i for i in range(500)]\\nf()', {})", budget=BUDGET)
    assert sum(f.change for f in explanation.functions) == pytest.approx(1)


@by_signal
@pytest.mark.parametrize("fails", [False, True])
def test_handlers_timers_and_tracers_stay_as_they_were(fails):
    def state():
        with open("/proc/self/status") as lines:
            masks = [line for line in lines if line.startswith(("SigBlk", "SigIgn", "SigCgt"))]
        return (
            masks,
            signal.getsignal(signal.SIGURG),
            sys.getprofile(),
            sys.gettrace(),
            gc.callbacks[:],
            gc.isenabled(),
        )

    def target():
        if fails and _core.note_collection in gc.callbacks:
            raise KeyError
        sum(range(10_000))

    received, previous = [], signal.signal(signal.SIGURG, lambda *_: received.append(1))
    try:
        sys.setprofile(lambda *_: None)
        signal.setitimer(signal.ITIMER_PROF, 1000)
        before = state()
        if fails:
            with pytest.raises(KeyError):
                tc.explain(target, budget=0.2)
        else:
            assert by_name(tc.explain(target, budget=0.2))["sum"].calls_after == 1
        assert (state(), received) == (before, [])
        assert signal.getitimer(signal.ITIMER_PROF)[0] > 900
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        sys.setprofile(None)
        signal.signal(signal.SIGURG, previous)


def test_cprofile_keeps_running():
    def afterwards():
        pass

    with cProfile.Profile() as outer:
        explanation = tc.explain("spin(50_000)", setup=SPIN, budget=0.2)
        afterwards()
    assert afterwards.__code__ in [entry.code for entry in outer.getstats()]
    assert by_name(explanation)["spin"].calls_after == 1 or "another profiler" in explanation.profile.notes[0]


@by_signal
def test_a_wrong_layout_reads_nonsense_and_no_more():
    for offset in -(2**62), -8, 0, 3, 24, 2**40:
        words, _ = _core.sample_stacks(sum, (range(300_000),), (offset,) * 5, 10_000, False)
        assert len(words) % 8 == 0
    with pytest.raises(RuntimeError, match="already"):
        SAMPLER.run(Call(SAMPLER.run, (Call(int, ()), False)), False)
    with pytest.raises(ValueError, match="period"):
        _core.sample_stacks(int, (), (0,) * 5, 0, False)


@by_signal
def test_a_long_call_is_sampled_to_its_end_in_bounded_room():
    def last():
        deadline = time.thread_time() + 0.05
        while time.thread_time() < deadline:
            pass

    def down(depth):
        if depth:
            return down(depth - 1)
        deadline = time.thread_time() + 0.4
        while time.thread_time() < deadline:
            pass
        return last()

    seen = list(SAMPLER.run(Call(down, (200,)), False)[0])
    assert len(seen) < 2**18 / stack_sampling.DEEPEST
    assert any(id(last.__code__) in sighting.codes for sighting in seen)


def test_bad_options_are_refused():
    with pytest.raises(tc.InputError, match="rounds"):
        tc.explain("pass", rounds=3)
    with pytest.raises(tc.InputError, match="budget"):
        tc.explain("pass", budget=-1)
    with pytest.raises(TypeError, match=r"explain\(\) got an unexpected keyword argument 'speed'"):
        tc.explain("pass", speed=1)
