"""Cases on a scripted machine, where the truth is known. Each returns what its name says; less is better."""

import bisect
import itertools
import math
import random
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from truecycles.sampling.sampler import Sampler
from truecycles.sampling.turns import Lap, Pace, Turn
from truecycles.stats.stopping import Schedule

import truecycles as tc
from truecycles.options import Options
from truecycles.runners.session import measure_code

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from support.scripted import TICK_HZ, ScriptedMachine

Work = Callable[[], object]


class Machine(ScriptedMachine):
    """Also knows who ran last, and how many calls the present batch has made."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.noise = random.Random(seed)
        self.start_cycles = self.since_rival = self.in_batch = self.rested = 0
        self.user: object = None

    def read(self, call, *, probed, scheduled=True):
        self.in_batch, start = 0, self.start_cycles * self.noise.uniform(0.7, 1.3)
        timed = call._replace(function=lambda *items: (self.spend(start), call.function(*items))[1])
        value, reading = super().read(timed, probed=probed, scheduled=scheduled)
        reading.ticks -= reading.ticks % self.timer_step
        return value, reading

    def pause(self, seconds):
        self.rested += seconds
        super().pause(seconds)

    def work(self, cycles: float, cost: Callable[[int], float] = lambda call: 1, spread: float = 0) -> Work:
        """Each call takes `cycles` times the cost of its number."""
        calls, user = itertools.count(1), object()

        def work(*inputs: object) -> None:
            self.since_rival, self.user = self.since_rival + 1 if self.user is user else 0, user
            self.spend(cycles * cost(next(calls)) * self.noise.lognormvariate(-(spread**2) / 2, spread))
            self.in_batch += 1

        return work

    def refilling(self, cycles: float, calls: int, penalty: float, spread: float = 0) -> Work:
        return self.work(cycles, lambda _: penalty if self.since_rival < calls else 1, spread)

    def cold(self, cycles: float, extra: float) -> Work:
        """Every batch starts with `extra` cycles."""
        return self.work(cycles, lambda _: 1 + extra / cycles * (not self.in_batch))

    def with_neighbour(self, seconds: float = 1e-3) -> None:
        changes = list(itertools.accumulate(self.noise.expovariate(1 / seconds) for _ in range(20_000)))
        self.sibling = lambda now: 1 + 0.5 * (bisect.bisect(changes, now) % 2)


def _change(*targets: Work, **options: object):
    return tc.compare(*targets, **options).changes[0]


def _error(truth: float, *targets: Work, **options: object) -> float:
    """Of the ratio. No ratio counts as 100%."""
    return abs((_change(*targets, **options).ratio or 0) / truth - 1)


def _lone_error(truth: float, target: Work, figure: str = "mean", **options: object) -> float:
    return abs(getattr(tc.bench(target, **options).cycles, figure) / truth - 1)


def _interval(*targets: Work, **options: object) -> float:
    change = _change(*targets, **options)
    return math.log(change.high / change.low) if change.ratio else 1


def interval_beside_a_neighbour(m):
    m.with_neighbour()
    return _interval(m.work(1e5), m.work(1e5), budget=0.2)


def interval_after_lengthening(m):
    m.with_neighbour(0.005)
    return _interval(m.cold(1e5, 5e4), m.cold(1e5, 5e4), budget=1.5)


def interval_with_a_slight_cold_start(m):
    m.clock = lambda now: 3e9 * (1 + 0.02 * math.sin(now * 300))
    return _interval(m.cold(1e5, 5e3), m.cold(1e5, 5e3), budget=1)


def interval_beside_a_slow_neighbour(m):
    m.clock = lambda now: 3e9 * (1 + 0.15 * math.sin(now * 200))
    return _interval(m.work(6e4), m.work(6e4), budget=0.3)


def interval_for_slow_calls(m):
    return _interval(m.work(3e8, spread=0.02), m.work(3e8, spread=0.02), budget=0.7)


def error_with_a_coarse_timer(m):
    m.timer_step = round(TICK_HZ * 1e-6)
    return _lone_error(3070, m.work(3070), "median")


def error_with_a_costly_start(m):
    m.start_cycles = 3e5
    cycles = tc.bench(m.work(3000)).cycles
    return (cycles.high - cycles.low) / 3000


def error_while_warming(m):
    return _lone_error(3e4, m.work(3e4, lambda call: 1 + (call < 800)))


def error_while_speeding_up(m):
    return _lone_error(3e7, m.work(3e7, lambda call: max(1, 4 * 0.75**call)), budget=0.2)


def error_after_a_jit(m):
    return _lone_error(3e4, m.work(3e4, lambda call: 20 if call < 400 else 1))


def error_with_interrupts(m):
    m.interrupt_share = 0.03
    return _lone_error(6e6, m.work(6e6), "median")


def _with_inputs(m, size: int, cold_start: float) -> float:
    """An input leaves the cache once 4 MB of others have been made."""
    made = itertools.count()
    latest = [0]

    def make():
        latest[0] = next(made)
        return SimpleNamespace(number=latest[0], nbytes=size)

    def work(given):
        m.spend(600 * (1 + ((latest[0] - given.number) * size > 4e6)) + cold_start * (not m.in_batch))
        m.in_batch += 1

    return _lone_error(600, work, "median", fresh=make, budget=0.01)


def error_with_fresh_inputs(m):
    return _with_inputs(m, 50_000, 0)


def error_with_large_fresh_inputs(m):
    return _with_inputs(m, 120_000, 600)


def error_with_a_cost_in_every_other_call(m):
    return _error(1.25, m.work(3e5), m.work(3e5, lambda call: 1 + call % 2 / 2), budget=0.04)


def error_with_a_cold_start(m):
    return _error(1.02, m.cold(7.52e4, 4e3), m.cold(7.52e4 * 1.02, 4e3), budget=0.05)


def error_alone_with_a_cold_start(m):
    """The sampler's own code, which here runs the empty loop, empties the caches."""
    read = m.read

    def evicting(call, *, probed, scheduled=True):
        m.user = m.user if scheduled else None
        return read(call, probed=probed, scheduled=scheduled)

    m.read = evicting
    return _lone_error(1e5, m.refilling(1e5, 1, 1.08), "median")


