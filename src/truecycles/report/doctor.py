"""The doctor's findings for the terminal."""

import textwrap
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from truecycles.counters.sources import Availability
from truecycles.doctor.diagnosis import Checkup
from truecycles.doctor.noise import Factor
from truecycles.doctor.registers import Register
from truecycles.doctor.selftest import TOLERANCE, Check, SelfTest
from truecycles.text import printable

_SCOPES = {"thread": "per thread", "cpu": "per CPU", "system": "system-wide"}
_OK, _MISSING, _WARNING, _UNKNOWN, _PLAIN = (
    ("ok", "green"),
    ("no", "red"),
    ("!", "yellow"),
    ("?", "dim"),
    ("", ""),
)
_INDENT = 6


class _Entry(NamedTuple):
    mark: tuple[str, str]
    heading: str
    details: tuple[str, ...] = ()


def print_checkup(console: Console, checkup: Checkup) -> None:
    clock = checkup.frequency
    how = "counted" if checkup.sources["cycles"].available else "estimated, which needs no counter"
    console.print(printable(f"{checkup.processor}, {checkup.system}"), style="bold")
    console.print(
        f"Core clock {clock.hz / 1e9:.3f} GHz ({clock.source}); ticks {checkup.tick_hz / 1e6:,.3f} MHz."
    )
    console.print(f"Cycles here are {how}.")
    _print_section(console, "Counters", _counters(checkup.sources))
    valgrind = _Entry(_OK, f"Valgrind {checkup.valgrind}: `--simulate` works")
    absent = _Entry(_MISSING, "Valgrind, which only `--simulate` needs", (f"{checkup.valgrind_missing}",))
    _print_section(console, "Simulated counts", [absent if checkup.valgrind_missing else valgrind])
    _print_section(console, "Noise", [_factor(factor) for factor in checkup.noise])
    if checkup.registers:
        title = f"PMU registers of CPU {checkup.registers[0].cpu}"
        _print_section(console, title, [_register(register) for register in checkup.registers])
    checks = [_check(check) for check in checkup.self_test.checks]
    _print_section(console, "Self-test, in cycles per step", checks)
    console.print(_conclusion(checkup.self_test))


def _print_section(console: Console, title: str, entries: list[_Entry]) -> None:
    def wrapped(paragraph: str) -> str:
        lines = textwrap.wrap(printable(paragraph), max(10, console.width - _INDENT), break_on_hyphens=False)
        return ("\n" + " " * _INDENT).join(lines)

    console.print(f"\n{title}", style="bold")
    for (mark, colour), heading, details in entries:
        console.print(Text.assemble((f"  {mark}".ljust(_INDENT), colour), wrapped(heading)))
        for detail in details:
            console.print(" " * _INDENT + wrapped(detail), style="dim")


def _counters(sources: dict[str, Availability]) -> list[_Entry]:
    """Counters that share a route, or a reason, share an entry."""
    alike: dict[Availability, list[str]] = {}
    for name, source in sources.items():
        alike.setdefault(source, []).append(name)
    return [_source(", ".join(names), source) for source, names in alike.items()]


def _source(names: str, source: Availability) -> _Entry:
    if not source.available:
        return _Entry(_MISSING, names, (f"{source.reason}", f"Remedy: {source.remedy}"))
    heading = f"{names}: {source.route}; {_SCOPES[source.scope or 'system']}"
    if source.includes_kernel is False:
        return _Entry(_OK, heading, ("User space only; kernel.perf_event_paranoid=1 adds the kernel.",))
    return _Entry(_OK, heading)


def _factor(factor: Factor) -> _Entry:
    mark = {None: _UNKNOWN, True: _WARNING, False: _OK}[factor.noisy]
    return _Entry(mark, f"{factor.name}: {factor.state}", (factor.advice,) if factor.advice else ())


def _register(register: Register) -> _Entry:
    return _Entry(_PLAIN, f"{register.address:#x} {register.name} = {register.value:#x}: {register.meaning}")


def _check(check: Check) -> _Entry:
    if check.measured is None:
        return _Entry(_WARNING, f"{check.kernel}: no {check.source} figure")
    figures = f"{check.measured:.2f} {check.source}, {check.expected:.2f} {check.against}"
    return _Entry(_OK if check.passed else _WARNING, f"{check.kernel}: {figures} ({check.error:+.2%})")


def _conclusion(test: SelfTest) -> str:
    if test.doubt:
        return f"Do not trust estimated cycles here: {test.doubt}."
    if not test.checks:
        return "There are no kernels of known latency for this processor or compiler."
    if all(check.passed for check in test.checks):
        return f"Every figure is within {TOLERANCE:.0%}."
    return f"A figure is over {TOLERANCE:.0%} out, as when the core is shared. Try again when all is quiet."
