"""Each export, read by the real reader where that is installed."""

import csv
import io
import json
import subprocess
import sys

import pytest
from msgspec.structs import replace
from support.saved import FILES, MARKUP, scaled, with_means, with_text

import truecycles as tc
from truecycles.records import Suite
from truecycles.report.export import export
from truecycles.report.export.harnesses import pytest_stats

SUITE = tc.load(FILES["suite"])
TEST = "tests/test_io.py::test_parse[big]"
AWKWARD = Suite(records=[with_text(MARKUP), scaled(0, name=""), scaled(name="a"), scaled(name="a")])


@pytest.fixture
def reader(tmp_path):
    """Exports each record to a file, and runs another tool's command on the files."""

    def run(module, command, *records):
        pytest.importorskip(module)
        names = [f"{letter}.json" for letter, _ in zip("ab", records, strict=False)]
        for name, record in zip(names, records, strict=True):
            (tmp_path / name).write_text(export(record, module.replace("_", "-")))
        arguments = [sys.executable, "-X", "utf8", "-m", module, *command.split(), *names]
        return subprocess.check_output(arguments, cwd=tmp_path, encoding="utf-8")

    return run


def test_pyperf_shows_a_suite(reader):
    out = reader("pyperf", "show -q", SUITE)
    assert f"{TEST}: Mean +- std dev: 10.0 us" in out
    assert "load: Mean +- std dev: 20.0 us +- 0.2 us" in out


def test_pyperf_compares_two_exports(reader):
    assert "2.00x slower" in reader("pyperf", "compare_to", scaled(), scaled(2))


def test_pyperf_reads_odd_names_and_zero_times(reader):
    assert "a #2" in reader("pyperf", "stats", AWKWARD)


def test_pytest_benchmark_compares_two_exports(reader):
    out = reader("pytest_benchmark", "compare --columns median,rounds", scaled(), scaled(2))
    assert [line.split() for line in out.splitlines() if line.startswith("parse")] == [
        ["parse", "(a)", "10.0000", "(1.0)", "14"],
        ["parse", "(b)", "20.0000", "(2.00)", "14"],
    ]


def test_pytest_benchmark_reads_groups_odd_names_and_zero_times(reader):
    assert "benchmark 'parsing': 1 tests" in reader("pytest_benchmark", "compare", SUITE, AWKWARD)


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 6, 7, 14])
def test_the_statistics_are_those_that_pytest_benchmark_computes(count):
    theirs = pytest.importorskip("pytest_benchmark.stats").Stats()
    data = [1e-6 * value for value in (3, 1, 4, 1.5, 90, 2.6, 5.3, 5.8, 9.7, 9.3, 2.3, 8.4, 6.2, 6.4)]
    for value in data[:count]:
        theirs.update(value)
    samples = replace(scaled().samples, seconds=data, kept=[index < count for index in range(14)])
    ours = json.loads(export(scaled(samples=samples), "pytest-benchmark"))["benchmarks"][0]["stats"]
    expected = theirs.as_dict()
    assert ours["outliers"] == expected.pop("outliers")
    assert {field: ours[field] for field in expected} == pytest.approx(expected, rel=1e-12, abs=0)


def test_a_mean_is_the_whole_mean():
    result = with_means(rare=2)
    stats = json.loads(export(result, "pytest-benchmark"))["benchmarks"][0]["stats"]
    assert [stats[key] for key in ("mean", "median", "ops")] == pytest.approx([20e-6, 10e-6, 50_000])
    assert json.loads(export(result, "google"))["benchmarks"][0]["real_time"] == pytest.approx(20_000)
    cycles = json.loads(export(result, "bencher"))["parse"]["estimated-cycles"]
    assert cycles == {"value": 60_000, "lower_value": 59_400, "upper_value": 60_600}
    assert next(csv.DictReader(io.StringIO(export(result, "csv"))))["cycles_mean"] == "60000.0"


def test_against_a_file_of_medians_both_means_are_of_the_kept_samples():
    assert pytest_stats(with_means(rare=2), scaled())["mean"] == pytest_stats(scaled())["mean"]


def test_a_tests_labels_reach_pytest_benchmark():
    entry = json.loads(export(SUITE, "pytest-benchmark"))["benchmarks"][0]
    assert {key: entry[key] for key in SUITE.records[0].extra} == SUITE.records[0].extra


def test_google_gets_one_repetition_for_each_process():
    data = json.loads(export(SUITE, "google"))
    loads = [entry for entry in data["benchmarks"] if entry["name"] == "load"]
    assert [entry["real_time"] for entry in loads] == pytest.approx([19800, 20000, 20200])
    assert [entry["repetition_index"] for entry in loads] == [0, 1, 2]
    assert data["context"]["caches"][0] == {"type": "Data", "level": 1, "size": 32768, "num_sharing": 1}


def test_dashboards_keep_counted_and_estimated_cycles_apart():
    github = {row["name"]: (row["value"], row["unit"]) for row in json.loads(export(SUITE, "github"))}
    assert github[f"{TEST} (counted cycles)"] == github["old (estimated cycles)"] == (30000, "cycles")
    assert github["old (time)"] == (pytest.approx(10000), "ns")
    bencher = json.loads(export(SUITE, "bencher"))
    assert list(bencher[TEST]) == ["counted-cycles", "latency", "peak-memory", "instructions"]
    assert bencher["old"]["estimated-cycles"] == {"value": 30000, "lower_value": 29940, "upper_value": 30060}


def test_csv_has_a_row_for_each_benchmark_and_nothing_for_a_missing_count():
    rows = list(csv.DictReader(io.StringIO(export(SUITE, "csv"))))
    assert [row["name"] for row in rows[:4]] == [TEST, "load", "old", "new"]
    wanted = {"count": "14", "cycles_min": "29880.0", "seconds_median": "1e-05", "branch-misses": ""}
    assert {key: rows[0][key] for key in wanted} == wanted


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2", "@SUM(A1)", " =1", "\t=1", "\r=1", "\uff1d1", 'a",=1'])
def test_no_csv_cell_is_a_formula(text):
    rows = list(csv.reader(io.StringIO(export(with_text(text), "csv"))))
    assert [len(row) for row in rows] == [19, 19]
    assert [cell for row in rows for cell in row if cell.lstrip().startswith(tuple("=+-@\uff1d"))] == []
    assert text.strip() in rows[1][0]


def test_markdown_carries_verdicts_and_warnings():
    text = export(SUITE, "markdown")
    assert "- `new` against `old` is slower: +50.00%" in text
    assert "- Warning (unstable) for `test_parse[big]`: The samples drift. Measure again." in text


def test_an_unknown_format_is_refused():
    with pytest.raises(tc.InputError, match="choose from pyperf"):
        export(SUITE, "xml")
