"""How long a statement's values live, and which names it sees."""

import itertools
import sys
import timeit
import warnings
import weakref

import pytest
from support.targets import run, target_of

import truecycles as tc
from truecycles.targets.python import Statement
from truecycles.targets.source import parse
from truecycles.targets.workspace import Workspace


class Thing:
    pass


@pytest.mark.parametrize(
    "statement", ["y = make()", "y: object = make()", "y, z = make(), 1", "[y := make() for _ in 'a']; 0"]
)
@pytest.mark.parametrize("setup", [None, "y = None"])
def test_an_assigned_value_lives_until_the_next_call_replaces_it(statement, setup):
    alive, seen = weakref.WeakSet(), []

    def make():
        seen.append(len(alive))
        alive.add(made := Thing())
        return made

    target = target_of(statement, setup, make=make)
    run(target.first_batch())
    for calls in 1, 3, 1:
        first, second = target.batch(calls), target.batch(calls)
        run(first)
        run(target.empty_batch(calls))
        target.relocate(1.0)
        run(second)
        assert len(alive) == 1
    assert seen == [0] + [1] * 10


def test_freeing_an_assigned_value_is_timed(machine):
    class Costly:
        def __del__(self):
            machine.spend(6e5)

    result = tc.bench("y = Costly()", globals={"Costly": Costly}, batch=1, budget=0.02)
    assert result.cycles.median == pytest.approx(6e5, rel=1e-3)


def test_an_assigned_value_is_dropped_with_the_run():
    alive = weakref.WeakSet()
    tc.bench("y = Thing(); alive.add(y)", globals={"Thing": Thing, "alive": alive}, rounds=2)
    assert not alive


def test_a_coroutine_that_was_only_assigned_is_dropped_quietly():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        tc.bench("y = work()", "async def work(): pass", rounds=1)
    assert caught == []


def test_a_returned_value_is_freed_inside_its_batch():
    alive = weakref.WeakSet()

    def make():
        alive.add(made := Thing())
        return made

    target = target_of(make)
    run(target.first_batch())
    assert (run(target.batch(2)), len(alive)) == (None, 0)
    assert run(target.batch(2, keep_value=True)) in alive


@pytest.mark.parametrize("statement", ["x", "y = x", "y = [x]"])
def test_fresh_inputs_are_freed_outside_the_batch(statement):
    freed = []

    class Input:
        def __del__(self):
            freed.append(1)

    target = target_of(statement, None, Input)
    for calls in 1, 1, 3:
        call = target.batch(calls)
        before = len(freed)
        run(call)
        assert len(freed) == before
    del call
    assert len(freed) == (5 if statement == "x" else 4)


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("y = 1", {"y": 1}),
        ("total = 2", {"total": 2}),
        ("a, (b, c) = 1, (2, 3); b", {"a": 1, "c": 3}),
        ("if total: y = 1\nelse: z: int = 2", {"z": 2}),
        ("y = 1; y += 1", {}),
        ("y = 1; f = lambda: y; f()", {}),
        ("for item in [1]: pass", {}),
        ("class Row: size = 1", {}),
        (list, {}),
    ],
)
def test_leftovers_are_assigned_and_never_read(statement, expected):
    target = target_of(statement, "total = 0")
    run(target.first_batch())
    assert (target.leftovers(), target.unwaited) == (expected, None)


