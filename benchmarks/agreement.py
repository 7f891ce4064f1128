"""Whether one command's figures agree with each other, and predict the next run of that command."""

from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from statistics import median

from benchmarks.figures import Figure, bench_record, busy

PAIRS = [
    ("import json; d = {str(i): i for i in range(50)}", "json.dumps(d)", "json.dumps(d, ensure_ascii=False)"),
    ("data = range(200)", "[n * n for n in data]", "list(map(lambda n: n * n, data))"),
    ("data = [i * 7919 % 1000 for i in range(500)]", "max(data)", "sorted(data)[-1]"),
    ("words = [str(n) for n in range(200)]", "[w.upper() for w in words]", "list(map(str.upper, words))"),
]


def figures(repeats: int) -> Iterator[Figure]:
    for label in "idle", "every CPU busy":
        with busy(1) if label != "idle" else nullcontext():
            pairs = list(zip(*([bench_record(*pair) for pair in PAIRS] for _ in range(repeats)), strict=True))
        runs = [run for pair in pairs for run in pair]
        rows = [[run["results"][side] for run in pair] for pair in pairs for side in (0, 1)]
        unmarked = [[row["cycles"] for row in own if not row["shared_core"]] for own in rows]
        changes = [[run["changes"][0] for run in pair if run["changes"][0]["ratio"]] for pair in pairs]
        near = [abs(c["mean"] / median(c["mean"] for c in own) - 1) <= 0.03 for own in unmarked for c in own]
        headlines = _covered(
            [[row["cycles"] for row in own] for own in rows], "mean", "mean_low", "mean_high"
        )
        ratios = _covered(changes, "ratio", "low", "high") + [False] * (len(runs) - sum(map(len, changes)))
        yield _share(f"Quotients that equal the ratio, {label}", list(map(_agrees, runs)), 1)
        yield _share(f"Unmarked headlines within 3% of their median, {label}", near)
        yield _share(f"Headlines whose interval covers the median of all, {label}", headlines)
        yield _share(f"Ratios whose interval does, {label}", ratios)
        codes = Counter(w["code"] for own in rows for row in own for w in row["warnings"])
        yield Figure(
            f"Warnings on {2 * len(runs)} rows, {label}", str(dict(codes) or "none"), "", "none", not codes
        )


def _agrees(run: dict) -> bool:
    (before, after), ratio = run["results"], run["changes"][0]["ratio"]
    return not ratio or all(
        abs(after[u]["mean"] / before[u]["mean"] / ratio - 1) < 1e-6 for u in ("seconds", "cycles")
    )


def _covered(groups: list[list[dict]], value: str, low: str, high: str) -> list[bool]:
    return [
        each[low] <= median(other[value] for other in own) <= each[high] for own in groups for each in own
    ]


def _share(name: str, hits: list[bool], wanted: float = 0.9) -> Figure:
    met = sum(hits) >= wanted * len(hits) if hits else None
    return Figure(name, f"{sum(hits)} of {len(hits)}", "", f"{wanted:.0%}", met)
