import gc
import os
import subprocess
import sys

import pytest
from support import fork_server
from support.projects import Project
from support.scripted import ScriptedMachine

from truecycles.trials.sides import shuffler
from truecycles.workers.scratch import Scratch

SKIPPED = "truecycles/skipped"
COMPILE = """
import compileall, pkgutil, sys, pytest, truecycles

class Importer:
    def pytest_cmdline_main(self):
        for module in pkgutil.walk_packages(truecycles.__path__, "truecycles."):
            if module.name.split(".")[1] != "__main__" and not module.name.endswith("_process"):
                try:
                    __import__(module.name)
                except ImportError:
                    pass
        return 0

compileall.compile_dir(truecycles.__path__[0], quiet=2)
pytest.main(["-p", "truecycles", "--noconftest", "-c", sys.argv[1]], [Importer()])
"""


def pytest_addoption(parser):
    text = "run only the tests that the last run skipped, as for want of a package"
    parser.addoption("--skipped-before", action="store_true", help=text)


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Many tests wait, or run for a fixed time."""
    return 2 * (yield)


def pytest_sessionstart(session):
    """Each child process would otherwise compile the package again, plain or as pytest rewrites it."""
    config = session.config
    if config.args_source == config.ArgsSource.TESTPATHS and not hasattr(config, "workerinput"):
        variables = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        subprocess.run(
            [sys.executable, "-c", COMPILE, os.devnull], env=variables, capture_output=True, check=False
        )


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Each worker imports every test, so the next run should find them compiled."""
    usual, sys.dont_write_bytecode = sys.dont_write_bytecode, False
    gc.disable()
    try:
        return (yield)
    finally:
        sys.dont_write_bytecode = usual
        gc.enable()


def pytest_collection_modifyitems(config, items):
    if config.getoption("skipped_before"):
        skipped = tuple(config.cache.get(SKIPPED, []))
        items[:] = [item for item in items if item.nodeid.startswith(skipped)]


def pytest_runtest_logstart():
    """Many tests make full collections, each of which would walk everything that the suite has imported."""
    gc.collect()
    gc.freeze()


def pytest_unconfigure():
    fork_server.stop_servers()


def pytest_terminal_summary(terminalreporter, config):
    """A run of some files leaves the list of the last whole run."""
    if hasattr(config, "cache") and config.args_source == config.ArgsSource.TESTPATHS:
        config.cache.set(SKIPPED, [report.nodeid for report in terminalreporter.stats.get("skipped", [])])


@pytest.fixture
def machine(monkeypatch, seeded):
    """Makes each track read a scripted clock, and take its turns in the same order every time."""
    return ScriptedMachine().install(monkeypatch)


@pytest.fixture
def seeded():
    """Makes the engine's shuffles, and so a count of verdicts, the same in every run."""
    shuffler.seed(0)


@pytest.fixture(autouse=True)
def idle_machine(monkeypatch):
    """Hides the load of the other tests."""
    monkeypatch.setattr("truecycles.sampling.load.idle_seconds", lambda: None)


@pytest.fixture(autouse=True)
def forked_workers(monkeypatch, request):
    """Spares workers their imports, unless the test is marked `real_start`."""
    usual = Scratch.start

    def start(scratch, command, **options):
        if not (process := "pass_fds" in options and fork_server.start(command, **options)):
            return usual(scratch, command, **options)
        scratch._tell(process.pid)
        return process

    if not request.node.get_closest_marker("real_start"):
        monkeypatch.setattr(Scratch, "start", start)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The current folder, set up for pytest."""
    (tmp_path / "project").mkdir()
    return Project(tmp_path / "project", monkeypatch)
