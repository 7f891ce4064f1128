"""Opens events through perf_event_open, in groups that can really run, losing only those that cannot."""

from __future__ import annotations  # PerfGroup exists only on Linux

import errno
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from truecycles import _core
from truecycles.counters import system
from truecycles.counters.perf import obstacles
from truecycles.counters.perf.channels import Opened, spin
from truecycles.counters.perf.events import SOFTWARE, Code, Event
from truecycles.counters.perf.obstacles import Obstacle
from truecycles.counters.perf.scaling import FIRST_COUNT, RUNNING

# These are raised by the scheduler, so an event that excludes the kernel opens and then reads 0.
_KERNEL_EVENTS = ("context-switches", "cpu-migrations", "cgroup-switches")
_ALWAYS_ADVANCING = ("cycles", "ref-cycles", "instructions", "aperf", "mperf")
_ARM_USER_ACCESS = 1 << 1


class Subject(NamedTuple):
    """Whom to count."""

    tasks: tuple[int, ...] = (0,)
    """Thread IDs: 0 is the caller, and -1 whatever runs on `cpu`."""
    cpu: int = -1
    inherit: bool = False
    on_exec: bool = False
    pinned: bool = False
    """Never multiplexed, for readers that cannot scale."""


class _Member(NamedTuple):
    event: Event
    code: Code
    kernel: bool

    def join(self, group: _core.PerfGroup) -> None:
        group.add(self.code.type, self.code.configs, self.event.mode != "k", self.kernel)


def open_perf(events: Sequence[Event], subject: Subject, opened: Opened) -> None:
    """Add each event to `opened`: its channels, or the obstacle in its way."""
    by_pmu: dict[system.Pmu | str | None, list[_Member]] = {}
    for event in events:
        members = _admit(event, subject)
        if isinstance(members, Obstacle):
            opened.refuse(event.name, members)
            continue
        for member in members:
            by_pmu.setdefault("software" if member.code.type == SOFTWARE else member.code.pmu, []).append(
                member
            )
    # The core PMU goes last, where a gauge reads it closest to the code being counted.
    families = sorted(by_pmu.values(), key=lambda members: members[0].event.on_core)
    # The kernel fails reads of an inherited group while a child exits, so there each event stands alone.
    teams = [team for family in families for team in _teams(family, alone=subject.inherit, opened=opened)]
    for team in teams:
        _start(team, subject, opened)
    counted = [member for team in teams for member in team if member.event.name in opened.places]
    # The clocks count the kernel whatever they are told, so they decide only when nothing else does.
    modes = [member.kernel for member in counted if not member.event.kind.endswith("-clock")]
    opened.includes_kernel |= any(modes) if modes else bool(counted)


def _admit(event: Event, subject: Subject) -> list[_Member] | Obstacle:
    """The event on each PMU that takes it, with the kernel included if that is allowed."""
    if not event.codes:
        return obstacles.absent(event) or obstacles.without_its_pmu(event)
    if barrier := _core.perf_barrier():
        return obstacles.absent(event) or obstacles.barred(barrier)
    if any(code.pmu and code.pmu.is_shared() for code in event.codes):
        return obstacles.WHOLE_PACKAGE
    if event.mode == "u" and event.kind in _KERNEL_EVENTS:
        return obstacles.KERNEL_ONLY
    can_exclude = event.on_core or (event.codes[0].type == SOFTWARE and event.kind not in _KERNEL_EVENTS)
    needs_kernel = event.mode == "k" or not (event.mode or can_exclude)
    choices = [True] if needs_kernel else [False] if event.mode else [True, False]
    members, error = [], 0
    for code in event.codes:
        for kernel in choices:
            member = _Member(event, code if subject.inherit else _with_user_access(code), kernel)
            if not (error := _open_error(member)):
                members.append(member)
            if error not in (errno.EACCES, errno.EPERM):
                break
    return members or obstacles.absent(event) or obstacles.refused(event, error, 1 if needs_kernel else 2)


