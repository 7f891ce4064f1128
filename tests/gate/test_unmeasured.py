"""What was not measured never passes."""

import hashlib
import os

import pytest
from support.gating import verdicts

OTHER = "def test_other(benchmark):\n    benchmark(machine.spend, 50_000)\n"


def one_test(marker="", body="benchmark(library.work)", argument="", name="work"):
    return f"{marker}\ndef test_{name}(benchmark{argument}):\n    {body}\n"


def suite(*words, **edit):
    return f"import library, pytest\n{OTHER}{one_test(*words, **edit)}"


def test_a_benchmark_that_the_candidate_stops_running_is_missing(repository, gate):
    edits = {
        "skip": {"marker": "@pytest.mark.skip"},
        "skipif": {"marker": "@pytest.mark.skipif(True, reason='slow')"},
        "xfail": {"marker": "@pytest.mark.xfail(run=False)"},
        "skips_itself": {"body": "pytest.skip('slow')"},
        "plain_call": {"body": "library.work()"},
    }
    repository.write("tests/test_speed.py", suite() + "".join(one_test(name=name) for name in edits))
    repository.commit()
    edited = (one_test(name=name, **edit) for name, edit in edits.items())
    repository.write("tests/test_speed.py", suite() + "".join(edited))
    status, findings = gate("HEAD", "--allow", "inconclusive")
    expected = {f"test_{name}": "missing" for name in edits} | {"test_work": "pass", "test_other": "pass"}
    assert (status, verdicts(findings)) == (3, expected)


def test_one_that_was_always_skipped_is_left_out(repository, gate):
    repository.write("tests/test_speed.py", suite("@pytest.mark.skip"))
    repository.commit()
    repository.write("tests/test_speed.py", suite("@pytest.mark.skip") + "# edited")
    status, findings = gate()
    assert (status, list(findings)) == (0, ["test_other"])
    assert "Left out: 1 skipped on both sides" in gate.report["notes"][-1]


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        ("1_000, id='1kB'", {"test_work[1MB]": "missing", "test_work[1kB]": "pass"}),
        ("1_000, id='1MB'", {"test_work[1MB]": "missing"}),
        ("1_000_000, id='large'", {"test_work[large]": "pass"}),
    ],
)
def test_other_parameters_make_another_benchmark(repository, gate, after, expected):
    for value in "1_000_000, id='1MB'", after:
        marker = f"@pytest.mark.parametrize('size', [pytest.param({value})])"
        repository.write("tests/test_speed.py", suite(marker, "benchmark(machine.spend, size)", ", size"))
        if value is not after:
            repository.commit()
    status, findings = gate("HEAD", "--allow", "inconclusive")
    assert verdicts(findings) == {"test_other": "pass", **expected}
    assert status == (3 if "missing" in expected.values() else 0)


DATA = b"x" * 5000
POINTER = (
    f"version https://git-lfs.github.com/spec/v1\noid sha256:{hashlib.sha256(DATA).hexdigest()}\nsize 5000\n"
)
READS = """
import pathlib
size = len(pathlib.Path("data.bin").read_bytes())
def work():
    machine.spend(%d * size)
"""


@pytest.fixture
def large_file(repository):
    """Committed as a pointer, with no filter set up."""
    repository.write(".gitattributes", "data.bin filter=lfs\n")
    repository.write("data.bin", POINTER)
    repository.write("src/library/__init__.py", READS % 20)
    repository.commit()
    repository.write("src/library/__init__.py", READS % 30)
    return repository.root / "data.bin"


@pytest.mark.parametrize("holder", ["the filter", "the working tree"])
def test_both_sides_get_a_large_file_that_one_can_have(repository, gate, large_file, tmp_path, holder):
    if holder == "the filter":
        (tmp_path / "stored").write_bytes(DATA)
        repository.git("config", "filter.lfs.smudge", f"cat > /dev/null; cat '{tmp_path}/stored'")
    else:
        large_file.write_bytes(DATA)
    status, findings = gate("HEAD", "--no-explain")
    assert (status, findings["test_work"]["ratio"]) == (1, pytest.approx(1.5, rel=1e-3))
    assert findings["test_work"]["before"]["cycles"] == pytest.approx(100_000, rel=1e-3)


def test_a_pointer_is_refused_only_if_it_is_read(repository, gate, large_file):
    os.utime(large_file, (0, large_file.stat().st_mtime))
    large_file.read_bytes()
    if not large_file.stat().st_atime:
        pytest.skip("this file system keeps no access times")
    status, error = gate()
    assert (status, "read data.bin" in error, "git lfs pull" in error) == (2, True, True)
    repository.write("src/library/__init__.py", "def work():\n    machine.spend(1000)\n")
    repository.commit()
    assert (gate()[0], "Git LFS has not fetched data.bin" in gate.report["notes"][0]) == (0, True)
