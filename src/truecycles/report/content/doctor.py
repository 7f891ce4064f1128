"""The doctor's findings, as a document."""

from collections.abc import Iterable
from typing import NamedTuple

from truecycles.counters.sources import Availability
from truecycles.doctor.diagnosis import Checkup
from truecycles.doctor.noise import Factor
from truecycles.doctor.registers import Register
from truecycles.doctor.selftest import TOLERANCE, Check, SelfTest
from truecycles.report.document import Document, Fields, Note, Ruling

_SCOPES = {"thread": "per thread", "cpu": "per CPU", "system": "system-wide"}
_OK, _MISSING, _WARNING, _UNKNOWN, _PLAIN = "ok", "no", "!", "?", ""


class _Entry(NamedTuple):
    mark: str
    heading: str
    details: tuple[str, ...] = ()


def checkup_document(checkup: Checkup) -> Document:
    clock, registers = checkup.frequency, checkup.registers
    how = "counted" if checkup.sources["cycles"].available else "estimated, which needs no counter"
    rates = f"Core clock {clock.hz / 1e9:.3f} GHz ({clock.source}); ticks {checkup.tick_hz / 1e6:,.3f} MHz."
    valgrind = _Entry(_OK, f"Valgrind {checkup.valgrind}: `--simulate` works")
    absent = _Entry(_MISSING, "Valgrind, which only `--simulate` needs", (f"{checkup.valgrind_missing}",))
    return [
        Note("heading", f"{checkup.processor}, {checkup.system}"),
        Note("remark", f"{rates} Cycles here are {how}."),
        *_section("Counters", _counters(checkup.sources)),
        *_section("Simulated counts", [absent if checkup.valgrind_missing else valgrind]),
        *_section("Noise", map(_factor, checkup.noise)),
        *(
            _section(f"PMU registers of CPU {registers[0].cpu}", map(_register, registers))
            if registers
            else ()
        ),
        *_section("Self-test, in cycles per step", map(_check, checkup.self_test.checks)),
        Note("conclusion", _conclusion(checkup.self_test)),
    ]


def _section(title: str, entries: Iterable[_Entry]) -> Document:
    rows = [
        row
        for mark, heading, details in entries
        for row in [(Ruling(mark), heading), *(("", detail) for detail in details)]
    ]
    return [Note("heading", title), Fields(rows)] if rows else []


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