def error_with_a_slow_refill(m):
    return _error(1.5, m.refilling(3e4, 300, 1.3), m.work(4.5e4))


def error_with_slow_calls_that_refill(m):
    return _error(1.5, m.refilling(1e7, 2, 2), m.work(1.5e7))


def error_with_a_slight_skew(m):
    return _error(1, m.refilling(1e5, 4, 1.04), m.work(1e5))


def error_with_a_dear_lead(m):
    return _error(1.5, m.refilling(3e5, 1, 20), m.work(4.5e5), budget=0.25)


def error_with_few_dear_leads(m):
    return _error(1.5, m.refilling(3e7, 1, 3), m.work(4.5e7), budget=1.5)


def error_with_an_early_spike(m):
    spiky = (m.work(3e5, lambda call, at=at: 1 + 1000 * (call == at)) for at in range(200, 400, 20))
    return sum(tc.bench(work).cycles.mean < 3.3e5 for work in spiky)


def _moving(m, patch: pytest.MonkeyPatch, cost: Callable[[int, float], float], cycles: float) -> Work:
    """Its cost depends on the calls since it was last moved, and on that layout's luck."""
    state = SimpleNamespace(calls=100, luck=m.noise.gauss(0, 0.03))

    def cost_now(_: int) -> float:
        state.calls += 1
        return cost(state.calls, state.luck)

    work = m.work(cycles, cost_now)
    work.state = state

    def relocate(target, *_):
        if moved := getattr(target._function, "state", None):
            moved.calls, moved.luck = 0, m.noise.gauss(0, 0.03)

    patch.setattr("truecycles.targets.python.LoopTarget.relocate", relocate)
    return work


