"""A race as one table, one chart of characters and its crossovers."""

import math
from collections.abc import Mapping, Sequence, Sized
from functools import partial
from string import ascii_uppercase

from truecycles.report.content import charts
from truecycles.report.content.conditions import footnotes
from truecycles.report.content.figures import by_mean, centre, count_text, is_threaded, labels, warning_note
from truecycles.report.content.memory import memory_columns
from truecycles.report.content.simulated import simulated_tables
from truecycles.report.document import Column, Document, Gallery, Listing, Note, Table, Verbatim
from truecycles.results.records import Caveat, Race, Result, Standing, Sweep, results_of
from truecycles.text import short_name
from truecycles.units import format_count, format_ratio, format_seconds, format_size

_LONGEST_HEADING = 24
_WIDTH = 56


def race_blocks(race: Race, fits: Sequence[Note]) -> Document:
    """`fits` has a note for each sweep."""
    names, results = _names(race), results_of(race)
    lettered = max(map(len, names.values())) > _LONGEST_HEADING
    tags: Mapping[str, str] = dict(zip(names, _letters(names), strict=True)) if lettered else names
    key = [Note("finding", f"{tags[own]} is ", name) for own, name in names.items()] * lettered
    method = (
        f"A winner is faster than each rival, by over {race.margin * 100:g}% in time. The ratios' intervals "
        "hold for all sizes and pairs together."
    )
    return [
        Table(_columns(race, tags)),
        *key,
        _overlay(race, list(names.values())),
        *race_findings(race),
        *fits,
        *(note for sweep in race.sweeps for note in _warnings(sweep, names[sweep.name])),
        *simulated_tables(results),
        Note("footnote", method),
        *footnotes(results),
        Gallery(partial(charts.race, race, list(names.values()))),
    ]


def race_findings(race: Race) -> list[Note]:
    names = _names(race)
    notes = [
        Note(
            "finding",
            names[each.after],
            " overtakes ",
            names[each.before],
            f" near size {format_size(float(f'{each.size:.3g}'))}",
            f" (between {format_size(each.low)} and {format_size(each.high)}).",
        )
        for each in race.crossovers
    ]
    if notes:
        return notes
    winners = [each.winner for each in race.standings]
    for name in dict.fromkeys(filter(None, winners)):
        count = winners.count(name)
        where = "every size" if count == len(winners) else f"{count} of {len(winners)} sizes"
        notes.append(Note("finding", "No crossover was found: ", names[name], f" wins at {where}."))
    return notes or [Note("finding", "No crossover was found, and no size has a winner.")]


def _letters(names: Sized) -> list[str]:
    return [ascii_uppercase[number % len(ascii_uppercase)] for number in range(len(names))]


def _names(race: Race) -> dict[str, Verbatim]:
    own = [sweep.name for sweep in race.sweeps]
    return dict(zip(own, labels(own, own), strict=True))


def _columns(race: Race, tags: Mapping[str, str]) -> list[Column]:
    standings, results = race.standings, results_of(race)
    # Verdicts are about time, which the calling thread's cycles don't always follow.
    in_time = any(is_threaded(r) or any(w.code == "off-cpu" for w in r.warnings) for r in results)

    def cost(result: Result) -> str:
        mean = by_mean(result)
        return format_seconds(centre(result.seconds, mean)) if in_time else count_text(result.cycles, mean)

    columns = [Column("size", [format_size(each.size) for each in standings])]
    columns.append(Column("winner", [_winner(each, tags) for each in standings], "text"))
    if len(tags) > 2:
        columns.append(Column("next", [tags[s.order[1]] if s.winner else "" for s in standings], "text"))
    ratios = [
        [format_ratio(r, factor=True) for r in (each.ratio, each.low, each.high) if r] for each in standings
    ]
    columns.append(Column("next takes" if len(tags) > 2 else "other takes", ["".join(r[:1]) for r in ratios]))
    columns.append(Column("95% interval", [" to ".join(row[1:]) for row in ratios]))
    unit = "time" if in_time else "cycles"
    columns += [Column(f"{tags[s.name]}: mean {unit}", list(map(cost, s.results))) for s in race.sweeps]
    for sweep in race.sweeps:
        peak = memory_columns(sweep.results)[:1]
        columns += [own._replace(heading=f"{tags[sweep.name]}: {own.heading}") for own in peak]
    ends = [", ".join(f"leaves {level}" for level in _levels(race, each.size)) for each in standings]
    return columns + [Column("cache", ends, "text")] * any(ends)


def _winner(at: Standing, tags: Mapping[str, str]) -> str:
    if at.winner:
        return tags[at.winner]
    if len(at.tied) in (0, len(tags)):
        return "tie" if at.tied else "undecided"
    return "tie: " + ", ".join(tags[name] for name in tags if name in at.tied)


def _levels(race: Race, size: float) -> list[str]:
    return [f"L{level}" for level, at in charts.cache_ends(race.sweeps).items() if at == size]


def _overlay(race: Race, names: Sequence[str]) -> Listing:
    """A row for each size, with each target's letter at its cost."""
    curves = list(map(charts.per_element, race.sweeps))
    costs = [cost for curve in curves for cost in curve.values()] or [1]
    least, most = min(costs), max(*costs, min(costs) * 1.5)
    sizes = race.sweeps[0].sizes
    margin = max(len(format_size(size)) for size in sizes)
    lines = ["median cycles per element, by size, on a log scale; * marks an overlap"]
    lines += [f"{letter} {name}" for letter, name in zip(_letters(names), names, strict=True)]
    for size in sizes:
        row = [" "] * _WIDTH
        for letter, curve in zip(_letters(names), curves, strict=True):
            if size in curve:
                at = round((_WIDTH - 1) * math.log(curve[size] / least) / math.log(most / least))
                row[at] = letter if row[at] == " " else "*"
        lines += [f"{'':{margin}} |{f' {level} ends ':-^{_WIDTH}}" for level in _levels(race, size)]
        lines.append(f"{format_size(size):>{margin}} |{''.join(row).rstrip()}")
    left, right = format_count(least), format_count(most)
    lines += [f"{'':{margin}} +{'-' * _WIDTH}", f"{'':{margin}}  {left}{right:>{max(_WIDTH - len(left), 1)}}"]
    return Listing("\n".join(lines), sketch=True)


def _warnings(sweep: Sweep, name: Verbatim) -> list[Note]:
    """One of each kind, with the sizes that have it. The fit's note already says if it is not linear."""
    kinds: dict[str, list[tuple[float, Caveat]]] = {}
    for size, result in zip(sweep.sizes, sweep.results, strict=True):
        for warning in result.warnings:
            kinds.setdefault(warning.code, []).append((size, warning))
    notes = []
    for found in kinds.values():
        sizes = short_name(", ".join(format_size(size) for size, _ in found))
        where = "" if len(found) == len(sweep.sizes) else f" at size{'s' * (len(found) > 1)} {sizes}"
        notes.append(warning_note(found[0][1], name, where))
    return notes
