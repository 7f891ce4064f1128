"""pyperf scripts as a suite."""

import pytest
from support.gating import verdicts, work
from support.scripted import TICK_HZ, ScriptedMachine

from truecycles.gate.request import Request
from truecycles.gate.suites.kinds import suite_for
from truecycles.sampling.instrument import Reading
from truecycles.sampling.timed_part import timed_part

HEAD = """
import builtins, sys, tempfile, os
import pyperf, pytest
from support.scripted import ScriptedMachine

builtins.machine = ScriptedMachine().install(pytest.MonkeyPatch())
pyperf.perf_counter = __import__("time").perf_counter = machine.now
"""
EVERY_KIND = """
import library

def timed(loops, untimed):
    machine.spend(untimed)
    started = pyperf.perf_counter()
    for _ in range(loops):
        library.work()
    return pyperf.perf_counter() - started

async def awaited(times):
    for _ in range(times):
        library.work()

if __name__ == "__main__":
    runner = pyperf.Runner()
    runner.metadata["description"] = "All"
    runner.bench_func("plain call", library.work, metadata={})
    runner.bench_time_func("own loop", timed, 30_000_000, inner_loops=4)
    runner.bench_async_func("awaited", awaited, 2)
    runner.timeit("statement", "library.work()", setup="import library; machine.spend(9e6)")
"""
SECONDS = 100_000 / 3e9


def script(repository, body, path="bench/speed.py"):
    repository.write(path, HEAD + body)


def test_each_kind_is_timed_as_pyperf_times_it(repository, gate):
    script(repository, EVERY_KIND)
    repository.commit()
    repository.write("src/library/__init__.py", work(150_000))
    status, findings = gate("HEAD", "--", "bench")
    assert status == 1
    calls = {"plain call": 1, "own loop": 1 / 4, "awaited": 2, "statement": 1}
    assert {name: f["ratio"] for name, f in findings.items()} == pytest.approx(
        dict.fromkeys(calls, 1.5), rel=0.01
    )
    assert {name: f["before"]["seconds"] / SECONDS for name, f in findings.items()} == pytest.approx(
        calls, rel=0.01
    )


def test_a_benchmark_runs_where_its_script_offers_it_with_the_scripts_arguments(repository, gate):
    body = """
import library
runner = pyperf.Runner()
runner.argparser.add_argument("--times", type=int)
for size in 1, 2, 3:
    with tempfile.NamedTemporaryFile() as file:
        call = lambda: [os.stat(file.name), *(library.work() for _ in range(size * runner.args.times))]
        runner.bench_func(f"size {size}", call)
"""
    script(repository, body)
    repository.commit()
    status, findings = gate("HEAD", "--", "bench/speed.py", "--times", "5", "-k", "1 or 2")
    sizes = {name: finding["after"]["seconds"] / SECONDS for name, finding in findings.items()}
    assert (status, sizes) == (0, pytest.approx({"size 1": 5, "size 2": 10}, rel=0.01))


def test_a_script_that_imports_none_of_the_project_is_the_code_under_test(repository, gate):
    alone = "pyperf.Runner().bench_func('alone', lambda: machine.spend(%d))"
    using = "import library\npyperf.Runner().bench_func('using', lambda: [library.work() for _ in range(%d)])"
    for times in 1, 2:
        script(repository, alone % (100_000 * times), "benchmarks/alone.py")
        script(repository, using % times, "benchmarks/using.py")
        if times == 1:
            repository.commit()
    _, findings = gate("HEAD", "--", "benchmarks")
    assert verdicts(findings) == {"alone": "regression", "using": "pass"}
    assert "Each side ran its own version of benchmarks/alone.py" in str(gate.report["notes"])


