import asyncio
import contextvars
import itertools
import signal
import sys
import threading
import weakref
from functools import partial

import pytest
from support.scripted import codes

import truecycles as tc


def test_setup_runs_once_for_all_statements():
    names = {"runs": []}
    tc.compare("a", "a", setup="runs.append(1); a = 2", globals=names, rounds=2)
    assert names["runs"] == [1]


def test_a_statement_can_assign_to_a_name_from_the_setup():
    names = {}
    result = tc.bench("total += 1; scratch = total", "total = 0", globals=names, rounds=3, batch=4)
    assert (names["total"], result.calls, "scratch" in names) == (12, 12, False)


@pytest.mark.parametrize(
    "text", ["\n    if a:\n        a.pop()\n", "if a:\r\n  a.pop()\r\n", "s = '''\n x'''; a.remove(s)"]
)
def test_statements_keep_their_meaning_however_they_are_laid_out(text):
    names = {"a": ["\n x"]}
    tc.bench(text, globals=names, rounds=1)
    assert names["a"] == []


@pytest.mark.parametrize("text", ["return 1", "yield", "break", "continue", "1 +", "\0", "(" * 500])
def test_what_is_not_a_statement_is_a_syntax_error_before_the_setup_runs(text):
    with pytest.raises(SyntaxError):
        tc.bench(text, setup=pytest.fail)


def test_a_partial_passes_its_arguments():
    calls = []
    tc.bench(
        partial(lambda *args, **kwargs: calls.append((args, kwargs)), 1, **{"a b": 2}), fresh=list, rounds=1
    )
    assert calls == [((1, []), {"a b": 2})]


def test_a_function_that_replaces_itself_is_followed(machine):
    setup = """
        def work():
            global work
            work = lambda: spend(3e4)
            spend(9e4)
    """
    result = tc.bench("work()", setup, globals={"spend": machine.spend}, budget=0.02)
    assert result.cycles.max == pytest.approx(3e4, rel=1e-3)


def test_moving_code_keeps_closures_defaults_and_identity(machine):
    count = 0

    def work(step=2, *, scale=3):
        nonlocal count
        count += step * scale
        machine.spend(6e4)

    result = tc.bench(
        "assert work is original; work()", globals={"work": work, "original": work}, budget=0.02
    )
    assert count == 6 * result.calls
    count = 0
    assert tc.bench(work, budget=0.02).calls * 6 == count


def test_each_call_gets_its_own_input_made_outside_the_batch(machine):
    def make():
        machine.lose(1e-6)
        return [2, 1]

    def sort(items):
        assert items == [2, 1]
        items.sort()
        machine.spend(3000)

    result = tc.bench(sort, fresh=make, budget=0.02)
    assert (result.seconds.median, result.warnings) == (pytest.approx(1e-6, rel=1e-3), [])
    assert result.samples.batch > 10


@pytest.mark.parametrize(
    ("fresh", "statement"),
    [
        ("[1]", "x.pop()"),
        ("v = data.copy()", "v.pop()"),
        ("a, b = [1], [2]", "a.pop() + b.pop()"),
        (list, "x"),
    ],
)
def test_a_statement_sees_fresh_inputs_by_name(fresh, statement):
    assert tc.bench(statement, "data = [1]", fresh, rounds=3, batch=2).calls == 6


def test_fresh_must_make_something():
    with pytest.raises(tc.InputError, match="fresh must be an expression"):
        tc.bench("x", fresh="pass")


@pytest.mark.parametrize("fitting", [1, 2, 3, 10])
def test_fresh_inputs_stay_within_the_memory_limit(machine, fitting):
    class Input(bytearray):
        __hash__ = object.__hash__
        __eq__ = object.__eq__

    alive, most = weakref.WeakSet(), 0

    def make():
        nonlocal most
        alive.add(made := Input(10**6))
        most = max(most, len(alive))
        return made

    tc.bench(lambda x: machine.spend(300), fresh=make, fresh_memory=fitting * 10**6 + 500_000, budget=0.001)
    assert fitting * 0.7 <= most <= fitting


