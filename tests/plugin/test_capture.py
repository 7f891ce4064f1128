"""pytest's capture of logs, warnings and output is not charged to a target, and tests can still use it."""

import pytest
from support.scripted import codes

import truecycles as tc

QUICK = "--benchmark-max-time=0.003"
EMITTING = """
import logging, sys, warnings
import pytest

log, private = logging.getLogger("library"), logging.getLogger("private")
private.propagate = False
for each in log, private:
    each.addHandler(logging.NullHandler())
loud = logging.getLogger("loud")
loud.addHandler(logging.StreamHandler())

class Costly:
    def __str__(self):
        machine.spend(10**6)
        return "low"

def logs():
    machine.spend(30_000)
    log.warning(Costly())
    private.warning(Costly())
    if log.isEnabledFor(logging.DEBUG):
        machine.spend(10**6)

def warns():
    machine.spend(30_000)
    warnings.warn("low")
    warnings.warn("old", DeprecationWarning)

def warns_anew():
    with warnings.catch_warnings():
        warns()

def prints():
    machine.spend(30_000)
    print("low" * 100)
    print("low" * 100, file=sys.stderr)
    loud.warning("low" * 100)
"""
PLAIN = """
@pytest.mark.parametrize("target", [logs, warns, warns_anew, prints])
def test_it(benchmark, target):
    benchmark(target)
"""
LISTENING = """
def test_caplog(benchmark, caplog):
    benchmark(logs)
    log.warning("after")
    assert [r.getMessage() for r in caplog.records if r.name == "library"] == ["low", "after"]

def test_recwarn(benchmark, recwarn):
    benchmark(warns)
    assert [str(each.message) for each in recwarn] == ["low", "old"]

def test_warns(benchmark):
    with pytest.warns(DeprecationWarning, match="old"):
        benchmark(warns)

def test_warns_pedantic(benchmark):
    with pytest.warns(DeprecationWarning, match="old"):
        benchmark.pedantic(warns, rounds=5)

@pytest.mark.parametrize("name", ["capsys", "capfd"])
def test_output(benchmark, request, name):
    capture = request.getfixturevalue(name)
    benchmark(prints)
    assert capture.readouterr().out == ("low" * 100 + "\\n") * benchmark.result.calls

def test_pedantic(benchmark):
    benchmark.pedantic(logs, rounds=1)

def test_compare(benchmark, caplog):
    benchmark.compare(warns, logs)
    assert "low" in caplog.text
"""
READING = """
@pytest.mark.benchmark
def test_whole(caplog, capsys, recwarn):
    caplog.clear()
    log.warning("low")
    print("low")
    warnings.warn_explicit("low", UserWarning, "file", 1)
    machine.spend(300_000)
    assert caplog.messages == capsys.readouterr().out.split() == [str(recwarn.pop().message)] == ["low"]

def test_every_round(benchmark, caplog):
    benchmark.pedantic(log.warning, ("low",), rounds=3)
    assert caplog.messages == ["low"] * 3
"""


def results(project, tests, *arguments):
    project.write("pytest.ini", "[pytest]\n")
    project.write("test_it.py", EMITTING + tests)
    run = project.pytest(QUICK, "--truecycles-save=out.json", *arguments)
    assert run.returncode == 0, run.stdout[-5000:]
    records = tc.load("out.json").records
    return [result for record in records for result in getattr(record, "results", [record])], run.stdout


@pytest.mark.parametrize("flags", [[], ["--capture=sys", "--log-level=DEBUG", "-Walways", "--log-file=log"]])
def test_a_target_pays_no_time_and_no_memory_for_it(project, monkeypatch, flags):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    pytest.importorskip("memray")
    found, output = results(project, PLAIN, "--truecycles-memory", *flags)
    assert [(round(r.cycles.mean, -3), codes(r)) for r in found] == [(30_000, [])] * 4
    assert [r.memory.retained for r in found] == [0] * 4
    assert "DeprecationWarning: old" in output


def test_tests_can_still_assert_on_what_it_emits(project):
    found, _ = results(project, LISTENING)
    assert [round(result.cycles.mean, -3) for result in found] == [30_000] * 9
    assert not any("first-call" in codes(result) for result in found)


def test_where_capture_has_to_stay_the_result_says_so(project):
    whole, rounds = results(project, READING)[0]
    assert any("capture of logs and output and warnings" in each.message for each in whole.warnings)
    assert {"tracing", "mutated-input"} & {*codes(rounds)} == {"tracing"}


def test_a_level_that_the_test_sets_stays_and_the_root_logger_is_left_as_it_was(project):
    tests = """
def test_level(benchmark):
    logging.root.setLevel(logging.DEBUG)
    benchmark(logs)

def test_root(benchmark):
    before = logging.root.handlers[:], logging.root.level, warnings.filters[:], sys.stdout.write_through
    benchmark(lambda: (logging.warning("low"), machine.spend(30_000)))
    assert before == (logging.root.handlers, logging.root.level, warnings.filters, sys.stdout.write_through)
"""
    found, _ = results(project, tests, "--log-level=DEBUG")
    assert [round(result.cycles.mean, -3) for result in found] == [1_030_000, 30_000]


def test_a_warning_that_is_an_error_still_is_in_a_later_call(project):
    tests = "def test_it(benchmark):\n    calls = iter([list, warns])\n    benchmark(lambda: next(calls)())\n"
    project.write("test_it.py", EMITTING + tests)
    assert "UserWarning: low" in project.pytest(QUICK).stdout
