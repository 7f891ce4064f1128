"""`show` on Google Benchmark's own files."""

import json

import pytest

from truecycles.cli import main
from truecycles.results.google import parse


def entry(name="sort/8", time=2.0, **more):
    return {"name": name, "iterations": 100, "real_time": time, "cpu_time": time, "time_unit": "us", **more}


def text(*entries, **context):
    return json.dumps({"context": {"num_cpus": 2, **context}, "benchmarks": entries}, indent=2)


@pytest.fixture
def show(tmp_path, capsys):
    def show(*files, options=()):
        for number, data in enumerate(files):
            (tmp_path / f"{number}.json").write_bytes(data if isinstance(data, bytes) else data.encode())
        status = main(["show", *(str(tmp_path / f"{n}.json") for n in range(len(files))), *options])
        return status, *capsys.readouterr()

    return show


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_repetitions_are_samples_and_aggregates_are_not(show, encoding):
    aggregates = [
        entry(f"sort/8_{kind}", 99, run_name="sort/8", aggregate_name=kind) for kind in ("mean", "cv")
    ]
    big_o = {"name": "sort_BigO", "run_name": "sort", "aggregate_name": "BigO", "big_o": "N"}
    failed = entry("bad", error_occurred=True, error_message="no \x1b device")
    data = text(entry(time=1.0, rate=float("nan")), entry(time=3.0), *aggregates, big_o, failed)
    status, output, errors = show(data.replace("\n", "\r\n").encode(encoding), options=["--json"])
    (result,) = json.loads(output)["record"]["records"]
    assert (status, result["name"], result["samples"]["seconds"]) == (0, "sort/8", [1e-6, 3e-6])
    assert result["cycles"] is None
    assert "bad failed: no \\x1b device" in errors


def test_two_files_are_compared(show):
    status, output, _ = show(text(entry()), text(entry(time=20.0)))
    assert (status, "10.0×" in output, "slower" in output) == (0, True, True)


def test_the_table_says_why_it_has_no_cycles(show):
    _, output, _ = show(text(entry()))
    assert ("2.00 µs" in output, "No cycles: Google Benchmark's files" in output) == (True, True)


@pytest.mark.parametrize(
    ("version", "name", "real", "cpu"),
    [
        ({}, "b/threads:4", 2, 8),
        ({"library_version": "v1.8.5"}, "b/process_time/threads:4", 2, 8),
        ({"library_version": "v1.9.0"}, "b/threads:4", 8, 8),
        ({"library_version": "v1.9.5"}, "b/process_time/threads:4", 8, 32),
    ],
)
def test_four_threads_of_8_seconds_read_alike_in_every_version(version, name, real, cpu):
    data = text(entry(name, real, cpu_time=cpu, threads=4, time_unit="s"), **version)
    assert parse(data.encode(), "")[1][name].repetitions == [(25, 8, 32, 4)]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (text(entry())[:-9], "cut short"),
        (text(), "no benchmark with a time"),
        (text(entry(time=-1)), "real_time"),
    ],
)
def test_a_damaged_file_is_named(show, data, message):
    status, _, errors = show(data)
    assert (status, message in errors) == (2, True)
