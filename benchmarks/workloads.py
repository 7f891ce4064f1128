"""Code that mutates or awaits gets the right number, honest code gets no warning, and checks are cheap."""

import asyncio
import random
import time
import tracemalloc
from collections.abc import Iterator
from itertools import product
from statistics import median
from unittest import mock

import truecycles as tc
from benchmarks.figures import Figure
from truecycles.validity.inspection import Inspection
from truecycles.validity.observation import Behaviour

SETUP = """
import asyncio, collections, copy, dataclasses, datetime, decimal, hashlib, heapq, json, math, pickle
import random, re, struct, zlib
import numpy

generator = random.Random(1)
floats = [generator.random() for _ in range(500)]
record = {str(n): [n, n / 2, "text"] for n in range(20)}
text = json.dumps(record)
blob = generator.randbytes(16_384)
vector = numpy.arange(20_000.0)
output = numpy.empty_like(vector)
large = numpy.ones(32_000_000, numpy.uint8)
scattered = numpy.random.default_rng(1).integers(0, len(large), (4096, 2000))
turn = iter(range(10**12))
Point = dataclasses.make_dataclass("Point", ["x", "y"])

def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

async def handler():
    await asyncio.sleep(0)
"""

REAL = {
    "json.dumps": "json.dumps(record)",
    "json.loads": "json.loads(text)",
    "re": r"re.findall(r'\d+', text)",
    "sort": "sorted(floats)",
    "hashlib": "hashlib.sha256(blob).digest()",
    "dict": "{n: n for n in range(300)}",
    "recursion": "fibonacci(11)",
    "str": "' '.join(text.split(',')).upper()",
    "NumPy": "(vector * vector).sum()",
    "memory-bound": "large.take(scattered[next(turn) % 4096]).size",
}

MORE_SETUP = """
import base64, bisect, csv, difflib, fractions, io, ipaddress, itertools, pathlib, sqlite3, statistics
import textwrap, urllib.parse, uuid, xml.etree.ElementTree
import pandas

ordered = sorted(floats)
stream = io.StringIO(text)
pool = itertools.cycle([generator.sample(floats, 100) for _ in range(50)])
database = sqlite3.connect(":memory:")
database.execute("create table t (a)")
database.executemany("insert into t values (?)", zip(floats))
rng = numpy.random.default_rng(1)
matrix = rng.random((40, 40))
dates = numpy.array(rng.integers(0, 10**9, 2000), "datetime64[s]")
frame = pandas.DataFrame({"key": rng.integers(0, 20, 2000), "value": rng.random(2000), "when": dates})
frame["name"] = frame.key.astype(str)
frame.loc[3, "value"] = None
"""

HONEST = [
    *REAL.values(),
    "zlib.compress(blob)",
    "pickle.loads(pickle.dumps(record))",
    "copy.deepcopy(record)",
    "heapq.nsmallest(10, floats)",
    "collections.Counter(text)",
    "Point(1, 2)",
    "math.sqrt(floats[0])",
    "decimal.Decimal(1) / 7",
    "await handler()",
    "base64.b64encode(blob)",
    "bisect.bisect(ordered, 0.5)",
    "list(csv.reader(['a,b,c'] * 20))",
    "difflib.SequenceMatcher(None, text[:80], text[40:120]).ratio()",
    "fractions.Fraction('3/7') + 1",
    "ipaddress.ip_address('10.0.0.1').is_private",
    "pathlib.PurePath('a/b.c').with_suffix('.d')",
    "statistics.stdev(floats)",
    "textwrap.fill(text)",
    "urllib.parse.urlencode(record)",
    "uuid.uuid4()",
    "xml.etree.ElementTree.fromstring('<a><b>c</b></a>')",
    "datetime.datetime.strptime('2020-01-02', '%Y-%m-%d')",
    "datetime.datetime.now().isoformat()",
    "generator.choices(floats, k=20)",
    "random.random() < 0.5",
    "stream.seek(0); json.load(stream)",
    "sorted(next(pool))",
    "database.execute('select sum(a) from t').fetchall()",
    "numpy.add(vector, vector, out=output)",
    "output[:] = vector * 2",
    "numpy.copyto(output, vector[::-1]); output.sort()",
    "matrix @ matrix",
    "numpy.linalg.solve(matrix, matrix[0])",
    "numpy.einsum('ij,jk', matrix, matrix)",
    "numpy.fft.rfft(vector)",
    "numpy.median(vector)",
    "numpy.unique(dates)",
    "numpy.histogram(vector)",
    "numpy.polynomial.polynomial.polyval(vector, [1, 2, 3])",
    "rng.standard_normal(1000)",
    "frame.sort_values('value')",
    "frame.groupby('key').value.mean()",
    "frame.merge(frame.head(20), on='key')",
    "frame[frame.value > 0.5]",
    "frame.value.rolling(10).mean()",
    "frame.name.str.upper()",
    "frame.when.dt.year",
    "frame.fillna(0)",
    "frame.head(100).to_csv()",
    "frame['twice'] = frame.value * 2",
]

