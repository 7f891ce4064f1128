"""The arithmetic and the warnings, from scripted runs."""

import itertools

import pytest
from support.fake_kernel import kernel  # noqa: F401
from support.scripted import codes

from truecycles.counters.clock.probe import Probe
from truecycles.results.records import Settings
from truecycles.runners.programs.commands import parse_command
from truecycles.runners.programs.launcher import Launcher, Outcome
from truecycles.runners.programs.reduction import Run, reduce_runs

MIB = 2**20


@pytest.fixture(autouse=True)
def _a_trusted_probe(monkeypatch):
    monkeypatch.setattr(
        "truecycles.runners.programs.reduction.calibrated_probe", lambda: Probe(1, 0, 3, None)
    )


def run(seconds=1.0, cpu=1.0, peak=50 * MIB, hz=(3e9, 3e9), cycles=None, scaled=()):
    outcome = Outcome(0, seconds, cpu * 0.75, cpu * 0.25, peak, 8 * MIB, False)
    return Run(0.0, outcome, hz, {"cycles": cycles, "task-clock": round(cpu * 0.8e9)}, frozenset(scaled))


def reduced(runs, includes_kernel=True):
    return reduce_runs(
        runs,
        name="x",
        command=parse_command("x"),
        events=(),
        may_count=True,
        reasons={},
        includes_kernel=includes_kernel,
        calls=len(runs),
        left_running=False,
        peak_run=None,
        settings=Settings(),
    )


def test_an_estimate_is_cpu_time_at_each_runs_own_clock():
    result = reduced([run(cpu=3, hz=(2e9, 2e9)), run(cpu=2, hz=(2.9e9, 3.1e9)), run(cpu=1.5, hz=(4e9, 4e9))])
    assert (result.cycle_source, result.samples.cycles, codes(result)) == ("estimated", [6e9] * 3, [])


def test_a_count_gives_the_clock_only_if_it_includes_the_kernel():
    runs = [run(cycles=2 * 10**9), run(cycles=None), run(cycles=2 * 10**9)]
    whole, user_only = reduced(runs), reduced(runs, includes_kernel=False)
    assert (whole.cycle_source, whole.cycles.min, whole.hz) == ("counted", 2e9, 2.5e9)
    assert (user_only.includes_kernel, user_only.hz) == (False, 3e9)


def test_a_peak_that_may_be_the_launchers_is_withheld():
    assert reduced([run(peak=9 * MIB)]).peak_memory.median == 9 * MIB
    result = reduced([run(), run(peak=8 * MIB + 4096)])
    assert result.peak_memory is None
    assert "less than 9 MiB" in result.reasons["peak_memory"]


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([run(seconds=1 + step % 3 / 10) for step in range(12)], []),
        ([run()], ["few-samples"]),
        ([run(cpu=0.1)] * 3, ["off-cpu"]),
        ([run(seconds=step, cpu=step) for step in range(1, 13)], ["unstable"]),
        ([run(hz=(3e9, 1e9))] * 3, ["untrusted-estimate"]),
        ([run(hz=(3e9, 1e9), cycles=5, scaled=["cycles"])] * 3, ["multiplexed"]),
    ],
)
def test_warnings(runs, expected):
    assert codes(reduced(runs)) == expected


def test_cycles_are_counted_where_there_is_a_pmu(kernel, measured, monkeypatch):  # noqa: F811
    kernel.add_pmu("cpu", 4)
    kernel.rates |= {(0, 0): 3, (0, 1): 6}

    def launch(launcher, *_, **__):
        for group in kernel.groups:
            if group.options.get("inherit"):
                assert (group.options["task"], group.options["on_exec"]) == (launcher.pid, True)
                group.switch(True)
                group.advance(10**9)
                group.switch(False)
        return run().outcome

    monkeypatch.setattr(Launcher, "run", launch)
    result = measured("true", "--events", "instructions", "--runs", "3")
    assert (result["cycle_source"], result["samples"]["cycles"]) == ("counted", [3e9] * 3)
    assert (list(result["events"]), result["hz"]) == (["instructions"], 3e9)
    assert result["events"]["instructions"]["median"] == 6e9
    assert kernel.groups == []


def test_counting_can_be_required(kernel, refused):  # noqa: F811
    assert "cycles cannot be counted here" in refused("true", "--cycles", "counted")


def test_time_lost_to_other_processes_is_not_in_the_mean():
    runs = [each._replace(outcome=each.outcome._replace(lost=2.0)) for each in [run(seconds=3)] * 3]
    result = reduced(runs)
    assert (result.seconds.median, result.seconds.mean, codes(result)) == (3, 1, [])


def test_a_rare_slow_run_counts_in_the_verdict(measured, monkeypatch):
    seconds = {"a": itertools.repeat(1.0), "b": itertools.cycle([0.9] * 4 + [3.9])}
    monkeypatch.setattr(
        Launcher, "run", lambda _, command, *__, **___: run(next(seconds[command.text])).outcome
    )
    (change,) = measured("a", "b", "--runs", "50")["changes"]
    assert (change["verdict"], change["ratio"], change["typical_ratio"]) == (
        "slower",
        1.5,
        pytest.approx(0.9),
    )


def test_a_longer_prepare_does_not_slow_the_run_after_it(measured, monkeypatch):
    cold = 0

    def launch(launcher, command, *_, **__):
        nonlocal cold
        seconds, cold = 1.25 if cold else 1.0, 4 if command.text == "rest" else max(cold - 1, 0)
        return run(seconds).outcome

    monkeypatch.setattr(Launcher, "run", launch)
    assert measured("-p", "quick", "-p", "rest", "a", "a", "--runs", "10")["changes"][0]["verdict"] == "same"
