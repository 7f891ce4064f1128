"""The gate judges what a long loop would take."""

import os

import pytest

RARE = """
import itertools
calls = itertools.count(1)
def work():
    machine.spend(80_000 + 12_000_000 * (next(calls) % 100 == 0))
"""

LATE_THREAD = """
import os, threading, library

def test_work(benchmark):
    allowed, leave, threads = os.sched_getaffinity(0), threading.Event(), []

    def work():
        library.work()
        if not threads and len(os.sched_getaffinity(0)) == 1:
            threads.append(threading.Thread(target=leave.wait, daemon=True))
            threads[0].start()

    benchmark(work)
    assert os.sched_getaffinity(threads[0].native_id) == os.sched_getaffinity(0) == allowed
    leave.set()
"""


def test_a_rare_cost_that_doubles_the_total_is_a_regression(repository, gate, monkeypatch):
    """The slices are in real time, so the sampler is given a clock that counts its own looks."""
    ticks = iter(range(10**9))
    monkeypatch.setattr(
        "truecycles.sampling.sampler.Sampler.__init__.__defaults__",
        (lambda: next(ticks) * 1e-5, lambda _: None),
    )
    repository.write("src/library/__init__.py", RARE)
    status, findings = gate()
    assert (status, findings["test_work"]["ratio"]) == (1, pytest.approx(2, rel=0.1))
    assert findings["test_work"]["typical_ratio"] == pytest.approx(0.8, rel=1e-3)


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs CPU affinity")
def test_a_thread_that_starts_while_its_worker_is_pinned_is_let_go(repository, gate):
    repository.write("tests/test_speed.py", LATE_THREAD)
    assert gate()[0] == 0
