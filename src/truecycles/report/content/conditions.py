"""How figures were measured. What all rows share is said once, and the rest in each row."""

from collections.abc import Sequence

from truecycles.report.content.figures import by_mean
from truecycles.report.content.memory import unseen_text
from truecycles.report.content.simulated import simulated_text
from truecycles.report.document import Column, Note
from truecycles.results.provenance import (
    FROM_GOOGLE,
    commit_text,
    is_compiled_block,
    source_label,
    source_text,
    unit_of,
)
from truecycles.results.records import Result
from truecycles.units import format_size

Phrases = dict[str, str]
"""One row's conditions in words, by topic. A topic with nothing to say has an empty phrase."""


def phrases(*, per: float, gc: bool | None, shared_core: bool | None, unit: str = "call") -> Phrases:
    return {
        "unit": f"per {unit}" + ("" if per == 1 else f" divided by {format_size(per)}"),
        "gc": "" if gc is None else "GC on" if gc else "GC paused",
        "core": "shared core" if shared_core else "",
    }


def phrases_of(result: Result, mean: bool | None = None) -> Phrases:
    settings, program = result.settings, result.program
    unit, several = (
        unit_of(result),
        "layouts" if is_compiled_block(result) and result.extra["compiler"] else "processes",
    )
    gc = settings.gc if unit == "call" else None
    covered = f"intervals cover {settings.processes} {several}"
    if settings.processes <= 1:
        allows = result.seconds.mean_error is not None
        covered = "intervals allow for other runs" if allows else "intervals cover this run only"
    return {
        "statistic": "means" if (by_mean(result) if mean is None else mean) else "medians",
        "source": source_label(result),
        "processes": "" if program else covered,
        "runs": f"{len(result.samples)} runs" if program else "",
        **phrases(per=settings.per, gc=gc, shared_core=result.shared_core, unit=unit),
    }


def both_sides(before: Phrases, after: Phrases, sides: tuple[str, str]) -> Phrases:
    """For a row that holds two measurements."""
    return {
        topic: phrase
        if phrase == after[topic]
        else ", ".join(
            f"{own} {side}" for own, side in zip((phrase, after[topic]), sides, strict=True) if own
        )
        for topic, phrase in before.items()
    }


class RowConditions:
    """Of all the rows that share a footnote, which may be in several tables."""

    def __init__(self, rows: Sequence[Phrases]) -> None:
        first = rows[0] if rows else {}
        self.common = {topic: own for topic, own in first.items() if all(row[topic] == own for row in rows)}

    def heading(self, quantity: str) -> str:
        return f"{self.common.get('statistic', '').removesuffix('s')} {quantity}".lstrip()

    def columns(self, rows: Sequence[Phrases]) -> list[Column]:
        """A shared core is marked in the row itself, even if all have it."""
        said = self.common.keys() - {"core"}
        cells = ["; ".join(own for topic, own in row.items() if own and topic not in said) for row in rows]
        return [Column("conditions", cells, "text")] if any(cells) else []

    def sentence(self, subject: str, source: str | None = None, said: Sequence[str] = ()) -> str:
        """Such as "Core cycles per call, estimated at 3.00 GHz; GC on", less the topics in `said`."""
        start = " ".join(filter(None, [subject, self.common.get("unit")])) + (f", {source}" if source else "")
        skipped = ("statistic", "source", "unit", *said)
        return (
            "; ".join([start, *(own for topic, own in self.common.items() if own and topic not in skipped)])
            + "."
        )


def conditions_of(results: Sequence[Result]) -> RowConditions:
    return RowConditions(list(map(phrases_of, results)))


def conditions_text(results: Sequence[Result]) -> list[str]:
    """How and where the results were measured, and why any count is missing."""
    conditions = conditions_of(results)
    if all(FROM_GOOGLE in result.extra for result in results):
        return [
            "Time per iteration, as Google Benchmark measured it.",
            f"No cycles: {results[0].reasons.get('cycles')}",
        ]
    lines = [conditions.sentence("Core cycles", source_text(results), said=["core"])]
    lines += dict.fromkeys(
        ", ".join(filter(None, [m.processor_name, m.python, m.system, commit_text(m)])) + "."
        for m in (result.machine for result in results)
    )
    if any(result.shared_core for result in results):
        which = "Another" if "core" in conditions.common else 'In rows marked "shared core", another'
        lines.append(
            f"{which} hardware thread was sharing the core, which can double the cycles of an idle one."
        )
    lines += simulated_text(results)
    if unseen := sorted({name for result in results if result.memory for name in result.memory.unseen}):
        lines.append(unseen_text(unseen))
    if any(result.memory and result.settings.per != 1 for result in results):
        lines.append("Memory is for a whole call.")
    return lines + sorted(
        {
            f"No {name.replace('peak_memory', 'peak memory')}: {reason}"
            for result in results
            for name, reason in result.reasons.items()
            if name != "cycles" or name in result.events or not result.cycles
        }
    )


def footnotes(results: Sequence[Result]) -> list[Note]:
    return [Note("footnote", line) for line in conditions_text(results)]
