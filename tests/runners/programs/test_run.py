"""`truecycles run` on real programs. Nothing here depends on how fast they are."""

import os
import shlex
import signal
import sys
from pathlib import Path

import pytest
from support.counting import needs_perf

import truecycles as tc
from truecycles.cli import main
from truecycles.runners.programs.launcher import can_measure_peak

ONCE = ("--runs", "1", "--warmup", "0")
MIB = 2**20


def python(code):
    return shlex.join([sys.executable, "-S", "-c", code])


def log(word):
    return f"echo {word} >> log"


def logged():
    return Path("log").read_text().split()


def codes(result):
    return [warning["code"] for warning in result["warnings"]]


def test_a_comparison_is_printed_and_saved(capfd):
    assert main(["run", "true", "sleep 0.01", "-r", "2", "-n", "[red]\x1b", "--save", "saved.json"]) == 0
    output = capfd.readouterr()
    assert "`sleep 0.01` against `[red]\\x1b` is" in output.out
    assert "Core cycles per run" in output.out
    assert "Mean CPU time of `sleep 0.01`" in output.out
    assert output.err == ""
    sleep = tc.load("saved.json").results[1]
    assert sleep.seconds.min >= 0.01
    assert (sleep.calls, len(sleep.samples), sleep.extra["argv"]) == (3, 2, ["sleep", "0.01"])


def test_each_round_runs_each_command_once_in_shuffled_order(measured):
    measured("--shell", log("a"), log("b"), "--runs", "29")
    words = logged()
    assert len(words) == 60
    assert set(zip(words[::2], words[1::2], strict=True)) == {("a", "b"), ("b", "a")}


def test_the_untimed_commands_surround_the_runs(measured):
    hooks = ("-s", log("setup"), "-p", log("prepare"), "-C", log("conclude"), "-c", log("cleanup"))
    measured("--shell", log("run"), *hooks, "--runs", "1", "--warmup", "2")
    assert logged() == ["setup", *["prepare", "run", "conclude"] * 3, "cleanup"]


def test_each_command_can_have_its_own_preparation(measured):
    measured("--shell", log("a"), log("b"), "-p", log("A"), "-p", log("B"), "-s", log("s"), *ONCE)
    assert "".join(logged()) in ("sAaBb", "sBbAa")


def test_setup_may_build_the_program(measured):
    build = "printf '#!/bin/sh\\necho built\\n' > made; chmod +x made"
    measured("./made", "--setup", shlex.join(["sh", "-c", build]), "--output", "log", *ONCE)
    assert logged() == ["built"]


@pytest.mark.parametrize(
    ("limits", "runs"), [("--budget 1e-6", 10), ("--budget 1e-6 -m 2", 2), ("--budget 1000 -M 3", 3)]
)
def test_the_limits_on_runs_outrank_the_budget(measured, limits, runs):
    assert len(measured("true", *limits.split())["samples"]["seconds"]) == runs


def test_parameters_multiply_the_commands(measured):
    record = measured("--shell", log("{a}{n}"), "-L", "a", "x,y", "-P", "n", "1", "2", "-n", "{a}", *ONCE)
    assert [result["name"] for result in record["results"]] == ["x (n=1)", "x (n=2)", "y (n=1)", "y (n=2)"]
    assert sorted(logged()) == ["x1", "x2", "y1", "y2"]


def test_every_run_reads_the_whole_input(measured):
    Path("in").write_text("text\n")
    measured("tee -a log", "--input", "in", "--output", "out", "--runs", "2")
    assert (logged(), Path("out").read_text()) == (["text"] * 3, "text\n")


def test_output_is_hidden_unless_asked_for_and_never_spoils_json(capfd):
    command = ["run", "--shell", "echo o$((1+1)); echo e$((1+1)) >&2", *ONCE]
    main(command)
    assert not {"o2", "e2"} & set("".join(capfd.readouterr()).split())
    main([*command, "--show-output", "--json"])
    output = capfd.readouterr()
    assert (output.out[0], output.err) == ("{", "o2\ne2\n")


def test_a_program_gets_the_environment_and_default_signals(measured, refused, monkeypatch):
    monkeypatch.setenv("odd.name", "é")
    measured("env", "--output", "log", *ONCE)
    assert "odd.name=é" in Path("log").read_text().splitlines()
    assert f"killed by signal {signal.SIGPIPE:d}" in refused("--shell", "kill -PIPE $$")


@pytest.mark.parametrize(
    ("command", "argv"),
    [
        ("true 'a | b' \"c > d\" e\\;", ["true", "a | b", "c > d", "e;"]),
        ("true HEAD~1 a#b x=1 ^a$ {}\r\n", ["true", "HEAD~1", "a#b", "x=1", "^a$", "{}"]),
        ("true \udcff", ["true", "\\udcff"]),
    ],
)
def test_quoted_shell_syntax_is_text(measured, command, argv):
    assert measured(command, *ONCE)["extra"]["argv"] == argv


def test_peak_memory_is_the_largest_process_and_never_our_own(measured):
    ballast = b"x" * (80 * MIB)
    child = python(f"b'x' * {40 * MIB}") + "; true"
    small, large = measured("true", shlex.join(["sh", "-c", child]), *ONCE)["results"]
    assert 40 * MIB < large["peak_memory"]["median"] < len(ballast)
    if small["peak_memory"]:
        assert small["peak_memory"]["median"] < 4 * MIB
    else:
        assert "a run took less than" in small["reasons"]["peak_memory"]


