"""The gate's report as a document."""

from collections.abc import Iterator, Sequence

from truecycles.report.content.conditions import Phrases, RowConditions, both_sides, phrases
from truecycles.report.content.figures import (
    change_columns,
    interfered,
    labels,
    listed,
    threads_differ,
    typical_notes,
    warning_note,
)
from truecycles.report.document import Block, Column, Document, Listing, Note, Ruling, Table, Verbatim
from truecycles.results.findings import Finding, GateReport
from truecycles.units import format_count, format_ratio, format_seconds

_INTERVALS = (
    'The intervals hold together with 95% confidence; "resolves" is the smallest change visible here.'
)


def gate_document(report: GateReport) -> Document:
    findings = report.findings
    whole = [finding.name for finding in findings]
    names = labels([name.partition("::")[2] or name for name in whole], whole, 100)
    rows = list(map(_phrases, findings))
    conditions = RowConditions([row for row in rows if row])
    document: Document = [
        Table([Column("benchmark", names, "text"), *_columns(report), *conditions.columns(rows)]),
        *_problems(names, findings),
        *typical_notes(names, findings),
        *(
            warning_note(w, name)
            for name, finding in zip(names, findings, strict=True)
            for w in finding.warnings
        ),
        *(Note("finding", note) for note in report.notes),
        Note("conclusion", Ruling(report.verdict.capitalize()), *_conclusion(names, report)),
    ]
    if machine := report.machine:
        figures = conditions.sentence("Mean time and core cycles", report.cycles)
        method = [
            _INTERVALS,
            f"{figures} The gate took {report.seconds:g} s.",
            f"{machine.processor_name}, {machine.python}, {machine.system}.",
        ]
        document += [Note("footnote", line) for line in method]
    return document


def _phrases(finding: Finding) -> Phrases:
    if not (finding.before and finding.after):
        return {}
    before, after = (
        phrases(per=c.per, gc=c.gc, shared_core=c.shared_core) for c in (finding.before, finding.after)
    )
    return both_sides(before, after, ("before", "now"))


def _columns(report: GateReport) -> Iterator[Column]:
    findings = report.findings
    sides = {"before": [f.before for f in findings], "now": [f.after for f in findings]}
    quantities = [("time", "seconds", format_seconds), ("cycles", "cycles", format_count)]
    if any(cost and threads_differ(cost.cycles, cost.all_cycles) for cost in sides["before"] + sides["now"]):
        quantities.append(("all threads", "all_cycles", format_count))
    for heading, field, text in quantities:
        for side, costs in sides.items():
            yield Column(f"{heading} {side}", [text(getattr(cost, field)) if cost else "" for cost in costs])
    absent = ["" if not f.after else "n/a" if interfered(f.warnings) else "too small" for f in findings]
    yield from change_columns(findings, absent, "interval")
    yield Column("resolves", ["" if f.resolution is None else f"{f.resolution:.2%}" for f in findings])
    yield Column("pairs", [str(f.pairs) if f.after else "" for f in findings])
    own = [
        "" if f.threshold in (None, report.threshold) else f" at {_percent(f.threshold or 0)}"
        for f in findings
    ]
    yield Column("verdict", [Ruling(f.verdict + at) for f, at in zip(findings, own, strict=True)], "text")


def _problems(names: Sequence[Verbatim], findings: Sequence[Finding]) -> Iterator[Block]:
    """Each problem once, after the benchmarks that have it."""
    having: dict[str, list[list[str]]] = {}
    for name, finding in zip(names, findings, strict=True):
        if finding.problem:
            having.setdefault(finding.problem, []).append([name])
    for problem, subjects in having.items():
        headline, _, details = problem.partition("\n")
        yield Note("finding", *listed(subjects), f": {headline}")
        if details:
            yield Listing(details)


def _conclusion(names: Sequence[Verbatim], report: GateReport) -> list[str]:
    against = Verbatim(report.revision), f" ({report.commit[:7]})"
    threshold = f"the threshold of {_percent(report.threshold)}"
    if report.verdict == "pass":
        return [": no benchmark is slower than at ", *against, f" by {threshold}."]
    if report.verdict == "regression":
        slower = (
            [name, f" ({format_ratio(finding.ratio)})" if finding.ratio else ""]
            for name, finding in zip(names, report.findings, strict=True)
            if finding.verdict == "regression"
        )
        return [" against ", *against, f", past {threshold}: ", *listed(slower), "."]
    unclear = [finding for finding in report.findings if finding.verdict != "pass"]
    advice = " A larger --budget narrows the intervals." if any(finding.ratio for finding in unclear) else ""
    count = f"{len(unclear)} of {len(report.findings)} benchmarks"
    return [f": {count} could not be cleared against ", *against, f" at {threshold}.{advice}"]


def _percent(fraction: float) -> str:
    return f"{fraction * 100:g}%"
