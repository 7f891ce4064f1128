"""The manual's examples run, and its links and option names lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from truecycles.cli import COMMANDS, main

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
