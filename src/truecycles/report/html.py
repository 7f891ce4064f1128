"""One self-contained page: no scripts, and nothing fetched. It needs the `report` extra."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import jinja2
from markupsafe import Markup, escape

from truecycles import __version__
from truecycles.report import plots, summary
from truecycles.report.contrast import contrast_table, match_names, ratio_cells, sides, spread_note, unmatched
from truecycles.report.grouping import grouped
from truecycles.results.hardware import hardware_of
from truecycles.results.provenance import source_text
from truecycles.results.records import Caveat, Change, Comparison, Machine, Result, Sweep, results_of
from truecycles.stats.contrast import Contrast, Match, Run
from truecycles.text import printable, short_name
from truecycles.units import format_bytes, format_hz

MAX_CHARTED = 40
"""Benchmarks with charts of their own, in each file and each contrast. The tables hold them all."""


class Chart(NamedTuple):
    title: str
    svg: str
    legend: Sequence[str] = ()
    wide: bool = False


class Ratio(NamedTuple):
    cells: list[str]
    """The name first, the verdict last."""
    marks: tuple[float, ...]
    """Where the ratio and the ends of its interval lie, in percent of the axis. Empty if there is none."""


class Ratios(NamedTuple):
    headings: list[str]
    rows: list[Ratio]
    margin: tuple[float, ...]


@dataclass(kw_only=True)
class Section:
    title: str
    subject: str = ""
    table: summary.Table | None = None
    ratios: Ratios | None = None
    findings: list[str] = field(default_factory=list)
    unmatched: dict[str, list[str]] = field(default_factory=dict)
    warnings: list[tuple[str, Caveat]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    details: list[tuple[str, list[Chart]]] = field(default_factory=list)


class _Allowance:
    """Bounds the time and size of a report on a large suite."""

    def __init__(self) -> None:
        self._left = MAX_CHARTED

    def take(self, wanted: int, section: Section) -> int:
        granted = min(wanted, self._left)
        self._left -= granted
        if granted < wanted:
            section.notes.append(f"Only the first {MAX_CHARTED} benchmarks have charts of their own.")
        return granted


def render(runs: Sequence[Run], contrasts: Sequence[Contrast] = ()) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("truecycles.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(svg=Markup, with_code=_with_code)
    machines = [results_of(run.record)[0].machine for run in runs]
    facts = list(map(_machine_facts, machines))
    return environment.get_template("report.html").render(
        labels=[run.label for run in runs],
        machine=machines[0],
        contrasts=[_contrast_section(contrast) for contrast in contrasts],
        files=[(run.label, _sections(run)) for run in runs],
        facts=[(key, [each[key] for each in facts]) for key in facts[0] if any(each[key] for each in facts)],
        version=__version__,
    )


def _with_code(text: str) -> Markup:
    """Escaped, with what stands between backticks set as code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(printable(text)))))


def _sections(run: Run) -> list[Section]:
    allowance = _Allowance()
    return [
        _sweep_section(group, allowance) if isinstance(group, Sweep) else _results_section(group, allowance)
        for group in grouped(run.record)
    ]


def _results_section(group: Comparison | list[Result], allowance: _Allowance) -> Section:
    results = group.results if isinstance(group, Comparison) else group
    names, table = summary.short_names(results), summary.results_table(results)
    section = Section(
        title="Comparison" if isinstance(group, Comparison) else "Results",
        table=summary.Table(table.headings[:-1], [row[:-1] for row in table.rows]),
        warnings=summary.named_warnings(results),
        notes=[" ".join(summary.conditions_text(results))],
    )
    charted = allowance.take(len(results), section)
    if isinstance(group, Comparison):
        section.ratios = _comparison_ratios(group, names)
        if charted and len(results) <= plots.SERIES:
            section.charts.append(Chart("Distributions", plots.distribution(results, wide=True), names, True))
    if charted:
        section.charts.append(_clock_chart(results, in_turns=isinstance(group, Comparison)))
    for name, result in zip(names[:charted], results, strict=False):
        spread = Chart("Distribution, with the median dashed", plots.distribution([result]))
        order = Chart("Samples over time; grey ones were disturbed and left out", plots.timeline(result))
        section.details.append((name, [spread, order]))
    return section


