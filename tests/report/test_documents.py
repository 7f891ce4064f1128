"""What tables, sentences and charts say, whichever writer prints them."""

import re
import subprocess
import sys
from argparse import Namespace

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace
from support.saved import FILES, MARKUP, scaled, with_means

import truecycles as tc
from truecycles.pytest_plugin.tables import tables
from truecycles.report import html, markdown
from truecycles.report.content import charts
from truecycles.report.content.contrast import contrast_document
from truecycles.report.content.gate import gate_document
from truecycles.report.content.records import record_document
from truecycles.report.document import Table, Verbatim
from truecycles.report.export import export
from truecycles.report.terminal import as_text, record_text
from truecycles.results.findings import Cost, Finding, GateReport
from truecycles.results.records import BenchmarkTest, Caveat, Change, Comparison, Suite, attach
from truecycles.stats.contrast import SavedRun, contrast


def columns(document):
    """Each column's cells by its heading, through all the tables."""
    found = {}
    for table in (block for block in document if isinstance(block, Table)):
        for column in table.columns:
            found.setdefault(column.heading, []).extend(column.cells)
    return found


def table_of(*results):
    return columns(record_document(Suite(records=list(results))))


def comparison(ratio, typical=None, warnings=(), verdict="slower"):
    ends = {"low": ratio and ratio * 0.99, "high": ratio and ratio * 1.01}
    change = Change(
        baseline="a", candidate="b", ratio=ratio, typical_ratio=typical, verdict=verdict, pairs=9, **ends
    )
    results = [
        with_means(name="a"),
        with_means(name="b", warnings=[Caveat(code, "", "") for code in warnings]),
    ]
    return Comparison(results=results, changes=[change], margin=0.01)


def finding(name="t.py::a", ratio=1.0, **changes):
    figures = {"before": Cost(3000, 1e-6), "after": Cost(6000, 2e-6), "low": ratio, "high": ratio}
    return Finding(**{"name": name, "verdict": "regression", "ratio": ratio, **figures, **changes})


def gated(*findings):
    facts = {"revision": "main", "commit": "abc", "threshold": 0.02, "notes": [], "seconds": 1}
    return gate_document(
        GateReport(findings=list(findings), cycles="counted", machine=scaled().machine, **facts)
    )


def test_a_table_and_a_repr_lead_with_the_mean():
    assert list(table_of(with_means(rare=2)).items())[1:5] == [
        ("mean time", ["20.0 µs"]),
        ("mean cycles", ["60,000"]),
        ("95% interval", ["59,400 to 60,600"]),
        ("median", ["30,000"]),
    ]
    assert repr(with_means(rare=2)).startswith(
        "<Result parse: mean 20.0 µs, 60,000 cycles (59,400 to 60,600)"
    )


def test_a_file_of_medians_leads_with_them_and_says_so():
    old = scaled(cycles=replace(scaled().cycles, mean=33_000))
    assert list(table_of(old).items())[1:5] == [
        ("median time", ["10.0 µs"]),
        ("median cycles", ["30,000"]),
        ("95% interval", ["29,940 to 30,060"]),
        ("mean", ["33,000"]),
    ]
    assert repr(old).startswith("<Result parse: median 10.0 µs, 30,000 cycles (29,940 to 30,060)")


def test_in_a_mixed_table_each_row_says_which_it_leads_with():
    table = table_of(scaled(), with_means(rare=2))
    assert (table["cycles"], table["conditions"]) == (["30,000", "60,000"], ["medians", "means"])


@pytest.mark.parametrize(
    ("before", "words", "cycles"), [(scaled(), "medians", "30,000"), (with_means(), "means", "60,000")]
)
def test_saved_runs_are_set_side_by_side_in_a_figure_that_both_have(before, words, cycles):
    document = contrast_document(contrast(SavedRun("a", before), SavedRun("b", with_means(rare=2))))
    assert columns(document)["cycles B"] == [cycles]
    assert f"Figures are {words} per call" in as_text(document)


def test_the_readmes_table_fits_120_columns():
    result = with_means(4, rare=1.1, name="json.dumps(d, indent=2)")
    assert len(record_text(result).splitlines()[0]) <= 120


def test_other_threads_show_where_they_add_over_a_twentieth():
    assert "all threads" not in table_of(with_means(threads=1.04))
    assert table_of(with_means(threads=1.06), scaled())["all threads"] == ["31,800", "n/a"]
    assert "90,000 in all threads" in repr(with_means(threads=3))
    assert "all threads now" not in columns(gated(finding(after=Cost(100, 1, 104))))
    assert columns(gated(finding(after=Cost(100, 1, 200))))["all threads now"] == ["200"]


@pytest.mark.parametrize(
    ("ratio", "typical", "words"),
    [(1.1, 1.004, "+0.40%"), (2.2, 0.835, "0.835×"), (2.75, 2.6, None), (1.01, 1.0, None), (1.5, None, None)],
)
def test_the_median_calls_change_is_given_where_it_tells_another_story(ratio, typical, words):
    record = comparison(ratio, typical)
    for text in (
        record_text(record),
        repr(record),
        as_text(gated(finding(ratio=ratio, typical_ratio=typical))),
    ):
        assert re.findall(r"but (\S+) for the median call", text) == ([words] if words else [])


def test_a_missing_ratio_has_its_true_reason():
    disturbed = comparison(None, warnings=["interference"], verdict="inconclusive")
    assert "is inconclusive: no ratio, since the rivals change each other's cost" in record_text(disturbed)
    assert "too small" not in record_text(disturbed) + repr(disturbed)
    assert "too small to give a ratio" in record_text(comparison(None))
    document = gated(finding(ratio=None), finding(ratio=None, warnings=disturbed.warnings))
    assert columns(document)["time change"] == ["too small", "n/a"]