def error_while_specialising(m):
    with pytest.MonkeyPatch.context() as patch:
        return _error(
            1, m.work(3e5), _moving(m, patch, lambda calls, _: 1 + 0.5 * (calls <= 8), 3e5), budget=0.2
        )


def error_by_luck_in_layout(m):
    with pytest.MonkeyPatch.context() as patch:
        return _error(1, *(_moving(m, patch, lambda _, luck: 1 + luck, 1e5) for _ in range(2)), budget=0.5)


def error_with_few_calls_between_collections(m):
    """Every third call starts by freeing the garbage of those before it, whoever made it."""
    state, calls, young = SimpleNamespace(garbage=0, full=0), itertools.count(), itertools.count()

    def work(garbage):
        if next(calls) % 3 == 0:
            m.spend(1e7 + state.garbage)
            state.garbage, state.full = 0, state.full + 1
        m.spend(1e7)
        state.garbage += garbage

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("truecycles.sampling.track.collections", lambda: [0, next(young), state.full])
        return _error(2, partial(work, 0), partial(work, 4e7 / 3))


def error_with_an_expiring_cache(m):
    expiry = [0.0]

    def cost(_: int) -> float:
        if m.now() < expiry[0]:
            return 1
        expiry[0] = m.now() + 0.03
        return 101

    return _error(1.5, m.work(3e5), m.work(3e5, cost))


def error_with_a_late_rare_cost(m):
    return _error(1.5, m.work(3e6), m.work(3e6, lambda call: 1 + 200 * (call % 400 == 0)))


def error_with_a_cost_seen_only_at_first(m):
    change = _change(m.work(3e5), m.work(3e5, lambda call: 1 + 1500 * (call % 3000 == 1)))
    return change.verdict == "same"


def lasting_effects_missed(m):
    factor = [1]
    rival = m.work(2e7, lambda _: factor.insert(0, 2) or 1)
    return _change(m.work(2e7, lambda _: factor[0]), rival).verdict != "inconclusive"


def undecided_in_noise(m):
    return _change(m.work(6e5, spread=0.06), m.work(6e5, spread=0.06)).verdict == "inconclusive"


def seconds_for_slow_calls(m):
    _change(m.work(3e8), m.work(3e8), budget=0.5)
    return m.now()


def seconds_resting_for_brief_spikes(m):
    _change(m.work(1e5), m.work(1e5, lambda call: 1 + 10 * (call % 100 == 0)), budget=0.2)
    return m.rested


def seconds_resting_for_one_stall(m):
    _change(m.work(1e5), m.work(1e5, lambda call: 1 + 1000 * (call == 900)), budget=0.5)
    return m.rested


def samples_kept(m):
    return len(tc.bench(m.work(1e5), budget=2).samples)


def pinning_lost_to_a_ticking_thread(m):
    """Whether a worker would leave the shared CPU for a thread that takes a hundredth of it."""
    paces = []
    pacer = SimpleNamespace(
        compares_values=False, serve=lambda contender: paces.append(contender.warm_up(0.1))
    )
    from truecycles.options import Options
    from truecycles.runners.session import measure_code

    measure_code([lambda: (m.spend(3e6), m.delegate(1e-5))], Options(), None, pacer)
    return paces[0].threaded


def turns_between_processes(m):
    """Each starts cold."""
    taken = []
    remote = SimpleNamespace(
        warm_up=lambda _: Pace(1, rounds=5000), take=lambda turn: taken.append(turn) or Lap(1, 1, 1)
    )
    sampler = Sampler([remote, remote], Schedule(looks=[1], room=1), one_process=False)
    sampler.warm_up()
    sampler.take_rounds()
    return len(taken)


def seconds_after_the_last_turn(m):
    """In a worker."""
    ended = []

    def serve(track):
        track.warm_up(0)
        for _ in range(600):
            track.take(Turn(1))
        ended.append(m.now())

    measure_code([m.work(3e6)], Options(), turns=SimpleNamespace(serve=serve, compares_values=False))
    return m.now() - ended[0]
