"""Targets that spoil their input, and targets that only seem to."""

import pytest
from support.scripted import codes

import truecycles as tc

pytestmark = pytest.mark.filterwarnings("ignore:.*inplace")

FRAME = "df = pd.DataFrame({'a': shuffled(), 'b': [1.5, None] * 150, 's': list('abc' * 100)})"
DATES = "a = np.array(shuffled(), 'datetime64[s]')"
TABLE = """
class Table:
    __slots__ = "rows", "out", "calls", "total"
    def __init__(self): self.rows, self.out, self.calls = shuffled(), None, 0
    def order(self): self.really_order()
    def really_order(self): self.rows.sort()
    def replace(self): self.rows = sorted(self.rows)
    def __call__(self): self.rows.sort()
    def keep(self): self.out = sorted(self.rows); self.total = sum(self.out)
    def count(self): self.calls += 1; return sum(self.rows)
    def reset(self): self.rows = shuffled()
    @property
    def least(self): self.rows.sort(); return self.rows[0]
t = Table()
"""
READER = """
class Reader:
    def __init__(self): self.at = 0
    def __iter__(self): return self
    def __next__(self):
        if self.at == 50: raise StopIteration
        self.at += 1
    def rest(self):
        text, self.at = ("x" * 50)[self.at:], 50
        return text
r = Reader()
"""
FILL = "def fill(source, result):\n for i in range(len(result)): result[i] = source[i] * 2\n"
GARBAGE = "z = np.arange(900.); out = np.sqrt(z)"

SPOILERS = [
    ("t.u.rows.sort()", "t = Box(u=Box(rows=shuffled()))"),
    ("t.u.rows.sort()", "t = types.SimpleNamespace(u=types.SimpleNamespace(rows=shuffled()))"),
    ("t[1].rows.sort()", "t = [Box(rows=shuffled()) for _ in range(3)]"),
    ("t['k'][70].reverse(); t['k'][70].sort()", "t = {'k': [[2, 1] for _ in range(100)]}"),
    ("getattr(t, 'rows').sort()", "t = Box(rows=shuffled())"),
    ("Box.rows.sort()", "Box.rows = shuffled()"),
    ("f()", "def f(): f.rows.sort()\nf.rows = shuffled()"),
    ("m.rows.sort()", "m = types.ModuleType('mine'); m.rows = shuffled()"),
    *((statement, TABLE) for statement in ("t.order()", "t.replace()", "t()", "t.least")),
    ("both[0].order()", TABLE + "both = [t]"),
    ("data = sorted(data)", "data = shuffled()"),
    ("data[:] = sorted(data)", "data = shuffled()"),
    ("text += 'x'", "text = ''"),
    ("data.clear()", "data = shuffled()"),
    ("data.sort()", "data = [datetime.date.fromordinal(1 + n) for n in shuffled()]"),
    ("data.sort()", "data = [(n, str(n)) for n in shuffled(20_000)]"),
    ("data.sort()", "data = collections.UserList(shuffled())"),
    ("data.sort(key=lambda box: box.n)", "data = [Box(n=n) for n in shuffled()]"),
    ("for p in points: p.x += 1", "points = [Box(x=n) for n in range(9)]"),
    ("heapq.heapify(data)", "data = shuffled()"),
    ("d[next(keys)] = 1", "d = {}; keys = itertools.count()"),
    ("s.add(next(keys))", "s = set(range(-50_000, 0)); keys = itertools.count()"),
    ("counts.update('abc')", "counts = collections.Counter()"),
    ("q.put(1)", "q = queue.Queue()"),
    ("memo.setdefault(1, 2)", "memo = {}"),
    ("t.head = Box(next=t.head)", "t = Box(head=None)"),
    ("f()", "done = False\ndef f():\n global done\n was, done = done, True\n return 7 if was else 8"),
    ("a.sort()", DATES),
    ("a.sort()", "a = np.array(shuffled(), 'timedelta64[s]')[::-2]"),
    ("a.sort(order='t')", "a = np.array(list(zip(shuffled())), [('t', 'M8[s]')])"),
    ("a.sort()", "a = np.array(list(map(str, shuffled())), object)"),
    ("a.sort(0)", "a = np.asfortranarray(np.random.rand(700, 700))"),
    ("a.partition(k); b.sum()", "a = np.array(shuffled()); b = a.copy(); k = 9"),
    ("order(a, b)", "a = np.array(shuffled()); b = a.copy(); order = lambda first, _: first.sort()"),
    ("t.next = t.next or Box()", "t = Box(next=None)"),
    ("a[a > 9] = 0", "a = np.array(shuffled())"),
    ("np.clip(a, 3, 9, out=a)", "a = np.array(shuffled())"),
    ("a *= 0.5", "a = np.ones(9)"),
    ("df.sort_values('a', inplace=True)", FRAME),
    ("df.sort_values('a', inplace=True, ignore_index=True)", FRAME),
    ("df.sort_index(ascending=False, inplace=True)", FRAME + "; df.loc[3, 'b'] = 1; df.iloc[3]"),
    ("df.dropna(inplace=True)", FRAME),
    ("df.fillna(0, inplace=True)", FRAME),
    ("df.drop_duplicates('s', inplace=True)", FRAME),
    ("df['a'] += 1", FRAME),
    ("df = df.sort_values('a')", FRAME),
    ("t.df.sort_values('a', inplace=True)", FRAME + "; t = Box(df=df)"),
    ("s.sort_values(inplace=True)", "s = pd.Series(shuffled())"),
    *(
        (statement, f"it = {iterator}")
        for statement in ("list(it)", "for _ in it: pass")
        for iterator in (
            "map(str, range(9))",
            "zip([1, 2], 'ab')",
            "enumerate({1: 2})",
            "filter(None, {1, 2})",
            "reversed([1, 2])",
            "itertools.chain([1], [2])",
            "itertools.permutations(range(4))",
            "itertools.islice(itertools.count(), 9)",
            "itertools.groupby('aab')",
            "itertools.tee([1, 2])[0]",
            "csv.reader(['a,b', 'c,d'])",
            "csv.DictReader(text_file())",
            "re.finditer('a', 'aaa')",
            "struct.iter_unpack('b', b'abc')",
            "closing(os.scandir(os.path.dirname(os.__file__)))",
            "text_file()",
            "text_file('rb')",
            "text_file('rb', buffering=0)",
            "io.BytesIO(b'a')",
            "database().execute('select * from t')",
            "np.nditer(np.arange(9))",
        )
    ),
    ("f.readlines()", "f = text_file()"),
    ("len(t.f.read())", "t = Box(f=text_file())"),
    ("hashlib.md5(f.read()).digest()", "f = text_file('rb')"),
    ("hashlib.md5(f.read()).digest()", "f = text_file('rb', buffering=2**17)"),
    ("for f in files: f.read()", "files = [io.StringIO('a'), io.StringIO('b')]"),
    ("rows.fetchall()", "rows = database().execute('select * from t')"),
    ("next(it, None)", "it = iter([1, 2])"),
    ("list(r)", READER),
    ("for _ in r: pass", READER),
    ("r.rest()", READER),
]

