"""A call's memory, against allocations of known size."""

import cProfile
import csv
import ctypes
import gc
import io
import json
import shutil
import subprocess
import sys
import threading

import pytest

import truecycles as tc
from truecycles.cli import main
from truecycles.stats.memory_change import memory_change

memray = pytest.importorskip("memray")

SETUP = """
import asyncio, collections, functools, itertools, mmap, random, threading
kept, count = [], itertools.count()
recent = collections.deque((bytes(100) for _ in range(50_000)), maxlen=50_000)
cached = functools.lru_cache(1000)(str)
for number in range(-1000, 0):
    cached(number)
def nothing(): pass
def cycle():
    node = [bytes(500)]
    node.append(node)
def in_thread(size):
    thread = threading.Thread(target=bytes, args=(size,))
    thread.start()
    thread.join()
"""


def use(target, setup=SETUP, **options):
    return tc.bench(target, setup, budget=0.01, memory=True, **options).memory


@pytest.mark.parametrize(
    ("statement", "peak"),
    [
        ("bytes(10**5)", 10**5),
        ("y = bytes(10**5)", 10**5),
        ("bytes(10**5); bytes(10**5)", 10**5),
        ("bytes(10**5), bytes(10**5)", 2 * 10**5),
        ("y = bytearray(10**5); y.clear(); bytes(10**4)", 10**5),
        ("mmap.mmap(-1, 2**20).close()", 2**20),
        ("in_thread(10**7)", 10**7),
        ("await asyncio.sleep(0); bytes(10**6)", 10**6),
    ],
)
def test_the_peak_is_what_the_call_holds_at_once(statement, peak):
    found = use(statement)
    assert (found.peak, found.retained) == (pytest.approx(peak, rel=0.01), 0)


@pytest.mark.parametrize(
    ("statement", "peak"),
    [
        ("x.clear(); x[:] = d", 800_000),
        ("x.clear(); x.extend(d)", 800_000),
        ("del a[:]; a.extend(b)", 8 * (100_000 * 17 // 16 + 3)),  # with its spare room
    ],
)
def test_a_block_that_follows_a_free_is_no_resize(statement, peak):
    found = use(
        statement, "import array; d, x = [0] * 100_000, []; a, b = array.array('q'), array.array('q', d)"
    )
    assert (found.peak, found.retained) == (pytest.approx(peak, abs=100), 0)


@pytest.mark.skipif(sys.platform != "linux", reason="needs mremap")
@pytest.mark.parametrize(
    ("statement", "peak", "retained"),
    [
        ("y = new(2**16); y.resize(2**22); y.close()", 2**22, 0),
        ("y = new(2**22); y.resize(2**16); y.close(); new(2**21).close()", 2**22, 0),
        ("old.resize(2**22); old.resize(2**20)", 3 * 2**20, 0),
        ("old.resize(len(old) + 2**16)", 2**16, 2**16),
    ],
)
def test_a_mapping_that_is_resized(statement, peak, retained):
    found = use(
        statement, "import mmap; new = lambda n: mmap.mmap(-1, n, mmap.MAP_PRIVATE); old = new(2**20)"
    )
    assert (found.peak, found.retained) == pytest.approx((peak, retained), abs=500)


@pytest.mark.parametrize(("statement", "count"), [("nothing(); nothing()", 0), ("bytes(50); bytes(50)", 2)])
def test_neither_the_harness_nor_the_tracing_is_counted(statement, count):
    found = use(statement)
    assert (found.allocations, found.peak) == (count, count and sys.getsizeof(bytes(50)))


def test_numpy_is_seen():
    numpy = pytest.importorskip("numpy")
    assert use(lambda: numpy.ones(10**5)).peak == pytest.approx(8 * 10**5, rel=0.01)


def test_a_pool_that_hides_allocations_is_named():
    polars = pytest.importorskip("polars")
    result = tc.bench(polars.Series([1, 2]).sum, budget=0.01, memory=True)
    assert "polars" in result.memory.unseen
    assert "from its own pool" in result._repr_html_()


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_c_librarys_allocations_are_seen(tmp_path):
    source = """
    #include <stdlib.h>
    #include <sys/mman.h>
    static void *volatile block;
    void take(size_t bytes) { block = malloc(bytes); block = realloc(block, 2 * bytes); free(block); }
    void lose(size_t bytes) { block = malloc(bytes); }
    static void *volatile none;
    void renew(size_t bytes) { free(block); block = realloc(none, bytes); }
    void in_parts(size_t part) {
        char *start = mmap(0, 3 * part, PROT_READ, MAP_PRIVATE | MAP_ANON, -1, 0);
        munmap(start + part, part); munmap(start, part); munmap(start + 2 * part, part);
    }
    """
    path = tmp_path / "library.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", path], input=source, text=True, check=True)
    library = ctypes.CDLL(str(path))
    calls = [(library.take, 10**6), (library.lose, 100), (library.in_parts, 2**16), (library.renew, 900)]
    found = [use(tc.native(*call)) for call in calls]
    assert [(f.peak, f.retained, f.allocations) for f in found] == [
        (2 * 10**6, 0, 2),
        (100, 100, 1),
        (3 * 2**16, 0, 1),
        (900, 0, 1),
    ]


