"""Simulated counts without Valgrind: its files, the choice of calls, verdicts and outputs."""

import json
import subprocess
from collections import Counter

import pytest
from msgspec.structs import replace
from support.saved import MARKUP, scaled, show

import truecycles as tc
from truecycles import _core
from truecycles.analysis.callgrind import Callgrind, Dump, complaint_in, parse_dump
from truecycles.analysis.simulation import Stretch, count_stretches, rare_cost, with_counts
from truecycles.cli import main
from truecycles.records import NativeCount, Simulation
from truecycles.results import provenance
from truecycles.stats.contrast import SavedRun, contrast
from truecycles.stats.simulated_change import simulated_change

DUMP = """events: Ir Dr Dw I1mr D1mr D1mw ILmr DLmr DLmw Bc Bcm Bi Bim
summary: 999

ob=/lib/libm.so.6
fn=outer
0 70 3
cob=/lib/libc.so.6
cfn=inner
calls=2 0
0 30 9
0 5

ob=/lib/libc.so.6
fn=inner
0 30 9

totals: 105 12 0 1 2 3 0 1 0 20 4 5
"""
LOOP = 40


def dump(instructions):
    return Dump(Counter(instructions=instructions), set(), Counter())


def counted_by(cost, tmp_path, timing=None):
    """`cost` gives the instructions of the call with that number."""
    made = 0

    def count(calls):
        nonlocal made
        made += calls
        loop = 900 + LOOP * calls
        return Stretch(calls, dump(loop + sum(map(cost, range(made - calls, made)))), dump(loop))

    stretches = count_stretches(count, 2**60)
    return with_counts(timing or scaled(), stretches, Callgrind(tmp_path), {})


def counted(instructions, *, error=0.0, **facts):
    facts = {"valgrind": "3.19.0", "instruction_set": "avx2", "libraries": {"libc.so": "1"}} | facts
    simulated = {"instructions": float(instructions), "branches": 7.0}
    return scaled(simulated=simulated, simulation=Simulation(calls=19, error=error, **facts))


def test_a_dump_gives_totals_and_own_costs_without_those_of_callees():
    counts, files, functions = parse_dump(DUMP, functions=True)
    assert counts == {
        "instructions": 105,
        "branches": 25,
        "branch-misses": 4,
        "l1-misses": 6,
        "cache-misses": 1,
    }
    assert files == {"/lib/libm.so.6", "/lib/libc.so.6"}
    assert functions == {("outer", "libm.so.6"): 75, ("inner", "libc.so.6"): 30}


def test_a_dump_that_was_cut_short_is_refused():
    with pytest.raises(tc.InputError, match="cut short"):
        parse_dump(DUMP[:-20])


def test_an_unknown_instruction_is_named_by_its_function():
    log = "==7== valgrind: Unrecognised instruction at address 0x10.\n==7==    at 0x10: dot (in /k.so)\n"
    assert "cannot run an instruction in dot (in /k.so)" in complaint_in(log)
    assert complaint_in("==7== Callgrind, a call-graph generating cache profiler\n") is None


def test_requests_do_nothing_outside_valgrind():
    _core.set_instrumented(True)
    filling = _core.fill_heap()
    assert _core.dump_call(divmod, (7, 2)) == (3, 1)
    del filling
    _core.set_instrumented(False)
    assert not _core.under_valgrind()


def test_the_loop_is_subtracted(tmp_path):
    result = counted_by(lambda _: 50_000, tmp_path)
    assert (result.simulated["instructions"], result.simulation.error) == (50_000, 0)
    assert not result.warnings


@pytest.mark.parametrize("period", [3, 7, 16, 50, 200, 256])
def test_a_periodic_cost_is_counted_within_the_stated_error(period, tmp_path):
    result = counted_by(lambda call: 5000 + 2500 * period * (call % period == 0), tmp_path)
    assert abs(result.simulated["instructions"] - 7500) <= max(result.simulation.error, 7500 * 0.0005) < 150


def test_a_rare_cost_is_found_by_counts_alone_or_else_warned_of(tmp_path, machine, seeded):
    calls = iter(range(10**9))
    timing = tc.bench(lambda: machine.spend(30_000 + 6_000_000 * (next(calls) % 400 == 399)))
    assert rare_cost(timing)[0] == pytest.approx(0.5, rel=0.3)
    steady = tc.bench(lambda: machine.spend(30_000))
    assert rare_cost(steady) == (0, 0)
    result, again = (
        counted_by(lambda call: 50_000 + 10**7 * (call % 400 == 399), tmp_path, each)
        for each in (timing, steady)
    )
    assert abs(result.simulated["instructions"] - 75_000) <= result.simulation.error < 25_000
    assert (result.simulated, result.simulation) == (again.simulated, again.simulation)
    missed = counted_by(lambda call: 400_000 + 8 * 10**7 * (call % 400 == 399), tmp_path, timing)
    assert ["Rare, slow calls" in warning.message for warning in missed.warnings] == [True]