@pytest.mark.parametrize(
    ("ratios", "cells"),
    [([0.352, 1.3769, 27], ["0.352×", "1.377×", "27.0×"]), ([0.9, 1.3769], ["-10.00%", "+37.69%"])],
)
def test_a_column_writes_every_change_one_way(ratios, cells):
    table = columns(gated(*(finding(ratio=ratio) for ratio in ratios)))
    assert (table["time change"], table["interval"]) == (cells, [f"{cell} to {cell}" for cell in cells])


def differing():
    settings = replace(scaled().settings, gc=True)
    return [
        with_means(name="a", settings=replace(settings, per=1000)),
        with_means(name="b", settings=replace(settings, gc=False)),
        with_means(name="c", settings=settings, shared_core=True),
    ]


def in_pytest(results, chosen=None):
    """Each in a table of its own."""
    tests = [attach(result, BenchmarkTest(fullname=result.name, group=result.name)) for result in results]
    return as_text(tables(tests, Namespace(sort="min", group_by=["group"], columns=chosen)))


def contrasted(results):
    run = SavedRun("a", Suite(records=results))
    return as_text(contrast_document(contrast(run, run)))


def in_the_gate(results):
    costs = [Cost(1, 1, per=r.settings.per, gc=r.settings.gc, shared_core=r.shared_core) for r in results]
    return as_text(gated(*(finding(before=cost, after=cost) for cost in costs)))


TABLES = {
    "results": lambda results: record_text(Suite(records=results)),
    "comparison": lambda rs: record_text(Comparison(results=rs, changes=comparison(1).changes * 2, margin=0)),
    "sweep": lambda results: record_text(replace(tc.load(FILES["sweep"]), results=results)),
    "export": lambda results: export(Suite(records=results), "markdown"),
    "pytest": in_pytest,
    "pytest's columns": lambda results: in_pytest(results, ["min"]),
    "contrast": contrasted,
    "gate": in_the_gate,
}


@pytest.mark.parametrize("kind", TABLES)
def test_rows_that_differ_each_carry_their_own_conditions(kind):
    text = TABLES[kind](differing())
    assert re.findall(r"\| (per call.*?) *\|$", text, re.M) == [
        "per call divided by 1,000; GC on",
        "per call; GC paused",
        "per call; GC on; shared core",
    ]
    assert not re.search(r"^[^|].*(GC|divided)", text.replace("\n\n", "\n"), re.M)


@pytest.mark.parametrize("kind", TABLES)
def test_conditions_that_rows_share_are_said_once(kind):
    text = TABLES[kind]([replace(differing()[0], name=name) for name in "abc"])
    assert (text.count("per call divided by 1,000"), text.count("GC on"), "conditions" in text) == (
        1,
        1,
        False,
    )


def test_a_condition_of_one_side_names_the_side():
    document = contrast_document(contrast(SavedRun("a", scaled()), SavedRun("b", scaled(shared_core=True))))
    assert "GC paused; shared core in B." in as_text(document)


def test_tests_of_one_name_are_told_apart_by_their_files():
    results = [attach(scaled(), BenchmarkTest(fullname=f"{file}::parse")) for file in ("a.py", "b.py")]
    assert table_of(*results)["benchmark"] == ["a.py::parse", "b.py::parse"]


def test_the_gates_markdown_starts_with_the_verdict_and_keeps_text_inert():
    text = markdown.write(
        gated(finding(MARKUP, problem=f"{MARKUP}\n```\n<b>", warnings=[Caveat(*[MARKUP] * 3)]))
    )
    assert text.startswith("**Regression**: 1 of 1 benchmark is slower than at `main` (abc)")
    blocks = MarkdownIt().enable("table").parse(text)
    kinds = {token.type for block in blocks for token in [block, *(block.children or [])]}
    assert not {"html_block", "html_inline", "link_open", "em_open"} & kinds


def test_a_long_name_may_break_only_between_its_words():
    assert html.inline(Verbatim("test_parse[big]")) == "<code>test_parse[big]</code>"
    parts = html.inline("tests/test_io.py::test_parse[1.5]").split("<wbr>")
    assert parts == ["tests/", "test_", "io.", "py::", "test_", "parse", "[1.5]"]


def test_a_name_is_shortened_by_whole_words():
    name = "test_serialize_deeply_nested_dictionaries_with_unicode_keys[indent=2]"
    assert table_of(scaled(name=name))["benchmark"] == ["test_serialize_deeply_nested_..._keys[indent=2]"]


def test_a_distribution_reaches_a_mean_beyond_its_samples():
    chart = charts.distribution([with_means(rare=2)], "Distribution")
    assert [series.points[0][0] for series in chart.series if series.shape == "rule"] == [60_000]
    assert (chart.across.high > 60_000, chart.title) == (True, "Distribution, with the mean dashed")


@pytest.mark.parametrize(("factors", "logarithmic"), [([1, 10, 100], False), ([1, 100, 10_000], True)])
def test_an_axis_that_spans_decades_is_logarithmic(factors, logarithmic):
    total, each, _ = charts.sweep(replace(tc.load(FILES["sweep"]), results=list(map(scaled, factors))))
    assert (total.across.logarithmic, total.up.logarithmic, each.up.logarithmic) == (True, True, logarithmic)


def test_a_notebooks_html_needs_no_extra_and_has_no_chart():
    code = (
        "import sys; sys.modules['jinja2'] = sys.modules['matplotlib'] = None; import truecycles as tc;"
        "html = tc.load(sys.argv[1])._repr_html_(); print(html.count('<table>'), html.count('<svg'))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, FILES["suite"]], text=True) == "3 0\n"
