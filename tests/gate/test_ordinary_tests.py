"""`--tests`."""

import pytest
from support.gating import verdicts, work

TESTS = """
import logging, unittest
import library, pytest

@pytest.fixture
def basket():
    machine.spend(5_000_000)
    yield []
    machine.spend(5_000_000)

def test_plain():
    library.work()

@pytest.mark.parametrize("item", [1])
def test_changes_its_fixtures(basket, item, tmp_path, capsys, caplog, monkeypatch):
    library.work()
    basket.append(item)
    (tmp_path / "new").mkdir()
    monkeypatch.delattr(library, "work")
    print("once")
    logging.getLogger("library").warning("once")
    assert len(caplog.records) == 1
    assert (basket, capsys.readouterr().out) == ([1], "once\\n")

class TestClass:
    def setup_method(self):
        self.left = [1]

    def test_method(self):
        library.work()
        self.left.pop()

class Case(unittest.TestCase):
    def setUp(self):
        machine.spend(5_000_000)
        self.left = [1]

    def test_case(self):
        with self.subTest():
            library.work()
        self.assertEqual(self.left.pop(), 1)

@pytest.mark.skip
def test_skipped():
    pass

def documented():
    '''
    >>> 1
    1
    '''
"""


def test_each_call_has_new_fixtures_which_are_not_timed(repository, gate):
    repository.write("tests/test_plain.py", TESTS)
    repository.commit()
    repository.write("src/library/__init__.py", work(150_000))
    status, findings = gate("HEAD", "--tests", "--", "tests/test_plain.py", "--doctest-modules")
    names = ["test_plain", "test_changes_its_fixtures[1]", "TestClass::test_method", "Case::test_case"]
    assert (status, verdicts(findings)) == (1, dict.fromkeys(names, "regression"))
    for finding in findings.values():
        assert (finding["ratio"], finding["before"]["cycles"]) == pytest.approx((1.5, 100_000), rel=0.01)
    (left_out,) = (note for note in gate.report["notes"] if note.startswith("Left out"))
    assert ("test_skipped" in left_out, "documented" in left_out) == (True, True)


def test_a_test_that_fails_is_failed_and_a_benchmark_stays_one(repository, gate):
    repository.write("tests/test_plain.py", "import library\ndef test_right(): assert library.work() is None")
    repository.commit()
    repository.write("src/library/__init__.py", work(100_000) + "    return 1\n")
    status, findings = gate("HEAD", "--tests")
    assert (status, verdicts(findings)) == (3, {"test_right": "failed", "test_work": "pass"})


def test_files_with_no_benchmarks_get_the_true_cause(repository, gate):
    repository.write("tests/test_plain.py", "def test_plain(): pass")
    repository.write("tests/test_empty.py", "")
    assert gate("HEAD", "--", "tests/test_plain.py")[1].endswith("; add --tests to time ordinary tests\n")
    assert gate("HEAD", "--", "tests/test_empty.py")[1].endswith("found no test in tests/test_empty.py\n")


def test_async_tests_are_awaited(repository, gate):
    tests = """
    import unittest
    import library, pytest

    @pytest.mark.asyncio
    async def test_function(tmp_path):
        library.work()

    class Case(unittest.IsolatedAsyncioTestCase):
        async def test_method(self):
            library.work()
    """
    repository.write("tests/test_async.py", tests)
    repository.commit()
    repository.write("src/library/__init__.py", work(150_000))
    plugin = "-p", "pytest_asyncio.plugin", "-o", "asyncio_default_fixture_loop_scope=function"
    _, findings = gate("HEAD", "--tests", "--", "tests/test_async.py", *plugin)
    ratios = {name: finding["ratio"] for name, finding in findings.items()}
    assert ratios == pytest.approx({"test_function": 1.5, "Case::test_method": 1.5}, rel=0.01)
