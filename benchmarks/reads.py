"""What a read, the tick rate and start-up cost."""

import subprocess
import sys
import time
from collections.abc import Iterator
from statistics import median

import truecycles as tc
from benchmarks.figures import Figure

_TIMED = "import time; started = time.perf_counter(); {}; print(time.perf_counter() - started)"
_MAIN_JOB = [
    "-s",
    "import json; d = {str(i): i for i in range(50)}",
    "json.dumps(d)",
    "json.dumps(d, ensure_ascii=False)",
]


def figures(repeats: int) -> Iterator[Figure]:
    reads = ["tc.ticks()", "ticks()", "tc.ticks_ordered()", "tc.ticks_serialized()"]
    names = {"time": time, "tc": tc, "ticks": tc.ticks}
    comparison = tc.compare("time.perf_counter_ns()", *reads, globals=names, budget=2)
    baseline = f"time.perf_counter_ns(): {comparison.results[0].seconds.median * 1e9:.0f} ns"
    plain, *others = comparison.changes
    yield Figure("tc.ticks()", f"{plain.ratio:.3f}×", baseline, "0.55 (aim: 0.5)", plain.ratio <= 0.55)
    for change in others:
        yield Figure(change.candidate, f"{change.ratio:.2f}×", baseline)
    yield from _tick_rate(repeats)

    pairs = [
        (_seconds("import truecycles; truecycles.ticks()"), _seconds("import json")) for _ in range(repeats)
    ]
    ratio = median(ours / theirs for ours, theirs in pairs)
    baseline = f"import json: {median(theirs for _, theirs in pairs) * 1e3:.1f} ms"
    yield Figure("Import and a first ticks()", f"{ratio:.2f}×", baseline, "0.3", ratio <= 0.3)

    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "truecycles", "bench", *_MAIN_JOB], check=True, capture_output=True)
    seconds = time.perf_counter() - started
    yield Figure("The README's comparison, whole command", f"{seconds:.2f} s", "", "2 s", seconds < 2)


def _tick_rate(repeats: int) -> Iterator[Figure]:
    code = _TIMED.format("import truecycles; print(truecycles.tick_hz())")
    runs = [subprocess.check_output([sys.executable, "-c", code]).split() for _ in range(repeats)]
    ticks, ns = tc.ticks_ordered(), time.perf_counter_ns()
    time.sleep(2)
    reference = (tc.ticks_ordered() - ticks) * 1e9 / (time.perf_counter_ns() - ns)
    error = max(abs(float(hz) / reference - 1) for hz, _ in runs)
    seconds = median(float(seconds) for _, seconds in runs)
    yield Figure("tick_hz(), worst error", f"{error:.4%}", "a 2 s calibration", "0.01%", error <= 1e-4)
    yield Figure("tick_hz(), first call with import", f"{seconds * 1e3:.1f} ms", "", "20 ms", seconds <= 0.02)


def _seconds(code: str) -> float:
    return float(subprocess.check_output([sys.executable, "-c", _TIMED.format(code)]))