def _comparison_ratios(comparison: Comparison, names: list[str]) -> Ratios:
    rows = []
    for name, change in zip(names[1:], comparison.changes, strict=True):
        ratio, interval = ratio_cells(change.ratio, change.low, change.high)
        rows.append([name, ratio, interval if change.pairs > 1 else "n/a", change.verdict])
    table = summary.Table([f"against {names[0]}", "time change", "95% interval", "verdict"], rows)
    return _ratios(table, comparison.changes, comparison.margin)


def _sweep_section(sweep: Sweep, allowance: _Allowance) -> Section:
    section = Section(
        title="Sweep",
        subject=short_name(sweep.name),
        table=summary.sweep_table(sweep),
        findings=[f"Fit: {summary.fit_text(sweep)}.", *map(summary.step_text, sweep.steps)],
        warnings=[("", warning) for warning in sweep.warnings],
        notes=[" ".join(summary.conditions_text(sweep.results))],
    )
    if allowance.take(1, section):
        section.charts = [
            Chart("Cycles by size", plots.sweep_total(sweep), ["measured", "fitted line"]),
            Chart("Cycles per element, with 95% intervals", plots.sweep_per_element(sweep)),
            _clock_chart(sweep.results, in_turns=True),
        ]
    return section


def _contrast_section(contrast: Contrast) -> Section:
    section = Section(title="Change", subject=f"A: {contrast.baseline}  →  B: {contrast.candidate}")
    if not contrast.matches:
        section.findings = ["These files have no benchmark in common."]
        return section
    section.ratios = _ratios(contrast_table(contrast), contrast.matches, contrast.margin)
    lone = groupby(unmatched(contrast), itemgetter(0))
    section.unmatched = {letter: [name for _, name in pairs] for letter, pairs in lone}
    section.warnings = [("", warning) for warning in contrast.warnings]
    sources = ", and ".join(f"{source_text(side)} in {letter}" for letter, _, side in sides(contrast))
    section.notes = [f"Cycles are {sources}. {spread_note(contrast)}"]
    charted = _Allowance().take(len(contrast.matches), section)
    section.charts = [
        Chart(name, plots.distribution([match.before, match.after]), ["A", "B"])
        for name, match in zip(match_names(contrast)[:charted], contrast.matches, strict=False)
    ]
    return section


def _clock_chart(results: Sequence[Result], *, in_turns: bool) -> Chart:
    return Chart("Core clock over time", plots.clock(results, in_turns=in_turns), wide=True)


def _ratios(table: summary.Table, changes: Sequence[Change | Match], margin: float) -> Ratios:
    """One logarithmic axis for all rows, with no change in the middle."""
    logs = [[math.log(r) for r in (c.ratio, c.low, c.high) if r] for c in changes]
    band = [math.log(1 - min(margin, 0.99)), math.log(1 + min(margin, 0.99))]
    reach = max(1e-3, -2 * band[0], *(abs(value) for row in logs for value in row))

    def places(values: list[float]) -> tuple[float, ...]:
        return tuple(round(50 + 47 * value / reach, 2) for value in values)

    rows = [
        Ratio(cells, places(row) if len(row) == 3 else ())
        for cells, row in zip(table.rows, logs, strict=True)
    ]
    return Ratios(table.headings, rows, places(band))


def _machine_facts(machine: Machine) -> dict[str, str]:
    hardware = hardware_of(machine)
    kinds = {"data": "d", "instruction": "i"}
    caches = [f"L{c.level}{kinds.get(c.type or '', '')} {format_bytes(c.size or 0)}" for c in hardware.caches]
    counts = [(hardware.cores, "cores"), (hardware.threads, "threads")]
    rate = format_hz(machine.tick_hz) if machine.tick_hz >= 1e9 else f"{machine.tick_hz / 1e6:.2f} MHz"
    return {
        "Processor": machine.processor_name,
        "Architecture": ", ".join(filter(None, [hardware.architecture, hardware.level])),
        "Topology": ", ".join(f"{noun}: {count}" for count, noun in counts if count),
        "Caches": ", ".join(caches),
        "Hypervisor": hardware.hypervisor or "",
        "Timer": f"{machine.tick_source} at {rate}",
        "Python": machine.python,
        "System": machine.system,
        "Measured": f"{machine.date}, by truecycles {machine.truecycles}",
    }
