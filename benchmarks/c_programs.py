"""TC_BENCH blocks beside plain programs of the same code, each a long loop alone in its process."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

import truecycles as tc
from benchmarks.figures import Figure


class Case(NamedTuple):
    name: str
    head: str
    body: str
    libraries: tuple[str, ...] = ()


ALLOCATE = "void *blocks[16]; for (auto &b : blocks) b = {}; USE(blocks); for (auto b : blocks) {}(b);"
CASES = [
    Case("16 blocks from jemalloc", "", ALLOCATE.format("malloc(200)", "free"), ("jemalloc",)),
    Case(
        "A thread-local, 16 times",
        "thread_local long total; APART void add(long n) { total = total * 3 + n; }",
        "for (long n = 0; n < 16; n++) { add(n); USE(n); }",
    ),
    Case(
        "16 blocks from an own `operator new`",
        """void *spare;
        APART void *operator new(size_t size) {
            void *block = spare;
            return block ? spare = *(void **)block, block : malloc(size < 256 ? 256 : size); }
        APART void operator delete(void *b) noexcept { *(void **)b = spare; spare = b; }
        """,
        ALLOCATE.format("operator new(200)", "operator delete"),
    ),
]
COMMON = """
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>
#define APART __attribute__((noinline, aligned(64)))
#define USE(value) __asm__ volatile("" : : "r"(value) : "memory")
using namespace std::chrono;
static double now() { return duration<double>(steady_clock::now().time_since_epoch()).count(); }
"""
WORK = "\nAPART void work() {{ {} }}\n"
BLOCK = '#include "truecycles_bench.h"\nTC_BENCH(b) { TC_LOOP work(); }\n'
PLAIN = """
int main() {
    long calls = 0; double start = now();
    for (; now() - start < 0.25; calls += 10000) for (int i = 0; i < 10000; i++) work();
    printf("%g", (now() - start) / calls);
}
"""
SORT = """
std::mt19937 generator;
void refill(std::vector<int> &data) { for (int &each : data) each = generator(); }
APART void sort(std::vector<int> &data) { std::sort(data.begin(), data.end()); }
"""
SORT_BLOCK = """#include "truecycles_bench.h"
TC_BENCH(b) { std::vector<int> data(1000); TC_LOOP { TC_UNTIMED { refill(data); } sort(data); } }
"""
SORT_PLAIN = """
int main() {
    std::vector<std::vector<int>> inputs(6000, std::vector<int>(1000));
    for (auto &data : inputs) refill(data);
    double start = now();
    for (auto &data : inputs) sort(data);
    printf("%g", (now() - start) / inputs.size());
}
"""


def figures(repeats: int) -> Iterator[Figure]:
    if not (shutil.which("c++") and os.path.exists("/usr/include/jemalloc/jemalloc.h")):
        yield Figure("Not run", "needs a C++ compiler and jemalloc: apt-get install g++ libjemalloc-dev")
        return
    for name, head, body, libraries in CASES:
        code = head + WORK.format(body)
        yield _beside_plain(name, code + BLOCK, code + PLAIN, libraries, repeats)
    yield _beside_plain(
        "Sorting 1,000 integers, refilled untimed", SORT + SORT_BLOCK, SORT + SORT_PLAIN, (), repeats
    )


def _beside_plain(name: str, block: str, plain: str, libraries: tuple[str, ...], repeats: int) -> Figure:
    """Each gets a quarter of a second, in turn."""
    with tempfile.TemporaryDirectory() as folder:
        (ours := Path(folder, "block.cc")).write_text(COMMON + block)
        (theirs := Path(folder, "plain.cc")).write_text(COMMON + plain)
        program, links = Path(folder, "plain"), [f"-l{library}" for library in libraries]
        subprocess.run(["c++", "-O2", theirs, "-o", program, *links], check=True)
        target = tc.compile(ours, "c++ -O2", libraries=libraries)["b"]
        pairs = [
            (tc.bench(target, budget=0.25).seconds.mean, float(subprocess.check_output([program])))
            for _ in range(repeats)
        ]
    ratios = sorted(own / other for own, other in pairs)
    ratio, low, high = median(ratios), ratios[len(ratios) // 4], ratios[-1 - len(ratios) // 4]
    value = f"{ratio - 1:+.1%} (quartiles {low - 1:+.1%} to {high - 1:+.1%})"
    baseline = f"plain program: {median(other for _, other in pairs) * 1e9:,.1f} ns"
    return Figure(name, value, baseline, "within 5%", abs(ratio - 1) <= 0.05)
