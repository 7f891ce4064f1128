import pytest

import truecycles as tc
from truecycles.records import Regions
from truecycles.regions import _Registry


@pytest.fixture(autouse=True)
def _no_earlier_entries():
    tc.regions(reset=True)


@pytest.fixture(scope="session")
def scripted():
    """Makes a snapshot from the durations of each name, counted by the C core."""

    def snapshot(durations, tick_hz=None):
        registry = _Registry()
        for name, lengths in durations.items():
            registry.region(name)
            tally = registry.tallies()[name]
            for ticks in lengths:
                tally.add(ticks)
        taken = registry.snapshot(False)
        return Regions.from_dict(taken.to_dict() | {"tick_hz": tick_hz}) if tick_hz else taken

    return snapshot
