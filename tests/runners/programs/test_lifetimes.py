"""No process outlives `truecycles run`, and the terminal is left alone while a program runs."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from support.waiting import wait_until

RUN = [sys.executable, "-m", "truecycles", "run"]

# A child, a grandchild and, where it can be caught, a daemon in a session of its own.
FAMILY = """
import os, signal, sys, time
if "stubborn" in sys.argv:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
if os.fork() == 0 and os.fork() == 0 and sys.platform == "linux":
    os.setsid()
with open("pids", "a") as pids:
    print(os.getpid(), file=pids)
time.sleep(60)
"""


@pytest.fixture
def family():
    Path("family.py").write_text(FAMILY)
    Path("pids").touch()
    return f"'{sys.executable}' -S family.py"


def pids():
    return [int(pid) for pid in Path("pids").read_text().split()]


def survivors():
    alive = []
    for pid in pids():
        with suppress(ProcessLookupError):
            os.kill(pid, 0)
            alive.append(pid)
    return alive


@pytest.mark.parametrize(
    ("name", "status", "manner"),
    [("SIGINT", 130, ""), ("SIGTERM", 143, "stubborn"), ("SIGHUP", 129, ""), ("SIGKILL", -9, "")],
)
def test_nothing_outlives_a_signal(family, name, status, manner, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    number = signal.Signals[name]

    def heed():  # a background job or nohup may have it ignored
        if name != "SIGKILL":
            signal.signal(number, signal.SIG_DFL)

    with subprocess.Popen([*RUN, f"{family} {manner}"], stderr=subprocess.PIPE, preexec_fn=heed) as process:
        wait_until(lambda: len(pids()) == 3)
        process.send_signal(number)
        assert process.wait() == status
        if name == "SIGKILL":
            wait_until(lambda: not survivors())
        assert survivors() == []
        assert b"Traceback" not in process.stderr.read()  # ends when the launcher does
    assert list(tmp_path.glob("truecycles-*")) == []


@pytest.mark.parametrize("option", [[], ["true", "--prepare"]], ids=["timed", "untimed"])
def test_nothing_outlives_a_timeout(refused, option):
    message = refused("--shell", "--timeout", "0.5", *option, "sleep 60 & echo $! $$ > pids; wait")
    assert "was stopped at the timeout of 0.5 s" in message
    assert len(pids()) == 2
    assert survivors() == []


def test_a_server_from_setup_lasts_until_the_end(measured):
    result = measured("--shell", "kill -0 $(cat pids)", "--setup", "sleep 60 & echo $! > pids", "-r", "2")
    assert "left-running" not in [warning["code"] for warning in result["warnings"]]
    assert survivors() == []


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans to the launcher")
def test_work_left_in_the_background_is_flagged_and_ended(measured):
    result = measured("--shell", "sleep 60 & echo $! >> pids", "-r", "2")
    assert "left-running" in [warning["code"] for warning in result["warnings"]]
    assert (len(pids()), survivors()) == (3, [])


def test_a_script_may_signal_its_own_group(measured):
    assert measured("--shell", "trap '' TERM; kill 0", "-r", "2")["extra"]["exit_codes"] == [0, 0]


def on_a_terminal(*arguments):
    """The status of `run`, and everything written to its terminal."""
    controller, terminal = os.openpty()
    adopt = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    environment = os.environ | {"TERM": "xterm"}
    written = b""
    with subprocess.Popen(
        [sys.executable, "-c", adopt, *RUN, *arguments], stdin=terminal, env=environment
    ) as p:
        os.close(terminal)
        with suppress(OSError):
            while chunk := os.read(controller, 4096):
                written += chunk
    os.close(controller)
    return p.returncode, written.decode()


def test_the_progress_bar_draws_only_between_runs():
    command = "printf '<<' > /dev/tty; sleep 0.25; printf '>>' > /dev/tty"
    status, written = on_a_terminal("--shell", command, "--runs", "2", "--name", "slow")
    assert status == 0
    assert written.count("<<>>") == 3
    assert "round 2" in written


def test_a_program_that_reads_the_terminal_does_not_hang():
    status, written = on_a_terminal("cat /dev/tty")
    assert (status, "stopped to wait for the terminal" in written) == (2, True)
