"""Whether `explain` names a planted slowdown, beside the difference of two cProfile runs on the same work.

The library is the standard one's `ast`, copied and patched at run time.
"""

import ast
import cProfile
import inspect
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import textwrap
import time
from collections import Counter
from collections.abc import Callable, Iterator
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from statistics import median
from types import CodeType
from typing import Any

import truecycles as tc
from benchmarks.figures import Figure

PLANTED = 0.05
SOURCE = inspect.getsource(ast)
TREE = ast.parse(inspect.getsource(textwrap.TextWrapper._wrap_chunks).lstrip())
LOOP_SECONDS = 10e-9
"""A first guess at one turn of the planted loop."""

EXTENSION = """
#include <Python.h>
#define STAGE(name, steps) static __attribute__((noinline)) long name(long x) \\
    { for (volatile int i = 0; i < steps; i++) x = x * 5 + steps; return x; }
STAGE(scan, 4000) STAGE(mix, 1000 + EXTRA) STAGE(emit, 5000)
static PyObject *run(PyObject *module, PyObject *x) { return PyLong_FromLong(emit(mix(scan(1))) & 1); }
static PyMethodDef methods[] = {{"run", run, METH_O}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "stages", 0, -1, methods};
PyMODINIT_FUNC PyInit_stages(void) { return PyModule_Create(&definition); }
"""


