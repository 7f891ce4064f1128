import ctypes
import json
from itertools import groupby

import pytest
from support.scripted import codes

import truecycles as tc
from truecycles.cli import main
from truecycles.records import Race, Suite
from truecycles.report.export import export
from truecycles.report.terminal import record_text
from truecycles.targets.footprint import footprint

SIZES = [100, 300, 3000, 10_000]


@pytest.fixture
def run(machine):
    def race(*costs, sizes=SIZES, **options):
        targets = [lambda n, cost=cost: machine.spend(cost(n)) for cost in costs]
        options = {"names": list("abcdefgh"[: len(costs)]), "budget": 0.05 * len(costs)} | options
        return tc.sweep(targets, int, sizes, **options)

    return race


@pytest.fixture
def race(run):
    return run(lambda n: 60 * n, lambda n: 30_000 + 30 * n)


def test_two_lines_cross_where_they_were_built_to(race):
    assert [sweep.per_element for sweep in race.sweeps] == pytest.approx([60, 30], rel=1e-2)
    assert [each.winner for each in race.standings] == ["a", "a", "b", "b"]
    assert [each.ratio for each in race.standings] == pytest.approx([5.5, 13 / 6, 1.5, 20 / 11], rel=1e-2)
    (found,) = race.crossovers
    assert (found.before, found.after, found.low, found.high) == ("a", "b", 300, 3000)
    assert found.size == pytest.approx(1000, rel=0.02)


def test_two_powers_cross_where_they_were_built_to(run):
    (found,) = run(lambda n: n * n / 10, lambda n: 50 * n, sizes=[300, 1000, 3000]).crossovers
    assert found.size == pytest.approx(500, rel=0.02)


def test_a_crossover_is_placed_where_one_side_is_too_small_for_a_ratio(run):
    race = run(lambda n: 3 * n, lambda n: 900, sizes=[1, 3000])
    assert (race.standings[0].ratio, race.crossovers[0].size) == (None, pytest.approx(300, rel=0.05))


def test_a_tie_widens_a_crossover(run):
    race = run(lambda n: 60 * n, lambda n: 30_000 + 30 * n, sizes=[500, 1000, 2000])
    assert [(each.winner, sorted(each.tied)) for each in race.standings][1] == (None, ["a", "b"])
    assert [(found.low, found.high) for found in race.crossovers] == [(500, 2000)]


def test_differences_within_the_margin_are_ties(run):
    race = run(lambda n: 60 * n, lambda n: 60 * n * (1.005 if n < 1000 else 0.995))
    assert race.crossovers == []
    assert record_text(race).count("| tie ") == 4


def test_only_changes_of_lead_are_crossovers(run):
    race = run(lambda n: 60 * n, lambda n: 30_000 + 30 * n, lambda n: 10 * n, lambda n: 10 * n)
    assert race.crossovers == []
    assert [sorted(each.tied) for each in race.standings] == [["c", "d"]] * 4
    assert "tie: c, d" in record_text(race).replace("`", "")


def test_a_rare_cost_decides_the_winner(run):
    calls = iter(range(10**9))
    race = run(
        lambda n: 60 * n, lambda n: 40 * n * (1 if next(calls) % 7 else 8), sizes=[1000, 2000], budget=1
    )
    assert [each.winner for each in race.standings] == ["a", "a"]


def test_exact_counts_make_no_other_calls_and_take_turns(machine):
    made = []
    targets = [lambda n, own=own: (made.append((own, n)), machine.spend(9000))[1] for own in "ab"]
    race = tc.sweep(targets, int, [1, 2], rounds=20)
    assert [result.calls for sweep in race.sweeps for result in sweep.results] == [20] * 4
    assert len(made) == 80
    assert len(list(groupby(made))) > 40


