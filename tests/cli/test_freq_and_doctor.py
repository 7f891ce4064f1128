"""`truecycles freq` and `truecycles doctor`."""

import dataclasses
import io
import json
import os
import signal
import subprocess
import sys

import pytest
from rich.console import Console

import truecycles as tc
from truecycles import _core
from truecycles.cli import main
from truecycles.counters.clock.survey import CpuClock
from truecycles.doctor import diagnosis, selftest
from truecycles.doctor.registers import Register
from truecycles.report import terminal
from truecycles.report.content import frequency
from truecycles.report.content.doctor import checkup_document


def narrow_console():
    return Console(file=io.StringIO(), width=40, markup=False)


def test_freq_json_has_every_cpu(capsys):
    assert main(["freq", "--json", "--interval", "0.01"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["tick_hz"] == tc.tick_hz()
    assert {*printed["cpus"][0]} == {"cpu", "hz", "low", "high", "source", "busy", "doubt"}
    if sys.platform == "linux":
        assert [row["cpu"] for row in printed["cpus"]] == sorted(os.sched_getaffinity(0))


def test_watching_prints_a_json_line_for_each_round(capsys):
    assert main(["freq", "--watch", "--json", "--interval", "0.01", "--count", "3"]) == 0
    assert [bool(json.loads(line)["cpus"]) for line in capsys.readouterr().out.splitlines()] == [True] * 3


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
@pytest.mark.parametrize(("ending", "status"), [("interrupt", 0), ("closed pipe", 141)])
def test_watching_ends_quietly_in_an_ascii_locale(ending, status):
    command = [sys.executable, "-m", "truecycles", "freq", "--watch", "--interval", "0.01"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as watcher:
        assert b"History" in watcher.stdout.readline()
        assert b"\\" not in watcher.stdout.readline() + watcher.stdout.readline()
        if ending == "interrupt":
            watcher.send_signal(signal.SIGINT)
            watcher.stdout.read()
        else:
            watcher.stdout.close()
        assert (watcher.stderr.read(), watcher.wait()) == (b"", status)


@pytest.mark.parametrize("option", ["--interval=0", "--interval=nan", "--count=0", f"--count={10**30}"])
def test_freq_refuses_senseless_options(option, capsys):
    assert main(["freq", option]) == 2
    assert option.partition("=")[0] in capsys.readouterr().err


def test_history_shows_the_clock_moving_in_a_narrow_terminal():
    rounds = [
        [CpuClock(0, ghz * 1e9, None, None, "aperf/mperf", 0.5)] for ghz in [9] * 50 + [1, 1, 2, 3, 4, 8]
    ]
    console = narrow_console()
    terminal.write(frequency.watched(rounds, 40), console)
    assert "CPU 0 GHz 8.000 Busy 50% Source aperf/mperf History ▁▁▂▃▄█" in " ".join(
        console.file.getvalue().split()
    )


def test_a_doubtful_probe_is_said_to_be():
    console = narrow_console()
    terminal.write(
        frequency.snapshot([CpuClock(None, 0.0, 0.0, 0.0, "probe", None, "it is emulated")]), console
    )
    terminal.write(frequency.watched([[CpuClock(None, 0.0, 0.0, 0.0, "probe", None)]], 40), console)
    assert "Do not trust these figures: it is emulated." in " ".join(console.file.getvalue().split())


def test_doctor_json_gives_each_counter_a_route_or_a_remedy(capsys, monkeypatch):
    monkeypatch.setattr(selftest, "_BUDGET", 0.01)
    assert main(["doctor", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert {"ticks", "core_cycles", "cycles", "steady", "variable", "msr"} <= set(printed["sources"])
    for source in printed["sources"].values():
        assert bool(source["route"] and source["scope"]) == source["available"]
        assert bool(source["reason"] and source["remedy"]) != source["available"]
    assert {check["kernel"] for check in printed["self_test"]["checks"]} == set(_core.kernels())


def test_doctor_loses_no_word_in_a_narrow_terminal(monkeypatch):
    monkeypatch.setattr(selftest, "_cycles_per_step", lambda *_: None)
    found = dataclasses.replace(
        diagnosis.check_up(), registers=[Register(0, 0x186, "event select 0", 0, "unused")]
    )
    console = narrow_console()
    terminal.write(checkup_document(found), console)
    squeezed = "".join(console.file.getvalue().split())
    for sentence in ["0x186 event select 0", *(s.remedy or s.route for s in found.sources.values())]:
        assert "".join(sentence.split()) in squeezed
