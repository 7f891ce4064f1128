"""Work that a call only queues on a GPU, against torch.utils.benchmark and a plain loop that waits once."""

import sys
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from statistics import median
from typing import Any

import truecycles as tc
from benchmarks.figures import Figure

_TOLERANCE = 0.1
_CASES = {"a @ a at 1,024": ("a @ a", 1024), "a @ a at 4,096": ("a @ a", 4096), "a + a at 8": ("a + a", 8)}


def figures(repeats: int) -> Iterator[Figure]:
    libraries = {"torch": _torch, "cupy": _cupy, "jax": _jax}
    for name, rows in libraries.items():
        found = list(rows(repeats)) if find_spec(name) else []
        yield from found or [Figure(f"Queued work, {name}", f"not run: no GPU that {name} can use")]


def _torch(repeats: int) -> Iterator[Figure]:
    import torch
    from torch.utils.benchmark import Timer

    def truth(statement: str, a: object) -> float:
        return Timer(statement, globals={"a": a}).blocked_autorange(min_run_time=0.5).mean

    if torch.cuda.is_available():
        yield from _rows(
            "torch", lambda n: torch.rand(n, n, device="cuda"), "torch.utils.benchmark", truth, repeats
        )


def _cupy(repeats: int) -> Iterator[Figure]:
    import cupy

    if cupy.is_available():
        truth = _plain_loop(lambda _: cupy.cuda.runtime.deviceSynchronize())
        yield from _rows(
            "CuPy", lambda n: cupy.random.rand(n, n, dtype="float32"), "a plain loop", truth, repeats
        )


def _jax(repeats: int) -> Iterator[Figure]:
    import jax

    if jax.default_backend() == "gpu":
        truth = _plain_loop(jax.block_until_ready)
        yield from _rows(
            "JAX", lambda n: jax.random.uniform(jax.random.key(0), (n, n)), "a plain loop", truth, repeats
        )


def _plain_loop(wait: Callable[[Any], object]) -> Callable[[str, object], float]:
    def seconds(statement: str, a: object) -> float:
        names: dict[str, Any] = {}
        exec(f"def loop(a, calls):\n for _ in range(calls - 1): {statement}\n return {statement}", names)
        calls, elapsed = 1, 0.0
        wait(names["loop"](a, 1))
        while elapsed < 0.3:
            calls, started = 2 * calls, time.perf_counter()
            wait(names["loop"](a, calls))
            elapsed = time.perf_counter() - started
        return elapsed / calls

    return seconds


def _rows(
    library: str,
    make: Callable[[int], object],
    peer: str,
    truth: Callable[[str, object], float],
    repeats: int,
) -> Iterator[Figure]:
    def row(name: str, ours: float, theirs: float, form: str) -> Figure:
        met = abs(ours / theirs - 1) <= _TOLERANCE
        return Figure(
            f"{library}: {name}", form.format(ours), f"{peer}: {form.format(theirs)}", "within 10%", met
        )

    truths = []
    for name, (statement, size) in _CASES.items():
        a = make(size)
        runs = [
            (tc.bench(statement, globals={"a": a}).seconds.mean, truth(statement, a)) for _ in range(repeats)
        ]
        ours, theirs = map(median, zip(*runs, strict=True))
        truths.append(theirs)
        yield row(name, ours * 1e6, theirs * 1e6, "{:,.1f} µs")
    names = {"a": make(1024), "b": make(4096)}
    ratio = median(tc.compare("a @ a", "b @ b", globals=names).changes[0].ratio for _ in range(repeats))
    yield row("4,096 against 1,024", ratio, truths[1] / truths[0], "{:.1f}×")


if __name__ == "__main__":
    for figure in figures(int(sys.argv[1]) if sys.argv[1:] else 3):
        print(figure, flush=True)