@pytest.mark.skipif(not can_measure_peak(), reason="needs Linux's setsid")
def test_a_small_program_has_its_peak_measured_in_one_more_run(measured):
    copies = [f"dd if=/dev/zero of=/dev/null count=1 bs={size * MIB}" for size in (1, 3)]
    small, large = measured(*copies, "--max-runs", "1", "--warmup", "0")["results"]
    assert small["calls"] <= 2
    growth = large["peak_memory"]["median"] - small["peak_memory"]["median"]
    assert growth == pytest.approx(2 * MIB, abs=MIB)


def test_cpu_time_covers_children_and_their_threads(measured):
    spin = python(
        "import threading, time\n"
        "def spin():\n"
        "    while time.thread_time() < 0.1: pass\n"
        "threading.Thread(target=spin).start()"
    )
    result = measured("--shell", f"{spin}; true", "--cycles", "estimated", *ONCE)
    cpu = result["extra"]["user_seconds"] + result["extra"]["system_seconds"]
    assert cpu >= 0.1
    assert result["cycles"]["median"] == pytest.approx(cpu * result["hz"])


@needs_perf
def test_events_cover_children_in_every_run_and_nothing_else(measured):
    def touch(pages):
        return python(
            f"import mmap; m = mmap.mmap(-1, {pages} * mmap.PAGESIZE, mmap.MAP_PRIVATE)\n"
            "if hasattr(mmap, 'MADV_NOHUGEPAGE'):\n"
            "    try: m.madvise(mmap.MADV_NOHUGEPAGE)\n"
            "    except OSError: pass\n"
            "for page in range(0, len(m), mmap.PAGESIZE): m[page] = 1"
        )

    commands = (":", f"{touch(1000)}; :", f"{touch(3000)}; :")
    record = measured("--shell", *commands, "-p", touch(1000), "--events", "page-faults", "-r", "2")
    nothing, few, many = (result["samples"]["events"]["page-faults"] for result in record["results"])
    assert 0 < min(nothing) <= max(nothing) < 1000
    assert [b - a for a, b in zip(few, many, strict=True)] == pytest.approx([2000] * 2, abs=200)


def test_a_failure_is_named_with_its_status_and_the_end_of_its_errors(refused):
    message = refused("--shell", "true", "seq 100000 >&2; printf '\\033[2J\\377' >&2; exit 7")
    assert "exit 7` failed with status 7" in message
    assert message.endswith("  99999\n  100000\n  \\x1b[2J\ufffd\n")
    assert len(message) < 500


def test_ignored_failures_are_flagged(measured):
    result = measured("false", "--ignore-failure", "--runs", "2")
    assert result["extra"]["exit_codes"] == [1, 1]
    assert "failed-runs" in codes(result)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["no-such-program -x", "-i"], "`no-such-program -x` could not start (status 127)"),
        (["./plain"], "(status 126): Permission denied"),
        (["plain"], "write ./plain"),
        (["./headless"], "needs a #! line"),
        (["./crlf"], "check the interpreter"),
        (["export A"], "add --shell"),
        (["true", "0.1"], "in one pair of quotes"),
        (["true", "-i", "--prepare", "false"], "the --prepare command `false` failed with status 1"),
        (["true", "-S", "no-such-shell"], "no-such-shell was not found"),
        *(([f"true {syntax}"], "add --shell") for syntax in ("| x", ">x", "&& x", "$X", "*.c", "~/x", "`x`")),
        (["X=1 true"], "add --shell"),
        (["true 'x"], "no closing quotation"),
        ([" "], "a command is empty"),
        (["''"], "was not found"),
        (["true", "--runs", "0"], "--runs must be between"),
        (["true", "--timeout", "nan"], "--timeout must be between"),
        (["true", "--runs", "3", "--budget", "1"], "exclude each other"),
        (["true", "-m", "5", "-M", "2"], "--min-runs must be between 1 and 2"),
        (["true", "-n", "a", "-n", "b"], "2 names for 1 command"),
        (["true", "-p", "a", "-p", "b"], "once for each command"),
        (["true", "--events", "cyclez"], "cyclez"),
        (["true", "--input", "absent"], "absent: No such file"),
        (["true", "--input", "."], "--input needs a file"),
        (["true", "--input", "plain", "--output", "./plain"], "would overwrite"),
        (["true", "-L", "n", "1,2"], "no command holds {n}"),
        (["true {n}", "-P", "n", "2", "1"], "whole numbers in order"),
        (["true {n}", "-P", "n", "1", "9" * 18], "the most is 1,000"),
    ],
)
def test_bad_input_is_explained(refused, arguments, message):
    for name, text in ("plain", "true\n"), ("headless", "true\n"), ("crlf", "#!/bin/sh\r\ntrue\r\n"):
        Path(name).write_text(text)
        os.chmod(name, 0o644 if name == "plain" else 0o755)
    assert message in refused(*arguments)


def test_windows_gets_a_clear_answer(refused, monkeypatch):
    import truecycles.cli.run  # noqa: F401

    monkeypatch.setattr(sys, "platform", "win32")
    assert "needs Linux or macOS" in refused("true")