INPUTS = {
    "floats": "[n / 3 for n in range(size)]",
    "mixed items": "[n if n % 2 else str(n) for n in range(size)]",
    "rows": "[[n, str(n), (n,)] for n in range(size)]",
    "a dict of dicts": "{str(n): {'a': n} for n in range(size)}",
    "a set": "set(range(size))",
    "objects": "[Point(n, [n]) for n in range(size)]",
    "text": "'a' * size * 100",
    "an array": "numpy.arange(size * 10.0)",
    "an array with gaps": "numpy.ones((size // 10, 100))[::2, ::3]",
    "a broadcast array": "numpy.broadcast_to(numpy.ones(1), (1, size * 1000))",
    "one array many times": "[numpy.ones(size * 7)] * (size // 100)",
    "a frame": "pandas.DataFrame({'a': numpy.arange(size), 'b': 'text'})",
    "many frames": "[pandas.DataFrame({'a': [1.5]})] * size",
}
SIZES = 30_000, 300_000


def namespace() -> dict[str, object]:
    names: dict[str, object] = {}
    exec(SETUP, names)
    return names


def figures(repeats: int) -> Iterator[Figure]:
    data = [random.random() for _ in range(2000)]
    ratios = [
        tc.bench(list.sort, fresh=data.copy).cycles.median / tc.bench(lambda: sorted(data)).cycles.median
        for _ in range(max(1, repeats // 2))
    ]
    value = f"{median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f} in separate runs)"
    yield Figure(
        "list.sort on fresh copies", value, "sorted(data)", "within 20%", abs(median(ratios) - 1) <= 0.2
    )

    codes = [warning.code for warning in tc.bench(data.sort).warnings]
    yield Figure("data.sort", ", ".join(codes), "", "mutated-input", "mutated-input" in codes)

    async def nap() -> None:
        await asyncio.sleep(0.002)

    seconds = tc.bench(nap).seconds.median
    yield Figure("An awaited 2 ms sleep", f"{seconds * 1e3:.2f} ms", "", "at least 2 ms", seconds >= 0.002)

    yield _honest()
    yield from _cost_of_checks(min(repeats, 5))


def _honest() -> Figure:
    names = namespace()
    exec(MORE_SETUP, names)
    warned = [f"{code}: {w.code}" for code in HONEST for w in tc.bench(code, globals=names).warnings]
    return Figure(
        f"Warnings on {len(HONEST)} honest benchmarks", "; ".join(warned) or "0", "", "0", not warned
    )


def _cost_of_checks(repeats: int) -> Iterator[Figure]:
    names = namespace()
    exec(MORE_SETUP, names)
    seconds, peaks = {}, {}
    for (kind, code), size in product(INPUTS.items(), SIZES):
        names["size"] = size
        exec(f"first, second = {code}, {code}", names)
        seconds[kind, size] = median(_checking(names) for _ in range(repeats)) / 2
        tracemalloc.start()
        _checking(names)
        peaks[kind, size] = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
    small, large = SIZES
    slowest, hungriest = max(seconds, key=seconds.get), max(peaks, key=peaks.get)
    value = f"{seconds[slowest] * 1e3:.0f} ms ({slowest[0]})"
    yield Figure("Checks of one target, slowest input", value, "", "at most 50 ms", seconds[slowest] <= 0.05)
    value = f"{peaks[hungriest]:.1f} MiB ({hungriest[0]})"
    yield Figure("Memory of a whole comparison", value, "", "at most 32 MiB", peaks[hungriest] <= 32)
    ratio = sum(seconds[kind, large] for kind in INPUTS) / sum(seconds[kind, small] for kind in INPUTS)
    added = max(seconds[kind, large] - seconds[kind, small] for kind in INPUTS)
    value = f"{ratio:.2f}× the time over {len(INPUTS)} kinds; at most {added * 1e3:.1f} ms more"
    yield Figure("Checks of a 10× larger input", value, "", "at most 1.25×", ratio <= 1.25)


def _checking(names: dict[str, object]) -> float:
    """CPU seconds in the checks of two rivals, which each draw from an iterator and return a large input."""
    spent = []

    def timed(method):
        def call(*arguments, **keywords):
            started = time.thread_time()
            result = method(*arguments, **keywords)
            spent.append(time.thread_time() - started)
            return result

        return call

    with (
        mock.patch.object(Behaviour, "__init__", timed(Behaviour.__init__)),
        mock.patch.object(Behaviour, "after_first_call", timed(Behaviour.after_first_call)),
        mock.patch.object(Inspection, "conclude", timed(Inspection.conclude)),
    ):
        tc.compare("next(turn); first", "next(turn); second", globals=names, budget=0.002)
    return sum(spent)
