"""Output that is closed, full or unread costs neither the other outputs nor the verdict."""

import os
import shutil
import subprocess
import sys

import pytest
from support.saved import scaled

import truecycles as tc
from truecycles.cli import main, streams
from truecycles.results.storage import append

pytestmark = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")

FULL = "truecycles: error: /dev/full: No space left on device\n"
BENCH = ["bench", "--budget", "0.01", "--save", "r.json"]
RUN = ["run", "-r", "2", "--save", "r.json"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scaled().save("a.json")


def command(words, redirection="", **options):
    shell = ["sh", "-c", f'exec "$@" {redirection}', "sh", sys.executable, "-m", "truecycles", *words]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run(shell, text=True, check=False, **options)


@pytest.fixture
def unread():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        (["bench", "--budget", "0.01", "1 + 1", "--save"], "1 + 1"),
        (["run", "-r", "2", "true", "--save"], "true"),
        (["run", "-r", "2", "true", "--export-csv"], "true"),
        (["show", "a.json", "--html"], "parse"),
    ],
)
def test_a_file_that_cannot_be_written_is_named_and_the_result_is_printed(words, shown, capfd):
    if "--html" in words:
        pytest.importorskip("truecycles.report.page")
    assert main([*words, "/dev/full"]) == 2
    output, error = capfd.readouterr()
    assert (shown in output, error) == (True, FULL)


def test_every_failure_is_named_and_the_other_files_are_written(capfd):
    os.symlink("/dev/full", "full.csv")
    files = ["--save", "/dev/null", "--export-json", "/proc/r.json", "--export-csv", "full.csv"]
    assert main(["run", "-r", "2", "true", *files, "--export-markdown", "r.md"]) == 2
    assert [line.split(": ")[2] for line in capfd.readouterr().err.splitlines()] == [
        "/proc/r.json",
        "full.csv",
    ]
    assert os.path.getsize("r.md")


@pytest.mark.parametrize(("verdict", "status"), [(0, 2), (1, 1), (3, 2)])
def test_only_a_regression_outranks_a_lost_file(verdict, status, capsys):
    outputs = lambda: append("/dev/full", b"."), lambda: print("verdict")
    assert streams.write_each(*outputs, status=verdict) == status
    assert capsys.readouterr() == ("verdict\n", FULL)


def test_a_named_pipe_that_nobody_reads_is_named(capsys):
    def write():
        raise BrokenPipeError(32, "Broken pipe", "fifo")

    assert streams.write_each(write) == 2
    assert "fifo: Broken pipe" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "closed"),
    [
        ([*BENCH, "print(end='')"], ">&-"),
        ([*BENCH, "--json", "1"], "2>&-"),
        ([*BENCH, "--processes", "2", "print(end='')"], "<&- >&- 2>&-"),
        ([*RUN, "--show-output", "echo"], "<&- >&- 2>&-"),
    ],
)
def test_a_closed_stream_is_as_good_as_the_null_device(words, closed):
    done = command(words, closed)
    assert (done.returncode, done.stderr) == (0, "")
    assert tc.load("r.json").name == words[-1]


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full"])
@pytest.mark.parametrize("words", [["show", "absent.json"], ["show"], [*BENCH, "1 / 0"]])
def test_an_error_that_cannot_be_told_keeps_its_status(words, redirection):
    done = command(words, redirection)
    assert (done.returncode, done.stdout) == (2, "")


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_message_that_cannot_be_told_does_not_cost_the_result():
    with open("k.c", "w") as file:
        file.write('#include <stdio.h>\n#include "truecycles_bench.h"\n')
        file.write('TC_BENCH(talker) { fputs("hello", stderr); TC_LOOP { tc_clobber(); } }\n')
    done = command(["cc", "k.c", "--budget", "0.01"], "2>/dev/full")
    assert (done.returncode, "talker" in done.stdout) == (0, True)


@pytest.mark.parametrize(
    "words",
    [
        ["show", "a.json"],
        ["cpu", "--dump"],
        [*BENCH, "print(1, flush=True)"],
        [*BENCH, "--processes", "2", "print(1, flush=True)"],
        [*RUN, "--show-output", "echo"],
    ],
)
def test_a_pipe_that_nobody_reads_ends_the_command_quietly(words, unread):
    done = command(words, stdout=unread)
    assert (done.returncode, done.stderr) == (141, "")


def test_the_targets_own_broken_pipe_is_still_its_error():
    done = command([*BENCH, "raise BrokenPipeError(32, 'Broken pipe')"])
    assert (done.returncode, "BrokenPipeError" in done.stderr) == (2, True)


def test_help_that_cannot_be_written_is_one_line(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    done = command(["--help"], ">/dev/full")
    assert (done.returncode, done.stderr) == (2, "truecycles: error: No space left on device\n")
