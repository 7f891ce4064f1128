"""A profile in every output."""

import json

import pytest
from msgspec.structs import replace

import truecycles as tc
from truecycles.cli import main
from truecycles.records import CallStack, Explanation, FunctionChange, Profile
from truecycles.report.export import FORMATS, export

HOSTILE = "<img src=x>;|\x1b[2J"
PROFILE = Profile(
    baseline="old",
    functions=[
        FunctionChange(
            name="parse",
            file="/site/lib/parser.py",
            line=12,
            change=0.5,
            low=0.45,
            high=0.55,
            before=0.25,
            after=0.75,
            cycles=500,
            calls_before=10,
            calls_after=30,
            verdict="slower",
        ),
        FunctionChange(name=HOSTILE, file=HOSTILE, change=0, low=-0.01, high=0.01, before=0.75, after=0.75),
        FunctionChange(name="(target)", change=0, low=0, high=0),
    ],
    stacks=[CallStack([2, 1], 0.75, 0.75), CallStack([2, 1, 0], 0.25, 0.75)],
    seconds=1e-6,
    samples=1000,
)


@pytest.fixture
def explanation(machine):
    timing = tc.compare(
        lambda: machine.spend(1000), lambda: machine.spend(1500), names=["old", "new"], rounds=9
    )
    before, after = timing.results
    return Explanation(records=[replace(timing, results=[before, replace(after, profile=PROFILE)])])


def test_it_is_saved_whole(explanation, tmp_path):
    explanation.save(tmp_path / "e.json")
    assert tc.load(tmp_path / "e.json") == explanation
    assert all(export(explanation, name) for name in FORMATS)
    assert repr(explanation).startswith("<Explanation\n  +50.0% (+45.0% to +55.0%) parse lib/parser.py:12\n")


@pytest.mark.parametrize(("old", "new"), [('"frames":[2,1]', '"frames":[3]'), ('"profile":{', '"other":{')])
def test_a_damaged_file_is_refused(explanation, tmp_path, old, new):
    explanation.save(path := tmp_path / "e.json")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(tc.InputError, match="damaged"):
        tc.load(path)


def test_the_table_names_the_function_and_the_cause(explanation):
    text = export(explanation, "markdown")
    row = next(line for line in text.split("\n") if line.startswith("| `parse`"))
    cells = ["`parse`", "`lib/parser.py:12`", "+50.0%", "+45.0% to +55.0%", "+500", "10 to 30", "slower"]
    assert [cell.strip() for cell in row.strip("|").split("|")] == cells
    assert "it is called 3.00× as often" in text
    assert "\x1b" not in text


def test_the_flame_graph_colours_the_change_and_keeps_names_inert(explanation):
    page = explanation._repr_html_()
    assert 'top:40px;left:0.00%;width:50.00%;background:#fa7066">parse<' in page
    assert "<img" not in page
    assert "\x1b" not in page


def test_folded_stacks(explanation):
    frame = r"<img src=x>,|\x1b[2J (<img src=x>,|\x1b[2J)"
    assert export(explanation, "folded").split("\n")[1::2] == [
        f"[old];{frame};parse (/site/lib/parser.py:12) 250000",
        f"[new];{frame};parse (/site/lib/parser.py:12) 750000",
    ]
    assert export(explanation, "folded-diff").endswith(":12) 250000 750000\n")


def test_speedscope(explanation):
    file = json.loads(export(explanation, "speedscope"))
    assert [(p["name"], round(p["endValue"])) for p in file["profiles"]] == [("old", 1000), ("new", 1500)]
    leaf = file["shared"]["frames"][file["profiles"][1]["samples"][1][-1]]
    assert leaf == {"name": "parse", "file": "/site/lib/parser.py", "line": 12}


def test_a_result_without_a_profile_has_no_stacks(explanation):
    with pytest.raises(tc.InputError, match="--explain"):
        export(explanation.timing.results[0], "folded")


def test_the_command_explains_each_candidate_after_one_setup(tmp_path, capfd):
    setup = "print('set up')\ndef spin(n):\n    for _ in range(n): pass"
    statements = "pass", "spin(50_000)", "sum(range(50_000))"
    saved = str(tmp_path / "e.json")
    assert main(["bench", "--explain", "--budget", "0.5", "--save", saved, "-s", setup, *statements]) == 0
    output = capfd.readouterr().out
    assert (output.count("set up"), output.count("own time")) == (1, 2)
    assert [r.profile and r.profile.functions[0].name for r in tc.load(saved).results] == [
        None,
        "spin",
        "sum",
    ]
    assert main(["bench", "--explain", "--sweep", "n=1,2", "pass"]) == 2
