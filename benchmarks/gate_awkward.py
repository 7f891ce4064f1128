"""The gate on slowdowns that short turns get wrong, each beside its plain loops."""

from collections import Counter
from collections.abc import Iterator
from statistics import median

from benchmarks.figures import Figure
from benchmarks.oracle import truth
from benchmarks.oracle_gate import gated
from benchmarks.ordinary import pair_of

_HELPER = """
import functools, subprocess, sys
@functools.cache
def helper(count):
    code = f"import os\\nwhile os.read(0, 1): sum(range({count})); os.write(1, b'.')"
    return subprocess.Popen([sys.executable, "-c", code], stdin=-1, stdout=-1, bufsize=0)
def ask(count):
    helper(count).stdin.write(b".")
    helper(count).stdout.read(1)
"""
_RELOADED = """
import time
expiry = 0
def cached(count):
    global expiry
    if time.monotonic() > expiry:
        end = time.thread_time() + 0.02
        while time.thread_time() < end: pass
        expiry = time.monotonic() + 0.5
    sum(range(count))
"""
_THREAD = """
import functools, queue, threading, time
jobs = queue.Queue(1000)
@functools.cache
def start(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()
def poll():
    while True:
        sum(range(1_000_000))
        time.sleep(0.02)
def consume(steps):
    while jobs.get():
        spin(steps)
def put(steps):
    start(consume, steps)
    jobs.put(1)
"""
_PLAIN, _PEDANTIC = "benchmark(library.work)", "benchmark.pedantic(library.work, rounds=100, warmup_rounds=1)"

CASES = [
    (pair_of("A helper process's work grows tenfold", _HELPER, "ask(2000)", "ask(20_000)"), _PLAIN),
    (pair_of("The same, with exact rounds", _HELPER, "ask(2000)", "ask(20_000)"), _PEDANTIC),
    (pair_of("Tenfold, beside a reload every 0.5 s", _RELOADED, "cached(1000)", "cached(10_000)"), _PLAIN),
    (
        pair_of(
            "1.5% more in every call, and 150% in every 100th",
            "from itertools import count\ncalls = count(1)",
            "spin(2000 if next(calls) % 100 else 2000)",
            "spin(2030 if next(calls) % 100 else 5030)",
        ),
        _PLAIN,
    ),
    (pair_of("A new background thread", _THREAD, "spin(1000)", "start(poll); spin(1000)"), _PLAIN),
    (pair_of("A queue's consumer does twice the work", _THREAD, "put(1000)", "put(2000)"), _PLAIN),
    (pair_of("It does 9.5 times the work", _THREAD, "put(1000)", "put(9500)"), _PLAIN),
]


def figures(repeats: int) -> Iterator[Figure]:
    for pair, call in CASES:
        answers = [gated(pair, "--allow", "inconclusive", call=call) for _ in range(max(1, repeats // 4))]
        known, ratios = truth(pair._replace(stretch=0.4)), sorted(answer.ratio or 0 for answer in answers)
        verdicts = Counter(f"{answer.verdict} ({answer.reason})" for answer in answers)
        value = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
        value += f"; {ratios[0]:.3g} to {ratios[-1]:.3g}; {median(a.seconds for a in answers):.0f} s"
        met = all(answer.verdict == "regression" for answer in answers) and known.sizes(median(ratios))
        yield Figure(pair.name, value, f"plain loops: {known}", "all regressions, within 10%", met)
