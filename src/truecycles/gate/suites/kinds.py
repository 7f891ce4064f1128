"""Every kind of suite. The first that claims the arguments runs them."""

from collections.abc import Sequence

from truecycles.gate.suites.base import BenchmarkSuite
from truecycles.gate.suites.c.suite import CSuite
from truecycles.gate.suites.pytest.suite import PytestSuite

KINDS = (CSuite(), PytestSuite())


def suite_for(arguments: Sequence[str]) -> BenchmarkSuite:
    return next(kind for kind in KINDS if kind.claims(arguments))
