"""Every kind of suite. The first that claims a request runs it."""

from pathlib import Path

from truecycles.gate.request import Request
from truecycles.gate.suites.base import BenchmarkSuite
from truecycles.gate.suites.c.suite import CSuite
from truecycles.gate.suites.programs.suite import ProgramSuite
from truecycles.gate.suites.pyperf.suite import PyperfSuite
from truecycles.gate.suites.pytest.suite import PytestSuite

KINDS: tuple[type[BenchmarkSuite], ...] = (ProgramSuite, CSuite, PyperfSuite, PytestSuite)


def suite_for(request: Request, folder: Path | None = None) -> BenchmarkSuite:
    return next(suite for kind in KINDS if (suite := kind(request, folder or Path.cwd())).claims())