@pytest.mark.parametrize(
    ("setup", "statement"),
    [
        ("out = []", "out: list = sorted('ba'); note(out)"),
        ("a = 1", "a: int; note(a)"),
        ("a = 1", "note('%(a)s' % locals())"),
        ("a = 1", "a += 1; note('{a}'.format(**vars()))"),
        ("a = 1", "note('a' in dir())"),
        ("def f(): return 1", "note((f(), locals()['f']()))"),
        ("a = 1", "note(eval('a + 1'))"),
        ("pass", "global g; g = 1; note((globals()['g'], 'g' in locals()))"),
        ("a = 1", "b = a; del a; a = b + 1; note(a)"),
        ("a = 1", "class C:\n b: int = a\nnote((C.b, C.__annotations__))"),
        ("a = 1", "note([id for id in 'ab']); id(a)"),
        ("a = 1", "def f(): return a\na += 1; note(f())"),
        ("a = 1", "try: n += 1\nexcept NameError: n = 0\nnote(n)"),
        ("a = 1", "try: 1 / 0\nexcept Exception as e: note(a)"),
        ("a = 1", "match [a + 1]:\n case [a]: note(a)"),
        ("import os", "import os.path; note(os.path.sep)"),
        (lambda: None, "note(1) # a comment"),
        ("pass", "note(len('''a\n\t\nb'''.split('\\n')[1]) > 0)"),
    ],
)
def test_a_statement_does_what_it_does_in_timeit(setup, statement):
    theirs, ours = [], []
    timeit.timeit(statement, setup, number=4, globals={"note": theirs.append})
    tc.bench(statement, setup, globals={"note": ours.append}, rounds=2, batch=2)
    assert ours == theirs != []


@pytest.mark.parametrize(
    "statement", ["note(data[:]); data.sort()", "sort()", "data = sort()", "global data; sort()"]
)
@pytest.mark.parametrize("fresh", ["data = data.copy()", "data: list = [*data]", "n, data = 1, data[:]"])
def test_fresh_may_rebind_a_name_from_the_setup(statement, fresh):
    seen = []
    names = {"note": seen.append}
    setup = "data = [3, 1, 2]\ndef sort(): note(data[:]); data.sort()"
    tc.bench(statement, setup, fresh, globals=names, rounds=3, batch=2)
    assert (seen, names["data"]) == ([[3, 1, 2]] * 6, [3, 1, 2])


@pytest.mark.parametrize("step", ["i += 1", "i = i + 1"])
def test_fresh_may_count_with_a_number_from_the_setup(step):
    seen = []
    tc.bench("note(x)", "i = 0", f"{step}; x = i * 10", globals={"note": seen.append}, rounds=2, batch=2)
    assert seen == [10, 20, 30, 40]


@pytest.mark.parametrize("named", [False, True])
def test_each_target_gets_copies_of_a_pools_inputs_in_the_same_order(named):
    first, second, inputs = [], [], [[[1]], [[2]], [[3]]]
    names = {"first": first, "second": second, "inputs": tc.pool(iter(inputs))}
    statements = "first.append(x[0].pop())", "second.append(x[0].pop())"
    tc.compare(*statements, fresh="inputs" if named else names["inputs"], globals=names, rounds=2, batch=2)
    assert (first, second, inputs) == ([1, 2, 3, 1], [1, 2, 3, 1], [[[1]], [[2]], [[3]]])


def test_a_pool_can_hand_out_the_inputs_themselves():
    seen, inputs = [], [Thing(), Thing()]
    tc.bench(seen.append, fresh=tc.pool(inputs, copy=False), rounds=3)
    assert seen == [*inputs, inputs[0]]


@pytest.mark.parametrize("inputs", [[], itertools.repeat(0)])
def test_an_empty_or_endless_pool_is_refused(inputs):
    with pytest.raises(tc.InputError, match="a pool takes"):
        tc.pool(inputs)


@pytest.mark.parametrize("loop", ["while n: n -= 1", "for _ in range(n): pass"])
def test_a_function_that_needs_several_calls_to_be_specialised_is_not_moved_briefly(loop):
    workspace = Workspace()
    workspace.set_up(
        f"import sys\ndef work(n=3):\n    {loop}\n    seen.append(sys._getframe().f_code)\nseen = []"
    )
    target = Statement(parse("work()", "statement"), workspace)
    target.relocate(1.0, briefly=True)
    call = target.batch(1)
    call.function(*call.arguments)
    stayed = workspace.namespace["seen"][0] is workspace.namespace["work"].__code__
    assert stayed == (loop.startswith("while") and sys.version_info < (3, 12))
