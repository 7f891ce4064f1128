import json
import re
import shutil
import subprocess
from html import escape
from html.parser import HTMLParser

import pytest
from support.saved import FILES, MARKUP, scaled, show, with_text, without_additions

import truecycles as tc
from truecycles.records import Suite
from truecycles.stats.contrast import SavedRun, contrast

pytest.importorskip("jinja2")
pytest.importorskip("matplotlib")

from truecycles.report.content import files
from truecycles.report.page import render

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def report():
    """Every kind of section, with markup wherever a file can hold text."""
    sweep, comparison = tc.load(FILES["sweep"]), tc.load(FILES["comparison"])
    before = SavedRun(MARKUP, Suite(records=[with_text(MARKUP), comparison, sweep]))
    after = SavedRun("b.json", Suite(records=[with_text(MARKUP, 2)]))
    return render([before, after], [contrast(before, after)])


def test_the_report_has_each_kind_of_chart_and_the_figures(report):
    text = Page(report).text
    titles = ["Distributions", "Samples over time", "Core clock over time", "Cycles per element"]
    figures = ["+49.40% to +50.60%", "1.76× to 2.27×", "3.00 cycles per element", "estimated at 3.00 GHz"]
    assert [
        part for part in [*titles, *figures, "Machine", "python"] if part.lower() not in text.lower()
    ] == []


def test_the_report_refers_to_nothing_outside_itself(report):
    links = [value for name, value in Page(report).attributes if name.endswith(("href", "src"))]
    assert {link[0] for link in links + re.findall(r"url\((.*?)\)", report)} == {"#"}
    assert not re.search("https?:|@import", report)


def test_names_stay_text(report):
    page = Page(report)
    assert not {"script", "img"} & set(page.tags)
    assert "<script>alert(1)</script>" in page.text
    assert not {"\x1b", "\u202e"} & set(report)


def test_the_command_writes_the_report_and_keeps_json_clean(capfd, tmp_path):
    status, out, err = show(capfd, FILES["result"], "--json", "--html", tmp_path / "r.html")
    assert (status, err, out.count("\n")) == (0, f"Wrote {tmp_path / 'r.html'}\n", 1)
    saved = json.loads(FILES["result"].read_text())
    assert json.dumps(without_additions(json.loads(out), saved)) == json.dumps(saved)
    assert "Intel Core Processor (Haswell)" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_a_large_suite_has_every_row_and_a_bounded_number_of_charts(monkeypatch):
    monkeypatch.setattr(files, "MAX_CHARTED", 1)
    page = Page(render([SavedRun("a", Suite(records=[scaled(name=f"n{i}") for i in range(50)]))]))
    assert page.tags.count("svg") == 3
    assert "n49" in page.text


# Added to a copy of the page, whose own policy forbids scripts.
_MEASURE = """<script>document.title = JSON.stringify([
  [...document.querySelectorAll("svg")].filter(chart => chart.getBBox().height > 100).length,
  document.documentElement.scrollWidth <= innerWidth,
  [...document.querySelectorAll(".scroll")].filter(table => table.scrollWidth > table.clientWidth).length,
  performance.getEntriesByType("resource").length,
  document.images.length + document.scripts.length - 1,
])</script>"""


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
@pytest.mark.parametrize("width", [500, 920, 1200])
def test_chromium_draws_every_chart_and_table_within_the_window_and_fetches_nothing(report, tmp_path, width):
    page = tmp_path / "report.html"
    page.write_text(re.sub("<meta http-equiv.*>", "", report) + _MEASURE, encoding="utf-8")
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server", f"--window-size={width},900"]
    command = [CHROMIUM, *flags, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout
    assert f"<title>[{report.count('<svg')},true,0,0,0]</title>" in dom
    assert escape("<script>alert(1)</script>") in dom