@pytest.mark.parametrize("instructions", [100, 3_000_000])
def test_counts_that_cannot_explain_the_time_are_never_the_same(instructions, tmp_path):
    result = counted_by(lambda _: instructions, tmp_path)
    assert [warning.code for warning in result.warnings] == ["partly-simulated"]
    assert simulated_change(result, result, 0.01).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("after", "error", "expected"),
    [
        (100_200, 0, "more"),
        (99_800, 0, "less"),
        (100_020, 0, "same"),
        (100_200, 500, "inconclusive"),
        (0, 0, "less"),
    ],
)
def test_verdicts(after, error, expected):
    assert simulated_change(counted(100_000), counted(after, error=error), 0.001).verdict == expected


def test_a_few_instructions_of_python_code_may_be_luck():
    verdicts = [simulated_change(counted(200, grain=g), counted(208), 0.01).verdict for g in (0, 24)]
    assert verdicts == ["more", "inconclusive"]


@pytest.mark.parametrize(
    ("facts", "said"),
    [
        ({"instruction_set": "sse2"}, "the instruction set, avx2 against sse2"),
        ({"libraries": {"libc.so": "2", "new.so": "1"}}, "the library libc.so, 1 against 2."),
        ({"valgrind": "3.24.0"}, "Valgrind, 3.19.0 against 3.24.0"),
    ],
)
def test_saved_runs_warn_of_what_else_changed(facts, said):
    def warnings(after):
        return contrast(SavedRun("a", counted(100)), SavedRun("b", after)).warnings

    (warning,) = warnings(counted(100, **facts))
    assert (warning.code, said in warning.message) == ("simulation-differs", True)
    assert warnings(counted(100)) == []
    assert [each.code for each in warnings(scaled())] == ["simulated-once"]


def test_show_judges_counts_where_time_cannot(tmp_path, capfd):
    files = tmp_path / "a.json", tmp_path / "b.json"
    for file, instructions in zip(files, (100_000, 102_000), strict=True):
        counted(instructions, functions=[NativeCount(MARKUP, "k.so", instructions)]).save(file)
    (change,) = json.loads(show(capfd, *files, "--json")[1])["comparisons"][0]["changes"]
    assert (change["verdict"], change["simulated"]["verdict"]) == ("inconclusive", "more")
    assert change["simulated"]["ratio"] == pytest.approx(1.02)
    text = show(capfd, *files)[1]
    assert all(part in text for part in ("+2.00%", "more", "+2,000"))
    assert "95% interval" not in text
    assert "\x1b[2J" not in text


def test_exports_give_each_count_its_own_series(tmp_path, capfd):
    counted(100_000, error=5).save(file := tmp_path / "a.json")
    exported = {name: show(capfd, file, "--export", name)[1] for name in ("bencher", "github", "csv")}
    series = json.loads(exported["bencher"])["parse"]["simulated-instructions"]
    assert series == {"value": 100_000, "lower_value": 99_995, "upper_value": 100_005}
    rows = {row["name"]: (row["unit"], row["value"]) for row in json.loads(exported["github"])}
    assert rows["parse (simulated instructions)"] == ("instructions", 100_000)
    assert '"simulated_instructions"' in exported["csv"]


def test_without_valgrind_nothing_runs_and_the_remedy_is_given(monkeypatch, tmp_path, capfd):
    monkeypatch.setattr("truecycles.analysis.callgrind.sys.platform", "linux")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(tc.InputError, match="apt-get install valgrind"):
        tc.bench("1 / 0", simulate=True)
    assert main(["run", "--simulate", "nothing"]) == 2
    assert "apt-get install valgrind" in capfd.readouterr().err


def test_a_result_names_its_commit(project, machine, monkeypatch):
    monkeypatch.setattr(provenance, "_REUSE", 0)

    def named():
        found = tc.bench(lambda: machine.spend(1000), budget=0.001).machine
        return found.commit, found.dirty

    project.write("code.py", "")
    project.commit()
    head = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    assert named() == (head, False)
    project.write("code.py", "changed = True")
    assert named() == (head, True)
    assert provenance.commit_text(replace(scaled().machine, commit=head, dirty=True)).endswith("with changes")