@pytest.mark.parametrize(
    "statement",
    ["kept.append(bytes(67))", "y = bytes(10**5); kept.append(bytes(67))", "kept.append(x)"],
)
def test_a_leak_is_reported(statement):
    assert 100 <= use(statement, fresh="bytes(67)").retained <= 120  # the list may grow too


@pytest.mark.parametrize(
    "statement",
    [
        "cycle()",
        "recent.append(bytes(100))",
        "cached(next(count))",
        "y = bytes(10**4 * (next(count) % 2))",
        "getattr(kept, f'name{next(count)}', None)",
    ],
)
@pytest.mark.parametrize("collects", [True, False])
def test_memory_that_is_replaced_or_collected_is_no_leak(statement, collects):
    assert use(statement, gc=collects).retained == 0


def test_fresh_inputs_and_per_leave_the_figures_alone():
    found = use(lambda given: bytes(given.pop() and 1000), fresh=lambda: [bytes(10**5)], per=10)
    assert (found.peak, found.retained) == (pytest.approx(1033, abs=64), 0)


def test_it_comes_after_the_timing_and_its_calls_are_counted(machine):
    calls = []

    def work():
        calls.append(machine.spend(30_000))

    plain, traced = (tc.bench(work, budget=0.01, memory=memory) for memory in (False, True))
    assert (plain.memory, plain.calls + traced.calls) == (None, len(calls))
    assert traced.cycles.mean == pytest.approx(plain.cycles.mean, rel=1e-3)


@pytest.mark.parametrize("processes", [1, 2])
def test_a_comparison_judges_the_peak(processes, tmp_path):
    statements = ["bytes(10**5)", "bytes(11 * 10**4)", "bytes(10**5)", "pass"]
    comparison = tc.compare(*statements, budget=0.02, memory=True, processes=processes)
    changes = [change.memory for change in comparison.changes]
    assert [(change.verdict, change.difference) for change in changes[:2]] == [("more", 10**4), ("same", 0)]
    assert (changes[0].ratio, changes[2].ratio) == (pytest.approx(1.1, rel=1e-3), None)
    assert changes[2].verdict == "less"
    assert "peak memory more: +10.00%" in repr(comparison)
    comparison.save(tmp_path / "saved.json")
    assert tc.load(tmp_path / "saved.json") == comparison


def test_peaks_that_vary_give_no_verdict():
    assert memory_change([10, 90, 20, 70], [80, 20, 95, 15], 0.01, grain=0).verdict == "inconclusive"


@pytest.mark.parametrize(("after", "verdict"), [([1100], "inconclusive"), ([5000, 5010], "more")])
def test_a_coarse_peak_needs_a_change_beyond_its_grain(after, verdict):
    assert memory_change([1000], after, 0.01, grain=256).verdict == verdict


