"""Why a counter is missing, and what would bring it back. An errno alone does not tell."""

import errno
import os
import sys
from typing import NamedTuple

from truecycles import _core
from truecycles.counters import system
from truecycles.counters.perf.events import MSR_EVENTS, Event
from truecycles.cpu.x86 import hypervisors


class Obstacle(NamedTuple):
    reason: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.reason} {self.remedy}"


_EXPOSE_PMU = (
    "Use bare metal or an instance type that exposes the PMU; on a QEMU/KVM host of your own, "
    "start the guest with -cpu host,pmu=on."
)
_OTHER_EVENT = "Choose an event from `perf list`, or give the processor's own code, as in r003c."

NEVER_ADVANCES = Obstacle(
    "The counter opens but never advances, as under a hypervisor or emulator that only pretends to have it.",
    _EXPOSE_PMU,
)
NEVER_RAN = Obstacle(
    "The event was never on the PMU during the measurement: other events held its counters.",
    "Count fewer events at once, or measure for longer; `sudo sysctl kernel.nmi_watchdog=0` frees a counter.",
)
KERNEL_ONLY = Obstacle("The event happens only inside the kernel.", "Leave out the :u.")
WHOLE_PACKAGE = Obstacle(
    "The event belongs to a whole package, so it cannot be counted for a thread.",
    "Count it for the whole system with `perf stat -a`.",
)
_SECCOMP = Obstacle(
    "A seccomp filter denies perf_event_open, as container runtimes do by default.",
    "Start the container with --cap-add PERFMON, or allow perf_event_open in the filter "
    "(under systemd, SystemCallFilter=perf_event_open).",
)
_NO_SYSCALL = Obstacle(
    "perf_event_open is not implemented here: this is an emulator, a sandbox, a seccomp filter that hides "
    "it, or a kernel built without perf events.",
    "Run directly on a kernel with CONFIG_PERF_EVENTS; give a container --cap-add PERFMON.",
)
_BY_ERRNO = {
    errno.EMFILE: Obstacle(
        "The process has no file descriptors left.",
        "Close unused Counters, or raise the limit with ulimit -n.",
    ),
    errno.ENFILE: Obstacle("The system has no file descriptors left.", "Raise the sysctl fs.file-max."),
    errno.EBUSY: Obstacle("Another program holds the PMU for itself.", "Stop the profiler that is using it."),
}


def in_virtual_machine() -> bool:
    """True if x86 says so. Other processors do not say."""
    return hypervisors.host(_core.cpuid) is not None


def paranoid_level() -> int | None:
    return system.number("proc/sys/kernel/perf_event_paranoid")


def without_perf() -> Obstacle:
    """Why an event is missing on a system other than Linux."""
    if sys.platform == "darwin":
        return Obstacle(
            "macOS counts only cycles and instructions, of the calling thread, and not in a VM.",
            "Count those two on a physical Mac, or measure on Linux.",
        )
    name = "Windows" if sys.platform == "win32" else sys.platform
    return Obstacle(f"{name} gives programs no event counters.", "Measure on Linux to count events.")


def absent(event: Event) -> Obstacle | None:
    """The lack of a core PMU, if the event needs one. No permission would help, so it is told first."""
    if event.on_core and system.pmu_names() and not system.core_pmus():
        return _no_pmu()
    return None


def without_its_pmu(event: Event) -> Obstacle:
    """Why sysfs shows no PMU for an event that needs one."""
    if not system.pmu_names():
        return Obstacle(
            "/sys/bus/event_source/devices cannot be read, so the event's PMU cannot be found.",
            "Mount sysfs and make it readable.",
        )
    if event.kind in MSR_EVENTS:
        return no_aperf() or Obstacle(
            "The kernel's msr PMU does not offer APERF and MPERF.", "Use a kernel with perf events for x86."
        )
    return Obstacle(
        f"This machine has no PMU named {event.kind.partition('/')[0]}.",
        f"Name one of {', '.join(system.pmu_names())}.",
    )


def no_aperf() -> Obstacle | None:
    """Why the processor offers no APERF and MPERF, if it does not."""
    if _core.cpuid(6)[2] & 1:
        return None
    if in_virtual_machine():
        return Obstacle("The hypervisor hides APERF and MPERF from this virtual machine.", "Use bare metal.")
    if _core.cpuid(1)[2] >> 31:
        return Obstacle(
            "This system runs on Hyper-V, as Windows does for VBS and WSL 2, which hides APERF and MPERF.",
            "Use frequency(), which needs neither.",
        )
    return Obstacle(
        "This processor has no APERF and MPERF, which are x86 registers.",
        "Use core_cycles() or frequency(), which need neither.",
    )


def unused_rdpru() -> Obstacle | None:
    """Why RDPRU gave nothing on a processor that has it, or None on one that does not."""
    _, ebx, _, edx = _core.cpuid(0x80000008)
    if not (ebx >> 4 & 1 and edx >> 16):
        return None
    if _core.kernels():
        return NEVER_ADVANCES
    return Obstacle(
        "This processor has RDPRU, but truecycles was built without the assembly to use it, as by MSVC.",
        "Build it with mingw-w64, or use frequency().",
    )


def barred(barrier: int) -> Obstacle:
    """Why perf_event_open is turned away before the kernel looks at its arguments."""
    return _NO_SYSCALL if barrier == errno.ENOSYS else _SECCOMP


def refused(event: Event, error: int, needed_level: int) -> Obstacle:
    """Why the kernel would not open an event that needs perf_event_paranoid at most `needed_level`."""
    if error in (errno.EACCES, errno.EPERM):
        return denied(needed_level)
    if error in _BY_ERRNO:
        return _BY_ERRNO[error]
    if event.mode and not event.on_core:
        return Obstacle("The event cannot tell user space from the kernel.", f"Leave out the :{event.mode}.")
    if event.on_core and event.kind == "cycles":
        return _no_pmu()
    owner = "This processor's PMU" if event.on_core else "The kernel"
    return Obstacle(f"{owner} does not offer the event ({os.strerror(error)}).", _OTHER_EVENT)


def denied(needed_level: int) -> Obstacle:
    level = paranoid_level()
    if level is not None and level <= needed_level:
        return Obstacle(
            f"A security policy denies perf events, though kernel.perf_event_paranoid ({level}) allows them.",
            "Allow perf_event access in the SELinux or AppArmor policy, or run as root.",
        )
    forbids = "counting in the kernel, which this event needs," if needed_level < 2 else "perf events"
    setting = "could not be read, but the kernel" if level is None else f"is {level}, which"
    capability = "CAP_SYS_ADMIN" if (level or 0) > 2 else "CAP_PERFMON"
    return Obstacle(
        f"kernel.perf_event_paranoid {setting} forbids {forbids} to this user.",
        f"Run `sudo sysctl kernel.perf_event_paranoid={needed_level}`, or give the process {capability}.",
    )


def _no_pmu() -> Obstacle:
    if in_virtual_machine():
        return Obstacle("This virtual machine has no PMU: its hypervisor does not expose one.", _EXPOSE_PMU)
    return Obstacle("The kernel found no PMU, as is usual in a virtual machine.", _EXPOSE_PMU)
