"""No system call of a target's is cut short by the profiler's signal."""

import ctypes
import gc
import os
import shutil
import signal
import sys

import pytest

import truecycles as tc
from truecycles import _core
from truecycles.analysis import stack_sampling
from truecycles.analysis.kernel_time import with_kernel_time
from truecycles.analysis.stack_sampling import Alarm, SignalSampler, choose_sampler, fast_alarm
from truecycles.results.profiles import TurnTimes
from truecycles.targets.base import Call

SAMPLER = choose_sampler({})
if not isinstance(SAMPLER, SignalSampler):
    pytest.skip("stacks can't be sampled by signal here", allow_module_level=True)

LIBC = ctypes.CDLL(None)
by_user_time = pytest.mark.skipif(fast_alarm() is not Alarm.USER_TIME, reason="needs perf events")
compiled = pytest.mark.skipif(not shutil.which("cc") or sys.platform != "linux", reason="needs a C compiler")


@pytest.fixture(
    params=[pytest.param(Alarm.USER_TIME, marks=by_user_time), Alarm.ANY_TIME], ids=lambda a: a.name
)
def each_alarm(request, monkeypatch):
    monkeypatch.setattr(stack_sampling, "fast_alarm", lambda: request.param)


def test_a_wait_that_is_a_small_part_of_a_call(each_alarm):
    answers = []
    tc.explain(lambda: (sum(range(2_000_000)), answers.append(LIBC.usleep(300))), budget=0.5)
    assert set(answers) == {0}


@compiled
def test_a_wait_that_is_a_small_part_of_a_c_block(each_alarm, tmp_path):
    (tmp_path / "k.c").write_text(
        '#include <stdlib.h>\n#include <unistd.h>\n#include "truecycles_bench.h"\n'
        "TC_BENCH(b) { TC_LOOP { for (long i = 50000000; i--;) tc_keep(i); if (usleep(300)) abort(); } }"
    )
    assert tc.explain(tc.compile(tmp_path / "k.c")["b"], budget=0.5).profile.samples


@by_user_time
@pytest.mark.parametrize("taken", [False, True])
def test_calls_that_nothing_foretold(taken):
    """A poll fails, and a long read is short, even where neither would have waited."""
    answers, buffer = set(), bytearray(2**22)

    def work(zeros):
        for _ in range(50):
            sum(range(20_000))
            answers.update(LIBC.poll(None, 0, 0) for _ in range(100))
            answers.update([LIBC.usleep(200), len(buffer) - os.readv(zeros, [buffer])])

    previous = signal.signal(signal.SIGURG, signal.SIG_IGN if taken else signal.SIG_DFL)
    try:
        with open("/dev/zero", "rb") as zeros:
            before = os.listdir("/proc/self/fd")
            seen, _ = SAMPLER.run(Call(work, (zeros.fileno(),)), False)
            assert os.listdir("/proc/self/fd") == before
    finally:
        signal.signal(signal.SIGURG, previous)
    assert answers == {0}
    assert len(list(seen)) > 20


def test_time_in_the_kernel_goes_to_the_call_that_entered_it(each_alarm):
    with open("/dev/zero", "rb") as zeros:
        names = {"os": os, "zeros": zeros.fileno(), "buffers": [bytearray(2**24)]}
        found = tc.explain("os.readv(zeros, buffers); sum(range(500))", globals=names, budget=0.5)
    unplaced = any(
        "No sample showed" in note for note in found.profile.notes
    )  # a busy CPU may keep ticks away
    assert found.functions[0].name == ("(target)" if unplaced else "posix.readv")


def test_a_wait_that_may_have_been_cut_short_is_noted(monkeypatch):
    monkeypatch.setattr(stack_sampling, "fast_alarm", lambda: Alarm.ANY_TIME)
    found = tc.explain(
        lambda: _core.note_collection in gc.callbacks and LIBC.usleep(500), batch=1, budget=0.2
    )
    assert any("cut" in note and "wait short" in note for note in found.profile.notes)


def test_ticks_share_the_time_that_samples_in_user_mode_leave():
    turns = [TurnTimes(1, 3, 0, {5: 1} | ticks) for ticks in ({~6: 4}, {}, {~5: 4, ~6: 8})]
    assert with_kernel_time(turns) == (
        [
            TurnTimes(1, 2.5, 0, {5: 1, 6: 1.5}),
            TurnTimes(1, 1, 0, {5: 1}),
            TurnTimes(1, 5.5, 0, {5: 2.5, 6: 3}),
        ],
        0,
    )


def test_time_that_no_tick_placed_goes_to_no_function():
    assert with_kernel_time([TurnTimes(1, 4, 0, {5: 1})]) == ([TurnTimes(1, 4, 0, {0: 3, 5: 1})], 0.75)
    assert with_kernel_time([TurnTimes(1, 4, 0, {5: 3.9})]) == ([TurnTimes(1, 3.9, 0, {5: 3.9})], 0)


def test_a_stall_of_the_machine_is_not_time_in_the_kernel():
    usual = [TurnTimes(1, 0.002, 0, {5: 0.002})] * 4
    assert with_kernel_time([*usual, TurnTimes(1, 0.1, 0, {5: 0.002})]) == ([*usual, usual[0]], 0)
    found, _ = with_kernel_time([*usual, TurnTimes(1, 0.1, 0, {5: 0.002, ~6: 0.096})])
    assert found[-1].weights[6] == pytest.approx(0.098)
