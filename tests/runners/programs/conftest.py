import json
import sys

import pytest

from truecycles.cli import main


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    if sys.platform == "win32":
        pytest.skip("run needs Linux or macOS")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _short_probes(monkeypatch):
    """A scripted run of a second would otherwise get a real probe to match."""
    monkeypatch.setattr("truecycles.runners.programs.probing._PROBE_SHARE", 0)


@pytest.fixture
def measured(capfd):
    """The saved record of `truecycles run`, as a dict."""

    def measured(*arguments):
        status = main(["run", "--json", *arguments])
        output = capfd.readouterr()
        assert status == 0, output.err
        document = json.loads(output.out)
        return document.get("record", document)

    return measured


@pytest.fixture
def refused(capfd):
    """The message of a `truecycles run` that exits with 2."""

    def refused(*arguments):
        assert main(["run", *arguments]) == 2
        output = capfd.readouterr()
        assert output.out == ""
        return output.err

    return refused
