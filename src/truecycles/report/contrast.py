"""Two saved runs side by side: as table rows and words, in the terminal, as Markdown and as JSON."""

from collections.abc import Iterator
from itertools import starmap
from typing import Any

import msgspec
from rich.console import Console
from rich.text import Text

from truecycles.report import summary
from truecycles.report.markdown import code_span, document, prose, table_lines, warning_item
from truecycles.report.terminal import print_table, say, warning_line
from truecycles.results.provenance import source_text
from truecycles.results.records import Caveat, Result
from truecycles.stats.contrast import ASSUMED_DRIFT, ASSUMED_SPREAD, Contrast, Match
from truecycles.text import printable, short_name
from truecycles.units import format_count, format_ratio, format_seconds

_HEADINGS = [
    "benchmark",
    "cycles A",
    "cycles B",
    "time A",
    "time B",
    "time change",
    "95% interval",
    "verdict",
]


def contrast_table(contrast: Contrast) -> summary.Table:
    rows = [
        [
            name,
            *(format_count(side.cycles.median if side.cycles else None) for side in (m.before, m.after)),
            *(format_seconds(side.seconds.median) for side in (m.before, m.after)),
            *ratio_cells(m.ratio, m.low, m.high),
            m.verdict,
        ]
        for name, m in zip(match_names(contrast), contrast.matches, strict=True)
    ]
    return summary.Table(_HEADINGS, rows)


def ratio_cells(ratio: float | None, low: float | None, high: float | None) -> list[str]:
    if ratio is None or low is None or high is None:
        return ["too small", "n/a"]
    return [format_ratio(ratio), f"{format_ratio(low, like=ratio)} to {format_ratio(high, like=ratio)}"]


def match_names(contrast: Contrast) -> list[str]:
    """Without the test's file, unless that would make two alike."""
    own = [m.after.name if m.after.name == m.before.name else m.name for m in contrast.matches]
    names = own if len(set(own)) == len(own) else [m.name for m in contrast.matches]
    return summary.short_names(
        [msgspec.structs.replace(m.after, name=name) for name, m in zip(names, contrast.matches, strict=True)]
    )


def unmatched(contrast: Contrast) -> list[tuple[str, str]]:
    """Each benchmark that only one run has, with that run's letter."""
    sides = ("A", contrast.only_baseline), ("B", contrast.only_candidate)
    return [(letter, short_name(name, 200)) for letter, names in sides for name in names]


def spread_note(contrast: Contrast) -> str:
    """What the intervals rest on."""
    if all(match.spread_measured for match in contrast.matches):
        return (
            f"The intervals include the spread between each run's processes, and {ASSUMED_DRIFT:.0%} for "
            "drift between the runs. Processes that shared their core are left out where others did not. "
            "To resolve a smaller change, use `truecycles gate`."
        )
    return (
        f"A run in one process is one observation, and identical code can differ by {ASSUMED_SPREAD:.0%} "
        "between two of them, so the intervals allow for that. To resolve a smaller change, use "
        "`truecycles bench --processes 10` for both runs, or `truecycles gate`."
    )


def print_contrast(contrast: Contrast, console: Console) -> None:
    for subject, facts in _introductions(contrast):
        say(console, f"- {subject}: {printable(facts)}")
    console.print()
    print_table(contrast_table(contrast), console)
    notes = [*map(Text, _unmatched_items(contrast)), *starmap(warning_line, _warnings(contrast))]
    if notes:
        console.print()
    for note in notes:
        say(console, note)
    console.print()
    say(console, spread_note(contrast), "dim")


def contrast_markdown(contrast: Contrast) -> str:
    if not contrast.matches:
        files = " and ".join(code_span(printable(label)) for label in (contrast.baseline, contrast.candidate))
        return document([f"{files} have no benchmark in common."], _unmatched_items(contrast))
    table = contrast_table(contrast)
    return document(
        [f"- {subject}: {prose(facts)}" for subject, facts in _introductions(contrast)],
        table_lines(table.headings, [[code_span(name), *cells] for name, *cells in table.rows], (0, -1)),
        [*_unmatched_items(contrast), *starmap(warning_item, _warnings(contrast))],
        [spread_note(contrast)],
    )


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


def sides(contrast: Contrast) -> list[tuple[str, str, list[Result]]]:
    return [
        ("A", contrast.baseline, [match.before for match in contrast.matches]),
        ("B", contrast.candidate, [match.after for match in contrast.matches]),
    ]


def _introductions(contrast: Contrast) -> Iterator[tuple[str, str]]:
    for letter, label, results in sides(contrast):
        facts = f"{results[0].machine.date}; cycles {source_text(results)}"
        yield f"{letter} is {code_span(printable(label))}", facts


def _unmatched_items(contrast: Contrast) -> list[str]:
    return [f"- {code_span(name)} is only in {letter}." for letter, name in unmatched(contrast)]


def _warnings(contrast: Contrast) -> Iterator[tuple[str, Caveat]]:
    """Those about the comparison, then each run's own, with words for what each concerns."""
    yield from (("", warning) for warning in contrast.warnings)
    for letter, _, results in sides(contrast):
        for name, warning in summary.named_warnings(results):
            yield f" for {code_span(name)} in {letter}" if name else f" in {letter}", warning


def _match_json(match: Match) -> dict[str, Any]:
    figures = ("cycles", "cycle_source", "seconds", "hz", "warnings")
    return {
        **{key: getattr(match, key) for key in ("name", "ratio", "low", "high", "verdict")},
        "spread": "measured" if match.spread_measured else "assumed",
        "baseline": {key: msgspec.to_builtins(getattr(match.before, key)) for key in figures},
        "candidate": {key: msgspec.to_builtins(getattr(match.after, key)) for key in figures},
    }
