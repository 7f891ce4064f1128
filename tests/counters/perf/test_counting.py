"""Counters on this machine's real kernel."""

import copy
import os
import subprocess
import sys
import threading

import pytest
from support.counting import faults_in, fresh_pages, in_child, in_thread, needs_fork, needs_perf

import truecycles as tc

pytestmark = [needs_perf, pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")]

TOUCH = "import mmap; m = mmap.mmap(-1, 9000 * mmap.PAGESIZE); m[::mmap.PAGESIZE] = bytes(9000)"


@pytest.mark.parametrize("place", [lambda function: function(), in_thread, in_child])
def test_fresh_pages_are_counted_exactly(place):
    assert 2000 <= place(lambda: faults_in(tc.Counters("page-faults"))) <= 2050


def test_a_forked_child_counts_itself_with_its_parents_counters():
    counters = tc.Counters("page-faults", "cycles")
    assert 2000 <= in_child(lambda: faults_in(counters)) <= 2050
    assert 2000 <= faults_in(counters) <= 2050


@needs_fork
def test_a_child_forked_inside_a_block_leaves_it_without_counts():
    counters = tc.Counters("page-faults")

    def leave():
        counters.__exit__(None, None, None)
        return counters["page-faults"], counters.reasons["page-faults"]

    with counters:
        count, reason = in_child(leave)
    assert count is None
    assert "forked" in reason
    assert counters["page-faults"] is not None


def test_each_block_counts_afresh_and_then_holds_still():
    counters = tc.Counters("page-faults")
    faults_in(counters, 3000)
    count = faults_in(counters, 100)
    fresh_pages(500)()
    assert 100 <= count == counters["page-faults"] <= 150


def test_counts_can_be_read_inside_the_block():
    first, second = fresh_pages(300), fresh_pages(300)
    with tc.Counters("page-faults") as counters:
        first()
        midway = counters["page-faults"]
        second()
    assert 300 <= midway <= counters["page-faults"] - 300


def test_an_exception_passes_through_and_the_block_is_counted():
    counters, touch = tc.Counters("page-faults"), fresh_pages(100)
    with pytest.raises(ZeroDivisionError), counters:
        touch() or 1 / 0
    assert counters["page-faults"] >= 100


def test_every_event_has_a_count_or_a_reason():
    with tc.Counters(
        "cycles", "aperf", "dTLB-load-misses", "cs", "cpu/event=0x3c/", "page-faults"
    ) as counters:
        sum(range(1000))
    assert {name for name in counters if counters[name] is None} == set(counters.reasons)
    assert counters["page-faults"] is not None


@pytest.mark.parametrize(("scope", "counted"), [("thread", False), ("inherit", True), ("process", True)])
@pytest.mark.parametrize("place", [in_thread, in_child])
def test_scope_decides_whether_new_threads_and_children_count(scope, counted, place):
    with tc.Counters("page-faults", "task-clock", scope=scope) as counters:
        place(lambda: fresh_pages(9000)())
    assert (counters["page-faults"] >= 9000) == counted


@pytest.mark.parametrize(("scope", "counted"), [("inherit", False), ("process", True)])
def test_only_process_scope_counts_a_thread_that_was_already_running(scope, counted):
    go, touch = threading.Event(), fresh_pages(2000)
    worker = threading.Thread(target=lambda: go.wait() and touch())
    worker.start()
    with tc.Counters("page-faults", scope=scope) as counters:
        go.set()
        worker.join()
    assert (2000 <= counters["page-faults"] < 4000) == counted


def test_programs_scope_counts_the_program_and_not_its_parent():
    with tc.Counters("page-faults", scope="programs") as counters:
        fresh_pages(9000)()
        subprocess.run([sys.executable, "-S", "-c", TOUCH], check=True)
    assert 9000 <= counters["page-faults"] < 18000


def test_programs_scope_counts_every_run_on_one_cpu():
    """There the kernel would swap the parent's events with the child's, and lose the later runs."""

    def runs():
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        counters, counts = tc.Counters("page-faults", "task-clock", "instructions", scope="programs"), []
        for _ in range(8):
            with counters:
                subprocess.run(["true"], check=True)
            counts.append(counters.to_dict())
        return counts

    counts = in_child(runs)
    for event in [name for name, count in counts[0].items() if count]:
        assert all(run[event] for run in counts)
    assert counts[0]["page-faults"]


def test_programs_scope_without_a_program_says_so():
    with tc.Counters("page-faults", scope="programs") as counters:
        fresh_pages(10)()
    assert counters["page-faults"] is None
    assert "No program ran" in counters.reasons["page-faults"]


def test_use_after_close_raises():
    counters = tc.Counters("page-faults", "cycles")
    counters.close()
    counters.close()
    for use in (
        counters.__enter__,
        lambda: counters["page-faults"],
        counters.to_dict,
        lambda: counters.reasons,
    ):
        with pytest.raises(ValueError, match="closed"):
            use()
    assert repr(counters) == "<Counters closed>"


def test_closing_inside_the_block_is_allowed():
    with tc.Counters("page-faults") as counters:
        counters.close()
    assert counters.closed


def test_another_thread_may_read_a_finished_block_but_not_count():
    counters = tc.Counters("page-faults")
    with pytest.raises(RuntimeError, match="thread that opened"):
        in_thread(counters.__enter__)
    with counters:
        for use in (lambda: counters["page-faults"], lambda: counters.__exit__(None, None, None)):
            with pytest.raises(RuntimeError, match="thread that opened"):
                in_thread(use)
    assert in_thread(counters.to_dict) == counters.to_dict()


def test_a_new_thread_is_not_mistaken_for_the_dead_one_whose_id_it_reuses():
    counters = in_thread(lambda: tc.Counters("page-faults"))
    with pytest.raises(RuntimeError, match="thread that opened"):
        in_thread(counters.__enter__)


def test_nesting_needs_a_second_object():
    with tc.Counters("page-faults") as outer:
        with pytest.raises(RuntimeError, match="nest"), outer:
            pass
        inner = faults_in(tc.Counters("page-faults"), 100)
    assert outer["page-faults"] >= inner >= 100


def test_many_threads_each_count_their_own():
    counts, ready = {}, threading.Barrier(16)

    def count(pages):
        counters = tc.Counters("page-faults")
        ready.wait()
        counts[pages] = faults_in(counters, pages)

    threads = [threading.Thread(target=count, args=(100 * n,)) for n in range(1, 17)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(counts) == 16
    assert all(pages <= faults <= pages + 50 for pages, faults in counts.items())


def test_closing_from_another_thread_stops_a_busy_user_cleanly():
    counters = tc.Counters("page-faults", "cycles")
    closer = threading.Timer(0.01, counters.close)
    closer.start()

    def use_forever():
        while True:
            with counters:
                pass

    with pytest.raises(ValueError, match="closed"):
        use_forever()
    closer.join()


def test_bad_arguments_are_named():
    with pytest.raises(tc.InputError, match="unknown scope 'threads'; choose from thread, inherit"):
        tc.Counters("cycles", scope="threads")
    with pytest.raises(TypeError, match="must be a string, not list"):
        tc.Counters(["cycles"])
    with pytest.raises(KeyError, match="branches"):
        tc.Counters("cycles")["branches"]
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.copy(tc.Counters("cycles"))


@pytest.mark.parametrize("name", ["core_cycles", "steady", "variable"])
@pytest.mark.parametrize("place", [lambda function: function(), in_thread, in_child])
def test_a_raw_read_is_zero_exactly_where_sources_says_it_is_missing(name, place):
    read = getattr(tc, name)
    assert type(read) is type(len)
    assert (place(read) > 0) == tc.sources()[name].available
    with pytest.raises(TypeError, match="takes no arguments"):
        read(1)
