"""The saved format. The files in tests/data are never written again: every release must read them."""

import json
import os
import subprocess
import sys

import pytest
from msgspec.structs import replace
from support.saved import FILES, MODES, scaled, show

import truecycles as tc
from truecycles.results import storage
from truecycles.results.records import BenchmarkTest, Caveat, Stat, WholeProgram, attach

GOOD = FILES["result"].read_bytes()


def test_a_version_1_result():
    result = tc.load(FILES["result"])
    assert (result.name, result.cycle_source, result.hz, result.calls) == ("parse", "estimated", 3e9, 140)
    assert result.cycles == Stat(median=30000, low=29940, high=30060, min=29880, max=30120, mean=30000)
    assert (result.seconds.median, result.ticks.median, result.shared_core) == (1e-5, 20000, False)
    assert (len(result.samples), result.samples.batch, result.samples.ticks[1]) == (14, 10, 201133)
    assert (result.settings.rounds, result.settings.per, result.settings.gc) == (14, 1, False)
    assert (result.machine.processor["model"], result.machine.python, result.machine.tick_hz) == (
        60,
        "CPython 3.11.7",
        2e9,
    )


def test_a_version_1_comparison():
    comparison = tc.load(FILES["comparison"])
    assert [(r.name, r.cycles.median) for r in comparison.results] == [("old", 30000), ("new", 45000)]
    (change,) = comparison.changes
    assert (change.ratio, change.low, change.high) == pytest.approx((1.5, 1.494, 1.506024))
    assert (change.verdict, change.pairs, comparison.margin) == ("slower", 14, 0.01)


def test_a_version_1_sweep():
    sweep = tc.load(FILES["sweep"])
    assert (sweep.name, sweep.sizes, sweep.linear) == ("scan", [1000, 10000, 100000], True)
    assert [result.cycles.median for result in sweep.results] == pytest.approx([3600, 30600, 300600])
    assert (sweep.per_element, sweep.fixed) == pytest.approx((3, 600))


def test_a_version_1_suite():
    test, pooled, comparison, sweep = tc.load(FILES["suite"]).records
    assert (test.cycle_source, test.ipc, test.peak_memory.median) == ("counted", 2, 2**20)
    assert (test.events["branch-misses"], test.reasons) == (None, {"branch-misses": "the event never ran"})
    assert test.warnings == [Caveat("unstable", "The samples drift.", "Measure again.")]
    assert (test.extra["group"], test.extra["params"]) == ("parsing", {"size": "big"})
    assert [part.cycles.median for part in pooled.parts] == pytest.approx([59400, 60000, 60600])
    assert (comparison, sweep) == (tc.load(FILES["comparison"]), tc.load(FILES["sweep"]))


@pytest.mark.parametrize(
    "data",
    [
        json.dumps(json.loads(GOOD), indent=2, sort_keys=True).replace("\n", "\r\n").encode("utf-8-sig"),
        GOOD.decode().encode("utf-16"),
        GOOD.replace(b'"calls"', b'"a_later_field":[1],"calls"'),
    ],
    ids=["an editor's", "PowerShell's", "with an unknown field"],
)
def test_a_file_saved_another_way_gives_the_same_record(data):
    assert storage.decode(data, "r.json") == scaled()


BAD = {
    "empty": (b"", "is empty"),
    "blank": (b"\xef\xbb\xbf \r\n", "is empty"),
    "cut short": (GOOD[:900], "is cut short"),
    "two in one": (GOOD * 2, "trailing characters"),
    "text": (b"name,cycles\n", "not a truecycles result"),
    "binary": (b"\x1f\x8b\x08\xff\xfe", "not a truecycles result"),
    "a list": (b"[1]", "not a truecycles result"),
    "pyperf's": (b'{"version": "1.0", "benchmarks": []}', "not a truecycles result"),
    "nested": (b'{"record":' + b"[" * 2_000_000, "nested too deeply"),
    "nested labels": (GOOD.replace(b'"extra":{}', b'"extra":' + b'{"a":' * 50 + b"1" + b"}" * 50), "nested"),
    "newer": (b'{"format": "truecycles", "version": 2, "record": 1}', "version 2; upgrade truecycles"),
    "odd version": (GOOD.replace(b'"version":1', b'"version":"1"'), "`version` must be an integer"),
    "negative": (GOOD.replace(b'"median":30000.0', b'"median":-1'), "$.record.cycles.median"),
    "infinite": (GOOD.replace(b'"median":30000.0', b'"median":1e999'), "$.record.cycles.median"),
    "ragged": (GOOD.replace(b'"kept":[', b'"kept":[true,'), "differ in length"),
    "ragged calls": (GOOD.replace(b'"kept":[', b'"calls":[10],"kept":['), "differ in length"),
    "nested test": (
        GOOD.replace(b'"extra":{}', b'"test":{"group":' + b"[" * 50 + b"]" * 50 + b"}"),
        "nested",
    ),
    "odd processor": (GOOD.replace(b'"cores":2', b'"cores":"two"'), "`machine.processor`"),
    "too large": (None, "the limit for a result is 256 MiB"),
}


