"""What `bisect` found, as a document."""

from truecycles.report.content.figures import listed
from truecycles.report.content.gate import gate_comment, gate_document
from truecycles.report.document import Column, Document, Listing, Note, Ruling, Table, Verbatim
from truecycles.results.findings import Bisection, BisectStep
from truecycles.text import short_name
from truecycles.units import format_ratio

_NO_SEARCH = {
    "no-slowdown": "there is no slowdown between the two ends.",
    "inconclusive": "the two ends did not pass, but show no slowdown that could be sized.",
}


def bisection_document(found: Bisection, fold: bool) -> Document:
    if found.outcome in _NO_SEARCH:
        ending = Note("conclusion", Ruling("No commit is named"), f": {_NO_SEARCH[found.outcome]}")
        return [*(gate_comment if fold else gate_document)(found.gate), ending]
    steps = found.steps
    columns = [
        Column("commit", [Verbatim(step.commit[:8]) for step in steps], "text"),
        Column("subject", [_subject(found, step.commit) for step in steps], "text", optional=1),
        Column("against", [Verbatim(step.against[:8]) for step in steps], "text"),
        Column(f"{found.gate.metric} change", list(map(_amount, steps))),
        Column("95% interval", list(map(_interval, steps))),
        Column("pairs", [str(step.pairs or "") for step in steps]),
    ]
    document: Document = [Table(columns)]
    for step in steps:
        headline, _, details = (step.problem or "").partition("\n")
        document += [Note("finding", Verbatim(step.commit[:8]), f": {headline}")] if headline else []
        document += [Listing(details)] if details and step.commit in found.candidates else []
    others = [f.name for f in found.gate.findings if f.verdict == "regression" and f.name != found.benchmark]
    if others:
        names = listed([Verbatim(name)] for name in others)
        document.append(
            Note("finding", "Also slower, and not followed: ", *names, ". Choose one with `-- -k`.")
        )
    document.append(Note("footnote", f"The search took {found.seconds:g} s."))
    if not found.culprit:
        document += [Note("finding", Verbatim(c[:8]), " ", _subject(found, c)) for c in found.candidates]
    return [*document, Note("conclusion", *_conclusion(found))]


def _conclusion(found: Bisection) -> list[str]:
    name, whole = Verbatim(found.benchmark or ""), f"{_change(found.whole)} over the whole range"
    if culprit := found.culprit:
        commit = Verbatim(culprit), " (", _subject(found, culprit), ")"
        return [Ruling("Found"), ": ", *commit, " slowed ", name, f" by {_change(found.own)}, of {whole}."]
    count = len(found.candidates)
    where = {
        "spread": f"It is spread over several commits, mostly among the {count} listed.",
        "skipped": f"It came with one of the {count} listed, of which only the last could be measured.",
    }
    return [Ruling("No single commit"), ": ", name, f" slowed by {whole}. {where[found.outcome]}"]


def _subject(found: Bisection, commit: str) -> Verbatim:
    return Verbatim(short_name(found.subjects[commit], 60))


def _amount(step: BisectStep) -> str:
    return format_ratio(step.ratio) if step.ratio else "hung" if step.hung else step.direction or "skipped"


def _interval(step: BisectStep) -> str:
    return " to ".join(format_ratio(end, like=step.ratio) for end in (step.low, step.high) if end)


def _change(step: BisectStep | None) -> str:
    if step and step.ratio:
        return f"{format_ratio(step.ratio)} ({_interval(step)})"
    return "a hang" if step and step.hung else "an amount that has no ratio"
