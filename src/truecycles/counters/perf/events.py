"""Event names, spelled as perf spells them, and the codes that the kernel wants for them."""

import re
from collections.abc import Iterable
from typing import NamedTuple, NoReturn

from truecycles.counters import system
from truecycles.counters.system import Pmu
from truecycles.errors import InputError

HARDWARE, SOFTWARE, CACHE, RAW = 0, 1, 3, 4
"""perf's fixed event types."""

MAX_EVENTS = 40

HARDWARE_EVENTS = {
    "cycles": 0,
    "instructions": 1,
    "cache-references": 2,
    "cache-misses": 3,
    "branches": 4,
    "branch-misses": 5,
    "bus-cycles": 6,
    "stalled-cycles-frontend": 7,
    "stalled-cycles-backend": 8,
    "ref-cycles": 9,
}
SOFTWARE_EVENTS = {
    "cpu-clock": 0,
    "task-clock": 1,
    "page-faults": 2,
    "context-switches": 3,
    "cpu-migrations": 4,
    "minor-faults": 5,
    "major-faults": 6,
    "alignment-faults": 7,
    "emulation-faults": 8,
    "cgroup-switches": 11,
}
_CACHES = ("l1-dcache", "l1-icache", "llc", "dtlb", "itlb", "branch", "node")
_ACCESSES = (("load", "loads"), ("store", "stores"), ("prefetch", "prefetches"))
CACHE_EVENTS = {
    f"{cache}-{result}": cache_id | access_id << 8 | missed << 16
    for cache_id, cache in enumerate(_CACHES)
    for access_id, (one, many) in enumerate(_ACCESSES)
    for missed, result in enumerate((many, f"{one}-misses"))
}
MSR_EVENTS = {"aperf": 1, "mperf": 2}
_ALIASES = {
    "cpu-cycles": "cycles",
    "reference-cycles": "ref-cycles",
    "branch-instructions": "branches",
    "faults": "page-faults",
    "cs": "context-switches",
    "migrations": "cpu-migrations",
    "msr/aperf/": "aperf",
    "msr/mperf/": "mperf",
}
# Arm's drivers take generic events for one kind of core only from Linux 6.6; these names work on all.
_ARM_NAMES = {"cycles": "cpu_cycles", "instructions": "inst_retired", "branch-misses": "br_mis_pred"}
_USUAL_PMUS = ("cpu", "cpu_core", "cpu_atom", "msr")
_CONFIGS = ("config", "config1", "config2")
_LONGEST_NAME = 200


class Code(NamedTuple):
    """An event as one PMU knows it."""

    type: int
    configs: tuple[int, int, int]
    pmu: Pmu | None = None


class Event(NamedTuple):
    name: str
    """As the caller spelled it."""
    kind: str
    """Its standard name, without a mode."""
    mode: str
    """"u" for user space only, "k" for the kernel only, "" for as much as is allowed."""
    codes: tuple[Code, ...]
    """One for each kind of core that can count it; none if its PMU is not here."""
    on_core: bool
    """Whether it needs the processor's PMU."""


def split_events(text: str) -> list[str]:
    """The names in a comma-separated list. Commas between a PMU's slashes do not separate."""
    return [name.strip() for name in re.findall(r"(?:/[^/]*/|[^,])+", text) if name.strip()]


def resolve_all(names: Iterable[str]) -> list[Event]:
    """Each distinct name's event. An unknown name is an InputError; an unavailable one is not."""
    names = list(names)
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"an event name must be a string, not {type(name).__name__}")
    distinct = dict.fromkeys(names)
    if len(distinct) > MAX_EVENTS:
        raise InputError(f"{len(distinct)} events were named; at most {MAX_EVENTS} can be counted at once")
    cores = system.core_pmus()
    return [_resolve(name, cores) for name in distinct]


def _resolve(name: str, cores: list[Pmu]) -> Event:
    if len(name) > _LONGEST_NAME:
        raise InputError(f"an event name has at most {_LONGEST_NAME} characters: {name[:40]!r}...")
    kind, mode = name.strip().lower(), ""
    if suffix := re.search(r"(?::|(?<=/))([uk])$", kind):
        kind, mode = kind[: suffix.start()], suffix[1]
    kind = _ALIASES.get(kind, kind)
    if kind in SOFTWARE_EVENTS:
        if mode and kind.endswith("-clock"):
            raise InputError(f"event {name!r}: {kind} cannot tell user space from the kernel")
        return Event(name, kind, mode, (Code(SOFTWARE, (SOFTWARE_EVENTS[kind], 0, 0)),), on_core=False)
    if kind in MSR_EVENTS:
        msr = system.find_pmu("msr")
        codes = (Code(msr.type, (MSR_EVENTS[kind], 0, 0), msr),) if msr and kind in msr.events() else ()
        return Event(name, kind, mode, codes, on_core=False)
    if core_codes := _core_codes(kind, cores):
        return Event(name, kind, mode, core_codes, on_core=True)
    if parts := re.fullmatch(r"([\w.-]+)/([^/]+)/", kind):
        codes_found = _qualified_codes(name, parts[1], parts[2])
        on_core = codes_found[0].pmu in cores if codes_found else parts[1].startswith("cpu")
        return Event(name, kind, mode, codes_found, on_core)
    codes_found = _named_codes(kind, cores) or _named_codes(kind, system.pmus())[:1] or _unknown(name, kind)
    return Event(name, kind, mode, codes_found, codes_found[0].pmu in cores)


