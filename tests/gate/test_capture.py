"""What pytest would capture is in neither the gate's time nor its memory."""

import pytest

EMITTING = """
import logging, warnings

log = logging.getLogger("library")
log.addHandler(logging.NullHandler())

class Costly:
    def __str__(self):
        machine.spend(10**6)
        return "low"

def work():
    machine.spend(100_000)
    log.warning(Costly())
    warnings.warn("old", DeprecationWarning)
"""


def test_a_new_log_message_and_warning_are_no_slowdown_and_no_leak(repository, gate):
    pytest.importorskip("memray")
    repository.write("pytest.ini", "[pytest]\n")
    repository.write("src/library/__init__.py", EMITTING)
    _, findings = gate("HEAD", "--memory", "5%")
    assert findings["test_work"]["memory"]["after"]["retained"] == 0
    assert findings["test_work"]["ratio"] == pytest.approx(1, abs=0.001)