def test_coroutines_and_their_setup_share_one_loop(machine):
    loops = set()

    async def note_loop():
        loops.add(asyncio.get_running_loop())

    async def work():
        await asyncio.sleep(0)
        await note_loop()
        machine.spend(9e4)

    comparison = tc.compare(work, "await work()", setup=note_loop, globals={"work": work}, budget=0.01)
    assert [result.cycles.median for result in comparison.results] == pytest.approx([9e4, 9e4], rel=1e-3)
    (loop,) = loops
    assert (loop.is_closed(), comparison.warnings) == (True, [])


def test_an_awaited_sleep_takes_at_least_its_time():
    result = tc.bench("await asyncio.sleep(0.002)", "import asyncio", rounds=5)
    assert min(result.samples.ticks) / tc.tick_hz() >= 0.002 - 0.016 * (sys.platform == "win32")


def test_a_coroutine_is_measured_inside_a_running_loop():
    variable, seen = contextvars.ContextVar("variable"), []

    async def work():
        seen.append(variable.get())

    async def notebook():
        variable.set("outer")
        result = tc.bench(work, rounds=3)
        with pytest.raises(ZeroDivisionError):
            tc.bench("await work(); 1 / 0", globals={"work": work})
        await asyncio.sleep(0)
        return result

    assert asyncio.run(notebook()).calls == 3
    assert seen == ["outer"] * 4


@pytest.mark.skipif(sys.platform == "win32", reason="needs pthread_kill")
def test_an_interrupt_inside_a_running_loop_ends_the_helper_thread():
    async def hang():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        await asyncio.sleep(3600)

    async def notebook():
        with pytest.raises(KeyboardInterrupt):
            tc.bench(hang)

    threads = threading.active_count()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    loop = asyncio.new_event_loop()
    try:
        loop.run_until_complete(notebook())
    finally:
        loop.close()
        signal.signal(signal.SIGINT, previous)
    assert threading.active_count() == threads


def test_sweep_fits_cost_per_element_and_per_call(machine):
    sweep = tc.sweep(
        lambda items: machine.spend(900 + 30 * len(items)), range, [4000, 100, 1000, 100], budget=0.02
    )
    assert (sweep.per_element, sweep.fixed) == (pytest.approx(30, rel=1e-3), pytest.approx(900, rel=1e-2))
    assert (sweep.sizes, sweep.linear, sweep.warnings) == ([100, 1000, 4000], True, [])
    assert sweep.per_element_low <= sweep.per_element <= sweep.per_element_high


def test_sweep_says_when_cost_is_not_linear(machine):
    sweep = tc.sweep("spend(n * x)", int, [50, 100, 200, 400], globals={"spend": machine.spend}, budget=0.02)
    assert (sweep.linear, codes(sweep), sweep.exponent) == (False, ["not-linear"], pytest.approx(2, abs=0.01))
    assert "not linear" in repr(sweep)


def test_sweep_marks_where_the_input_leaves_each_cache(machine, monkeypatch):
    monkeypatch.setattr("truecycles.runners.sweeping._data_caches", lambda _: {1: 2**15, 2: 2**20, 3: 2**30})
    sizes = [2**14, 2**15, 2**16, 2**21]
    sweep = tc.sweep(
        lambda data: machine.spend(len(data) * (1 + (len(data) > 2**15))), bytes, sizes, budget=0.05
    )
    assert [(step.level, step.size) for step in sweep.steps] == [(1, 2**16), (2, 2**21)]
    assert (sweep.steps[0].before, sweep.steps[0].after) == pytest.approx((1, 2), rel=1e-3)


@pytest.mark.parametrize(("fresh", "expected"), [(False, ["mutated-input"]), (True, [])])
def test_sweep_can_give_each_call_its_own_input(machine, fresh, expected):
    def sort(items):
        machine.spend(300 * len(items))
        items.sort()

    assert (
        codes(tc.sweep(sort, lambda n: list(range(n, 0, -1)), [100, 200], fresh=fresh, budget=0.01))
        == expected
    )


@pytest.mark.parametrize("sizes", [[], [5], [5, 5], [0, 1], [-1, 2], itertools.count(1)])
def test_sweep_refuses_sizes_that_fit_no_line(sizes):
    with pytest.raises(tc.InputError, match="size"):
        tc.sweep(len, range, sizes)
