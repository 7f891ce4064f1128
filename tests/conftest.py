import itertools
import random
from types import SimpleNamespace

import pytest
from support.projects import Project
from support.scripted import ScriptedMachine

SKIPPED = "truecycles/skipped"


def pytest_addoption(parser):
    text = "run only the tests that the last run skipped, as for want of a package"
    parser.addoption("--skipped-before", action="store_true", help=text)


def pytest_collection_modifyitems(config, items):
    if config.getoption("skipped_before"):
        skipped = tuple(config.cache.get(SKIPPED, []))
        items[:] = [item for item in items if item.nodeid.startswith(skipped)]


def pytest_terminal_summary(terminalreporter, config):
    """A run of some files leaves the list of the last whole run."""
    if hasattr(config, "cache") and config.args_source == config.ArgsSource.TESTPATHS:
        config.cache.set(SKIPPED, [report.nodeid for report in terminalreporter.stats.get("skipped", [])])


@pytest.fixture
def machine(monkeypatch, seeded):
    """Makes the sampler read a scripted clock, and take its turns in the same order every time."""
    return ScriptedMachine().install(monkeypatch)


@pytest.fixture
def seeded(monkeypatch):
    """Makes the sampler's shuffles, and so a count of verdicts, the same in every run."""
    seeds = itertools.count()
    generators = SimpleNamespace(Random=lambda: random.Random(next(seeds)))
    for module in "sampler", "track":
        monkeypatch.setattr(f"truecycles.sampling.{module}.random", generators)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The current folder, set up for pytest."""
    (tmp_path / "project").mkdir()
    return Project(tmp_path / "project", monkeypatch)
