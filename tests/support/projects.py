"""Small projects whose benchmarks run on a scripted machine, in processes of their own."""

import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from support import fork_server

SCRIPTED_CONFTEST = """
import builtins
import pytest
from support.scripted import ScriptedMachine

builtins.machine = ScriptedMachine().install(pytest.MonkeyPatch())
"""


class Project:
    def __init__(self, root, monkeypatch):
        self.root = root
        monkeypatch.chdir(root)
        inherited = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        path = [str(Path(__file__).parent.parent), *filter(None, inherited)]
        monkeypatch.setenv("PYTHONPATH", os.pathsep.join(path))
        monkeypatch.setenv("PYTHONUTF8", "1")
        monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        monkeypatch.setenv("PYTEST_DEBUG_TEMPROOT", str(root.parent))
        monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(root.parent))
        monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)
        self.write("conftest.py", SCRIPTED_CONFTEST)
        self.write("pytest.ini", "[pytest]\nfilterwarnings = error\n")

    def write(self, path, text):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text), encoding="utf-8")

    def pytest(self, *arguments, plugins=("truecycles",), python=(), fork=True):
        loaded = [word for name in plugins for word in ("-p", name)]
        command = [sys.executable, "-B", *python, "-m", "pytest", *loaded, "-q", *arguments]
        with tempfile.TemporaryFile("w+", encoding="utf-8") as log:
            options = {"stdout": log, "stderr": log, "env": dict(os.environ)}
            process = (fork and fork_server.start(command, **options)) or subprocess.Popen(command, **options)
            status = process.wait()
            log.seek(0)
            return subprocess.CompletedProcess(command, status, log.read())

    def git(self, *arguments):
        settings = ["user.name=test", "user.email=test@example.invalid", "maintenance.auto=false"]
        command = ["git", *(word for each in settings for word in ("-c", each)), *arguments]
        return subprocess.run(command, capture_output=True, check=True, text=True).stdout

    def commit(self):
        if not os.path.exists(".git"):
            self.git("init", "-q", "--template=")
        self.git("add", "--all")
        self.git("commit", "-qm", "Change")
