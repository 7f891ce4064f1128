import csv
import io
import json
import os
import subprocess
import sys
from functools import partial

import pytest
from markdown_it import MarkdownIt
from support import saved
from support.saved import FILES, MARKUP, MODES, scaled, with_text

import truecycles as tc

COMMAND = [sys.executable, "-m", "truecycles", "show"]


@pytest.fixture
def show(capfd, tmp_path, monkeypatch):
    """Runs the command in a folder with a.json and b.json, which takes twice as long."""
    monkeypatch.chdir(tmp_path)
    scaled().save("a.json")
    scaled(2).save("b.json")
    return partial(saved.show, capfd)


def test_one_file_prints_every_kind_of_record_in_it(show):
    status, out, err = show(FILES["suite"])
    assert (status, err) == (0, "")
    assert "| `load`            |     20.0 µs |        60,000 | 58,510 to 61,490 |" in out
    assert "- `new` against `old` is slower: +50.00% in time" in out
    assert "- `scan`: 3.00 cycles per element" in out


def test_json_of_one_file_is_the_saved_format(show, tmp_path):
    assert show("a.json", "--json") == (0, (tmp_path / "a.json").read_text(), "")


def test_two_files_are_compared(show):
    status, out, _ = show("a.json", "b.json")
    assert status == 0
    assert (
        "| `parse`   | 10.0 µs | 20.0 µs |   30,000 |   60,000 |       2.00× | 1.76× to 2.27× | slower  |"
        in out
    )


def test_each_later_file_is_compared_with_the_first(show):
    comparisons = json.loads(show("b.json", "a.json", "b.json", "--json", "--margin", "20%")[1])[
        "comparisons"
    ]
    assert [(c["candidate"], c["changes"][0]["ratio"], c["changes"][0]["verdict"]) for c in comparisons] == [
        ("a.json", pytest.approx(0.5), "faster"),
        ("b.json", 1, "same"),
    ]


@pytest.mark.parametrize("mode", [[], ["--json"], ["--export", "markdown"]])
def test_differing_conditions_are_shown_with_the_comparison(show, mode):
    with_text("parse").save("b.json")
    out = show("a.json", "b.json", *mode)[1]
    assert all(code in out for code in ("processor-differs", "python-differs", "settings-differ"))


def test_files_with_nothing_in_common_are_printed_whole(show):
    out = show(FILES["comparison"], FILES["sweep"])[1]
    assert all(part in out for part in ("no benchmark in common", "`new` against `old`", "`scan`"))


def test_an_export_of_several_files_keeps_them_apart(show):
    rows = csv.DictReader(io.StringIO(show("a.json", "b.json", "--export", "CSV")[1]))
    assert {row["name"]: row["cycles_median"] for row in rows} == {
        "a.json: parse": "30000.0",
        "b.json: parse": "60000.0",
    }


@pytest.mark.parametrize("files", [["a.json"], ["a.json", "b.json"]])
@pytest.mark.parametrize("mode", MODES, ids=" ".join)
def test_no_escape_sequence_reaches_the_terminal(show, files, mode):
    with_text(MARKUP).save("a.json")
    with_text(MARKUP, 2).save("b.json")
    status, out, _ = show(*files, *mode)
    assert status == 0
    assert "[red]" in out.replace("\\", "")
    assert "\x1b" not in out


@pytest.mark.parametrize("files", [["a.json"], ["a.json", "b.json"]])
def test_names_stay_text_in_markdown(show, files):
    with_text(MARKUP).save("a.json")
    with_text(MARKUP, 2).save("b.json")
    blocks = MarkdownIt().enable("table").parse(show(*files, "--export", "markdown")[1])
    inline = [token for block in blocks for token in block.children or []]
    assert {token.type for token in inline} == {"text", "code_inline"}
    assert any("a|b`c" in token.content for token in inline if token.type == "code_inline")
    assert "html_block" not in [block.type for block in blocks]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.json"], "missing.json: No such file"),
        (["."], ".: Is a directory"),
        (["a.json", "--export", "xml"], "invalid choice"),
        (["a.json", "--export", "csv", "--json"], "not allowed with"),
        (["a.json", "--html", "."], "--html needs a file name"),
        (["--html", "a.json", "b.json"], "--html would overwrite a.json"),
    ],
)
def test_bad_usage_is_named_and_loses_nothing(show, arguments, message):
    status, out, err = show(*arguments)
    assert (status, out) == (2, "")
    assert message in err
    assert tc.load("a.json") == scaled()


@pytest.mark.parametrize("package", ["jinja2", "matplotlib"])
def test_a_missing_report_extra_is_explained(package, tmp_path):
    code = f"import sys; sys.modules[{package!r}] = None; from truecycles.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", code, "show", FILES["result"], "--html", tmp_path / "r.html"]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (run.returncode, run.stdout, os.listdir(tmp_path)) == (2, "", [])
    assert "--html needs the `report` extra" in run.stderr


def test_output_that_runs_out_of_room_is_an_error_also_when_unbuffered(tmp_path):
    pytest.importorskip("resource")
    code = (
        "import resource, sys; from truecycles.cli import main;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)); sys.exit(main())"
    )
    command = [sys.executable, "-uB", "-c", code, "show", FILES["suite"], "--json"]
    with open(tmp_path / "out.json", "wb") as out:
        run = subprocess.run(command, stdout=out, stderr=subprocess.PIPE, check=False)
    assert (run.returncode, run.stderr) == (2, b"truecycles: error: File too large\n")


def test_an_ascii_locale_changes_the_table_but_not_an_export():
    run = partial(subprocess.check_output, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert b"10.0 us" in run([*COMMAND, FILES["result"], FILES["result"]])
    assert "10.0 µs".encode() in run([*COMMAND, FILES["result"], "--export", "markdown"])
