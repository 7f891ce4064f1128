"""The gate's report, at a glance."""

import pytest
from msgspec.structs import replace
from rich.cells import cell_len

from truecycles.report import markdown, terminal
from truecycles.report.content.gate import gate_comment, gate_document
from truecycles.results.findings import Cost, Finding, GateReport, PackageChange
from truecycles.results.profiles import FunctionChange, Profile
from truecycles.results.records import Caveat

NAME = "bench/test_attrs.py::test_unstructure_attrs_primitives[UnstructureStrategy.AS_DICT-BaseConverter%d]"
CAUSE = FunctionChange(
    name="Table._calculate_column_widths",
    file="src/library/table.py",
    line=526,
    change=0.001,
    low=-0.01,
    high=0.01,
    calls_before=1,
    calls_after=2,
    verdict="slower",
    total_change=0.071,
    cause=True,
)
FIRST_CALL = Caveat("first-call", "Its first call took 209 µs and later ones 3.64 µs.", "Undo that work.")


def finding(number, verdict="pass", **more):
    ratio = 1.073 if verdict == "regression" else 1.001
    before, after = Cost(1_234_567, 4e-4, gc=True), Cost(1_234_567 * ratio, 4e-4 * ratio, gc=True)
    figures = {"ratio": ratio, "low": ratio - 0.01, "high": ratio + 0.01, "resolution": 0.01, "pairs": 7}
    profile = Profile(baseline="baseline", functions=[CAUSE], seconds=4e-4, samples=9000)
    more = {"warnings": [FIRST_CALL], "profile": profile if verdict == "regression" else None} | more
    return Finding(name=NAME % number, verdict=verdict, before=before, after=after, **figures, **more)


def report(findings, **more):
    facts = {"revision": "main", "commit": "a" * 40, "threshold": 0.02, "seconds": 30, "cycles": None}
    return GateReport(findings=findings, **({"notes": ["A note."], "machine": None} | facts | more))


TEN = report([finding(n, "regression" if n < 2 else "inconclusive" if n < 5 else "pass") for n in range(10)])


def comment(report):
    return markdown.write(gate_comment(report), markdown.COMMENT_LIMIT)


@pytest.mark.parametrize("name", [NAME, "b.py::test_%d", "b.py::" + "表" * 300 + "%d"])
def test_the_terminal_report_fits_100_columns_and_ends_with_the_verdict(capsys, name):
    findings = [replace(each, name=name % number) for number, each in enumerate(TEN.findings)]
    terminal.write_narrow(gate_document(replace(TEN, findings=findings, notes=["word " * 90, "x" * 300])))
    lines = capsys.readouterr().out.splitlines()
    assert max(map(cell_len, lines)) <= 100
    assert lines[-1] == "Regression: 2 of 10 benchmarks are slower than at `main` (aaaaaaa) by over 2%."
    assert sum("+7.30% | +6.30% to +8.30%" in line for line in lines) == 2


def test_the_comment_shows_the_verdict_the_changed_rows_and_the_cause():
    shown, _, folded = comment(TEN).partition("<details>")
    assert len(shown) < 1500
    assert shown.startswith("**Regression**: 2 of 10")
    assert [f"BaseConverter{n}]" in shown for n in range(10)] == [True] * 2 + [False] * 8
    assert "`Table._calculate_column_widths` in `src/library/table.py:526` accounts for +7.1%" in shown
    assert all(f"BaseConverter{n}]" in folded for n in range(10))
    (warning,) = (line for line in folded.splitlines() if "first-call" in line)
    assert "for 10 benchmarks" in warning


@pytest.mark.parametrize("verdict", ["regression", "failed", "pass"])
def test_a_comment_is_always_within_githubs_limit(verdict):
    failed = verdict == "failed"
    findings = [
        finding(n, verdict, problem=f"It fails {n}:\n" + "é" * 2000 if failed else None) for n in range(3000)
    ]
    packages = [PackageChange(f"package{n}", "1", "2") for n in range(3000)]
    text = comment(report(findings, notes=["*" * 100_000], packages=packages))
    assert len(text.encode()) < 65_536
    assert (text.count("<details>"), text.count("</details>"), text.count("```") % 2) == (2, 2, 0)
    assert text.startswith("**Inconclusive**" if failed else f"**{verdict.capitalize()}**")
    assert ("left out for its length" in text, "and 2,997 more" in text) == (True, True)
