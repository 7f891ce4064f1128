"""Each tuned constant of the sampler, with a case that gets worse when it is switched off."""

import itertools
import math
import random
from collections.abc import Callable, Iterator
from statistics import fmean
from types import SimpleNamespace

import pytest

from benchmarks import hard_cases as cases
from benchmarks.figures import Figure
from truecycles.sampling import plan, sampler, samples, side, track, turns
from truecycles.stats import ratios, stopping, verdicts

MODULES = plan, sampler, samples, side, track, turns, ratios, stopping, verdicts
TRIES = 3

# The value that switches each off, and its case.
CONSTANTS: dict[str, tuple[object, Callable[[cases.Machine], float]]] = {
    "BATCH_SECONDS": (4e-3, cases.interval_beside_a_neighbour),
    "_TIMER_STEPS_PER_BATCH": (0, cases.error_with_a_coarse_timer),
    "_FIXED_COST_SHARE": (math.inf, cases.error_with_a_costly_start),
    "WARM_UP_SHARE": (0, cases.error_while_warming),
    "STILL_WARMING": (0, cases.error_while_speeding_up),
    "OUTPACED": (0, cases.error_after_a_jit),
    "_MAX_RESTARTS": (0, cases.error_after_a_jit),
    "CONTROL_SECONDS": ((math.inf, 0), cases.error_with_interrupts),
    "_MOST_LATE_CONTROLS": (10**9, cases.seconds_after_the_last_turn),
    "WARM_INPUT_BYTES": (2**60, cases.error_with_fresh_inputs),
    "_FEWEST_FRESH_CALLS": (1, cases.error_with_large_fresh_inputs),
    "ODD_LEADS": (0, cases.error_with_a_cost_in_every_other_call),
    "_THREADED_SHARE": (0, cases.pinning_lost_to_a_ticking_thread),
    "_FEWEST_ALONE": (0, cases.lasting_effects_missed),
    "ALONE_SHARE": (math.inf, cases.seconds_for_slow_calls),
    "SIMILAR_BATCHES": (1, cases.error_with_a_cold_start),
    "CHECK_SECONDS": (1e-6, cases.error_with_a_slow_refill),
    "LONGER": (1, cases.error_with_slow_calls_that_refill),
    "STEP": (1000, cases.interval_after_lengthening),
    "SPECIALISED_CALLS": (1, cases.error_while_specialising),
    "LAYOUTS": (1e-9, cases.error_by_luck_in_layout),
    "_LONE_LEAD_SECONDS": (0, cases.error_alone_with_a_cold_start),
    "EXACT_TURNS": (10**9, cases.turns_between_processes),
    "CALLS_BETWEEN_COLLECTIONS": (0, cases.error_with_few_calls_between_collections),
    "STRETCH_STANDS_OUT": (0, cases.interval_beside_a_slow_neighbour),
    "RARE_COSTS_MATTER": (math.inf, cases.error_with_an_expiring_cache),
    "SMALLEST_SPIKE_SECONDS": (0, cases.seconds_resting_for_brief_spikes),
    "FEWEST_SPIKES": (1, cases.seconds_resting_for_one_stall),
    "_RECENT_TURNS": (1, cases.error_with_a_dear_lead),
    "_FEWEST_TURNS": (1, cases.error_with_an_early_spike),
    "_COLDEST": (0, cases.error_with_few_dear_leads),
    "MAX_KEPT_TURNS": (10**9, cases.samples_kept),
    "LOOKS": ((0.5,), cases.undecided_in_noise),
    "FEWEST_CHECKS": (10**9, cases.error_with_a_slow_refill),
    "TURNS_MAY_COST": (0, cases.interval_with_a_slight_cold_start),
    "TURNS_MAY_SKEW": (1, cases.error_with_a_slight_skew),
    "WANTED_CALLS": (0, cases.error_with_a_late_rare_cost),
    "DOUBTFUL_SHARE": (math.inf, cases.error_with_a_cost_seen_only_at_first),
    "FEWEST_ROUNDS": (1, cases.interval_for_slow_calls),
    "MOST_HIDDEN": (0, cases.interval_beside_a_neighbour),
}


def figures(repeats: int) -> Iterator[Figure]:
    for name, (off, case) in CONSTANTS.items():
        with_it, without = _score(case, {}), _score(case, {name: off})
        value = f"{case.__name__.replace('_', ' ')}: {with_it:.3g}"
        yield Figure(name, value, f"{without:.3g} without", "less", with_it < 0.9 * without)


def _score(case: Callable[[cases.Machine], float], changes: dict[str, object]) -> float:
    seeds = itertools.count()
    with pytest.MonkeyPatch.context() as patch:
        for module in sampler, track:
            patch.setattr(module, "random", SimpleNamespace(Random=lambda: random.Random(next(seeds))))
        for (name, value), module in itertools.product(changes.items(), MODULES):
            if hasattr(module, name):
                patch.setattr(module, name, value)
        return fmean(case(cases.Machine(seed).install(patch)) for seed in range(TRIES))
