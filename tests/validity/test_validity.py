import array
import asyncio
import collections
import itertools
import json
import random
import re
import sys
from functools import partial

import pytest
from support.scripted import codes

import truecycles as tc

SHARED = []


def quickly(target, setup=None, **options):
    """The warnings that don't depend on timing."""
    result = tc.bench(target, setup, rounds=3, **options)
    return [code for code in codes(result) if code in ("mutated-input", "unconsumed-generator", "unawaited")]


def grow_global():
    SHARED.append(0)


class Table:
    def __init__(self):
        self.rows = [3, 1, 2]

    def order(self):
        self.rows.sort()


def closure_over(items):
    return lambda: items.reverse()


@pytest.mark.parametrize(
    "make_target",
    [
        lambda: [3, 1, 2].sort,
        lambda: partial(random.shuffle, list(range(100))),
        lambda: partial(dict.pop, {1: 2}, 1, None),
        lambda: partial(set.discard, {1, 2}, 1),
        lambda: bytearray(b"abc").reverse,
        lambda: array.array("d", [1, 2]).reverse,
        lambda: collections.deque([1, 2]).rotate,
        lambda: closure_over([1, 2]),
        lambda: lambda rows=[[2, 1]]: rows[0].sort(),
        lambda: grow_global,
        lambda: lambda: grow_global(),
        lambda: Table().order,
        lambda: [float(n) for n in range(200_000, 0, -1)].sort,
    ],
)
def test_a_callable_that_changes_its_input_is_flagged(make_target):
    assert quickly(make_target()) == ["mutated-input"]


@pytest.mark.parametrize(
    ("statement", "setup"),
    [
        ("data.sort()", "data = [2, 1]"),
        ("f()", "data = {}\ndef f(): data[len(data)] = 1"),
        ("[row.clear() for row in rows]", "rows = [[1]]"),
        ("sum(it)", "it = iter(range(9))"),
        ("sum(it)", "it = (n for n in range(9))"),
        ("file.read()", "import io; file = io.StringIO('text')"),
        ("a.sort()", "a = numpy.array([2., 1.])"),
        ("a += 1", "a = numpy.zeros(4)"),
        ("a.sort(0)", "a = numpy.array([[2, 9, 1], [1, 9, 0]])[:, ::2]"),
        ("numpy.add(a, a, out=a)", "a = numpy.ones(4)"),
    ],
)
def test_a_statement_that_changes_its_input_is_flagged(statement, setup):
    names = {"numpy": pytest.importorskip("numpy")} if "numpy" in setup else {}
    assert quickly(statement, setup, globals=names) == ["mutated-input"]


@pytest.mark.parametrize(
    ("statement", "setup"),
    [
        ("sorted(data)", "data = [2, float('nan'), 1]"),
        ("data.append(1); data.pop()", "data = [2]"),
        ("s.add(-1); s.remove(-1)", "s = set(range(100))"),
        ("d['k'] = x * 1.0", "x = 1.5; d = {'k': x}"),
        ("next(it)", "it = iter(range(10**30))"),
        ("file.seek(0); file.read()", "import io; file = io.BytesIO(b'a'); file.read()"),
        ("len(data)", "data = []; data.append(data)"),
        ("re.match('a+b{3}', 'ab')", "import re"),
        ("match('a+c{3}', 'ab')", "from re import match"),
        ("out[:] = data", "data = b'abc'; out = bytearray(3)"),
        ("numpy.add(a, a, out=b)", "a = numpy.ones(4); b = numpy.full(4, 7.)"),
        (
            "a.sum() + len(b) + len(c)",
            "a = numpy.array(3); b = numpy.ones((0, 2)); c = numpy.array(['x'], object)",
        ),
        ("a.max()", "a = numpy.array(['2020-01-01'], 'datetime64[D]')"),
        ("list(n for n in range(3))", None),
    ],
)
def test_honest_statements_are_not_flagged(statement, setup):
    names = {"numpy": pytest.importorskip("numpy")} if "numpy" in f"{setup}" else {}
    assert quickly(statement, setup, globals=names) == []


@pytest.mark.parametrize(
    "target", [partial(re.compile, "x{7}y"), partial(json.dumps, {"a": [1]}), random.random]
)
def test_a_library_may_keep_its_own_state(target):
    assert quickly(target) == []


