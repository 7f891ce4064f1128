"""A real kernel with no PMU."""

import os
import subprocess
from pathlib import Path

import pytest
from support.counting import as_nobody, faults_in, in_child

import truecycles as tc
from truecycles.cli import main
from truecycles.counters.clock.survey import Survey


@pytest.mark.parametrize("paranoid", [2, 3])
@pytest.mark.parametrize("user", [in_child, as_nobody])
def test_the_missing_pmu_is_the_reason_at_any_paranoid_level(sysctl, paranoid, user):
    sysctl("perf_event_paranoid", paranoid)
    source = user(lambda: tc.sources()["cycles"])
    assert not source.available
    assert "no PMU" in source.reason


def test_bench_estimates_and_software_events_still_count():
    result = tc.bench("sum(range(200))", budget=0.1, events=["instructions", "page-faults"])
    assert (result.cycle_source, result.events["instructions"]) == ("estimated", None)
    assert result.seconds.median > 0
    assert "no PMU" in result.reasons["instructions"]
    assert 2000 <= faults_in(tc.Counters("cycles", "page-faults")) <= 2050
    assert (tc.core_cycles(), tc.steady(), tc.variable(), tc.frequency().source) == (0, 0, 0, "probe")
    with pytest.raises(tc.InputError, match="no PMU"):
        tc.bench("pass", cycles="counted")


def test_a_cpuset_that_shrinks_to_one_cpu():
    group = Path("/sys/fs/cgroup/one")
    subprocess.run(["mount", "-t", "cgroup2", "none", group.parent], check=True)
    (group.parent / "cgroup.subtree_control").write_text("+cpuset")
    group.mkdir()
    cpu = os.cpu_count() - 1
    (group / "cpuset.cpus").write_text(str(cpu))

    def confined():
        survey = Survey()
        (group / "cgroup.procs").write_text("0")
        return [clock.cpu for clock in survey.measure(0.01)], main(["freq"]), main(["doctor"])

    assert in_child(confined) == ([cpu], 0, 0)
