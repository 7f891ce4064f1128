"""A record's HTML repr."""

from html import escape

from truecycles.report import summary
from truecycles.report.grouping import Group, grouped
from truecycles.results.records import Caveat, Change, Comparison, Record, Sweep
from truecycles.text import printable, short_name


def as_html(record: Record) -> str:
    # The classes keep a notebook from typesetting a name with dollar signs as mathematics.
    return (
        f'<div class="truecycles tex2jax_ignore mathjax_ignore">{"".join(map(_group, grouped(record)))}</div>'
    )


def _group(group: Group) -> str:
    results = group if isinstance(group, list) else group.results
    if isinstance(group, Sweep):
        parts = [_table(summary.sweep_table(group))]
        parts += [_about(short_name(group.name), summary.fit_text(group))]
        parts += [_about("", summary.step_text(step)) for step in group.steps]
        warnings = [("", warning) for warning in group.warnings]
    else:
        parts = [_table(summary.results_table(results))]
        warnings = summary.named_warnings(results)
    if isinstance(group, Comparison):
        baseline, *names = summary.short_names(results)
        parts += [_change(name, baseline, change) for name, change in zip(names, group.changes, strict=True)]
    parts += [_about(name, _warning(warning)) for name, warning in warnings]
    parts.append(f"<p><small>{escape(' '.join(summary.conditions_text(results)))}</small></p>")
    return "".join(parts)


def _change(name: str, baseline: str, change: Change) -> str:
    verdict, _, amount = summary.change_text(change).partition(":")
    subject = f"<code>{escape(name)}</code> against <code>{escape(baseline)}</code>"
    return f"<p>{subject} is <strong>{escape(verdict)}</strong>:{escape(amount)}</p>"


def _table(table: summary.Table) -> str:
    first, *others = map(escape, table.headings)
    head = f'<th style="text-align:left">{first}</th>' + "".join(f"<th>{heading}</th>" for heading in others)
    rows = "".join(
        f'<tr><td style="text-align:left"><code>{escape(name)}</code></td>'
        + "".join(f"<td>{escape(cell)}</td>" for cell in cells[:-1])
        + f'<td style="white-space:pre;font-family:monospace">{escape(cells[-1])}</td></tr>'
        for name, *cells in table.rows
    )
    return f"<table><thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table>"


def _about(name: str, text: str) -> str:
    return f"<p>{f'<code>{escape(name)}</code>: ' if name else ''}{escape(text)}</p>"


def _warning(warning: Caveat) -> str:
    return printable(f"Warning ({warning.code}): {warning.message} {warning.remedy}")
