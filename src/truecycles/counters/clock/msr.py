"""Model-specific registers through /dev/cpu/N/msr, which is only ever opened for reading."""

import errno
import os
import sys

from truecycles import _core
from truecycles.counters import system
from truecycles.counters.perf.obstacles import Obstacle

MPERF, APERF = 0xE7, 0xE8
_TIME_STAMP_COUNTER = 0x10


class MsrChannel:
    """Some registers of whichever CPU the thread is on. Reading raises OSError if that is refused."""

    def __init__(self, *addresses: int) -> None:
        self._addresses = addresses
        self._open: tuple[int, int] | None = None

    def read(self) -> tuple[int, ...]:
        cpu = _core.running_cpu()
        if self._open is None or self._open[0] != cpu:
            self.close()
            self._open = cpu, _open_device(cpu)
        return (0, 0, *[_read(self._open[1], address) for address in self._addresses])

    def close(self) -> None:
        opened, self._open = self._open, None
        if opened:
            os.close(opened[1])

    __del__ = close


def read_msr(cpu: int, address: int) -> int:
    """Raises OSError, with EIO if the processor has no such register."""
    descriptor = _open_device(cpu)
    try:
        return _read(descriptor, address)
    finally:
        os.close(descriptor)


def _open_device(cpu: int) -> int:
    if sys.platform != "linux":
        raise OSError(errno.ENOSYS, "no msr device")
    return os.open(system.path(f"dev/cpu/{cpu}/msr"), os.O_RDONLY)


def _read(descriptor: int, address: int) -> int:
    return int.from_bytes(os.pread(descriptor, 8, address), "little")


def device_obstacle() -> Obstacle | None:
    """Why this process cannot read MSRs, if it cannot."""
    if not _core.cpuid(0)[0]:
        return Obstacle("MSRs are x86 registers, and this is not an x86 processor.", "Use Counters instead.")
    cpu = _core.running_cpu()
    try:
        read_msr(cpu, _TIME_STAMP_COUNTER)
    except OSError as error:
        return _explain(error, f"/dev/cpu/{cpu}/msr")
    return None


def _explain(error: OSError, device: str) -> Obstacle:
    match error.errno:
        case errno.ENOSYS:
            return Obstacle("Only Linux lets a program read MSRs.", "Measure on Linux.")
        case errno.ENOENT if system.listing("sys/class/msr"):
            return Obstacle(
                f"The msr driver is loaded, but {device} is not in this container.",
                f"Start the container with --device {device} --cap-add SYS_RAWIO.",
            )
        case errno.ENOENT | errno.ENXIO:
            return Obstacle(
                f"There is no {device}: the msr driver is not loaded.", "Run `sudo modprobe msr`."
            )
        case errno.EACCES:
            return Obstacle(f"This user may not read {device}.", "Run as root.")
        case errno.EPERM:
            return Obstacle(
                f"Reading {device} needs CAP_SYS_RAWIO.", "Run as root; give a container --cap-add SYS_RAWIO."
            )
    return Obstacle(f"{device} cannot be read: {error.strerror}.", "Check the device with `rdmsr 0x10`.")