def _with_user_access(code: Code) -> Code:
    """Arm's PMU lets user space read only the events that ask, and only if a sysctl allows."""
    if code.pmu and code.pmu.file("format/rdpmc") and system.number("proc/sys/kernel/perf_user_access") == 1:
        config, config1, config2 = code.configs
        return code._replace(configs=(config, config1 | _ARM_USER_ACCESS, config2))
    return code


def _open_error(member: _Member) -> int:
    group = _core.PerfGroup()
    try:
        member.join(group)
    except OSError as error:
        return error.errno or errno.EINVAL
    finally:
        group.close()
    return 0


def _teams(family: list[_Member], alone: bool, opened: Opened) -> list[list[_Member]]:
    """One PMU's events as groups, each tried by itself. One that does not fit the PMU is halved."""
    reading = None if alone and len(family) > 1 else _rehearse(family)
    if reading is None and len(family) > 1:
        half = (len(family) + 1) // 2
        return _teams(family[:half], alone, opened) + _teams(family[half:], alone, opened)
    if reading and reading[RUNNING]:
        for member, count in zip(family, reading[FIRST_COUNT:], strict=True):
            if count == 0 and member.event.kind in _ALWAYS_ADVANCING:
                opened.refuse(member.event.name, obstacles.NEVER_ADVANCES)
    team = [member for member in family if member.event.name not in opened.obstacles]
    return [team] if team else []


def _rehearse(team: list[_Member]) -> tuple[int, ...] | None:
    """Run the events briefly as a group. None if the kernel refuses it, or accepts it and cannot run it."""
    group = _core.PerfGroup()
    try:
        for member in team:
            member.join(group)
        group.switch(True)
        spin()
        reading = group.read()
    except OSError:
        return None
    finally:
        group.close()
    pmu = team[0].code.pmu
    on_other_kind_of_core = pmu and not pmu.serves(_core.running_cpu())
    return reading if reading[RUNNING] or on_other_kind_of_core else None


def _start(team: list[_Member], subject: Subject, opened: Opened) -> None:
    """Open the team for every task, or for none."""
    groups: list[_core.PerfGroup] = []
    try:
        for task in subject.tasks:
            with suppress(ProcessLookupError):  # a thread that has ended has nothing to count
                groups.append(_running_group(team, task, subject))
        if subject.on_exec:
            opened.ballast.append(_anchor(team[0]))
    except OSError as error:
        needed_level = 2 if subject.cpu < 0 else 0
        for member in team:
            opened.refuse(member.event.name, obstacles.refused(member.event, error.errno or 0, needed_level))
        return  # dropping the groups closes them
    names, code = [member.event.name for member in team], team[0].code
    for group in groups:
        opened.add(group, names, _route(code, group), code.pmu.name if code.pmu else "")


def _running_group(team: list[_Member], task: int, subject: Subject) -> _core.PerfGroup:
    group = _core.PerfGroup(
        task=task, cpu=subject.cpu, inherit=subject.inherit, on_exec=subject.on_exec, pinned=subject.pinned
    )
    for member in team:
        member.join(group)
    if team[0].event.on_core and not subject.inherit:
        group.map()
    if not subject.on_exec:
        group.switch(True)
    group.read()  # fails for a pinned group that found no counter free
    return group


def _anchor(member: _Member) -> _core.PerfGroup:
    """An idle event that children do not inherit.

    When a parent's events all pass to a child, the kernel swaps the two sets at a context switch. The child's
    exec then uses up the original's enable-on-exec, and later programs go uncounted.
    """
    group = _core.PerfGroup()
    member.join(group)
    return group


def _route(code: Code, group: _core.PerfGroup) -> str:
    if code.type == SOFTWARE:
        return "perf software event"
    if code.pmu and not code.pmu.is_core():
        return f"perf {code.pmu.name} PMU"
    return "PMU, read from user space" if group.reads_directly() else "PMU, read by system call"


def threads() -> tuple[int, ...]:
    """This process's threads. Raises OSError if /proc cannot say."""
    return tuple(int(task) for task in os.listdir(system.path("proc/self/task")))
