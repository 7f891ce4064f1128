"""asv's `timeraw_` benchmarks. They run in real interpreters, so only CPU time and counts are checked."""

import pytest

import truecycles as tc

SPIN = "import time\\nend = time.thread_time() + {}\\nwhile time.thread_time() < end: pass"


@pytest.fixture
def run(project):
    def run(text, *arguments):
        project.write("conftest.py", "")
        project.write("one.py", text)
        return project.pytest(
            "one.py", "--benchmark-max-time=0.001", "--truecycles-save=out.json", *arguments
        )

    return run


def result_of(run):
    assert run.returncode == 0, run.stdout
    (result,) = tc.load("out.json").records
    return result


def test_only_the_statement_is_timed_and_number_divides_it(run):
    text = f"""
        class Suite:
            def setup(self):
                self.number = 5

            def timeraw_spin(self):
                return "{SPIN.format(0.004)}", "{SPIN.format(0.1)}"
        """
    assert 0.0039 < result_of(run(text)).seconds.mean < 0.016


def test_each_call_has_a_bare_interpreter_that_finds_what_pytest_finds(run, project):
    project.write("source/library.py", "")
    text = f"""
        def timeraw_import(word):
            return f'''
            assert not {{{{"library", "truecycles", "pytest", "inspect"}}}} & set(sys.modules)
            import library, os
            print("to nobody")
            with open({str(project.root / "calls")!r}, "a") as file:
                print(os.getpid(), os.environ["SIZE"], "{{word}}", file=file)
            '''

        timeraw_import.params = ["given"]
        timeraw_import.env = {{"SIZE": 3}}
        """
    result = result_of(run(text, "-o", "pythonpath=source"))
    calls = [line.split() for line in (project.root / "calls").read_text().splitlines()]
    assert len({pid for pid, *_ in calls}) == len(calls) == result.calls > 1
    assert {tuple(rest) for _, *rest in calls} == {("3", "given")}


def test_what_cannot_be_read_there_has_a_reason(run):
    pytest.importorskip("memray")
    flags = "--truecycles-memory", "--truecycles-events=page-faults"
    result = result_of(run("def timeraw_a(): return 'import json'", *flags))
    assert (result.memory, result.events) == (None, {"page-faults": None})
    assert all("new interpreter" in result.reasons[name] for name in ("memory", "page-faults"))


def test_code_that_fails_or_leaves_early_has_no_result(run):
    text = """
        def timeraw_raises(): return "1 / 0"
        def timeraw_exits(): return "sys.exit(0)"
        def timeraw_dies(): return "import os; os._exit(0)"
        def timeraw_syntax(): return "return"
        def timeraw_nothing(): pass
        """
    output = run(text).stdout
    assert "5 failed" in output
    assert all(word in output for word in ("ZeroDivisionError", "SyntaxError", "returns code"))


def test_disabled_it_runs_once(run, project):
    calls = project.root / "calls"
    text = f"def timeraw_a(): return {f'open({str(calls)!r}, chr(97)).write(str(1))'!r}"
    assert run(text, "--benchmark-disable").returncode == 0
    assert calls.read_text() == "1"
