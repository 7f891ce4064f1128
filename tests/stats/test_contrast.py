import pytest
from msgspec.structs import replace
from support.saved import FILES, scaled
from support.scripted import codes

import truecycles as tc
from truecycles.records import Suite
from truecycles.stats.contrast import SavedRun, contrast
from truecycles.stats.pooling import pool_results


def between(before, after, margin=0.01):
    return contrast(SavedRun("a", before), SavedRun("b", after), margin)


def verdict(before, after, margin=0.01):
    (match,) = between(before, after, margin).matches
    return match.verdict


def processes(*factors, **changes):
    return pool_results([scaled(factor, **changes) for factor in factors])


@pytest.mark.parametrize(
    ("factor", "expected"),
    [(1, "inconclusive"), (1.12, "inconclusive"), (0.89, "inconclusive"), (1.2, "slower"), (0.8, "faster")],
)
def test_two_lone_processes_must_differ_by_more_than_processes_do(factor, expected):
    (match,) = between(scaled(), scaled(factor)).matches
    assert (match.verdict, match.ratio) == (expected, pytest.approx(factor))
    assert match.low < factor * 0.89
    assert match.high > factor * 1.12


def test_same_needs_a_margin_that_holds_the_whole_interval():
    assert verdict(scaled(), scaled(), margin=0.2) == "same"


def test_several_processes_resolve_less_but_not_below_the_drift_between_runs():
    steady = [0.995, 1, 1.005] * 3
    assert verdict(processes(*steady), processes(*(1.08 * f for f in steady))) == "slower"
    assert verdict(processes(*steady), processes(*(1.04 * f for f in steady))) == "inconclusive"


def test_each_run_of_a_whole_program_is_a_process():
    assert verdict(*(scaled(f, extra={"command": "ls"}) for f in (1, 1.08))) == "slower"


def test_processes_that_disagree_widen_the_interval():
    assert verdict(processes(0.8, 1, 1.2), processes(1.1, 1.3, 1.5)) == "inconclusive"


def test_a_change_of_clock_alone_gives_no_verdict():
    found = between(scaled(), scaled(hz=2e9))
    assert (found.matches[0].ratio, found.matches[0].verdict) == (pytest.approx(1.5), "inconclusive")
    assert codes(found) == ["clock-differs"]
    assert verdict(scaled(hz=2e9), scaled()) == "inconclusive"


@pytest.mark.parametrize(
    ("shared", "factor", "expected"),
    [
        ((False, True), 2.66, "inconclusive"),
        ((False, True), 3, "slower"),
        ((False, True), 0.8, "faster"),
        ((True, False), 1 / 2.66, "inconclusive"),
        ((True, False), 1.2, "slower"),
        ((True, True), 1.7, "inconclusive"),
        ((True, True), 2, "slower"),
        ((None, None), 2, "inconclusive"),
        ((None, None), 0.4, "faster"),
    ],
)
def test_a_busy_sibling_explains_a_change_in_one_direction(shared, factor, expected):
    found = between(scaled(shared_core=shared[0]), scaled(factor, shared_core=shared[1]))
    assert (found.matches[0].verdict, codes(found)) == (expected, ["shared-core"])


def test_a_machine_of_ones_own_has_no_unseen_tenant():
    machine = replace(scaled().machine, processor={"architecture": "x86_64"})
    assert verdict(*(scaled(f, shared_core=None, machine=machine) for f in (1, 1.2))) == "slower"


def test_a_sibling_does_not_explain_sleep():
    before = scaled(shared_core=True)
    assert verdict(before, scaled(1.5, shared_core=True, cycles=before.cycles)) == "inconclusive"
    assert verdict(*(scaled(f, shared_core=True, cycles=before.cycles) for f in (100, 150))) == "slower"


def test_processes_on_a_shared_core_are_left_out_where_others_were_alone():
    mixed = pool_results([scaled(2, shared_core=True)] * 5 + [scaled(1.2)] * 3)
    (match,) = between(processes(1, 1, 1), mixed).matches
    assert (match.ratio, match.verdict) == (pytest.approx(1.2), "slower")


def test_each_difference_in_conditions_is_named():
    before = scaled()
    machine = replace(before.machine, processor={"brand": "Other"}, python="CPython 3.13.1", system="Darwin")
    found = between(before, scaled(machine=machine, settings=replace(before.settings, gc=True)))
    assert codes(found) == ["processor-differs", "python-differs", "system-differs", "settings-differ"]
    assert found.warnings[1].message == "The Python differs: CPython 3.11.7 against CPython 3.13.1."
    assert found.warnings[3].message == "The settings differ: gc paused against on."
    assert between(before, before).warnings == []


def test_figures_divided_by_different_numbers_get_no_verdict():
    assert verdict(scaled(), scaled(0.1, settings=replace(scaled().settings, per=10))) == "inconclusive"


def test_below_the_floor_there_is_no_ratio():
    (match,) = between(scaled(0), scaled(1e-4)).matches
    assert (match.ratio, match.verdict) == (None, "inconclusive")
    assert verdict(scaled(0), scaled()) == "slower"


def test_benchmarks_match_by_name_and_the_rest_are_listed():
    after = Suite(records=[scaled(name="renamed"), scaled(3, name="new")])
    found = between(tc.load(FILES["comparison"]), after)
    assert [(match.name, match.ratio) for match in found.matches] == [("new", pytest.approx(2))]
    assert (found.only_baseline, found.only_candidate) == (["old"], ["renamed"])


def test_two_lone_benchmarks_match_whatever_their_names():
    found = between(scaled(), scaled(name="other"))
    assert (found.matches[0].name, codes(found)) == ("parse -> other", ["names-differ"])


def test_saved_runs_are_judged_on_their_means_unless_one_has_only_a_median():
    def with_mean(factor):
        mean = 1e-5 * factor
        return scaled(
            seconds=replace(scaled().seconds, mean=mean, mean_low=mean * 0.99, mean_high=mean * 1.01)
        )

    (match,) = contrast(SavedRun("a", with_mean(1)), SavedRun("b", with_mean(3))).matches
    assert (match.verdict, match.ratio, match.typical_ratio) == ("slower", pytest.approx(3), 1)
    (match,) = contrast(SavedRun("a", scaled()), SavedRun("b", with_mean(3))).matches
    assert match.ratio == 1
