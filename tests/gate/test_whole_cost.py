"""The gate judges what a long loop would take."""

import os
import textwrap

import pytest

from truecycles.gate.budget import _LOOKS_SECONDS
from truecycles.trials.pairing import can_run_together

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
        machine.spend(3e7)  # so long that the sides run at once
        if not threads and len(os.sched_getaffinity(0)) == 1:
            threads.append(threading.Thread(target=leave.wait, daemon=True))
            threads[0].start()

    benchmark(work)
    assert os.sched_getaffinity(threads[0].native_id) == os.sched_getaffinity(0) == allowed
    leave.set()
"""


def changed(repository, before, after, prelude="import itertools\ncalls = itertools.count(1)"):
    """Each is the body of the benchmark's function."""
    for body in before, after:
        repository.write("src/library/__init__.py", f"{prelude}\ndef work():\n    {body}\n")
        if body is before:
            repository.commit()


@pytest.fixture
def long_looks(repository, monkeypatch):
    """A suite of one gets looks that are long enough to meet the rare costs here."""
    monkeypatch.setattr("truecycles.gate.budget._LOOKS_SECONDS", _LOOKS_SECONDS)


TOGETHER = "together" if can_run_together() else "long turns"


@pytest.mark.usefixtures("long_looks")
def test_a_rare_cost_that_doubles_the_total_is_a_regression(repository, gate):
    repository.write("src/library/__init__.py", RARE)
    status, findings = gate()
    assert (status, findings["test_work"]["ratio"]) == (1, pytest.approx(2, rel=0.03))
    assert findings["test_work"]["typical_ratio"] == pytest.approx(0.8, rel=3e-3)


@pytest.mark.usefixtures("long_looks")
def test_a_small_rare_cost_is_not_left_out(repository, gate):
    changed(
        repository, "machine.spend(100_000)", "machine.spend(101_500 + 150_000 * (next(calls) % 100 == 0))"
    )
    status, findings = gate("HEAD", "--no-explain")
    assert (status, findings["test_work"]["ratio"]) == (1, pytest.approx(1.03, abs=0.003))
    assert findings["test_work"]["pairing"] == "turns"


@pytest.mark.usefixtures("long_looks")
def test_a_slowdown_beside_a_cache_that_expires_has_its_size(repository, gate):
    prelude = """
        expiry = 0
        def reload():
            global expiry
            if machine.now() > expiry:
                machine.spend(6_000_000)
                expiry = machine.now() + 0.05
    """
    calls = (f"reload(); machine.spend({cycles})" for cycles in (100_000, 1_000_000))
    changed(repository, *calls, prelude=textwrap.dedent(prelude))
    status, findings = gate("HEAD", "--allow", "inconclusive", "--no-explain")
    assert (status, findings["test_work"]["ratio"]) == (1, pytest.approx(10, rel=0.05))


@pytest.mark.parametrize(("options", "method"), [([], TOGETHER), (["--no-together"], "long turns")])
def test_long_calls_run_together_unless_forbidden(repository, gate, options, method):
    changed(repository, "machine.spend(3e9)", "machine.spend(3.12e9)")
    status, findings = gate("HEAD", "--no-explain", *options)
    assert (status, findings["test_work"]["pairing"]) == (1, method)
    assert findings["test_work"]["ratio"] == pytest.approx(1.04, rel=3e-3)


def test_exact_rounds_of_long_calls_run_together_and_keep_their_count(repository, gate):
    test = "import library\ndef test_work(benchmark):\n    benchmark.pedantic(library.work, rounds=3)\n"
    repository.write("tests/test_speed.py", test + "    assert next(library.calls) == 4")
    changed(repository, "next(calls); machine.spend(3e7)", "next(calls); machine.spend(6e7)")
    status, findings = gate("HEAD", "--no-explain")
    assert (status, findings["test_work"]["ratio"]) == (1, pytest.approx(2, rel=3e-3))
    assert findings["test_work"]["pairing"] == ("together" if can_run_together() else "turns")


MILLISECOND = "machine.spend(3e6)"
WAITS = {
    "added_wait": (MILLISECOND, f"{MILLISECOND}; machine.sleep(0.0005)", 1.5, 1),
    "lost_parallelism": (f"{MILLISECOND}; machine.delegate(0.001)", "machine.spend(6e6)", 2, 1),
    "slower_helper": (*(f"machine.sleep({s}); machine.delegate({s})" for s in (0.001, 0.008)), 8, 8),
    "new_background_thread": (MILLISECOND, f"{MILLISECOND}; machine.delegate(0.0005)", 1, 1.5),
}


@pytest.mark.parametrize(("metric", "column"), [("time", 2), ("cycles", 3)])
def test_time_sees_waits_and_cycles_see_all_threads(repository, gate, metric, column):
    test = "def test_{0}(benchmark): benchmark(library.{0})\n"
    repository.write("tests/test_speed.py", "import library\n" + "".join(map(test.format, WAITS)))
    for side in 0, 1:
        repository.commit()
        functions = (f"def {name}(): {case[side]}\n" for name, case in WAITS.items())
        repository.write("src/library/__init__.py", "".join(functions))
    status, findings = gate("HEAD", "--metric", metric, "--jobs", "2")
    assert (status, gate.report["metric"]) == (1, metric)
    for name, case in WAITS.items():
        finding, ratio = findings[f"test_{name}"], case[column]
        assert finding["verdict"] == ("regression" if ratio > 1 else "pass"), name
        assert finding["ratio"] == pytest.approx(ratio, rel=3e-3), name


@pytest.mark.skipif(not can_run_together(), reason="needs Linux")
def test_sides_that_collide_take_turns(repository, gate, tmp_path):
    """From the moment that they run together, each wants a lock for as long as it lives."""
    prelude = f"""
        import fcntl, sys
        lock = open({str(tmp_path / "lock")!r}, "w")
        def collide():
            frame = sys._getframe()
            while frame and frame.f_code.co_name != "run_loop":
                frame = frame.f_back
            if frame and frame.f_locals["loop"].turn.together:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    """
    changed(
        repository, *(f"collide(); machine.spend({n}e7)" for n in (4, 8)), prelude=textwrap.dedent(prelude)
    )
    status, findings = gate("HEAD", "--no-explain")
    assert (status, findings["test_work"]["pairing"]) == (1, "long turns")
    assert "failed while another worker ran" in gate.report["notes"][0]


@pytest.mark.skipif(not can_run_together() or len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
@pytest.mark.parametrize("cycles", [100_000, 30_000_000])
def test_a_path_that_only_several_cpus_lead_to_is_measured(repository, gate, cycles):
    body = "machine.spend({} * ({} if len(os.sched_getaffinity(0)) > 1 else 1))"
    changed(repository, body.format(cycles, 1), body.format(cycles, 3), prelude="import os")
    status, findings = gate()
    assert (status, findings["test_work"]["ratio"]) == (1, pytest.approx(3, rel=0.01))


def test_a_cache_that_was_filled_before_is_named(repository, gate):
    repository.write("src/library/__init__.py", "import functools\n@functools.cache\ndef work(): return 1")
    test = "import library\ndef test_work(benchmark):\n    assert library.work()\n    benchmark(library.work)"
    repository.write("tests/test_speed.py", test)
    repository.commit()
    assert any("only cache hits" in each["message"] for each in gate()[1]["test_work"]["warnings"])


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs CPU affinity")
def test_a_thread_that_starts_while_its_worker_is_pinned_is_let_go(repository, gate):
    repository.write("tests/test_speed.py", LATE_THREAD)
    assert gate()[0] == 0