def test_a_sweep_has_each_sizes_peak():
    sweep = tc.sweep(bytes, int, [1000, 2000], budget=0.02, memory=True)
    assert [result.memory.peak for result in sweep.results] == [sys.getsizeof(bytes(n)) for n in (1000, 2000)]
    assert "peak memory" in sweep._repr_html_()


def test_tables_and_exports_have_it(tmp_path, capsys):
    saved = str(tmp_path / "saved.json")
    assert main(["bench", "--memory", "--budget=0.01", "--save", saved, "bytes(991)"]) == 0
    assert "1 KiB" in capsys.readouterr().out

    def export(kind):
        assert main(["show", saved, "--export", kind]) == 0
        return capsys.readouterr().out

    (row,) = csv.DictReader(io.StringIO(export("csv")))
    assert [row[key] for key in ("peak_memory_bytes", "retained_bytes", "allocations")] == ["1024", "0", "1"]
    assert json.loads(export("bencher"))["bytes(991)"]["peak-memory"]["value"] == 1024
    assert "1 KiB" in export("markdown")
    for kind in "pyperf", "pytest-benchmark", "google":
        assert '"peak_memory_bytes": 1024' in export(kind)


def test_an_exact_count_is_not_exceeded():
    with pytest.raises(tc.InputError, match="rounds forbids"):
        tc.bench(list, rounds=3, memory=True)


@pytest.mark.parametrize("processes", [1, 2])
def test_without_the_extra_the_message_names_the_command(monkeypatch, processes):
    monkeypatch.setitem(sys.modules, "memray", None)
    with pytest.raises(tc.InputError, match=r"^measuring.*pip install '.\[memory\]'"):
        tc.bench("1 / 0", memory=True, processes=processes)


def test_under_another_tracker_the_timing_stands(tmp_path):
    with memray.Tracker(tmp_path / "outer"):
        result = tc.bench("bytes(10)", budget=0.01, memory=True)
    assert (result.memory, result.reasons["memory"].startswith("memray could not start")) == (None, True)


def test_hooks_and_the_collector_are_left_as_they_were():
    def hook(*_):
        return None

    tracer = sys.gettrace()
    sys.setprofile(hook)
    threading.setprofile(hook)
    sys.settrace(hook)
    gc.disable()
    try:
        use("bytes(10)", None)
        found = sys.getprofile(), threading.getprofile(), sys.gettrace(), gc.isenabled()
    finally:
        sys.setprofile(None)
        threading.setprofile(None)
        sys.settrace(tracer)
        gc.enable()
    assert found == (hook, hook, hook, False)


def test_cprofile_goes_on_afterwards():
    def afterwards():
        pass

    with cProfile.Profile() as profile:
        use("bytes(10)", None)
        afterwards()
    assert afterwards.__code__ in [entry.code for entry in profile.getstats()]


def test_it_works_off_the_main_thread():
    found = []
    thread = threading.Thread(target=lambda: found.append(use("bytes(10**5)", None)))
    thread.start()
    thread.join()
    assert found[0].peak == pytest.approx(10**5, rel=0.01)


def test_pytest_has_a_flag_and_a_marker(project):
    project.write(
        "test_a.py",
        """
        import pytest

        def work():
            machine.spend(10**5)
            bytes(10**6)

        def test_plain(benchmark): benchmark(work)

        @pytest.mark.benchmark(memory=True)
        def test_marked(benchmark): benchmark(work)

        def test_exact(benchmark): benchmark.pedantic(work, rounds=3)
        """,
    )
    for flags, expected in ([], [None, 1, None]), (["--truecycles-memory"], [1, 1, None]):
        run = project.pytest("--benchmark-max-time=0.01", "--truecycles-save=out.json", *flags)
        results = tc.load("out.json").records
        assert [result.memory and round(result.memory.peak / 10**6, 2) for result in results] == expected
        assert results[2].calls == 3
        assert ("No memory: an exact count" in run.stdout) == bool(flags)