def test_what_the_first_calls_show_is_kept(machine):
    def ordered(items):
        machine.spend(9000)
        items.sort()

    targets = [lambda items: machine.spend(9000) or 1, ordered]
    race = tc.sweep(targets, lambda n: list(range(n, 0, -1)), [10, 20], budget=0.05)
    assert "mutated-input" in codes(race.sweeps[1])
    assert "Warning (mutated-input) for `ordered`" in record_text(race)


def test_not_linear_can_be_ignored(machine):
    sweep = tc.sweep(lambda n: machine.spend(n * n), int, [50, 100, 400], budget=0.02, ignore=["not-linear"])
    assert (sweep.linear, codes(sweep)) == (False, [])


def test_every_output_has_the_crossover(race):
    for text in repr(race), record_text(race), race._repr_html_(), export(race, "markdown"):
        assert "(between 300 and 3,000)" in text
    assert record_text(race).count("| winner") == 1


def test_a_race_is_saved_as_a_suite_and_reopened(race, tmp_path, capsys):
    race.save(path := tmp_path / "race.json")
    saved = json.loads(path.read_bytes())
    assert [saved["record"]["kind"], *(r["kind"] for r in saved["record"]["records"])] == [
        "suite",
        *["sweep"] * 2,
    ]
    assert (type(tc.load(path)), tc.load(path)) == (Race, race)
    assert main(["show", str(path)]) == 0
    assert "`b` overtakes `a` near size" in capsys.readouterr().out
    saved["record"]["standings"][0]["winner"] = "z"
    path.write_text(json.dumps(saved))
    with pytest.raises(tc.InputError, match="damaged"):
        tc.load(path)
    Suite(records=race.records).save(path)
    assert type(tc.load(path)) is Suite


def test_the_report_overlays_more_targets_than_colours(run, tmp_path):
    pytest.importorskip("matplotlib")
    costs = [lambda n, k=k: k * n for k in range(30, 100, 10)]
    run(*costs, sizes=[300, 900], names=[f"<b>{k}" for k in range(7)]).save(tmp_path / "race.json")
    assert main(["show", str(tmp_path / "race.json"), "--html", str(tmp_path / "race.html")]) == 0
    page = (tmp_path / "race.html").read_text(encoding="utf-8")
    assert (page.count("<svg"), "<b>" in page) == (4, False)


def test_the_command_line_races_statements(machine, monkeypatch, capsys):
    monkeypatch.setattr("builtins.spend", machine.spend, raising=False)
    statements = ["spend(60 * n)", "spend(30_000 + 30 * n)"]
    assert main(["bench", "--json", "--budget", "0.1", "--sweep", "n=300,3k", *statements]) == 0
    record = json.loads(capsys.readouterr().out)["record"]
    assert [sweep["name"] for sweep in record["records"]] == statements
    assert record["crossovers"][0]["size"] == pytest.approx(1000, rel=0.02)


@pytest.mark.parametrize(
    ("targets", "options", "words"),
    [
        ([], {}, "from 1 to 26"),
        ([abs, 3], {}, "not int"),
        ([abs, abs], {"names": ["a"]}, "2 targets but 1 names"),
        ([abs, abs], {"name": "a"}, "names for a list"),
        ([abs, abs], {"processes": 2}, "processes"),
    ],
)
def test_mistakes_show_before_any_input_is_made(targets, options, words):
    with pytest.raises((tc.InputError, TypeError), match=words):
        tc.sweep(targets, pytest.fail, [1, 2], **options)


def test_cache_marks_count_what_numba_reads_and_not_its_code():
    numba, numpy = pytest.importorskip("numba"), pytest.importorskip("numpy")
    array = numpy.ones(1000)
    pointer = array.ctypes.data_as(ctypes.POINTER(ctypes.c_double))
    assert list(map(footprint, [pointer, array.ctypes, numba.typed.List(array)])) == [8000] * 3
    assert list(map(footprint, [numba.njit(lambda a: a), numba.vectorize(lambda a: a), numpy])) == [0] * 3
