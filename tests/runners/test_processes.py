"""Pool, threads and children, on the real machine. These count what happened, not how fast."""

import os
import platform
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from support.scripted import codes

import truecycles as tc

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

BURN = "import time\nend = time.thread_time() + 0.02\nwhile time.thread_time() < end: pass"


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True).stdout


@pytest.mark.real_start
def test_each_candidate_has_its_own_process():
    setup = "users = set()\ndef use(user): users.add(user); assert len(users) == 1"
    comparison = tc.compare("use(1); None", "use(2); None", setup=setup, rounds=3, processes=2)
    assert [len(result.parts) for result in comparison.results] == [2, 2]


@pytest.mark.parametrize(
    ("baseline", "candidate", "differs"),
    [
        ("sum(x)", "len(x)", True),
        ("numpy.array(x)", "numpy.array(x) + 1", True),
        ("numpy.array(x)", "x", False),
        ("os.getpid()", "os.getpid()", False),
        ("[object()]", "[object()]", False),
    ],
)
def test_values_are_compared_across_processes(baseline, candidate, differs):
    setup = "import os; x = [2] * 100" + "; import numpy" * ("numpy" in baseline)
    comparison = tc.compare(baseline, candidate, setup=setup, budget=0.02, processes=2)
    assert ("results-differ" in codes(comparison.results[1])) == differs


@linux_only
@pytest.mark.parametrize(("together", "method"), [(True, "together"), (False, "long turns")])
def test_long_calls_run_together_and_are_charged_their_own_time(together, method):
    work = [f"end = time.thread_time() + {s}\nwhile time.thread_time() < end: pass" for s in (0.01, 0.02)]
    comparison = tc.compare(*work, setup="import time", budget=0.1, processes=3, together=together)
    assert (comparison.changes[0].pairing, comparison.changes[0].ratio) == (method, pytest.approx(2, rel=0.2))
    assert comparison.results[0].seconds.mean == pytest.approx(0.01, rel=0.2)


def test_workers_keep_the_interpreters_flags():
    check = "import sys; (sys.flags.optimize, sys._xoptions['own']) == (2, 'value') or 1 / 0"
    code = f"import truecycles as tc; print(tc.bench('assert False', {check!r}, rounds=2, processes=2).calls)"
    assert python("-OO", "-X", "own=value", "-c", code) == "4\n"


def test_output_cannot_reach_the_protocol(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('{')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    noisy = "os.write(1, b'}'); os.write(2, b'[')"
    assert tc.compare(noisy, noisy, setup="import os", rounds=2, processes=2).changes[0].pairs == 2


@pytest.mark.parametrize("failing", ["os._exit(7)", "1 / 0"])
@pytest.mark.parametrize("call", [0, 40])
def test_a_candidate_that_fails_at_any_time_is_reported(failing, call):
    setup = "import itertools, os; calls = itertools.count()"
    with pytest.raises(tc.InputError, match=r"status 7|ZeroDivisionError"):
        tc.compare("sum(range(999))", f"if next(calls) == {call}: {failing}", setup=setup, processes=2)


@linux_only
@pytest.mark.parametrize("options", [{"budget": 0.05}, {"rounds": 3}])
def test_threaded_targets_are_not_held_to_one_cpu(options):
    allowed = os.sched_getaffinity(0)
    setup = "import os; from concurrent.futures import ThreadPoolExecutor; pool = ThreadPoolExecutor(1)"
    work = f"pool.submit(exec, {BURN!r}, {{}}).result(); assert os.sched_getaffinity(0) == {allowed}"
    tc.compare(work, work, setup=setup, processes=2, **options)
    assert os.sched_getaffinity(0) == allowed


@linux_only
@pytest.mark.parametrize("helper", ["thread", "pool", "subprocess"])
def test_all_cycles_include_threads_and_children(helper):
    with ThreadPoolExecutor(1) as threads, ProcessPoolExecutor(1) as processes:
        work = {
            "thread": lambda: threads.submit(exec, BURN, {}).result(),
            "pool": lambda: processes.submit(exec, BURN, {}).result(),
            "subprocess": lambda: python("-S", "-c", BURN),
        }[helper]
        result = tc.bench(work, rounds=5, warmup=1, cycles="estimated")
    slowest_clock = min(filter(None, result.samples.hz))
    assert result.all_cycles.mean - result.cycles.mean > 0.015 * slowest_clock


@linux_only
def test_a_child_that_was_busy_before_is_not_the_targets():
    with subprocess.Popen(
        [sys.executable, "-c", "print(flush=True)\nwhile True: pass"], stdout=subprocess.PIPE
    ) as busy:
        busy.stdout.readline()
        try:
            result = tc.bench(lambda: time.sleep(0.01), rounds=5)
        finally:
            busy.kill()
    assert result.all_cycles.mean / result.hz < 0.005


@pytest.mark.skipif(
    platform.libc_ver()[0] != "glibc" or "LD_PRELOAD" in os.environ, reason="needs glibc's malloc"
)
def test_malloc_s_threshold_is_read_without_moving_it():
    code = """if True:
        from truecycles._core import mmap_threshold
        before, again = mmap_threshold(), mmap_threshold()
        bytearray(6_000_000)
        print(before == again < 2_000_000, round(mmap_threshold() / 1e6))
    """
    assert python("-c", code) == "True 6\n"
