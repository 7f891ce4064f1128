"""The gate's report as a document."""

import math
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
from truecycles.report.content.memory import growth_blocks, growth_columns, growth_text
from truecycles.report.content.profiles import profile_blocks
from truecycles.report.content.simulated import left_out, simulated_changes
from truecycles.report.document import Block, Column, Document, Listing, Note, Ruling, Table, Verbatim
from truecycles.results.findings import Finding, GateReport
from truecycles.results.records import Caveat
from truecycles.units import format_count, format_ratio, format_seconds

_INTERVALS = (
    'The intervals hold together with 95% confidence; "resolves" is the smallest change visible here.'
)
_FEWEST_TO_GROUP = 4
_MOST_NAMED = 5


def gate_document(report: GateReport, *, fold: bool = False) -> Document:
    """With `fold`, the unchanged benchmarks get a table of their own, which a reader has to open."""
    findings = report.findings
    whole = [finding.name for finding in findings]
    names = labels([name.partition("::")[2] or name for name in whole], whole, 100)
    rows = list(map(_phrases, findings))
    conditions = RowConditions([row for row in rows if row])
    columns = [Column("benchmark", names, "text"), *_columns(report), *conditions.columns(rows)]
    document: Document = []
    for folded in False, True:
        kept = [
            i for i, f in enumerate(findings) if (fold and f.verdict == "pass" and not f.improved) == folded
        ]
        part = [column._replace(cells=[column.cells[i] for i in kept]) for column in columns]
        summary = f"{len(kept)} unchanged" if folded else ""
        document += [Table(part, [findings[i] for i in kept], report.threshold, summary)] if kept else []
    document += [
        *_problems(names, findings),
        *_first_calls(names, findings),
        *_imports(names, findings),
        *growth_blocks(names, findings),
        *simulated_changes(names, [finding.simulated for finding in findings]),
        *(_same_work(names, findings) if report.metric != "instructions" else ()),
        *typical_notes(names, findings),
        *_warnings(names, findings),
        *(Note("finding", note) for note in report.notes),
        *[Note("finding", f"This is shard {s.number} of {s.count}.") for s in [report.shard] if s],
        *_profiles(names, findings),
        Note(
            "conclusion",
            Ruling(report.verdict.capitalize()),
            *_conclusion(names, report),
            *_gains(names, report),
        ),
    ]
    if machine := report.machine:
        figures = conditions.sentence("Mean time and core cycles", report.cycles)
        python = " against ".join(filter(None, dict.fromkeys([machine.python, report.base_python])))
        method = [
            _INTERVALS,
            f"{figures} The gate took {report.seconds:g} s.",
            f"{machine.processor_name}, {python}, {machine.system}.",
        ]
        if any(finding.simulated for finding in findings):
            runs = any(finding.after and finding.after.unit == "run" for finding in findings)
            role = "decide the verdicts" if report.metric == "instructions" else "decide no verdict"
            method.append(f"Simulated instructions are Valgrind's, and {role}. {left_out(programs=runs)}")
        document += [Note("footnote", line) for line in method]
    return document


def _profiles(names: Sequence[Verbatim], findings: Sequence[Finding]) -> Iterator[Block]:
    for name, finding in zip(names, findings, strict=True):
        yield from profile_blocks(finding.profile, name, rows=(3, 6)) if finding.profile else ()


