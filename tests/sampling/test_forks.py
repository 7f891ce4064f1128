"""Plain loops in real forks, on the scripted clock."""

import os
import sys
from functools import partial

import pytest

import truecycles as tc
from truecycles.trials import forks

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]


@pytest.fixture
def rivals(machine, monkeypatch):
    """Makes two targets that turns don't suit, since each call after a change of target costs far more."""
    monkeypatch.setattr(forks.ForkSafety, "allows_forks", lambda _: True)
    last, streak, here, alone = None, 0, os.getpid(), forks.ForkedSides.alone

    def with_time_passing(*arguments):  # each fork has a scripted clock of its own
        laps = alone(*arguments)
        machine.sleep(sum(lap.cost for lap in laps))
        return laps

    monkeypatch.setattr(forks.ForkedSides, "alone", with_time_passing)

    def use(user, in_fork):
        nonlocal last, streak
        last, streak = user, streak + 1 if user == last else 0
        cycles = 3e5 if os.getpid() == here else in_fork()
        machine.spend(cycles * user * (5 if user == 1 and streak < 10 else 1))

    return lambda in_fork: (partial(use, 1, lambda: 3e5), partial(use, 3, in_fork))


def test_the_figures_come_from_the_forks(rivals):
    comparison = tc.compare(*rivals(lambda: 6e5))
    assert comparison.changes[0].ratio == pytest.approx(6, rel=0.03)
    assert comparison.results[1].cycles.median == pytest.approx(18e5, rel=0.03)


def test_this_process_takes_over_from_a_fork_that_dies(rivals):
    assert tc.compare(*rivals(lambda: os._exit(1))).changes[0].ratio == pytest.approx(3, rel=0.03)


def test_targets_that_write_are_never_forked(tmp_path):
    safety = forks.ForkSafety()
    (tmp_path / "file").write_text("a side effect")
    assert not safety.allows_forks()
