import itertools
import random
from types import SimpleNamespace

import pytest
from support.projects import Project
from support.scripted import ScriptedMachine


@pytest.fixture
def machine(monkeypatch):
    """Makes the sampler read a scripted clock."""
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