def _phrases(finding: Finding) -> Phrases:
    if not (finding.before and finding.after):
        return {}
    before, after = (
        phrases(per=c.per, gc=c.gc, shared_core=c.shared_core, unit=c.unit)
        for c in (finding.before, finding.after)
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
    lacking = "n/a" if report.metric == "instructions" else "too small"
    absent = ["" if not f.before else "n/a" if interfered(f.warnings) else lacking for f in findings]
    yield from change_columns(findings, absent, "interval", report.metric)
    yield Column("resolves", ["" if f.resolution is None else f"{f.resolution:.2%}" for f in findings])
    yield Column("pairs", [str(f.pairs) if f.before else "" for f in findings])
    if any(finding.pairing for finding in findings):
        yield Column("pairing", [finding.pairing or "" for finding in findings], "text")
    yield from growth_columns(findings)
    own = [
        "" if f.threshold in (None, report.threshold) else f" at {_percent(f.threshold or 0)}"
        for f in findings
    ]
    verdicts = [
        Ruling(f.verdict + at + " (improved)" * f.improved) for f, at in zip(findings, own, strict=True)
    ]
    yield Column("verdict", verdicts, "text")


def _problems(names: Sequence[Verbatim], findings: Sequence[Finding]) -> Iterator[Block]:
    """Each problem once, after the benchmarks that have it."""
    having: dict[str, list[list[str]]] = {}
    for name, finding in zip(names, findings, strict=True):
        if problem := finding.problem:
            brief = problem.partition("\n")[0].replace(":", ".") if finding.verdict == "new" else problem
            having.setdefault(brief, []).append([name])
    for problem, subjects in having.items():
        headline, _, details = problem.partition("\n")
        yield Note("finding", *listed(subjects), f": {headline}")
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
    """One that many benchmarks have is given once."""
    having: dict[str, list[tuple[Verbatim, Caveat]]] = {}
    for name, finding in zip(names, findings, strict=True):
        for warning in finding.warnings:
            having.setdefault(warning.code, []).append((name, warning))
    for (name, warning), *others in having.values():
        if 1 + len(others) < _FEWEST_TO_GROUP:
            yield from (warning_note(own, its) for its, own in [(name, warning), *others])
        else:
            note = warning_note(warning, name)
            note.parts += [" Likewise ", *listed([its] for its, _ in others), "."]
            yield note


def _conclusion(names: Sequence[Verbatim], report: GateReport) -> list[str]:
    against = Verbatim(report.revision), f" ({report.commit[:7]})"
    where = [" at ", Verbatim(report.candidate)] if report.candidate else []
    threshold = f"the threshold of {_percent(report.threshold)}"
    threshold += f" in {report.metric}" * (report.metric != "time")
    limits = [finding.memory.threshold for finding in report.findings if finding.memory]
    threshold += f" ({_percent(limits[0])} for memory)" if limits else ""
    if not report.findings:
        return [": this shard has no benchmarks."]
    if all(finding.verdict == "new" for finding in report.findings):
        return [": every benchmark", *where, " is new, so none was compared with ", *against, "."]
    if report.verdict == "pass":
        worse = " is slower or takes more memory than at " if limits else " is slower than at "
        return [": no benchmark", *where, worse, *against, f" by {threshold}."]
    if report.verdict == "regression":
        slower = [(n, f) for n, f in zip(names, report.findings, strict=True) if f.verdict == "regression"]
        return [
            *where,
            " against ",
            *against,
            f", past {threshold}: ",
            *_with_ratios(slower, report.metric),
            ".",
        ]
    unclear = [finding for finding in report.findings if finding.verdict not in ("pass", "new")]
    advice = _what_would_decide(unclear, report)
    advice += " --allow lets that through." * report.accepted
    count = f"{len(unclear)} of {len(report.findings)} benchmarks"
    return [f": {count}", *where, " could not be cleared against ", *against, f" at {threshold}.{advice}"]


def _what_would_decide(unclear: Sequence[Finding], report: GateReport) -> str:
    if not (close := [finding for finding in unclear if finding.passes_at]):
        return ""
    seconds = report.seconds + sum(finding.seconds_to_decide or 0 for finding in close)
    rounded = math.ceil(seconds / (unit := 10 ** max(int(math.log10(seconds + 1)) - 1, 0))) * unit
    threshold = math.ceil(1000 * max(finding.passes_at or 0 for finding in close)) / 1000
    lower = f", and --threshold {_percent(threshold)} would have passed" if threshold < 1 else ""
    return f" About --budget {rounded} should decide {'it' if len(close) == 1 else 'them'}{lower}."


def _gains(names: Sequence[Verbatim], report: GateReport) -> list[str]:
    faster = [
        (name, finding) for name, finding in zip(names, report.findings, strict=True) if finding.improved
    ]
    parts = [" Improved: ", *_with_ratios(faster[:_MOST_NAMED], report.metric)] if faster else []
    parts += [f" and {len(faster) - _MOST_NAMED} more." if len(faster) > _MOST_NAMED else "."] * bool(faster)
    count = sum(bool(finding.ratio) for finding in report.findings)
    if count > 1 and (mean := report.geometric_mean):
        parts.append(f" Geometric mean of {count} benchmarks: {format_ratio(mean)}.")
    return parts


def _with_ratios(named: Sequence[tuple[Verbatim, Finding]], metric: str) -> list[str]:
    def amount(finding: Finding) -> str:
        which = "" if finding.decisive is finding else " in its first call"
        timed = f"{format_ratio(ratio)}{which}" if (ratio := finding.decisive.ratio) else ""
        grown = growth_text(finding.memory) if finding.memory else ""
        amounts = f" in {metric}, ".join(filter(None, [timed, grown]))
        return f" ({amounts})" if amounts else ""

    return listed([name, amount(finding)] for name, finding in named)


def _percent(fraction: float) -> str:
    return f"{fraction * 100:g}%"
