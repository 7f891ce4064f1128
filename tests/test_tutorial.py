"""The tutorial, as a reader follows it. Its changes are severalfold, so a busy machine cannot hide them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from truecycles.cli import main

PAGE = Path(__file__).parent.parent / "docs/tutorial.md"


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("git"), reason="needs Linux and git")
def test_the_tutorials_commands_give_what_it_says(tmp_path, monkeypatch, capfd):
    """This environment stands in for the one that it installs, which has no other plugin for pytest."""
    for name in [name for name in os.environ if name.startswith("PYTEST_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p truecycles")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setattr("truecycles.gate.passes.profiles.SECONDS", 1)
    (tmp_path / "gitconfig").write_text("[user]\nname = test\nemail = test@example.invalid\n")
    folder, verdicts = tmp_path, []
    steps = PAGE.read_text(encoding="utf-8").partition("## Time two statements")[2]
    for kind, block in re.findall(r"^```(\w+)\n(.*?)^```", steps, re.M | re.S):
        if kind == "py":
            (folder / block.split()[1]).write_text(block, encoding="utf-8")
            continue
        for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.M):
            monkeypatch.chdir(folder)
            is_gate = command.startswith("truecycles gate")  # here, so that its workers are forks
            status = main(command.split()[1:]) if is_gate else subprocess.call(command, shell=True)
            output, error = capfd.readouterr()
            assert status == ("Regression:" in shown), output + error
            if entered := command.partition("&& cd ")[2]:
                folder /= entered
            if shown:
                assert without_figures(output).endswith(without_figures(shown.removeprefix("...")))
                verdicts.append(output.splitlines()[-1].partition(":")[0])
    assert verdicts == ["Regression", "Pass"]


def without_figures(text):
    return " ".join(re.sub(r"\([0-9a-f]{7}\)|[-+]?[\d,]+\.\d+[%×]", "", text).split())