HONEST = [
    ("buffer.seek(0); json.load(buffer)", "buffer = io.StringIO('[1, 2]')"),
    ("f.seek(0)\nfor line in f: pass", "f = text_file()"),
    ("read(f)", "f = text_file()\ndef read(file): file.seek(0); return file.readlines()"),
    ("t.f.seek(0); t.f.read()", "t = Box(f=text_file('rb'))"),
    ("f.seek(0); list(rows)", "f = text_file(); rows = csv.reader(f)"),
    ("f.seek(0); f.truncate(); pickle.dump(data, f)", "f = io.BytesIO(); data = shuffled()"),
    ("print(1, file=f, flush=True)", "f = closing(open(os.devnull, 'w'))"),
    (
        "f.read(8)",
        "f = closing(open('/dev/zero', 'rb', buffering=0)) if os.name == 'posix' else io.BytesIO()",
    ),
    ("rows.writerow('ab')", "rows = csv.writer(io.StringIO())"),
    (
        "z.testzip(); zipfile.ZipFile(f).read('a')",
        "f = io.BytesIO()\nwith zipfile.ZipFile(f, 'w') as z: z.writestr('a', 'b')\nz = zipfile.ZipFile(f)",
    ),
    ("for row in c.execute('select * from t'): pass", "c = database().cursor()"),
    ("c.execute('select * from t').fetchall()", "c = database()"),
    ("c.execute('update t set a = 1')", "c = database()"),
    ("sorted(next(pool))", "pool = itertools.cycle([shuffled(), shuffled(9), [], [1]] + [[2]] * 3)"),
    ("len(next(pool))", "pool = itertools.cycle([shuffled()])"),
    ("next(it); None", "it = (n for _ in itertools.count() for n in [1])"),
    ("next(it)", "it = map(abs, itertools.count())"),
    ("next(it)", "it = itertools.repeat(1)"),
    ("out[:] = z * 2", GARBAGE),
    ("out[...] = z * 2; out.sum()", GARBAGE),
    ("t.out[1:-1] = z[2:] - z[:-2]", GARBAGE + "; t = Box(out=out)"),
    ("np.multiply(z, 2, out)", GARBAGE),
    ("np.multiply(z, 2, out=out, where=True); out += 1", GARBAGE),
    ("np.copyto(out, z[::-1]); out.sort()", GARBAGE),
    ("np.copyto(out, z); out.sort()", "z = np.array(shuffled()); out = z.copy()"),
    ("df['c'] = df.a * 2", FRAME + "; df['a']"),
    ("out.fill(2)", GARBAGE),
    ("rng.random(out=out)", GARBAGE + "; rng = np.random.default_rng()"),
    ("fill(z, out)", FILL + GARBAGE),
    ("fill(data, out)", FILL + "data = shuffled(); out = [0] * 300"),
    ("work[:] = data; work.sort()", "data = shuffled(); work = []"),
    ("out.clear(); out.extend(data)", "data = shuffled(); out = []"),
    ("memo.clear(); memo.setdefault(1, 2)", "memo = {}"),
    ("struct.pack_into('d', out, 0, 1.5)", "out = bytearray(8)"),
    ("d['k'] = decimal.Decimal(1) / 3", "d = {}"),
    ("y = sorted(data); len(y)", "data = shuffled(); y = None"),
    ("for p in points: p.area = p.x * 2.5", "points = [Box(x=n, area=None) for n in range(9)]"),
    *((statement, TABLE) for statement in ("t.keep()", "t.count()", "t.reset(); t.order()")),
    ("total += 1", "total = 0"),
    ("i = (i + 1) % 300; data[i]", "i = 0; data = shuffled()"),
    ("rng.random()", "rng = random.Random()"),
    ("random.random() < 0.5", ""),
    ("os.urandom(1)[0] % 2", ""),
    ("int(time.time() * 500)", ""),
    ("h.update(b'a')", "h = hashlib.md5()"),
    ("q.put(1); q.get()", "q = queue.Queue()"),
    ("d.move_to_end(1)", "d = collections.OrderedDict.fromkeys(range(9))"),
    ("[(str(p), p.parts, hash(p)) for p in paths]", "paths = [pathlib.Path('a', 'b'), pathlib.Path('c')]"),
    ("log.info('a')", "import logging; log = logging.getLogger('quiet.child')"),
    ("m.ratio()", "import difflib; m = difflib.SequenceMatcher(None, 'abc', 'abd')"),
    ("await lock.acquire(); lock.release()", "lock = asyncio.Lock()"),
    ("np.sort(a)", DATES),
    *(
        (statement, FRAME)
        for statement in (
            "df.sort_values('a')",
            "df.groupby('s').sum()",
            "df['a'].sum() + df.b.mean()",
            "df.loc[7], df.iloc[:9], df.values, df.T",
            "df.merge(df, on='a')",
            "df.describe()",
            "df.to_csv()",
            "df.copy().sort_values('a', inplace=True)",
            "df['c'] = df['a'] + df['b']",
            "df.query('a > 9')",
        )
    ),
    ("s.loc['7']", "s = pd.Series(shuffled(), map(str, shuffled()))"),
    ("g.sum()", FRAME + "; g = df.groupby('s')"),
    ("df.sort('a')", "df = pl.DataFrame({'a': shuffled()})"),
]


