"""`truecycles run --together`: real programs for what runs when, and scripted runs for the figures."""

import itertools
import sys
from pathlib import Path

import pytest

from truecycles.cli import main
from truecycles.runners.programs.launcher import Launcher, Outcome

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture
def scripted(monkeypatch, measured):
    """Each command is its CPU seconds, its seconds of waiting and its threads. Alone, its luck varies."""
    luck = itertools.cycle([1, 1.2, 1.2, 1, 1.1, 1.1])
    monkeypatch.setattr("truecycles.trials.sides.shuffler.sample", lambda items, count: list(items))

    def outcome(command, speed):
        cpu, waits, threads = map(float, command.argv)
        return Outcome(0, cpu * speed / threads + waits, cpu * speed, 0, 2**30, 0, False)

    monkeypatch.setattr(Launcher, "run", lambda _, command, *a, **k: outcome(command, next(luck)))
    monkeypatch.setattr(Launcher, "start", lambda _, command, *a, **k: lambda: outcome(command, 1.15))
    return lambda *commands: measured("--together", "-m", "21", "-M", "21", *commands)["changes"][0]


@pytest.mark.parametrize(
    ("candidate", "ratio", "verdict"),
    [
        ("1.02 0 1", 1.02, "slower"),
        ("1.0 0 1", 1, "same"),
        ("1 0.5 1", 1.45, "slower"),
        ("1 0 2", 0.5, "faster"),
    ],
)
def test_work_waits_and_parallelism_are_all_seen(scripted, candidate, ratio, verdict):
    change = scripted("1 0 1", candidate)
    assert (change["verdict"], change["pairing"]) == (verdict, "together")
    assert change["ratio"] == pytest.approx(ratio, rel=0.03 if "0.5" in candidate else 1e-6)


def test_the_commands_share_one_cpu_and_also_run_alone(measured):
    log = "grep Cpus_allowed_list /proc/self/status >> {}"
    record = measured(
        "--together", "--shell", "-r", "2", "-w", "0", "-p", "echo >> p", *map(log.format, "ab")
    )
    first, second = (Path(name).read_text().split()[1::2] for name in "ab")
    assert first == second
    assert (len(first), all(cpu.isdigit() for cpu in first[1::2])) == (4, True)
    assert (record["results"][0]["calls"], len(Path("p").read_text())) == (4, 6)


def test_a_collision_is_named(refused):
    command = "mkdir lock && sleep 1 && rmdir lock"
    assert "leave out --together" in refused("--together", "--shell", "-w", "0", command, f"{command} ")


def test_one_command_is_refused(refused):
    assert "2 to 16 commands" in refused("--together", "true")


def test_an_open_verdict_suggests_it(capfd):
    assert main(["run", "-r", "1", "true", "true 1"]) == 0
    assert "`--together` shows far smaller changes" in capfd.readouterr().out
