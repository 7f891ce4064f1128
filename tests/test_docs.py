"""The manual's examples run, and its links and option names lead somewhere."""

import math
import re
import subprocess
import sys
from pathlib import Path

import pytest

from truecycles.cli import COMMANDS, main
from truecycles.gate.evidence import GATE_RULE
from truecycles.stats.decision import Company, decide
from truecycles.stats.ratios import Observation

ROOT = Path(__file__).parent.parent
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
TEXTS = {name: page.read_text(encoding="utf-8") for name, page in PAGES.items()}
EXAMPLES = {name: re.findall(r"^```python\n(.*?)^```", text, re.M | re.S) for name, text in TEXTS.items()}


@pytest.mark.parametrize("name", [name for name, blocks in EXAMPLES.items() if blocks])
def test_the_examples_on_a_page_run(name, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(EXAMPLES[name]), encoding="utf-8")
    run = subprocess.run(
        [sys.executable, "-X", "utf8", "page.py"], cwd=tmp_path, capture_output=True, check=False
    )
    assert run.returncode == 0, run.stderr.decode()


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_to_a_page_and_a_heading(name):
    prose = re.sub(r"^```.*?^```", "", TEXTS[name], flags=re.M | re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        page = PAGES[name].parent / path if path else PAGES[name]
        assert page.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_the_worked_example_follows_from_its_trials():
    text, observed = " ".join(TEXTS["architecture.md"].split()), []
    for row in re.findall(r"\| \d \| (1\.\d+) \| (1\.\d+) \| ([\d., ]+) \|", text):
        typical, whole, *quarters = map(float, re.findall(r"[\d.]+", " ".join(row)))
        assert whole == pytest.approx(sum(quarters) / 4, abs=5e-4)
        observed.append(Observation(1, whole, math.log(typical), parts=list(map(math.log, quarters))))
    decision = decide(observed, 0.02, GATE_RULE, Company(100, 0.005))
    value, low, high = (f"{each - 1:+.1%}" for each in decision.ratio[:3])
    assert (len(observed), decision.verdict, decision.settled) == (4, "regression", True)
    assert f"Our estimate is {value}, and the wide interval runs from {low} to {high}." in text


def test_the_readme_lists_every_page():
    assert [name for name in PAGES if name != "README.md" and f"docs/{name}" not in TEXTS["README.md"]] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_in_the_manual(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    options = set(re.findall(r"--[a-z][a-z-]+[a-z]\b", capsys.readouterr().out.split("\n\n")[0])) - {"--help"}
    assert options
    assert [option for option in options if not any(option in text for text in TEXTS.values())] == []


def test_the_manual_stays_short():
    assert sum(len(text.split()) for text in TEXTS.values()) < 20_000
