"""Memory figures against allocations of known size, and leaks against code that has none."""

import subprocess
import tempfile
import time
from collections.abc import Iterator

import truecycles as tc
from benchmarks.figures import Figure
from truecycles.records import MemoryUse
from truecycles.units import format_seconds

LIBRARY = """
#include <stdlib.h>
static void *volatile block;
void take(size_t bytes) { block = malloc(bytes); free(block); }
void lose(size_t bytes) { block = malloc(bytes); }
"""
SETUP = """
import asyncio, collections, copy, ctypes, decimal, functools, io, itertools, json, pickle, random, re
import sqlite3, threading, zlib
import numpy as np
library = ctypes.CDLL({path!r})
kept, table, count = [], {{}}, itertools.count()
data = {{str(i): [i, i / 3, None] for i in range(100)}}
text, matrix, database = json.dumps(data), np.ones((50, 50)), sqlite3.connect(":memory:")
recent = collections.deque(itertools.repeat(None, 5000), maxlen=5000)
cached = functools.lru_cache(256)(str)
def cycle():
    node = [bytes(500)]
    node.append(node)
def fail():
    try:
        1 / 0
    except ZeroDivisionError as error:
        return error
def in_thread():
    thread = threading.Thread(target=sum, args=([1],))
    thread.start()
    thread.join()
"""
KNOWN = {
    "bytes(10_000)": 10_000,
    "bytearray(5_000_000)": 5_000_000,
    "[None] * 100_000": 800_000,
    "[float(i) for i in range(10_000)]": 325_176,
    "np.ones(100_000)": 800_000,
    "np.zeros((1000, 1000)) + 1 + np.ones((1000, 1000))": 16_000_000,
    "library.take(3_000_000)": 3_000_000,
}
LEAKS = ["kept.append(bytes(67))", "library.lose(100)", "y = np.ones(10_000); library.lose(100)"]
TIGHT = [
    "pass",
    "bytes(10**6)",
    "y = [0] * 1000",
    "y = bytes(random.randrange(10**5))",
    "json.loads(text)",
    "json.dumps(data)",
    "pickle.loads(pickle.dumps(data))",
    "copy.deepcopy(data)",
    "re.findall(r'\\d+', text)",
    "zlib.compress(text.encode())",
    "y = matrix @ matrix",
    "database.execute('select 1').fetchall()",
    "decimal.Decimal(1) / 7",
    "recent.append(bytes(100))",
    "cached(next(count))",
    "table[next(count) % 100] = bytes(100)",
    "cycle()",
    "fail()",
    "in_thread()",
    "await asyncio.sleep(0)",
]


def figures(repeats: int) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/library.so"
        compiler = ["cc", "-O2", "-shared", "-fPIC", "-x", "c", "-", "-o", path]
        subprocess.run(compiler, input=LIBRARY, text=True, check=True)

        def use(statement: str) -> MemoryUse:
            return tc.bench(statement, SETUP.format(path=path), budget=0.1, memory=True).memory

        for statement, truth in KNOWN.items():
            peak = use(statement).peak
            met = abs(peak / truth - 1) <= 0.02
            yield Figure(f"Peak of `{statement}`", f"{peak:,} B", f"{truth:,} B", "within 2%", met)
        for statement in LEAKS:
            retained = use(statement).retained
            yield Figure(f"Retained by `{statement}`", f"{retained} B", "100 B", "reported", retained > 0)
        started, tries = time.perf_counter(), max(1, repeats // 4)
        blamed = [statement for statement in TIGHT * tries if use(statement).retained]
        each = (time.perf_counter() - started) / len(TIGHT) / tries
        name = f"Leaks reported for {len(TIGHT)} targets with none, in {tries} tries each"
        yield Figure(name, ", ".join(blamed) or "0", "", "0", not blamed)
        yield Figure("Mean time of those runs, with 0.1 s of timing", format_seconds(each))
