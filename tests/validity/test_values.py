"""What targets return: work that was never done, and rivals that disagree."""

import pytest
from support.scripted import codes

import truecycles as tc
from truecycles.targets.python import Statement

SETUP = """
d = shuffled(); pattern = re.compile("a"); c = database()
async def work(): pass
async def stream(): yield
@dataclasses.dataclass
class Point:
    x: float
    note: str = dataclasses.field(default="", compare=False)
"""


@pytest.mark.parametrize(
    "statement",
    [
        "y = map(str, d)",
        "y = (n for n in d); z = 1",
        "pattern.finditer('aa')",
        "reversed(d)",
        "iter({1: 2}.items())",
        "csv.reader(['a'])",
        "itertools.tee(d)",
        "[map(str, d) for _ in range(2)]",
        "pathlib.Path().glob('*')",
        "y = stream()",
        "c.execute('select * from t')",
        "pl.LazyFrame({'a': d}).sort('a')",
        "y = pl.DataFrame({'a': d}).lazy().group_by('a')",
        "pd.DataFrame({'a': d}).groupby('a')",
    ],
)
def test_a_lazy_value_is_flagged(warned, statement):
    assert warned(statement, setup=SETUP) == ["unconsumed-generator"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("statement", ["y = work()", "work()", "[work(), work()]"])
def test_an_awaitable_that_is_dropped_is_flagged(warned, statement):
    assert warned(statement, setup=SETUP) == ["unawaited"]


@pytest.mark.parametrize(
    "statement",
    [
        "y = map(str, d); list(y)",
        "y = work(); await y",
        "y = list(map(str, d))",
        "range(9), {1: 2}.keys()",
        "io.StringIO('a')",
        "map",
        "await asyncio.wait([task := asyncio.ensure_future(work())]); task",
        "pl.LazyFrame({'a': d}).sort('a').collect()",
        "pd.DataFrame({'a': d})",
    ],
)
def test_a_finished_value_is_not_flagged(warned, statement):
    assert warned(statement, setup=SETUP) == []


def test_queued_work_that_nothing_waits_for_is_flagged(machine, monkeypatch):
    monkeypatch.setattr(Statement, "unwaited", "work on a device", raising=False)
    (warning,) = tc.bench("spend(3e4)", globals={"spend": machine.spend}, budget=0.002).warnings
    assert (warning.code, "work on a device" in warning.message, "wait=" in warning.remedy) == (
        "not-waited",
        True,
        True,
    )


SINGLE = "x = np.random.default_rng(1).standard_normal((200, 200), 'f'); v = abs(x).ravel()"
FRAME = "df = pd.DataFrame({'a': [1.5, None], 's': ['x', None], 't': pd.to_datetime(['2020', None])})"
SHARED = "z = np.arange(9.); out = np.zeros(9)"


@pytest.mark.parametrize(
    ("baseline", "candidate", "setup"),
    [
        ("x @ x", "np.einsum('ij,jk', x, x)", SINGLE),
        ("v @ v", "np.einsum('i,i', v, v)", SINGLE),
        ("float(v.sum())", "float(v.cumsum()[-1])", SINGLE),
        ("x @ x", "x.astype(float) @ x", SINGLE),
        ("x", "x.tolist()", SINGLE),
        ("v", "v.tolist()", SINGLE),
        ("df", "df.copy()", FRAME),
        ("df.s", "df.s.copy()", FRAME),
        ("df.t.values", "df.t.values.copy()", FRAME),
        ("df.convert_dtypes()", "df.convert_dtypes()", FRAME),
        ("df.a", "df.a.to_numpy()", FRAME),
        ("pl.DataFrame({'a': [1.5, None]})", "pl.DataFrame({'a': [1.5, None]})", ""),
        ("0.1 + 0.2 - 0.3", "0.0", ""),
        ("decimal.Decimal('nan')", "decimal.Decimal('nan')", ""),
        ("decimal.Decimal(2)", "2", ""),
        ("dict.fromkeys(range(9000))", "dict.fromkeys(range(8999, -1, -1))", ""),
        ("set(range(9000))", "frozenset(shuffled(9000))", ""),
        ("b'ab' * 9000", "bytearray(b'ab' * 9000)", ""),
        ("array.array('i', d)", "d", SETUP),
        ("Point(0.3, 'a')", "Point(0.1 + 0.2, 'b')", SETUP),
        ("np.add(z, z, out=out)", "np.multiply(z, 2, out=out)", SHARED),
        ("np.add(z, z, out=out)", "np.add(z, 1, out=out); z * 2", SHARED),
    ],
)
def test_rivals_that_agree_are_not_flagged(warned, baseline, candidate, setup):
    assert warned(baseline, candidate, setup=setup) == []


@pytest.mark.parametrize(
    ("baseline", "candidate", "setup"),
    [
        ("x @ x", "x @ x.T", SINGLE),
        ("v @ v", "v @ v * 1.01", SINGLE),
        ("v", "np.where(np.arange(v.size) == 12345, 9, v)", SINGLE),
        ("np.array([1e6, 1])", "np.array([1e6, 2])", ""),
        ("np.arange(3).sum()", "4", ""),
        ("df", "df.fillna({'a': 0})", FRAME),
        ("df", "df.iloc[:1]", FRAME),
        ("pl.Series([1, 2])", "pl.Series([1, 3])", ""),
        ("10000.0", "10001.0", ""),
        ("'a' * 10**5", "'a' * 10**5 + 'b'", ""),
        ("list(range(10**4))", "[*range(10**4 - 1), 0]", ""),
        ("list(range(3000))", "[n * (n != 1001) for n in range(3000)]", ""),
        ("{1, 2}", "{1, 3}", ""),
        ("{1, 2}", "[1, 2]", ""),
        ("{'a': [1]}", "{'b': [1]}", ""),
        ("collections.Counter('ab')", "collections.Counter('abb')", ""),
        ("fractions.Fraction(1, 3)", "fractions.Fraction(1, 4)", ""),
        ("datetime.date(2020, 1, 1)", "datetime.date(2020, 1, 2)", ""),
        ("Point(1)", "Point(2)", SETUP),
        ("np.add(z, z, out=out)", "np.multiply(z, 3, out=out)", SHARED),
    ],
)
def test_rivals_that_disagree_are_flagged(warned, baseline, candidate, setup):
    assert warned(baseline, candidate, setup=setup) == ["results-differ"]


@pytest.mark.parametrize("flip", ["random.random() < 0.5", "random.random() < 0.1", "np.random.randint(2)"])
def test_coin_flips_never_differ(warned, flip):
    assert [warned(flip, flip) for _ in range(15)] == [[]] * 15


@pytest.mark.parametrize("source", ["os.urandom(1)[0] % 2", "time.perf_counter_ns()"])
def test_chance_from_the_system_never_differs(machine, names_for, source):
    flip, names = f"spend(3e4); {source}", names_for() | {"spend": machine.spend}
    assert [codes(tc.compare(flip, flip, globals=names, budget=0.002)) for _ in range(15)] == [[]] * 15
