"""Everything that `truecycles doctor` reports, gathered once."""

from dataclasses import dataclass

from truecycles import _core
from truecycles.analysis.callgrind import valgrind_missing, valgrind_version
from truecycles.counters.clock.frequency import Frequency, frequency
from truecycles.counters.sources import Availability, sources
from truecycles.doctor.noise import Factor, noise_factors
from truecycles.doctor.registers import Register, read_registers
from truecycles.doctor.selftest import SelfTest, self_test
from truecycles.sampling.machine import this_machine


@dataclass(frozen=True)
class Checkup:
    processor: str
    system: str
    tick_hz: float
    frequency: Frequency
    sources: dict[str, Availability]
    noise: list[Factor]
    registers: list[Register]
    self_test: SelfTest
    valgrind: str | None = None
    """Its version, if counts can be simulated."""
    valgrind_missing: str | None = None


def check_up() -> Checkup:
    # Read first, before counters of our own change what the PMU's registers show.
    registers = read_registers(_core.running_cpu())
    machine, missing = this_machine(), valgrind_missing()
    return Checkup(
        processor=machine.processor_name,
        system=machine.system,
        tick_hz=machine.tick_hz,
        frequency=frequency(),
        sources=sources(),
        noise=noise_factors(),
        registers=registers,
        self_test=self_test(),
        valgrind=None if missing else valgrind_version(),
        valgrind_missing=missing,
    )
