"""Turns between processes."""

from functools import partial
from types import SimpleNamespace

import pytest

from truecycles.options import Options
from truecycles.runners.session import measure_code
from truecycles.sampling.plan import STEP, TurnPlan
from truecycles.sampling.sampler import Sampler
from truecycles.sampling.turns import Lap, Pace, Turn
from truecycles.stats.stopping import Schedule, checks_differ


def test_control_chains_wait_for_the_last_turn_and_still_take_interrupts_off(machine, monkeypatch):
    machine.interrupt_share, events, read_control = 0.03, [], machine.read_control
    monkeypatch.setattr(machine, "read_control", lambda loops: events.append("chain") or read_control(loops))

    def serve(track):
        track.warm_up(0)
        for _ in range(12):
            track.take(Turn(1))
            events.append("turn")

    pacer = SimpleNamespace(serve=serve, compares_values=False)
    (measured,) = measure_code([partial(machine.spend, 6e6)], Options(), turns=pacer)
    assert events == ["turn"] * 12 + ["chain"] * 9
    assert measured.result.cycles.median == pytest.approx(6e6, rel=1e-3)


@pytest.mark.parametrize(("bare", "moves"), [(False, 16), (True, 0)])
def test_a_bare_run_has_no_leads_and_stays_in_its_layout(bare, moves):
    taken, leads = [], set()
    remote = SimpleNamespace(
        warm_up=lambda _: Pace(10, quickest=1e-5, mean=1e-5),
        take=lambda turn: taken.append(turn.move) or leads.add(turn.lead) or Lap(10, 1e-4, 1e-5),
        forget=lambda: None,
    )
    schedule = Schedule(looks=[1], room=3, rivals=True, bare=bare)
    sampler = Sampler([remote, remote], schedule, lambda: taken.count(False) / 32, one_process=False)
    sampler.warm_up()
    sampler.take_rounds()
    assert (taken.count(True), leads) == (2 * moves, {not bare})


@pytest.mark.parametrize(("dearer", "calls"), [(0.125, 25), (0.25, 50), (2, 10 * STEP)])
def test_turns_grow_by_what_their_cold_start_needs(dearer, calls):
    plan = TurnPlan([Pace(10, mean=1e-5)] * 2, [10, 10], 3)
    excess = checks_differ([[dearer] * 4] * 2, [1, 1], 0.995, 0, ratios_only=False)
    assert plan.lengthened([400, 400], excess).calls == [calls, calls]
