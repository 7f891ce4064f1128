"""The gate's report, in the terminal and as Markdown for a pull request."""

import re
import textwrap

from rich.console import Console
from rich.text import Text

from truecycles.report.contrast import ratio_cells
from truecycles.report.markdown import code_span, document, prose, table_lines, warning_item
from truecycles.report.summary import Table
from truecycles.report.terminal import print_table, say, warning_line
from truecycles.results.findings import Cost, Finding, GateReport
from truecycles.results.records import Caveat
from truecycles.text import printable, short_name
from truecycles.units import format_count, format_ratio, format_seconds

_HEADINGS = [
    *("benchmark", "cycles before", "cycles now", "time now"),
    *("time change", "interval", "resolves", "pairs", "verdict"),
]
_STYLES = {"regression": "bold red", "pass": "bold green", "inconclusive": "bold yellow"}
_WHOLE = 10_000


def print_gate(report: GateReport, console: Console) -> None:
    print_table(_table(report), console)
    for names, problem in _problems(report):
        headline, _, details = problem.partition("\n")
        say(console, f"\n- {names}: {printable(headline)}")
        if details:
            say(console, textwrap.indent(printable(details, keep="\n\t"), "      "), "dim")
    lines = [warning_line(*pair) for pair in _warnings(report)]
    lines += [Text(f"- {printable(note)}") for note in report.notes]
    for line in [""] * bool(lines) + lines:
        say(console, line)
    say(
        console,
        Text.assemble("\n", (report.verdict.capitalize(), _STYLES[report.verdict]), _conclusion(report)),
    )
    for sentence in _method(report):
        say(console, printable(sentence), "dim")


def gate_markdown(report: GateReport) -> str:
    table = _table(report)
    rows = [[code_span(name), *cells] for name, *cells in table.rows]
    problems = []
    for names, problem in _problems(report):
        headline, _, details = problem.partition("\n")
        problems.append([f"{names}: {prose(headline)}", *_fenced(details)])
    return document(
        [f"**{report.verdict.capitalize()}**{_conclusion(report)}"],
        table_lines(table.headings, rows, (0, -1)),
        *problems,
        [
            *(warning_item(*pair) for pair in _warnings(report)),
            *(f"- {prose(note)}" for note in report.notes),
        ],
        [prose(" ".join(_method(report)))],
    )


def _names(report: GateReport) -> dict[str, str]:
    """Without the test's file, unless that would make two alike."""
    whole = [finding.name for finding in report.findings]
    short = [short_name(name.partition("::")[2] or name, 100) for name in whole]
    return {
        name: own if short.count(own) == 1 else short_name(name, _WHOLE)
        for name, own in zip(whole, short, strict=True)
    }


def _table(report: GateReport) -> Table:
    names = _names(report)
    return Table(_HEADINGS, [[names[f.name], *_cells(f, report.threshold)] for f in report.findings])


def _cells(finding: Finding, threshold: float) -> list[str]:
    if not (finding.before and finding.after):
        return [""] * (len(_HEADINGS) - 2) + [finding.verdict]
    own = "" if finding.threshold in (None, threshold) else f" at {_percent(finding.threshold or 0)}"
    return [
        *map(_cycles, (finding.before, finding.after)),
        format_seconds(finding.after.seconds),
        *ratio_cells(finding.ratio, finding.low, finding.high),
        "n/a" if finding.resolution is None else f"{finding.resolution:.2%}",
        str(finding.pairs),
        finding.verdict + own,
    ]


def _cycles(cost: Cost) -> str:
    return format_count(cost.cycles)


def _problems(report: GateReport) -> list[tuple[str, str]]:
    """Each problem once, after the benchmarks that have it."""
    names, having = _names(report), dict[str, list[str]]()
    for finding in report.findings:
        if finding.problem:
            having.setdefault(finding.problem, []).append(code_span(names[finding.name]))
    return [(", ".join(spans), problem) for problem, spans in having.items()]


def _warnings(report: GateReport) -> list[tuple[str, Caveat]]:
    names = _names(report)
    return [(f" for {code_span(names[f.name])}", warning) for f in report.findings for warning in f.warnings]


def _conclusion(report: GateReport) -> str:
    names = _names(report)
    against = f"{code_span(printable(report.revision))} ({report.commit[:7]})"
    threshold = _percent(report.threshold)
    if report.verdict == "pass":
        return f": no benchmark is slower than at {against} by the threshold of {threshold}."
    if report.verdict == "regression":
        slower = (
            code_span(names[finding.name]) + (f" ({format_ratio(finding.ratio)})" if finding.ratio else "")
            for finding in report.findings
            if finding.verdict == "regression"
        )
        return f" against {against}, past the threshold of {threshold}: {', '.join(slower)}."
    unclear = [finding for finding in report.findings if finding.verdict != "pass"]
    advice = " A larger --budget narrows the intervals." if any(finding.ratio for finding in unclear) else ""
    count = f"{len(unclear)} of {len(report.findings)} benchmarks"
    return f": {count} could not be cleared against {against} at the threshold of {threshold}.{advice}"


def _method(report: GateReport) -> list[str]:
    if not (machine := report.machine):
        return []
    return [
        'The intervals hold together with 95% confidence; "resolves" is the smallest change visible here.',
        f"Core cycles per call, {report.cycles}. The gate took {report.seconds:g} s.",
        f"{machine.processor_name}, {machine.python}, {machine.system}.",
    ]


def _percent(fraction: float) -> str:
    return f"{fraction * 100:g}%"


def _fenced(text: str) -> list[str]:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return ["", fence, printable(text, keep="\n\t"), fence] if text else []
