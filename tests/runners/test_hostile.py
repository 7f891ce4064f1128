"""The real sampler in awkward processes. These check that it answers, not how fast anything is."""

import gc
import itertools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import truecycles as tc

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def bench(target=lambda: sum(range(500)), **options):
    return tc.bench(target, budget=0.02, **options)


def test_many_threads_measure_at_once_and_leave_the_gc_on():
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: bench(), range(16)))
    assert all(result.cycles.median > 0 for result in results)
    assert gc.isenabled()


def test_a_target_may_measure():
    assert tc.bench(lambda: tc.bench("1", rounds=1), rounds=2).calls == 2


@linux_only
def test_a_storm_of_signals():
    code = """if True:
        import signal, truecycles as tc
        received = []
        signal.signal(signal.SIGALRM, lambda *_: received.append(1))
        signal.setitimer(signal.ITIMER_REAL, 1e-3, 1e-3)
        result = tc.bench("sum(range(500))", budget=0.05, events=["page-faults"])
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(bool(received), result.cycles.median > 0)
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True True\n"


@linux_only
def test_affinity_changes_in_mid_run_are_survived_and_not_undone():
    allowed = os.sched_getaffinity(0)
    cpus = itertools.cycle(sorted(allowed))
    last = None

    def hop():
        nonlocal last
        os.sched_setaffinity(0, last := {next(cpus)})

    try:
        assert bench(hop).cycles.median > 0
        assert os.sched_getaffinity(0) == last
    finally:
        os.sched_setaffinity(0, allowed)


@linux_only
def test_a_forked_child_measures_on_one_cpu_as_nobody():
    code = """if True:
        import os, truecycles as tc
        tc.bench("sum(range(500))", budget=0.01, events=["page-faults"])
        if pid := os.fork():
            os._exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        if os.geteuid() == 0:
            os.setuid(65534)
        result = tc.bench("sum(range(500))", budget=0.01, events=["page-faults"])
        print(result.cycles.median > 0, bool(result.events["page-faults"] or result.reasons["page-faults"]))
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True True\n"


@linux_only
def test_no_descriptor_is_left_open_whatever_happens():
    bench(events=["page-faults"])
    before = os.listdir("/proc/self/fd")
    bench("await asyncio.sleep(0)", setup="import asyncio", events=["page-faults"])
    with pytest.raises(ZeroDivisionError):
        bench("await asyncio.sleep(0); 1 / 0", setup="import asyncio", events=["page-faults"])
    with pytest.raises(tc.InputError, match="page-faults"):
        bench(events=["page-fault"])
    assert os.listdir("/proc/self/fd") == before


def test_counted_cycles_can_be_demanded():
    if "cycles" in bench().reasons:
        with pytest.raises(tc.InputError, match="cannot be counted here"):
            bench(cycles="counted")
    else:
        assert bench(cycles="counted").cycle_source == "counted"