def test_only_the_target_that_changed_a_shared_input_is_blamed(machine):
    setup = "data = [2, 1]"
    names = {"spend": machine.spend}
    comparison = tc.compare(
        "spend(3e4); len(data)", "spend(3e4); data.sort()", setup=setup, globals=names, budget=0.005
    )
    assert [codes(result) for result in comparison.results] == [[], ["mutated-input"]]
    assert "`data`" in comparison.warnings[0].message


async def numbers():
    yield 1


@pytest.mark.parametrize(
    "target", ["(n for n in [1])", "map(str, [1])", itertools.count, numbers, lambda: (yield)]
)
def test_a_lazy_result_is_flagged(target):
    assert quickly(target) == ["unconsumed-generator"]


@pytest.mark.filterwarnings("error")
def test_a_dropped_awaitable_is_flagged_once():
    assert quickly(lambda: asyncio.sleep(1)) == ["unawaited"]


def test_work_below_the_floor_is_flagged(machine):
    assert codes(tc.bench("spend(2)", globals={"spend": machine.spend}, budget=0.001)) == ["below-floor"]


def test_a_function_that_returns_a_constant_is_flagged():
    assert "below-floor" in codes(tc.bench(lambda: 2**10 + 1, budget=0.005))


def test_work_on_other_threads_is_flagged(machine):
    assert codes(tc.bench(lambda: (machine.spend(3e5), machine.delegate(1e-4)), budget=0.01)) == [
        "other-threads"
    ]


def test_a_thread_pool_that_settles_is_not_flagged(machine):
    assert codes(tc.bench(lambda: machine.spend(3e5) or machine.delegate(1e-4 * (machine.now() < 0.1)))) == []


def test_a_cost_that_builds_up_is_flagged(machine):
    calls = itertools.count()
    assert codes(tc.bench(lambda: machine.spend(3e4 + 30 * next(calls)), budget=0.1)) == ["unstable"]


def test_a_machine_that_slows_down_is_not_the_target_drifting(machine):
    machine.sibling = lambda seconds: 1 + 10 * seconds
    assert codes(tc.bench(partial(machine.spend, 9e4), budget=0.1)) == []


@pytest.mark.parametrize(("get", "install"), [(sys.gettrace, sys.settrace), (sys.getprofile, sys.setprofile)])
def test_tracing_is_flagged(get, install):
    previous = get()
    install(lambda *event: None)
    try:
        result = tc.bench("sum(range(9))", rounds=2)
    finally:
        install(previous)
    assert "tracing" in codes(result)


@pytest.mark.parametrize(
    ("baseline", "candidate", "differs"),
    [
        ("[1, 2]", "[2, 1]", True),
        ("10**20", "10**20 + 1", True),
        ("{'a': 1.0}", "{'a': 1.1}", True),
        ("numpy.ones(3)", "numpy.arange(3)", True),
        ("numpy.ones(3)", "numpy.ones((1, 3))", True),
        ("[numpy.arange(3)]", "[numpy.arange(3)[::-1]]", True),
        ("numpy.ones(3)", "numpy.ones(3) + 1e-12", False),
        ("[0, 1, 2]", "numpy.arange(3)", False),
        ("numpy.full(2, numpy.nan)", "numpy.full(2, numpy.nan)", False),
        ("0.1 + 0.2", "0.3", False),
        ("float('nan')", "float('nan')", False),
        ("[1].copy().sort()", "sorted([1])", False),
        ("object()", "object()", False),
        ("random.random()", "random.random()", False),
    ],
)
def test_rivals_that_return_different_values_are_flagged(baseline, candidate, differs):
    names = {"numpy": pytest.importorskip("numpy")} if "numpy" in baseline + candidate else {"random": random}
    assert ("results-differ" in codes(tc.compare(baseline, candidate, globals=names, budget=1e-4))) == differs


def test_a_pool_that_starts_its_threads_on_demand_is_no_changed_input():
    setup = """
        import concurrent.futures, itertools, threading
        pool, calls, both = concurrent.futures.ThreadPoolExecutor(2), itertools.count(), threading.Barrier(2)
    """
    work = "list(pool.map(lambda _: both.wait() * 0, [1, 2])) if next(calls) else pool.submit(int).result()"
    assert quickly(work, setup) == []