def _core_codes(kind: str, cores: list[Pmu]) -> tuple[Code, ...]:
    """The codes of a generic or raw event. A hybrid processor needs one for each kind of core."""
    if raw := re.fullmatch(r"r(?:0x)?([0-9a-f]{1,16})", kind):
        configs = (int(raw[1], 16), 0, 0)
        return tuple(Code(pmu.type, configs, pmu) for pmu in cores) or (Code(RAW, configs),)
    if kind in HARDWARE_EVENTS:
        family, config = HARDWARE, HARDWARE_EVENTS[kind]
    elif kind in CACHE_EVENTS:
        family, config = CACHE, CACHE_EVENTS[kind]
    else:
        return ()
    if len(cores) < 2:
        return (Code(family, (config, 0, 0), cores[0] if cores else None),)
    return _named_codes(_ARM_NAMES.get(kind, ""), cores) or tuple(
        Code(family, (pmu.type << 32 | config, 0, 0), pmu) for pmu in cores
    )


def _named_codes(kind: str, pmus: list[Pmu]) -> tuple[Code, ...]:
    return tuple(_encode(kind, pmu, kind) for pmu in pmus if kind in map(str.lower, pmu.events()))


def _qualified_codes(name: str, pmu_name: str, terms: str) -> tuple[Code, ...]:
    if pmu := system.find_pmu(pmu_name):
        return (_encode(name, pmu, terms),)
    if pmu_name in _USUAL_PMUS or not system.pmu_names():
        return ()
    raise InputError(f"event {name!r}: unknown PMU {pmu_name!r}{_nearest(pmu_name, system.pmu_names())}")


def _encode(name: str, pmu: Pmu, terms: str) -> Code:
    """Place terms such as event=0x3c,umask=1 in the bits that the PMU's format files give them."""
    configs = dict.fromkeys(_CONFIGS, 0)
    for term, value in _values(name, pmu, terms).items():
        layout = f"{term}:0-63" if term in _CONFIGS else pmu.file(f"format/{term}") or ""
        word, _, span = layout.partition(":")
        if word not in configs:
            raise InputError(f"event {name!r}: term {term!r} is not supported")
        bits = system.ranges(span)
        if value >> len(bits):
            raise InputError(f"event {name!r}: {term} has only {len(bits)} bits")
        configs[word] |= sum((value >> place & 1) << bit for place, bit in enumerate(bits))
    return Code(pmu.type, (configs["config"], configs["config1"], configs["config2"]), pmu)


def _values(name: str, pmu: Pmu, terms: str) -> dict[str, int]:
    """Each term's value, with the PMU's named events spelled out. A bare term is 1."""
    named = {event.lower(): event for event in pmu.events()}
    known = [*pmu.terms(), *_CONFIGS]
    written: dict[str, str] = {}
    for given in terms.replace(" ", "").split(","):
        for part in (pmu.file(f"events/{named[given]}") or "").split(",") if given in named else [given]:
            term, equals, value = part.partition("=")
            written[term] = value if equals else "1"
    values = {}
    for term, value in written.items():
        if term in ("period", "freq"):  # sampling advice that some named events carry
            continue
        if term not in known:
            advice = _nearest(term, [*named, *known])
            raise InputError(f"event {name!r}: {pmu.name} has no event or term {term!r}{advice}")
        if not re.fullmatch(r"0x[0-9a-fA-F]+|[0-9]+", value):
            raise InputError(f"event {name!r}: {term} needs a number, not {value!r}")
        values[term] = int(value, 16 if value.startswith("0x") else 10)
    return values


def _unknown(name: str, kind: str) -> NoReturn:
    if len(split_events(kind)) > 1:
        raise InputError(f"unknown event {name!r}: give each event as a string of its own")
    named = [event.lower() for pmu in system.pmus() for event in pmu.events()]
    known = [*HARDWARE_EVENTS, *SOFTWARE_EVENTS, *CACHE_EVENTS, *MSR_EVENTS, *named]
    advice = _nearest(kind, known) or "; common ones are cycles, instructions, branch-misses and page-faults"
    raise InputError(f"unknown event {name!r}{advice}")


def _nearest(word: str, known: list[str]) -> str:
    from difflib import get_close_matches  # slow to import, and needed only here

    close = get_close_matches(word, dict.fromkeys(known), n=3, cutoff=0.55)
    return f"; the nearest names are {', '.join(close)}" if close else ""
