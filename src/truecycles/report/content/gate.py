"""The gate's report as a document."""

from collections import Counter
from collections.abc import Iterator, Sequence

from truecycles.report.content.conditions import Phrases, RowConditions, both_sides, phrases
from truecycles.report.content.figures import (
    change_columns,
    interfered,
    labels,
    threads_differ,
    typical_notes,
    warning_note,
)
from truecycles.report.content.gate_summary import (
    MOST_NAMED,
    counted,
    percent,
    some,
    summary_notes,
    verdict_note,
)
from truecycles.report.content.memory import growth_blocks, growth_columns
from truecycles.report.content.profiles import profile_blocks
from truecycles.report.content.simulated import left_out, simulated_changes
from truecycles.report.document import Block, Column, Document, Folded, Listing, Note, Ruling, Table, Verbatim
from truecycles.results.findings import Finding, GateReport
from truecycles.results.records import Caveat
from truecycles.text import short_name
from truecycles.units import format_count, format_ratio, format_seconds

_SIDES = ("before", "now")
_MOST_ROWS = 15


def gate_document(report: GateReport) -> Document:
    """For a terminal, whose reader starts at the end."""
    names = _names(report)
    return [
        *_method(report),
        *_table(report, names, _every(report)),
        *_details(report, names),
        *summary_notes(report, names, problems=False),
        verdict_note(report),
    ]


def gate_comment(report: GateReport) -> Document:
    """For a pull request: the verdict, the rows that changed and the likely cause, with the rest folded."""
    names, findings = _names(report), report.findings
    quiet = ("pass", "inconclusive") if report.verdict == "regression" else ("pass",)
    changed = [at for at, f in enumerate(findings) if f.verdict not in quiet or f.improved]
    details = _details(report, names)
    counts = Counter(block.role for block in details if isinstance(block, Note))
    parts = [(counts["warning"], "warning"), (counts["finding"], "note")]
    parts.append((sum(bool(finding.profile) for finding in findings), "profile"))
    said = ", ".join(counted(count, noun) for count, noun in parts if count)
    more = len(changed) - _MOST_ROWS
    return [
        verdict_note(report),
        *_table(report, names, changed[:_MOST_ROWS], brief=True),
        *[Note("finding", f"{more} more rows are folded below.")] * (more > 0),
        *summary_notes(report, names, problems=True),
        *[Folded(said.capitalize() or "Details", details)] * bool(details),
        Folded(
            f"All figures, for {counted(len(findings), 'benchmark')}",
            [*_method(report), *_table(report, names, _every(report))],
        ),
    ]


def _names(report: GateReport) -> list[Verbatim]:
    whole = [finding.name for finding in report.findings]
    return labels([name.partition("::")[2] or name for name in whole], whole, 96)


def _every(report: GateReport) -> range:
    return range(len(report.findings))


def _table(
    report: GateReport, names: Sequence[Verbatim], rows: Sequence[int], brief: bool = False
) -> Document:
    findings = [report.findings[at] for at in rows]
    columns = [Column("benchmark", [names[at] for at in rows], "text"), *_columns(report, findings)]
    conditions = _conditions(report)
    # A shared core bears on the cycles, and so may go with them.
    optional = {"unit", "gc"} <= conditions.common.keys()
    columns += [c._replace(optional=optional) for c in conditions.columns(list(map(_phrases, findings)))]
    kept = [column for column in columns if not (brief and column.optional)]
    return [Table(kept, findings, report.threshold)] if rows else []


def _details(report: GateReport, names: Sequence[Verbatim]) -> Document:
    findings = report.findings
    return [
        *_problems(names, findings),
        *_first_calls(names, findings),
        *_imports(names, findings),
        *growth_blocks(names, findings),
        *simulated_changes(names, [finding.simulated for finding in findings]),
        *(_same_work(names, findings) if report.metric != "instructions" else ()),
        *typical_notes(names, findings)[:MOST_NAMED],
        *_warnings(names, findings),
        *(Note("finding", note) for note in report.notes),
        *[Note("finding", f"This is shard {s.number} of {s.count}.") for s in [report.shard] if s],
        *_packages(report),
        *_profiles(names, findings),
    ]


def _method(report: GateReport) -> Document:
    if not (machine := report.machine):
        return []
    python = " against ".join(filter(None, dict.fromkeys([machine.python, report.base_python])))
    lines = [
        f"{machine.processor_name}, {python}, {machine.system}. The gate took {report.seconds:g} s.",
        _conditions(report).sentence("Mean time and core cycles", report.cycles),
        "The intervals hold together with 95% confidence.",
    ]
    if any(finding.simulated for finding in report.findings):
        runs = any(finding.after and finding.after.unit == "run" for finding in report.findings)
        role = "decide the verdicts" if report.metric == "instructions" else "decide no verdict"
        lines.append(f"Simulated instructions are Valgrind's, and {role}. {left_out(programs=runs)}")
    return [Note("footnote", line) for line in lines]


def _conditions(report: GateReport) -> RowConditions:
    return RowConditions([row for row in map(_phrases, report.findings) if row])


def _packages(report: GateReport) -> Iterator[Block]:
    if len(changes := report.packages) > MOST_NAMED:
        before, after = report.environments or _SIDES
        yield Note("heading", "Packages that differ:")
        yield Table(
            [
                Column("package", [Verbatim(change.name) for change in changes], "text"),
                Column(before, [change.before or "absent" for change in changes], "text"),
                Column(after, [change.after or "absent" for change in changes], "text"),
            ]
        )


