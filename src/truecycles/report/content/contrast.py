"""Two saved runs side by side, as a document and as JSON."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec

from truecycles.report.content.charts import distribution
from truecycles.report.content.conditions import RowConditions, both_sides, phrases_of
from truecycles.report.content.figures import (
    by_mean,
    centre,
    change_columns,
    count_text,
    interfered,
    is_threaded,
    labels,
    listed,
    typical_notes,
    warning_note,
    warning_notes,
)
from truecycles.report.content.simulated import left_out, simulated_changes
from truecycles.report.document import Chart, Column, Document, Gallery, Note, Ruling, Table, Verbatim
from truecycles.results.provenance import commit_text, source_text
from truecycles.stats.contrast import ASSUMED_DRIFT, ASSUMED_SPREAD, Contrast, Match
from truecycles.text import short_name
from truecycles.units import format_seconds

MAX_CHARTED = 40
"""Benchmarks with charts of their own, in each file and each contrast. The tables hold them all."""


def contrast_document(contrast: Contrast) -> Document:
    """A row is of means if both its results are."""
    matches = contrast.matches
    if not matches:
        return [
            Note(
                "remark",
                Verbatim(contrast.baseline),
                " and ",
                Verbatim(contrast.candidate),
                " have no benchmark in common.",
            )
        ]
    own = [m.after.name if m.after.name == m.before.name else m.name for m in matches]
    names = labels(own, [m.name for m in matches])
    means = [by_mean(m.before, m.after) for m in matches]
    sides = {"A": [m.before for m in matches], "B": [m.after for m in matches]}
    rows = [
        both_sides(phrases_of(m.before, mean), phrases_of(m.after, mean), ("in A", "in B"))
        for m, mean in zip(matches, means, strict=True)
    ]
    conditions = RowConditions(rows)
    columns = [Column("benchmark", names, "text")]
    quantities = {"time": "seconds", "cycles": "cycles"}
    if any(map(is_threaded, sides["A"] + sides["B"])):
        quantities["all threads"] = "all_cycles"
    for heading, field in quantities.items():
        for letter, results in sides.items():
            stats = zip((getattr(result, field) for result in results), means, strict=True)
            cells = [format_seconds(centre(*s)) if field == "seconds" else count_text(*s) for s in stats]
            columns.append(Column(f"{heading} {letter}", cells))
    absent = ["n/a" if interfered(m.before.warnings + m.after.warnings) else "too small" for m in matches]
    columns += change_columns(matches, absent, "range")
    columns += [Column("verdict", [Ruling(m.verdict) for m in matches], "text"), *conditions.columns(rows)]
    files = zip(sides.items(), (contrast.baseline, contrast.candidate), strict=True)
    lone = {"A": contrast.only_baseline, "B": contrast.only_candidate}
    return [
        *(
            Note(
                "finding",
                f"{letter} is ",
                Verbatim(label),
                ": " + ", ".join(filter(None, [results[0].machine.date, commit_text(results[0].machine)])),
                f"; cycles {source_text(results)}" * any(result.cycles for result in results),
            )
            for (letter, results), label in files
        ),
        Table(columns, matches, contrast.margin),
        *typical_notes(names, matches),
        *simulated_changes(names, [m.simulated for m in matches]),
        *(
            Note(
                "finding",
                f"Only in {letter}: ",
                *listed([Verbatim(short_name(name, 200))] for name in only),
                ".",
            )
            for letter, only in lone.items()
            if only
        ),
        *map(warning_note, contrast.warnings),
        *(note for letter, results in sides.items() for note in warning_notes(results, f" in {letter}")),
        Note(
            "footnote", conditions.sentence(f"Figures are {conditions.common.get('statistic', 'as marked,')}")
        ),
        Note("footnote", _spread_text(matches)),
        *(
            Note("footnote", f"Simulated instructions are Valgrind's. {left_out(programs=programs)}")
            for programs in sorted({bool(m.after.program) for m in matches if m.simulated})
        ),
        Gallery(partial(_distributions, names, matches)),
    ]


def contrast_json(contrast: Contrast) -> dict[str, Any]:
    return {
        "baseline": contrast.baseline,
        "candidate": contrast.candidate,
        "margin": contrast.margin,
        "changes": [_match_json(match) for match in contrast.matches],
        "only_in_baseline": contrast.only_baseline,
        "only_in_candidate": contrast.only_candidate,
        "warnings": msgspec.to_builtins(contrast.warnings),
    }


def _distributions(names: Sequence[str], matches: Sequence[Match]) -> list[Chart]:
    pairs = zip(names[:MAX_CHARTED], matches, strict=False)
    return [distribution([match.before, match.after], name, ["A", "B"]) for name, match in pairs]


def _spread_text(matches: Sequence[Match]) -> str:
    """What the ranges of time rest on."""
    if all(match.spread_measured for match in matches):
        return (
            "The ranges of time hold the spread between each run's processes, and an assumed "
            f"{ASSUMED_DRIFT:.0%} for drift between the runs, so they are not confidence intervals. "
            "Processes that shared their core are left out where others did not. "
            "To resolve a smaller change, use `truecycles gate`."
        )
    return (
        f"A run in one process is one observation, and identical code can differ by {ASSUMED_SPREAD:.0%} "
        "between two of them. The ranges of time assume as much, and are not confidence intervals. "
        "To resolve a smaller change, use "
        "`truecycles bench --processes 10` for both runs, or `truecycles gate`."
    )


def _match_json(match: Match) -> dict[str, Any]:
    figures = ("cycles", "all_cycles", "cycle_source", "seconds", "hz", "warnings", "simulated")
    return {
        **{key: getattr(match, key) for key in ("name", "ratio", "low", "high", "typical_ratio", "verdict")},
        "simulated": msgspec.to_builtins(match.simulated),
        "spread": "measured" if match.spread_measured else "assumed",
        "baseline": {key: msgspec.to_builtins(getattr(match.before, key)) for key in figures},
        "candidate": {key: msgspec.to_builtins(getattr(match.after, key)) for key in figures},
    }