@pytest.mark.parametrize("kind", BAD)
def test_a_bad_file_gets_one_line_and_exit_2_in_every_mode(kind, capfd, tmp_path):
    data, message = BAD[kind]
    path = tmp_path / "bad.json"
    path.write_bytes(data or b"")
    if data is None:
        os.truncate(path, storage.MAX_BYTES + 1)
    for mode in [*MODES, ["--html", tmp_path / "r.html"]]:
        for files in [path], [FILES["result"], path]:
            status, out, err = show(capfd, *files, *mode)
            assert (status, out, err.count("\n")) == (2, "", 1)
            assert err.startswith(f"truecycles: error: {path} ")
            assert message in err
    assert os.listdir(tmp_path) == ["bad.json"]


@pytest.mark.skipif(not os.path.exists("/dev/zero"), reason="needs /dev/zero")
def test_an_endless_stream_is_refused_at_the_limit(monkeypatch):
    monkeypatch.setattr(storage, "MAX_BYTES", 2**20)
    with pytest.raises(tc.InputError, match="too large"):
        tc.load("/dev/zero")


def test_a_save_that_runs_out_of_room_leaves_the_old_file_whole(tmp_path):
    pytest.importorskip("resource")
    path = tmp_path / "r.json"
    path.write_bytes(GOOD)
    code = (
        "import resource, sys, truecycles as tc; suite = tc.load(sys.argv[1]);"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)); suite.save(sys.argv[2])"
    )
    command = [sys.executable, "-B", "-c", code, FILES["suite"], path]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert f"File too large: {str(path)!r}" in run.stderr
    assert (path.read_bytes(), os.listdir(tmp_path)) == (GOOD, ["r.json"])


@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_save_that_fails_at_the_last_moment_leaves_the_old_file_whole(error, tmp_path, monkeypatch):
    def fail(_):
        raise error

    path = tmp_path / "r.json"
    path.write_bytes(GOOD)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(error)):
        scaled(2).save(path)
    assert (path.read_bytes(), os.listdir(tmp_path)) == (GOOD, ["r.json"])


def test_a_record_that_would_not_load_is_not_saved(tmp_path, monkeypatch):
    with pytest.raises(tc.InputError, match=r"record\.hz"):
        replace(scaled(), hz=-1.0).save(tmp_path / "r.json")
    monkeypatch.setattr(storage, "MAX_BYTES", 100)
    with pytest.raises(tc.InputError, match="limit"):
        scaled().save(tmp_path / "r.json")
    assert os.listdir(tmp_path) == []


def test_a_save_keeps_links_and_permissions(tmp_path):
    real, link = tmp_path / "real.json", tmp_path / "link.json"
    real.touch(0o600)
    link.symlink_to(real)
    scaled().save(link)
    assert (link.is_symlink(), real.stat().st_mode & 0o777, tc.load(real)) == (True, 0o600, scaled())


def test_labels_that_json_lacks_are_saved_as_text(tmp_path):
    loop = []
    loop.append(loop)
    labels = {"type": int, "nan": float("nan"), "loop": loop, "keys": {(1, 2): b"x"}, "big": 2**70}
    scaled(name="bad \udcff byte", extra=labels).save(tmp_path / "r.json")
    loaded = tc.load(tmp_path / "r.json")
    assert loaded.name == r"bad \udcff byte"
    assert loaded.extra == {
        "type": "<class 'int'>",
        "nan": "nan",
        "loop": ["..."],
        "keys": {"(1, 2)": "b'x'"},
        "big": 2**70,
    }


def with_extra(extra):
    return storage.decode(GOOD.replace(b'"extra":{}', b'"extra":' + json.dumps(extra).encode()), "r.json")


def test_a_file_with_only_extra_fills_the_typed_fields():
    first = tc.load(FILES["suite"]).records[0]
    assert (first.program, scaled().test) == (None, None)
    assert first.test == BenchmarkTest(
        fullname="tests/test_io.py::test_parse[big]",
        group="parsing",
        param="big",
        params={"size": "big"},
        extra_info={"bytes": 4096},
    )
    labels = {"command": "ls", "argv": ["ls"], "user_seconds": 1, "system_seconds": 0.5, "exit_codes": [0]}
    assert (with_extra(labels).program, with_extra(labels).test) == (WholeProgram(**labels), None)


def test_labels_of_the_wrong_type_stay_in_extra_only():
    labels = {"fullname": "a.py::b", "threshold": "5%", "params": [1], "command": 3, "user_seconds": -1}
    result = with_extra(labels)
    assert (result.test, result.program, result.extra) == (BenchmarkTest(fullname="a.py::b"), None, labels)


def test_attaching_fills_the_field_and_its_copy_and_both_are_saved():
    result = attach(scaled(extra={"own": 1}), BenchmarkTest(fullname="a.py::b", params={"kind": int}))
    assert (result.test.params, result.extra["params"]) == ({"kind": "<class 'int'>"},) * 2
    assert list(result.extra) == ["own", "fullname", "group", "param", "params", "extra_info", "threshold"]
    assert storage.decode(storage.encode(result), "r.json") == result
    assert attach(scaled(), WholeProgram(command="ls")).program.command == "ls"
