"""Pairs of ordinary programs. Each setup defines `before` and `after`, which take no arguments."""

import textwrap
from typing import NamedTuple

_SPIN = """
from itertools import repeat
def spin(steps):
    x = 1
    for _ in repeat(None, steps):
        x = x * 5 & 31
"""


class Pair(NamedTuple):
    name: str
    setup: str
    stretch: float = 0.06
    """The seconds for which a plain loop runs at a time. It has to hold several of any rare cost."""


def pair_of(name: str, setup: str, before: str = "", after: str = "", stretch: float = 0.06) -> Pair:
    """`before` and `after` are the bodies of those functions, unless the setup defines them."""
    bodies = {"before": before, "after": after}
    functions = "".join(f"def {side}():\n    {body}\n" for side, body in bodies.items() if body)
    return Pair(name, _SPIN + textwrap.dedent(setup) + "\n" + functions, stretch)


_RECORD = "import json\nrecord = {str(n): [n, n / 2, 'text'] for n in range(40)}"
_FLOATS = "import heapq, random\nfloats = [random.Random(n).random() for n in range(2000)]"
_HEAP = """
heap = [[n] for n in range({live})]
def build(count, cyclic):
    rows = [[n, None] for n in range(count)]
    for row in rows:
        row[1] = row if cyclic else rows[0][0]
"""
_GATHER = """
import numpy
def gather(size):
    data = numpy.ones(size // 8)
    picks = numpy.random.default_rng(1).integers(0, len(data), 10_000)
    out = numpy.empty(len(picks))
    return lambda: data.take(picks, out=out, mode="wrap") is None
before, after = gather({}), gather({})
"""
_LOOKUPS = """
import random, numpy
table = {str(n): n for n in range(200_000)}
keys = random.Random(1).sample(list(table), 4000)
flags = numpy.ones(24_000_000, bool)
"""
_POOL = """
import hashlib
from concurrent.futures import ThreadPoolExecutor
pool, block = ThreadPoolExecutor(2), bytes(2_000_000)
def digest(data):
    return hashlib.sha256(data).digest()
"""
_ASYNC = """
import asyncio
loop = asyncio.new_event_loop()
async def step():
    await asyncio.sleep(0)
async def in_order():
    for _ in range(20):
        await step()
async def gathered():
    await asyncio.gather(*[step() for _ in range(20)])
"""
_VECTOR = "import numpy\na = numpy.ones({})\nout = numpy.empty_like(a)"
_STACK, _PRODUCT = "numpy.stack([a] * 8).sum(0) + 4", "(a * 2 + 1) * (a * 3 + 1)"

