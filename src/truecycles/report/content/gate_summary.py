"""The gate's verdict, and the few lines that stand beside it."""

import math
from collections.abc import Iterator, Sequence

from truecycles.report.content.figures import listed
from truecycles.report.content.memory import growth_text
from truecycles.report.content.profiles import headline
from truecycles.report.document import Note, Ruling, Verbatim
from truecycles.results.findings import Finding, GateReport, PackageChange
from truecycles.text import short_name
from truecycles.units import format_ratio

MOST_NAMED = 3


def verdict_note(report: GateReport) -> Note:
    return Note("conclusion", Ruling(report.verdict.capitalize()), ": ", *_verdict(report), ".")


def summary_notes(report: GateReport, names: Sequence[Verbatim], *, problems: bool) -> Iterator[Note]:
    """With `problems`, also the first line of the first few of those."""
    named = list(zip(names, report.findings, strict=True))
    if changes := report.packages:
        yield Note("finding", "Packages differ: ", *_first(list(map(_package, changes))), ".")
    if faster := [[name, _amount(f, report.metric)] for name, f in named if f.improved]:
        yield Note("finding", "Improved: ", *_first(faster), ".")
    if (count := sum(bool(f.ratio) for f in report.findings)) > 1 and (mean := report.geometric_mean):
        yield Note("finding", f"Geometric mean of {count} benchmarks: {format_ratio(mean)}.")
    troubled = [(name, f.problem) for name, f in named if f.problem and f.verdict in ("failed", "missing")]
    for name, problem in troubled[: MOST_NAMED * problems]:
        lines = problem.strip().splitlines()
        yield Note("finding", name, f": {short_name(lines[0], 200)} ", *map(_code, lines[1:][-1:]))
    if advice := _what_would_decide(report):
        yield Note("finding", advice)
    slower = [(name, f) for name, f in named if f.verdict == "regression"]
    explained = [(name, f, cause) for name, f in slower if (cause := _cause(f))][:MOST_NAMED]
    for name, finding, cause in explained:
        yield Note("finding", name, f"{_amount(finding, report.metric)}: ", *cause)
    told = {finding.name for _, finding, _ in explained}
    if rest := [[name, _amount(f, report.metric)] for name, f in slower if f.name not in told]:
        yield Note("finding", "Also worse: " if explained else "Worse: ", *_first(rest), ".")


def some(names: Sequence[Verbatim]) -> list[str]:
    return _first([[name] for name in names])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def percent(fraction: float) -> str:
    return f"{fraction * 100:g}%"


def _first(items: Sequence[Sequence[str]]) -> list[str]:
    return [*listed(items[:MOST_NAMED]), f" and {len(items) - MOST_NAMED:,} more" * (len(items) > MOST_NAMED)]


def _code(text: str) -> Verbatim:
    return Verbatim(short_name(text, 120))


def _verdict(report: GateReport) -> list[str]:
    findings = report.findings
    old, new = ([" with ", _code(name)] for name in report.environments) if report.environments else ([], [])
    against = [_code(report.revision), f" ({report.commit[:7]})", *old]
    where = [*([" at ", _code(report.candidate)] if report.candidate else []), *new]
    threshold = percent(report.threshold) + f" in {report.metric}" * (report.metric != "time")
    limits = [finding.memory.threshold for finding in findings if finding.memory]
    threshold += f" ({percent(limits[0])} for memory)" if limits else ""
    worse, whole = "worse" if limits else "slower", counted(len(findings), "benchmark")
    if not findings:
        return ["this shard has no benchmarks"]
    if all(finding.verdict == "new" for finding in findings):
        return ["every benchmark", *where, " is new, so none was compared with ", *against]
    if report.verdict == "pass":
        return ["no benchmark", *where, f" is {worse} than at ", *against, f" by over {threshold}"]
    if count := sum(finding.verdict == "regression" for finding in findings):
        verb = "is" if count == 1 else "are"
        return [f"{count} of {whole}", *where, f" {verb} {worse} than at ", *against, f" by over {threshold}"]
    count = sum(finding.verdict not in ("pass", "new") for finding in findings)
    allowed = ", which --allow lets through" * report.accepted
    return [
        f"{count} of {whole}",
        *where,
        " could not be cleared against ",
        *against,
        f" at {threshold}{allowed}",
    ]


def _package(change: PackageChange) -> list[str]:
    name, before, after = change.name, change.before, change.after
    versions = (
        f"{before} to {after}" if before and after else f"{after} is new" if after else f"{before} is gone"
    )
    return [_code(name), f" {short_name(versions)}"]


def _cause(finding: Finding) -> list[str]:
    if finding.modules:
        first = finding.modules[0]
        by = [", which ", _code(first.importer), " imports,"] if first.importer else []
        return [_code(first.module), *by, " is new." if first.new else " is slower to import."]
    if finding.memory and finding.memory.lines and not finding.profile:
        line = finding.memory.lines[0]
        return [_code(line.function), " allocates more, at ", _code(f"{line.file}:{line.line}"), "."]
    return headline(finding.profile, slower=True) if finding.profile else []


def _amount(finding: Finding, metric: str) -> str:
    which = "" if finding.decisive is finding else " in its first call"
    timed = f"{format_ratio(ratio)}{which}" if (ratio := finding.decisive.ratio) else ""
    grown = growth_text(finding.memory) if finding.memory else ""
    amounts = f" in {metric}, ".join(filter(None, [timed, grown]))
    return f" ({amounts})" if amounts else ""


def _what_would_decide(report: GateReport) -> str:
    close = [
        finding for finding in report.findings if finding.passes_at and finding.verdict == "inconclusive"
    ]
    if report.verdict == "regression":
        count = sum(finding.verdict == "inconclusive" for finding in report.findings)
        return f"Inconclusive: {counted(count, 'other')}." * bool(count)
    if not close:
        return ""
    seconds = report.seconds + sum(finding.seconds_to_decide or 0 for finding in close)
    rounded = math.ceil(seconds / (unit := 10 ** max(int(math.log10(seconds + 1)) - 1, 0))) * unit
    threshold = math.ceil(1000 * max(finding.passes_at or 0 for finding in close)) / 1000
    lower = f", and --threshold {percent(threshold)} would have passed" if threshold < 1 else ""
    return f"About --budget {rounded} should decide {'it' if len(close) == 1 else 'them'}{lower}."
