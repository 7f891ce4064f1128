"""timeit and pytest-benchmark on the oracle's pairs. They give no verdict, so only their ratios count."""

from collections import Counter
from collections.abc import Iterator

from benchmarks.figures import Figure
from benchmarks.oracle import by_pytest_benchmark, by_timeit, truth
from benchmarks.ordinary import PAIRS


def figures(repeats: int) -> Iterator[Figure]:
    wrong, off = Counter[str](), Counter[str]()
    for pair in PAIRS:
        known, theirs = truth(pair), by_pytest_benchmark(pair)
        ratios = {"timeit": by_timeit(pair)} | {f"pytest-benchmark's {k}": v for k, v in theirs.items()}
        for tool, ratio in ratios.items():
            wrong[tool] += known.contradicts("slower" if ratio > 1 else "faster", 0)
            off[tool] += not known.sizes(ratio)
        yield Figure(pair.name, ", ".join(f"{k} {v:.3g}" for k, v in ratios.items()), f"plain loops: {known}")
    for tool in wrong:
        yield Figure(tool, f"wrong sign in {wrong[tool]} and size off in {off[tool]} of {len(PAIRS)}")