PAIRS = [
    pair_of("json: the same", _RECORD, "json.dumps(record)", "json.dumps(record)"),
    pair_of("json: indented", _RECORD, "json.dumps(record)", "json.dumps(record, indent=2)"),
    pair_of(
        "json against deepcopy",
        _RECORD + "\nimport copy",
        "copy.deepcopy(record)",
        "json.loads(json.dumps(record))",
    ),
    pair_of(
        "re: a class against alternatives",
        "import re\ntext = 'alpha1 beta gamma2 ' * 50\n"
        "one, other = re.compile('[abg][a-z]+'), re.compile('(?:al|be|ga)[a-z]+')",
        "one.findall(text)",
        "other.findall(text)",
    ),
    pair_of("sort against a heap", _FLOATS, "sorted(floats)[:10]", "heapq.nsmallest(10, floats)"),
    pair_of("sort with a key", _FLOATS, "sorted(floats)", "sorted(floats, key=lambda value: -value)"),
    pair_of("a loop, 10% longer", "", "spin(1000)", "spin(1100)"),
    pair_of(
        "a while loop, moved and 15% longer",
        """
        def count(n):
            i = total = 0
            while i < n:
                total += i & 3
                i += 1
        def before():
            i = total = 0
            while i < 4000:
                total += i & 3
                i += 1
        """,
        after="count(4600)",
    ),
    pair_of(
        "a slow while loop, inlined",
        """
        def count(n):
            i = 0
            while i < n:
                i += 1
        def after():
            i = 0
            while i < 60_000:
                i += 1
        """,
        before="count(50_000)",
    ),
    pair_of(
        "rare work: 1 call in 200",
        "from itertools import count\ncalls = count(1)",
        "spin(200)",
        "spin(160 if next(calls) % 200 else 60_160)",
    ),
    pair_of(
        "rare work: every other call",
        "from itertools import count\ncalls = count(1)",
        "spin(4000)",
        "spin(2000 if next(calls) % 2 else 8000)",
    ),
    pair_of(
        "rare waits: 2 ms in 100 calls",
        "import time\nfrom itertools import count\ncalls = count(1)",
        "spin(1000)",
        "spin(900) if next(calls) % 100 else time.sleep(0.002)",
    ),
    pair_of(
        "a cache rebuilt every 1,000 calls",
        """
        from itertools import count
        calls, rows, cache = count(), list(range(100)), {}
        def after():
            global cache
            if next(calls) % 1000 == 0:
                cache = {n: str(n) for n in range(50_000)}
            cache[7]
        """,
        before="sum(rows)",
    ),
    pair_of(
        "a cache that expires after 20 ms",
        """
        import time
        expiry = 0
        def after():
            global expiry
            if time.monotonic() > expiry:
                spin(300_000)
                expiry = time.monotonic() + 0.02
            spin(170)
        """,
        before="spin(200)",
    ),
    pair_of(
        "a buffer compressed when full",
        """
        import random, zlib
        line, lines = random.Random(1).randbytes(50).hex().encode(), []
        def after():
            lines.append(line)
            if len(lines) == 2000:
                zlib.compress(b"".join(lines))
                lines.clear()
        """,
        before="zlib.crc32(line)",
    ),
    pair_of(
        "a buffered file against an unbuffered one",
        """
        import tempfile
        line = b"x" * 200
        def writer(buffering):
            file = tempfile.TemporaryFile(buffering=buffering)
            def write():
                file.write(line)
                if file.tell() > 4_000_000:
                    file.seek(0)
            return write
        before, after = writer(0), writer(2**20)
        """,
    ),
    pair_of(
        "a dict that resizes",
        """
        from itertools import count
        calls, other_calls, fixed, growing = count(), count(), dict.fromkeys(range(2**14)), {}
        def after():
            key = next(calls) & 2**14 - 1
            growing[key] = key
            if not key:
                growing.clear()
        """,
        before="key = next(other_calls) & 2**14 - 1; fixed[key] = key",
    ),
    pair_of(
        "cycles beside a million lists",
        _HEAP.format(live=1_000_000),
        "build(20_000, False)",
        "build(20_000, True)",
        stretch=0.5,
    ),
    pair_of("young cycles", _HEAP.format(live=200_000), "build(50, False)", "build(50, True)"),
    pair_of("working sets: L1 against L2", _GATHER.format(2**14, 2**18)),
    pair_of("working sets: L2 against memory", _GATHER.format(2**18, 2**28)),
    pair_of(
        "dict lookups against a 24 MB scan",
        _LOOKUPS,
        "for key in keys: table[key]",
        "numpy.count_nonzero(flags)",
    ),
    pair_of("NumPy: temporaries against stacking", _VECTOR.format(100_000), _PRODUCT, _STACK),
    pair_of("NumPy: stacking against temporaries", _VECTOR.format(100_000), _STACK, _PRODUCT),
    pair_of(
        "NumPy: temporaries against out=",
        _VECTOR.format(200_000),
        "a * 2 + a * 3",
        "numpy.add(numpy.multiply(a, 2, out=out), a, out=out)",
    ),
    pair_of("NumPy: small temporaries", _VECTOR.format(2000), "a * a", "a * a + a * 2"),
    pair_of(
        "a thread pool, lost",
        _POOL,
        "list(pool.map(digest, [block, block]))",
        "list(map(digest, [block, block]))",
    ),
    pair_of(
        "a thread pool, for tiny jobs",
        _POOL,
        "digest(block[:20_000])",
        "pool.submit(digest, block[:20_000]).result()",
    ),
    pair_of(
        "a subprocess, through a shell",
        "import subprocess",
        "subprocess.run(['/bin/true'])",
        "subprocess.run('/bin/true; /bin/true', shell=True)",
    ),
    pair_of(
        "asyncio: gather",
        _ASYNC,
        "loop.run_until_complete(in_order())",
        "loop.run_until_complete(gathered())",
    ),
]
