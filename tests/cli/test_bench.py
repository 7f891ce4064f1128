import io
import json
import os
import signal
import subprocess
import sys
from functools import partial

import pytest
from rich.console import Console

import truecycles as tc
from truecycles.cli import main
from truecycles.report.terminal import print_record

COMMAND = [sys.executable, "-m", "truecycles", "bench", "--budget", "0.01"]


@pytest.fixture
def bench(machine, capfd, monkeypatch):
    """Runs the command on the scripted machine, whose `spend` is a builtin."""
    monkeypatch.setattr("builtins.spend", machine.spend, raising=False)

    def run(*arguments):
        try:
            status = main(["bench", "--budget", "0.01", *arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capfd.readouterr()

    return run


def test_a_comparison_prints_a_markdown_table_and_a_verdict(bench):
    status, out, _ = bench("-s", "n = 30000", "spend(n)", "spend(n * 1.5)")
    assert status == 0
    assert out.splitlines()[:8] == [
        "| benchmark        | mean time | mean cycles |     95% interval | median |    min |    max | histogram  |",  # noqa: E501
        "|:-----------------|----------:|------------:|-----------------:|-------:|-------:|-------:|:-----------|",
        "| `spend(n)`       |   10.0 µs |      30,000 | 28,800 to 31,200 | 30,000 | 30,000 | 30,000 | █          |",  # noqa: E501
        "| `spend(n * 1.5)` |   15.0 µs |      45,000 | 43,200 to 46,800 | 45,000 | 45,000 | 45,000 | █          |",  # noqa: E501
        "",
        "- `spend(n * 1.5)` against `spend(n)` is slower: +50.00% in time (95% interval +44.12% to +56.12%)",
        "",
        "Core cycles per call, estimated at 3.00 GHz; intervals allow for other runs; GC on.",
    ]


def test_json_is_alone_on_standard_output_and_is_the_saved_file(bench, tmp_path):
    path = tmp_path / "result.json"
    status, out, err = bench(
        "--json", "--save", str(path), "-s", "import os; os.write(1, b'noise')", "spend(3e4)"
    )
    assert (status, err, json.loads(out)) == (0, "noise", json.loads(path.read_bytes()))
    assert tc.load(path).cycles.median == pytest.approx(3e4, rel=1e-3)


def test_code_that_changes_directory_does_not_move_the_saved_file(bench, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "local_module.py").write_text("cost = 3e4")
    bench("--save", "r.json", "-s", "import local_module, os; os.chdir('..')", "spend(local_module.cost)")
    assert (tmp_path / "r.json").exists()


def test_a_sweep_prints_a_plot_and_a_fit(bench):
    status, out, _ = bench("--sweep", "n=1k..4k,10K", "-s", "cost = 30 * n", "spend(cost)")
    assert status == 0
    assert [line.split()[0] for line in out.splitlines() if "█" in line] == [
        "1,000",
        "2,000",
        "4,000",
        "10,000",
    ]
    assert "30.0 cycles per element" in out


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        (["1 +"], "SyntaxError"),
        (["-s", "def (", "1"], 'File "<setup>", line 1'),
        (["-s", "def f(): return 1 / 0", "1", "f()"], "def f(): return 1 / 0"),
        (["--fresh", "missing", "x"], "NameError"),
        (["-s", "import asyncio", "await asyncio.sleep(0); {}[1]"], "KeyError: 1"),
        (["open('/no/such/file')"], "FileNotFoundError"),
        (["raise SystemExit(0)"], "SystemExit: 0"),
        (["-s", "import truecycles", "truecycles.native(1)"], "TypeError"),
        (["raise ValueError('\\x1b[2J')"], "ValueError: \\x1b[2J"),
    ],
)
def test_an_error_in_user_code_is_shown_without_our_frames(bench, arguments, shown):
    status, out, err = bench(*arguments)
    assert (status, out) == (2, "")
    assert shown in err
    assert '.py"' not in err


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--budget", "-1"], "budget"),
        (["--budget", "nan"], "budget"),
        (["--per", "0"], "per"),
        (["--rounds", "3"], "--rounds"),
        (["--margin", "lots"], "--margin"),
        (["--margin", "0.02"], "write 0.02% or 2%"),
        (["--sweep", "100,200"], "--sweep"),
        (["--sweep", "n=1,000"], "'000' is not a size"),
        (["--sweep", "n=9..3"], "backwards"),
        (["--sweep", "n=5"], "two different sizes"),
        (["--save", "no/such/folder/r.json"], "no folder"),
        (["--save", "."], "--save"),
    ],
)
def test_nonsense_options_are_refused_by_name(bench, arguments, named):
    status, out, err = bench(*arguments, "1 / 0")
    assert (status, out) == (2, "")
    assert named in err
    assert "ZeroDivisionError" not in err


