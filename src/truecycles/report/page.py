"""One self-contained HTML page: no scripts, and nothing fetched. It needs the `report` extra."""

from collections.abc import Sequence

import jinja2

from truecycles import __version__
from truecycles.report import html, svg
from truecycles.report.content.files import page_sections
from truecycles.results.records import results_of
from truecycles.stats.contrast import Contrast, SavedRun
from truecycles.text import printable


def render(runs: Sequence[SavedRun], contrasts: Sequence[Contrast] = ()) -> str:
    environment = jinja2.Environment(loader=jinja2.PackageLoader("truecycles.report"), autoescape=True)
    environment.filters.update(inline=html.inline, printable=printable)
    machine = results_of(runs[0].record)[0].machine
    return environment.get_template("report.html").render(
        title=", ".join(run.label for run in runs),
        subtitle=f"{machine.processor_name} · {machine.python} · {machine.date}",
        sections=[
            (title, subject, html.write(body, svg.draw))
            for title, subject, body in page_sections(runs, contrasts)
        ],
        version=__version__,
    )
