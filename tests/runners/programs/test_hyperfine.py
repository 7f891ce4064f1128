import csv
import json
import re
import shutil
import subprocess
from pathlib import Path
from statistics import stdev

import pytest

from truecycles.cli import main

EXPORTS = ["--export-json", "r.json", "--export-csv", "r.csv", "--export-markdown", "r.md"]


def read():
    data, table, text = (Path(name).read_text(encoding="utf-8") for name in EXPORTS[1::2])
    return json.loads(data)["results"], list(csv.DictReader(table.splitlines())), text.splitlines()


def test_the_figures_are_those_of_the_runs(measured):
    record = measured("-r", "3", "-P", "n", "-1", "0", "true {n}", "echo {n}", *EXPORTS)
    results, rows, lines = read()
    assert [(r["command"], r["parameters"]["n"]) for r in results] == [
        (f"{program} {n}", n) for n in ("-1", "0") for program in ("true", "echo")
    ]
    for saved, result, row in zip(record["results"], results, rows, strict=True):
        times = saved["samples"]["seconds"]
        assert (result["times"], result["stddev"]) == (times, stdev(times))
        assert result["min"] <= result["mean"] == saved["seconds"]["mean"] <= result["max"] >= max(times)
        assert (float(row["max"]), row["parameter_n"]) == (result["max"], result["parameters"]["n"])
    assert sum(line.endswith("| 1.00 |") for line in lines) == 1


@pytest.mark.skipif(not shutil.which("hyperfine"), reason="needs hyperfine")
@pytest.mark.parametrize(
    "arguments",
    [
        ["-r", "2", "-L", "z", "1", "-L", "a", "x,y", "true {z} {a}"],
        ["-r", "1", "-i", "false", "sh -c 'kill -9 $$ | true'"],
    ],
)
def test_the_shapes_are_hyperfines(measured, arguments):
    def shape():
        results, rows, lines = read()
        fields = ("command", "exit_codes", "parameters")
        return (
            [(type(own.get("stddev")), *map(own.get, fields)) for own in results],
            [list(row) for row in rows],
            [re.sub(r"\[(s|ms|µs)\]|\d+\.\d+( ± [\d.]+)?", "", line) for line in lines],
        ), set(results[0])

    subprocess.run(["hyperfine", "-N", *arguments, *EXPORTS], capture_output=True, check=True)
    theirs, keys = shape()
    measured(*arguments, *EXPORTS)
    assert shape() == (theirs, keys - {"memory_usage_byte"})


def test_users_text_stays_text(measured):
    measured("-r", "1", "-L", "v", "@x", "-n", "=1|`<b>`\n{v}", "true {v}", *EXPORTS)
    (result,), (row,), lines = read()
    assert result["command"] == "=1|`<b>`\n@x"
    assert (row["command"], row["parameter_v"]) == ("'=1|`<b>`\\n@x", "'@x")
    assert lines[2].startswith("| `` =1\\|`<b>`\\n@x `` |")


def test_an_export_to_standard_output_has_it_alone(capfd):
    assert main(["run", "-r", "1", "--show-output", "--export-json", "-", "echo noise"]) == 0
    assert json.loads(capfd.readouterr().out)["results"][0]["exit_codes"] == [0]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--export-csv", "absent/r.csv"], "no folder"),
        (["--export-json", "r.json", "--save", "./r.json"], "both use"),
        (["--export-json", "-", "--json"], "both use"),
    ],
)
def test_a_hopeless_export_is_refused_before_any_run(refused, arguments, words):
    assert words in refused("touch ran", *arguments)
    assert not Path("ran").exists()