def test_names_stay_text(bench):
    _, out, _ = bench("spend(3e4) # \x1b[31m [bold]|`x`:smile:")
    assert r"| `` spend(3e4) # \x1b[31m [bold]\|`x`:smile: `` |" in out


def test_a_narrow_terminal_gets_every_figure_within_its_width(machine):
    file = io.StringIO()
    print_record(tc.bench(partial(machine.spend, 3e4), budget=0.005), Console(file=file, width=40))
    table = file.getvalue().split("\n\n")[0]
    assert max(map(len, table.splitlines())) <= 40
    assert (table.count("30,000"), "28,800 to 31,200" in table) == (4, True)


def test_an_ascii_locale_gets_plain_ascii():
    environment = os.environ | {"PYTHONIOENCODING": "ascii", "NO_COLOR": "1"}
    out = subprocess.check_output([*COMMAND, "sum(range(99))", "sum(range(999))"], env=environment).decode(
        "ascii"
    )
    assert "| `sum(range(999))` |" in out
    assert "\\" not in out
    assert "\x1b" not in out


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes")
@pytest.mark.parametrize("form", [[], ["--json"]])
def test_a_closed_pipe_is_quiet_and_still_saves(tmp_path, form):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*COMMAND, *form, "--save", tmp_path / "r.json", "1"]
    run = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (run.returncode, run.stderr, tc.load(tmp_path / "r.json").name) == (141, b"", "1")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_named():
    with open("/dev/full", "w") as full:
        run = subprocess.run([*COMMAND, "1"], stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert (run.returncode, run.stderr) == (2, "truecycles: error: No space left on device\n")


def test_ctrl_c_is_one_line(bench):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert bench("-s", "import signal", "signal.raise_signal(2)") == (
            130,
            "",
            "truecycles: interrupted\n",
        )
    finally:
        signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("flags", [[], ["--json"]])
@pytest.mark.parametrize(
    "setup",
    [
        "sys.stdout = io.StringIO()",
        "sys.stdout = sys.stderr = None",
        "sys.stdout.close()",
        "sys.stdout = io.TextIOWrapper(sys.stdout.detach())",
        "os.dup2(os.open(os.devnull, os.O_WRONLY), 1)",
    ],
)
def test_the_result_gets_out_whatever_the_setup_does_to_standard_output(setup, flags):
    command = [*COMMAND, *flags, "-s", f"import io, os, sys; print('hello'); {setup}", "abs(-1)"]
    run = subprocess.run(command, capture_output=True, check=False)
    assert (run.returncode, b"abs(-1)" in run.stdout) == (0, True), run.stderr


def test_a_pool_gives_each_call_a_copy_of_its_next_input(bench):
    status, out, _ = bench("--json", "-s", "n = 3e5", "--pool", "[n] for _ in range(3)", "spend(x.pop())")
    assert status == 0
    assert json.loads(out)["record"]["cycles"]["mean"] == pytest.approx(3e5, rel=1e-3)


def test_wait_is_timed_and_its_errors_are_the_users(bench):
    status, out, _ = bench("--json", "-s", "q = []", "--wait", "while q: spend(q.pop())", "q.append(3e5)")
    assert json.loads(out)["record"]["cycles"]["mean"] == pytest.approx(3e5, rel=1e-3)
    status, _, err = bench("--wait", "1 / 0", "1")
    assert (status, '"<wait>"' in err) == (2, True)
