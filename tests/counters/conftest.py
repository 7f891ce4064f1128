import pytest
from support.fake_kernel import kernel  # noqa: F401

from truecycles import tick_hz
from truecycles.counters.clock.probe import calibrated_probe


@pytest.fixture(autouse=True, scope="session")
def _calibrated():
    """Calibrations are kept for the process, so they must not see a scripted CPUID."""
    tick_hz()
    calibrated_probe()