def test_a_command_runs_in_each_sides_own_tree(repository, gate, tmp_path):
    command = "[sys.executable, '-c', 'import library']"
    repository.write(
        "bench/start.py", f"import pyperf, sys\npyperf.Runner().bench_command('start', {command})"
    )
    repository.commit()
    repository.write("src/library/__init__.py", "raise SystemExit(7)")
    status, findings = gate("HEAD", "--", "bench/start.py")
    assert (status, findings["start"]["verdict"]) == (3, "failed")
    assert "in the working tree" in findings["start"]["problem"]
    assert "exit status 7" in findings["start"]["problem"]


def test_the_later_passes_visit_a_script_too(repository, gate):
    pytest.importorskip("memray")
    body = """
import library

def timed(loops):
    started = pyperf.perf_counter()
    for _ in range(loops):
        library.work()
    return pyperf.perf_counter() - started

runner = pyperf.Runner()
runner.bench_func("call", library.work)
runner.bench_time_func("loop", timed)
"""
    script(repository, body)
    repository.commit()
    repository.write("src/library/__init__.py", work(3_000_000) + "    bytes(100_000)\n")
    _, findings = gate("HEAD", "--memory", "5%", "--", "bench", explain=True)
    for finding in findings["call"], findings["loop"]:
        assert (finding["memory"]["grew"], finding["profile"]["slower"]) == (["peak"], True)


def test_what_fails_is_named_and_the_rest_is_judged(repository, gate):
    body = """
import library
runner = pyperf.Runner()
runner.bench_time_func("no time", lambda loops: None)
runner.bench_func("raises", lambda: 1 / 0)
runner.bench_func("crashes", os.abort)
runner.bench_func("works", library.work)
"""
    script(repository, body)
    script(repository, "pyperf.Runner()\nimport absent", "bench/broken.py")
    repository.commit()
    assert gate("HEAD", "--", "bench")[0] == 3
    problems = {f["name"].rpartition("::")[2]: f["problem"] for f in gate.report["findings"]}
    assert problems.pop("works") is None
    expected = {"no time": "must return the seconds", "raises": "ZeroDivisionError", "crashes": "Aborted"}
    expected["bench/broken.py"] = "No module named 'absent'"
    assert {name: expected[name] in problem for name, problem in problems.items()} == dict.fromkeys(
        expected, True
    )


def test_scripts_and_pytest_files_are_not_mixed_in_silence(repository, gate):
    script(repository, EVERY_KIND, "tests/speed.py")
    repository.commit()
    status, error = gate("HEAD", "--", "tests/speed.py", "tests/test_speed.py")
    assert (status, "a gate of its own" in error) == (2, True)
    assert verdicts(gate("HEAD", "--", "tests")[1]) == {"test_work": "pass"}
    assert "Left out: pyperf scripts, which need a gate of their own: speed.py." in gate.report["notes"]


@pytest.mark.parametrize(
    ("whole", "busy", "timed", "on_cpu"),
    [
        (1, 1, 0.3, 0.3),
        (3.5, 0.5, 3.2, 0.2),  # preempted once, in the timed part
        (3.5, 0.5, 0.2, 0.2),  # and outside it
        (200, 100, 140, 70),  # a rival had half of every part
        (1, 1, 2, 2),
    ],
)
def test_time_off_the_cpu_is_shared_out_between_the_parts(whole, busy, timed, on_cpu):
    whole, busy, timed, on_cpu = (round(each * TICK_HZ / 1000) for each in (whole, busy, timed, on_cpu))
    part = timed_part(Reading(0, whole, busy), timed, ScriptedMachine())
    assert (part.ticks, part.cpu) == (timed, on_cpu)


@pytest.mark.parametrize(
    "other", ["@pytest.mark.benchmark\ndef test_whole(): pass", "def peakmem_list(): pass"]
)
def test_a_folder_with_other_benchmarks_of_any_form_stays_pytests(tmp_path, other):
    (tmp_path / "bench").mkdir()
    (tmp_path / "bench/script.py").write_text("import pyperf\npyperf.Runner()")
    (tmp_path / "bench/other.py").write_text(other)
    assert suite_for(Request(threshold=0.02, arguments=["bench"]), tmp_path).collector == "pytest"