def figures(repeats: int) -> Iterator[Figure]:
    yield from planted(repeats)
    yield from unchanged(repeats)
    yield from in_extension(max(repeats // 10, 1))


def planted(repeats: int, part: slice = slice(None)) -> Iterator[Figure]:
    first = covered = cprofile_first = 0
    truths, errors, cprofile_errors, seconds = [], [], [], []
    sites = _sites(repeats)[part]
    for code, calls in sites:
        before, after, truth = _plant(code, calls)
        started = time.perf_counter()
        functions = tc.explain(before, after).functions
        seconds.append(time.perf_counter() - started)
        own = next(f for f in functions if f.name == code.co_qualname)
        first += own is functions[0]
        covered += own.low <= truth <= own.high
        guesses = _cprofile_changes(before, after)
        cprofile_first += max(guesses, key=lambda name: abs(guesses[name])) == own.name
        truths.append(truth)
        errors.append(abs(own.change - truth))
        cprofile_errors.append(abs(guesses[own.name] - truth))
        print(
            f"{own.name}, {calls} calls: {truth:+.1%}, read as {own.low:+.1%} to {own.high:+.1%}; "
            f"first {functions[0].name}",
            file=sys.stderr,
        )
    count, sizes = len(sites), f"{min(truths):.1%} to {max(truths):.1%}"
    name = f"Planted slowdown ({sizes}) ranked first"
    yield Figure(name, f"{first} of {count}", f"cProfile: {cprofile_first}", "90%", first >= 0.9 * count)
    yield Figure("Its interval covers the truth", f"{covered} of {count}", "", "90%", covered >= 0.9 * count)
    error, cprofile_error = (f"{100 * median(each):.2f} points" for each in (errors, cprofile_errors))
    yield Figure("Median error of its size", error, f"cProfile: {cprofile_error}")
    yield Figure("Longest explanation", f"{max(seconds):.2f} s", "", "3 s", max(seconds) <= 3)


def unchanged(repeats: int) -> Iterator[Figure]:
    runs = [tc.explain(_copy(SOURCE, "before"), _copy("\n" + SOURCE, "after")) for _ in range(repeats)]
    blamed = sum(any(f.low > 0 or f.high < 0 for f in run.functions) for run in runs)
    name = "Nothing planted: runs with an interval that leaves out 0"
    yield Figure(name, f"{blamed} of {repeats}", "", "at most 1 in 20", blamed <= max(repeats // 20, 1))


def in_extension(repeats: int) -> Iterator[Figure]:
    if sys.platform != "linux" or not shutil.which("cc"):
        yield Figure("5% planted in a static C function", "not run: it needs Linux and cc")
        return
    with tempfile.TemporaryDirectory() as folder:
        before, after = (_extension(Path(folder, f"{extra}.so"), extra) for extra in (0, 500))
        tops = [tc.explain(lambda: before(0), lambda: after(0)).functions[0] for _ in range(repeats)]
    named = sum(top.name == "mix" for top in tops)
    value = f"{named} of {repeats}, as {median(top.change for top in tops):+.1%}"
    yield Figure("5% planted in a static C function: named first", value, "", "all", named == repeats)


def _copy(source: str, folder: str) -> Callable[[], object]:
    library: dict[str, Any] = {"__name__": "copy_of_ast", "_PLANTED": ()}
    exec(compile(source, f"{folder}/ast.py", "exec"), library)
    work = "def work(): return unparse(TREE), dump(TREE), list(walk(TREE)), NodeVisitor().visit(TREE)"
    exec(compile(work, f"{folder}/work.py", "exec"), library)
    library["TREE"] = TREE
    return library["work"]


def _sites(count: int) -> list[tuple[CodeType, int]]:
    """Functions with their calls: the generators, and then others from the busiest to the least called."""
    work, frames = _copy(SOURCE, "before"), set()
    sys.setprofile(lambda frame, event, _: event == "call" and frames.add(frame))
    work()
    sys.setprofile(None)
    calls = Counter(frame.f_code for frame in frames if frame.f_code.co_filename == "before/ast.py")
    sites = [site for site in calls.most_common() if not site[0].co_name.startswith("<")]
    generators = [site for site in sites if site[0].co_flags & inspect.CO_GENERATOR][: count // 4]
    others, wanted = [site for site in sites if site not in generators], count - len(generators)
    return generators + [
        others[(n + (len(others) - wanted) * n * n // wanted**2) % len(others)] for n in range(wanted)
    ]


def _plant(code: CodeType, calls: int) -> tuple[Callable[[], object], Callable[[], object], float]:
    """Both versions, and the change in whole time between them, from plain calls in turns."""
    definitions = (node for node in ast.walk(ast.parse(SOURCE)) if isinstance(node, ast.FunctionDef))
    found = min((d for d in definitions if d.lineno >= code.co_firstlineno), key=lambda d: d.lineno)
    lines, statement = SOURCE.split("\n"), found.body[0]
    lines.insert(statement.lineno - 1, " " * statement.col_offset + "for _planted in _PLANTED: pass")
    before, after = _copy(SOURCE, "before"), _copy("\n".join(lines), "after")
    turns = PLANTED * min(_seconds(before) for _ in range(5)) / calls / LOOP_SECONDS
    for pairs in 20, 20, 100:
        after.__globals__["_PLANTED"] = (None,) * round(turns)
        times = [[_seconds(work) for work in (before, after, after, before)] for _ in range(pairs)]
        change = median((b + c) / (a + d) for a, b, c, d in times) - 1
        turns *= PLANTED / max(change, PLANTED / 3)
    return before, after, change


def _seconds(work: Callable[[], object]) -> float:
    started = time.thread_time()
    work()
    return time.thread_time() - started


def _cprofile_changes(before: Callable[[], object], after: Callable[[], object]) -> dict[str, float]:
    sides = []
    for work in before, after:
        profile, calls, deadline = cProfile.Profile(), 0, time.perf_counter() + 0.25
        while time.perf_counter() < deadline:
            profile.runcall(work)
            calls += 1
        sides.append(own := Counter[str]())
        for entry in profile.getstats():
            own[getattr(entry.code, "co_qualname", entry.code)] += entry.inlinetime / calls
    old, new = sides
    return {name: (new[name] - old[name]) / old.total() for name in old | new}


def _extension(path: Path, extra: int) -> Callable[[int], int]:
    flags = ["-O2", "-shared", "-fPIC", "-falign-functions=64", f"-I{sysconfig.get_path('include')}"]
    command = ["cc", *flags, f"-DEXTRA={extra}", "-xc", "-", "-o", path]
    subprocess.run(command, input=EXTENSION, text=True, check=True)
    return module_from_spec(spec_from_file_location("stages", path)).run
