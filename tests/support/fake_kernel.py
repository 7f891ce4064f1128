"""A scripted sysfs and perf_event_open, for hardware that the test machine does not have."""

import errno
import os
import sys

import pytest

from truecycles import _core, tick_hz
from truecycles.counters import system
from truecycles.counters.clock.probe import calibrated_probe

X86_FORMAT = {"event": "config:0-7", "umask": "config:8-15", "edge": "config:18", "ldlat": "config1:0-15"}

needs_no_rdpru = pytest.mark.skipif(any(_core.rdpru()), reason="the raw reads use this processor's RDPRU")


class FakeKernel:
    """Time passes at each read. An event of rate r counts r for each nanosecond that it runs."""

    def __init__(self, root):
        self.root = root
        self.now = 0
        self.cpu = 0
        self.cpuid = {}
        self.barrier = 0
        self.rates = {}
        """By (type, config). Any other event is ENOENT."""
        self.privileged = True
        self.accepts = self.can_run = 8
        """How many events a group may hold, and how many it may hold and still run."""
        self.shares = {}
        """By PMU type, the share of the time that its groups run. 1 if absent."""
        self.groups = []

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")

    def add_pmu(self, name, kind, events=None, formats=X86_FORMAT, **files):
        files = {"type": kind, **files}
        files |= {f"events/{event}": terms for event, terms in (events or {}).items()}
        files |= {f"format/{term}": bits for term, bits in formats.items()}
        for file, text in files.items():
            self.write(f"sys/bus/event_source/devices/{name}/{file}", text)

    def add_aperf(self, mperf, aperf):
        self.cpuid[6] = (0, 0, 1, 0)
        self.add_pmu("msr", 9, {"aperf": "event=0x01", "mperf": "event=0x02"}, {"event": "config:0-63"})
        self.rates |= {(9, 1): aperf, (9, 2): mperf}

    def pass_time(self, nanoseconds):
        self.now += nanoseconds
        for group in self.groups:
            group.advance(nanoseconds)


class FakeGroup:
    def __init__(self, kernel, **options):
        self.kernel, self.options = kernel, options
        self.events = []
        self.on = False
        self.enabled = self.running = 0
        kernel.groups.append(self)

    def add(self, kind, configs, user, kernel):
        if kernel and not self.kernel.privileged:
            self.fail(errno.EACCES)
        if (kind, configs[0]) not in self.kernel.rates:
            self.fail(errno.ENOENT)
        if len(self.events) == self.kernel.accepts:
            self.fail(errno.EINVAL)
        self.events.append((kind, configs[0]))

    def fail(self, code):
        raise OSError(code, os.strerror(code))

    def advance(self, nanoseconds):
        if self.on:
            kind, config = self.events[0]
            share = self.kernel.shares.get(config >> 32 or kind, 1) * (
                len(self.events) <= self.kernel.can_run
            )
            self.enabled += nanoseconds
            self.running += round(nanoseconds * share)

    def read(self):
        self.kernel.pass_time(100)
        return (
            self.enabled,
            self.running,
            *(round(self.running * self.kernel.rates[e]) for e in self.events),
        )

    def switch(self, on):
        self.on = on

    def map(self):
        pass

    def reads_directly(self):
        return False

    def close(self):
        if self in self.kernel.groups:
            self.kernel.groups.remove(self)


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    """A Linux with software events and nothing else, until the test adds more."""
    if sys.platform != "linux":
        pytest.skip("scripts Linux's perf events")
    # Calibrations are kept for the process, so they must not see a scripted CPUID.
    tick_hz()
    calibrated_probe()
    fake = FakeKernel(tmp_path)
    fake.add_pmu("software", 1, formats={})
    fake.rates |= {(1, 1): 1, (1, 2): 0.001, (1, 3): 0.001}
    fake.write("proc/sys/kernel/perf_event_paranoid", 2)
    monkeypatch.setattr(system, "ROOT", str(tmp_path))
    monkeypatch.setattr(_core, "PerfGroup", lambda **options: FakeGroup(fake, **options))
    monkeypatch.setattr(_core, "perf_barrier", lambda: fake.barrier)
    monkeypatch.setattr(_core, "running_cpu", lambda: fake.cpu)
    monkeypatch.setattr(_core, "rdpru", lambda: (0, 0))
    monkeypatch.setattr(_core, "cpuid", lambda leaf, subleaf=0: fake.cpuid.get(leaf, (0, 0, 0, 0)))
    return fake