def _profiles(names: Sequence[Verbatim], findings: Sequence[Finding]) -> Iterator[Block]:
    for name, finding in zip(names, findings, strict=True):
        if finding.profile:
            yield from profile_blocks(finding.profile, name, rows=(3, 5), headed=False)


def _phrases(finding: Finding) -> Phrases:
    if not (finding.before and finding.after):
        return {}
    before, after = (
        phrases(per=c.per, gc=c.gc, shared_core=c.shared_core, unit=c.unit)
        for c in (finding.before, finding.after)
    )
    return both_sides(before, after, _SIDES)


def _columns(report: GateReport, findings: Sequence[Finding]) -> Iterator[Column]:
    costs = [f.before for f in findings], [f.after for f in findings]
    quantities = [("", "seconds", format_seconds, 0, 0), ("cycles ", "cycles", format_count, 2, 1)]
    if any(cost and threads_differ(cost.cycles, cost.all_cycles) for side in costs for cost in side):
        quantities.append(("all threads ", "all_cycles", format_count, 3, 3))
    for heading, field, text, *ranks in quantities:
        for side, its, rank in zip(report.environments or _SIDES, costs, ranks, strict=True):
            cells = [text(getattr(cost, field)) if cost else "" for cost in its]
            yield Column(heading + short_name(side, 30), cells, optional=rank)
    lacking = "n/a" if report.metric == "instructions" else "too small"
    absent = ["" if not f.before else "n/a" if interfered(f.warnings) else lacking for f in findings]
    yield from change_columns(findings, absent, "interval", report.metric)
    yield Column(
        "resolves", ["" if f.resolution is None else f"{f.resolution:.2%}" for f in findings], optional=6
    )
    yield Column("pairs", [str(f.pairs) if f.before else "" for f in findings], optional=4)
    if any(finding.pairing for finding in findings):
        yield Column("pairing", [finding.pairing or "" for finding in findings], "text", optional=5)
    yield from (column._replace(optional=1) for column in growth_columns(findings))
    own = [
        "" if f.threshold in (None, report.threshold) else f" at {percent(f.threshold or 0)}"
        for f in findings
    ]
    verdicts = [
        Ruling(f.verdict + at + " (improved)" * f.improved) for f, at in zip(findings, own, strict=True)
    ]
    yield Column("verdict", verdicts, "text")


def _problems(names: Sequence[Verbatim], findings: Sequence[Finding]) -> Iterator[Block]:
    """Each problem once, after the benchmarks that have it."""
    having: dict[str, list[Verbatim]] = {}
    for name, finding in zip(names, findings, strict=True):
        if problem := finding.problem:
            brief = problem.partition("\n")[0].replace(":", ".") if finding.verdict == "new" else problem
            having.setdefault(brief, []).append(name)
    for problem, subjects in having.items():
        headline, _, details = problem.partition("\n")
        yield Note("finding", *some(subjects), f": {headline}")
        if details:
            yield Listing(details)


def _same_work(names: Sequence[Verbatim], findings: Sequence[Finding]) -> Iterator[Note]:
    for name, finding in zip(names, findings, strict=True):
        slower = finding.verdict == "regression" and finding.decisive is finding and (finding.low or 0) > 1
        if slower and finding.simulated and finding.simulated.verdict in ("same", "less"):
            causes = "layout, caches, dearer instructions, system calls or waits"
            yield Note("finding", name, f" is slower with no more instructions: look at {causes}.")


def _first_calls(names: Sequence[Verbatim], findings: Sequence[Finding]) -> Iterator[Note]:
    for name, finding in zip(names, findings, strict=True):
        if (first := finding.first_call) and first.verdict == finding.verdict != "pass":
            times = f"from {format_seconds(first.before)} to {format_seconds(first.after)}"
            low, high = (format_ratio(end, like=first.ratio) for end in (first.low, first.high))
            change = f"{format_ratio(first.ratio)} ({low} to {high})"
            yield Note("finding", name, f": its first call does the work, and went {times}: {change}.")


def _imports(names: Sequence[Verbatim], findings: Sequence[Finding]) -> Iterator[Block]:
    for name, modules in zip(names, (finding.modules for finding in findings), strict=True):
        if modules:
            yield Note("heading", "Modules that are new or dearer in ", name, ":")
            yield Table(
                [
                    Column("module", [Verbatim(m.module) for m in modules], "text"),
                    Column(
                        "imported by", [Verbatim(m.importer) if m.importer else "" for m in modules], "text"
                    ),
                    Column("before", ["new" if m.new else format_seconds(m.before) for m in modules]),
                    Column("now", [format_seconds(m.after) for m in modules]),
                ]
            )


def _warnings(names: Sequence[Verbatim], findings: Sequence[Finding]) -> Iterator[Note]:
    """Each kind is given once, in the words of its first benchmark."""
    having: dict[str, list[tuple[Verbatim, Caveat]]] = {}
    for name, finding in zip(names, findings, strict=True):
        for warning in finding.warnings:
            having.setdefault(warning.code, []).append((name, warning))
    for (name, warning), *others in having.values():
        if len(others) < MOST_NAMED:
            note = warning_note(warning, name)
            note.parts += [" Likewise ", *some([its for its, _ in others]), "."] if others else []
            yield note
        else:
            start = f"Warning ({warning.code}) for {1 + len(others):,} benchmarks, such as "
            yield Note("warning", start, name, f": {warning.message}")
