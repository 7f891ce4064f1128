"""The checks run none of the user's code, raise nothing, and leave the process as they found it."""

import gc
import re
import tracemalloc
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

import truecycles as tc
from truecycles.targets.inputs import named_by_code
from truecycles.validity import CODES
from truecycles.validity.inspection import Inspection

SPIES = """
ran = collections.Counter()
def spy(name, result=None):
    def method(*arguments):
        ran[name] += 1
        return result
    return method
HOOKS = '''getattr getattribute eq ne hash len iter bool repr sizeof length_hint buffer array index float
getitem contains reversed dir instancecheck subclasscheck get'''.split()
class Meta(type): pass
def spying(*bases, **more):
    properties = {name: property(spy(name)) for name in ("__class__", "__dict__", "shape", "rows")}
    kind = Meta("Spy", bases, properties | {"items": spy("items"), "values": spy("values")} | more)
    kinds.append(kind)
    return kind
def arm():
    for kind in [*kinds, Meta]:
        for hook in HOOKS:
            setattr(kind, f"__{hook}__", spy(hook))
def disarm():
    for kind in [Meta, *kinds]:
        for hook in HOOKS:
            delattr(kind, f"__{hook}__")
kinds = []
"""


@pytest.mark.parametrize("options", [{"rounds": 3}, {"budget": 0.002}], ids=["exact", "budget"])
@pytest.mark.parametrize(
    "value",
    [
        "spying()()",
        "spying()",
        "spying(list)([1])",
        "spying(dict)(a=1)",
        "spying(collections.OrderedDict)(a=1)",
        "spying(set)([1])",
        "spying(str)('a')",
        "spying(int)(1)",
        "spying(bytearray)(9)",
        "spying(io.BytesIO)(b'a')",
        "spying(functools.partial)(len)",
        "spying(types.ModuleType)('a')",
        "spying(__next__=spy('next'))()",
        "spying(__call__=spy('call'))()",
        "{spying()(): 1}",
        "collections.OrderedDict({spying()(): 1})",
        "frozenset([spying()()])",
        "reversed(spying(__len__=lambda _: 3, __getitem__=spy('getitem'))())",
        "iter(spying(__getitem__=spy('getitem'))())",
        "types.MappingProxyType(spying(dict)())",
        "types.SimpleNamespace(rows=spying()())",
        "types.MethodType(spying(__call__=spy('call'))(), spying()())",
        "weakref.proxy(Box())",
        "weakref.proxy(alive := spying()())",
        "np.array([Box(), None]); x[0] = x[1] = spying()()",
        "np.arange(3).view(spying(np.ndarray))",
        "memoryview(b'a'); x.release()",
        "text_file(); x.close()",
        "text_file('rb', buffering=0); x.close()",
        "database().cursor(); x.close()",
    ],
)
def test_no_method_of_an_input_or_a_result_runs(names_for, options, value):
    names = names_for(value)
    exec(f"{SPIES}\nx = {value}\nnested = [x, Box(rows=x)]\narm(); ran.clear()", names)
    code = "if not nested: x.rows, x.shape\n", "if not nested: x.rows\n"
    comparison = tc.compare(*(f"{start}[x, nested[:1]]" for start in code), globals=names, **options)
    names["disarm"]()  # or finalizers would meet the hooks
    assert not names["ran"]
    assert not {"mutated-input", "results-differ"} & {warning.code for warning in comparison.warnings}


@pytest.mark.parametrize(
    "value",
    [
        "np.broadcast_to(np.ones(1), (1, 3 * 10**8))",
        "[np.ones(2 * 10**6)] * 3000",
        "np.ones((2000, 2000))[::2, ::-3]",
        "list(range(10**6))",
        "[[n] for n in range(10**5)]",
        "{n: str(n) for n in range(10**5)}",
        "set(range(10**5))",
        "collections.deque(range(10**5))",
        "['a' * 10**7, 10**10**5, b'a' * 10**7]",
        "[Box(a=n, b=[n]) for n in range(10**4)]",
        "iter(list(range(10**5)))",
        "functools.reduce(lambda inner, _: [inner], range(10**4), [])",
        "pd.DataFrame(np.ones((10**5, 9)))",
    ],
)
def test_watching_a_first_call_takes_little_memory_and_keeps_few_objects(names_for, value):
    names = names_for(value)
    exec(f"x = {value}", names)
    watched = named_by_code(compile("x", "", "eval"), names, {})
    target = SimpleNamespace(watched=lambda: watched, leftovers=dict)
    track = type("Track", (), {"target": target, "last_value": names["x"]})
    inspection = Inspection(ExitStack())
    gc.collect()
    objects = len(gc.get_objects())
    tracemalloc.start()
    try:
        with inspection.first_call(track):
            pass
        peak = tracemalloc.get_traced_memory()[1]
        largest = max(trace.size for trace in tracemalloc.take_snapshot().traces)
    finally:
        tracemalloc.stop()
    assert peak < 2**19
    assert largest <= 2**16
    assert len(gc.get_objects()) - objects < 500


def test_every_code_is_in_the_manual():
    manual = Path(__file__).parents[2] / "docs" / "warnings.md"
    if not manual.exists():
        pytest.skip("the manual is not installed")
    assert set(re.findall(r"(?:^- |`, )`([a-z-]+)(?=`)", manual.read_text(encoding="utf-8"), re.M)) >= CODES