@pytest.mark.parametrize(("statement", "setup"), SPOILERS, ids=lambda code: code[-40:])
def test_a_target_that_spoils_its_input_is_flagged(warned, statement, setup):
    assert warned(statement, setup=setup) == ["mutated-input"]


@pytest.mark.parametrize(("statement", "setup"), HONEST, ids=lambda code: code[-40:])
def test_an_honest_target_is_not_flagged(warned, statement, setup):
    assert warned(statement, setup=setup) == []


@pytest.mark.parametrize("statement", ["next(it)", "f.readline()"])
def test_one_call_alone_drains_nothing(names_for, statement):
    setup = "it = iter(range(9)); f = text_file()"
    assert "mutated-input" not in codes(tc.bench(statement, setup, globals=names_for(), rounds=1))


@pytest.mark.parametrize(
    ("statement", "setup"),
    [
        ("f.readline()", "f = io.StringIO('a\\n' * 3)"),
        ("list(itertools.islice(it, 2))", "it = map(str, range(5))"),
        ("rows.fetchmany(20)", "rows = database().execute('select * from t')"),
        ("os.read(descriptor, 10**5)", "descriptor = text_file().fileno()"),
        ("c.execute('delete from t where a > 9').rowcount", "c = database()"),
    ],
)
def test_an_input_that_runs_out_during_the_run_or_out_of_sight_is_flagged(
    machine, names_for, statement, setup
):
    names = names_for() | {"spend": machine.spend}
    assert codes(tc.bench(f"spend(3e4); {statement}", setup, globals=names, budget=0.002)) == [
        "mutated-input"
    ]


def test_the_warning_names_the_attribute(names_for):
    result = tc.bench("t.u.rows.sort()", "t = Box(u=Box(rows=[2, 1]))", globals=names_for(), rounds=2)
    assert result.warnings[0].message.startswith("It changes `t.u.rows`, so")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("spoiler", "reader"),
    [("data.sort()", "data[0]"), ("data.append(1)", "len(data)"), ("list(it)", "it and 1")],
)
def test_a_rival_is_not_blamed_for_the_input_it_finds(machine, order, spoiler, reader):
    statements = [f"spend(3e4); {statement}" for statement in (spoiler, reader)][::order]
    setup, names = "data = [2, 1]; it = iter([1])", {"spend": machine.spend}
    comparison = tc.compare(*statements, setup=setup, globals=names, budget=0.005)
    assert [codes(result) for result in comparison.results][::order] == [["mutated-input"], []]


def test_rivals_may_share_an_output(warned):
    assert warned("np.add(z, 1, out); None", "np.add(z, 2, out); None", setup=GARBAGE) == []
