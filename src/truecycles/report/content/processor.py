"""A processor, or the contrast between two, as a document."""

from truecycles.cpu import Processor
from truecycles.cpu.facts import GENERAL, Facts
from truecycles.report.document import Document, Fields, Note

Row = tuple[str, str | None]
Side = tuple[str, Processor, list[str]]
"""A recording's name, its processor, and the instruction sets that the other side lacks."""


def processor_document(processor: Processor, measured: tuple[float, str] | None = None) -> Document:
    """`measured` is the tick rate and its source, which only the live machine has."""
    rows = _summary(processor)
    for core_type in processor.core_types:
        rows += _core_type_rows(core_type)
    rows += _clock_rows(processor.clocks, measured)
    rows += _pmu_rows(processor.pmu)
    rows += _feature_rows(processor)
    return [Fields([(label, value) for label, value in rows if value])]


def processors_document(first: Side, second: Side) -> Document:
    pairs = zip(_summary(first[1]), _summary(second[1]), strict=True)
    rows = [(label, a or "-", b or "-") for (label, a), (_, b) in pairs if a or b]
    notes = ["The architectures differ."] * (first[1].architecture != second[1].architecture)
    for built, run, (_, _, lacked) in (("A", "B", first), ("B", "A", second)):
        verdict = f"lacks on {run}: {' '.join(lacked)}" if lacked else f"lacks nothing on {run}."
        notes.append(f"Code built for {built} {verdict}")
    if not (first[1].features and second[1].features):
        notes.append("One recording lists no features, so this contrast is incomplete.")
    return [Fields([("", f"A: {first[0]}", f"B: {second[0]}"), *rows]), *(Note("finding", n) for n in notes)]


def _join(*parts: object, by: str = ", ") -> str:
    return by.join(str(part) for part in parts if part)


def _count(count: int | None, noun: str) -> str:
    return "" if count is None else f"{count} {noun}{'' if count == 1 else 's'}"


def _summary(p: Processor) -> list[Row]:
    signature = (("family", p.family), ("model", p.model), ("stepping", p.stepping))
    target = p.compiler_target()
    flags = p.compiler_flags()
    return [
        ("Processor", p.brand),
        ("Vendor", p.vendor and p.vendor.strip()),
        ("Design", _join(p.microarchitecture or "unknown", p.codename and f"({p.codename})", by=" ")),
        ("Signature", _join(*(f"{name} {value}" for name, value in signature if value is not None))),
        ("Architecture", _join(p.architecture, p.level)),
        ("Hypervisor", p.hypervisor),
        (
            "Topology",
            _join(_count(p.packages, "package"), _count(p.cores, "core"), _count(p.threads, "thread"))
            or "unknown: not every CPU was recorded",
        ),
        ("GCC flags", flags and f"{flags} (archspec: {target})"),
        ("Tuning", p.compiler_note()),
    ]


def _core_type_rows(core_type: Facts) -> list[Row]:
    name, kind = core_type["microarchitecture"], core_type["kind"]
    counts = [_count(core_type[f"{noun}s"], noun) for noun in ("core", "thread", "cluster")]
    rows: list[Row] = [("Cores", _join(name, kind != GENERAL and kind, *counts))]
    for cache in core_type["caches"]:
        label = f"L{cache['level']}" + {"data": " data", "instruction": " code"}.get(cache["type"], "")
        shape = (cache["ways"] and f"{cache['ways']}-way", cache["line"] and f"{cache['line']}-byte lines")
        rows.append(
            (f"  {label}", _join(_size(cache["size"]), *shape, _count(cache["instances"], "instance")))
        )
    return rows


def _size(size: int | None) -> str:
    if size is None:
        return "size unknown"
    return f"{size / 2**20:g} MiB" if size >= 2**20 else f"{size / 2**10:g} KiB"


def _clock_rows(clocks: Facts, measured: tuple[float, str] | None) -> list[Row]:
    hz, source = measured or (clocks["tsc_hz"], clocks["tsc_source"])
    steady = {True: "invariant", False: "not declared invariant", None: ""}[clocks["invariant_tsc"]]
    return [
        ("Tick timer", _join(hz and f"{hz / 1e6:.2f} MHz ({source})", steady)),
        (
            "Nominal",
            _join(
                *(
                    clocks[f"{key}_mhz"] and f"{key} {clocks[f'{key}_mhz']} MHz"
                    for key in ("base", "max", "bus")
                ),
                clocks["crystal_hz"] and f"crystal {clocks['crystal_hz'] / 1e6:g} MHz",
                clocks["tsc_numerator"]
                and f"TSC ratio {clocks['tsc_numerator']}/{clocks['tsc_denominator']}",
            ),
        ),
    ]


def _pmu_rows(pmu: Facts) -> list[Row]:
    if not pmu["version"]:
        return [("PMU", "none" if pmu["version"] == 0 else None)]
    counters = [
        f"{_count(pmu[f'{kind}_counters'], f'{kind} counter')} of {pmu[f'{kind}_width']} bits"
        for kind in ("general", "fixed")
        if pmu[f"{kind}_counters"]
    ]
    events = " ".join(name for name, available in (pmu["events"] or {}).items() if available)
    return [("PMU", _join(f"version {pmu['version']}", *counters)), ("  Events", events)]


def _feature_rows(processor: Processor) -> list[Row]:
    present, usable = processor.features, processor.usable_features
    if usable is None:
        note = "The recording does not say which of these the OS enabled."
        return [("Features", " ".join(present)), ("", note if present else None)]
    return [("Features", " ".join(usable)), ("Not enabled", " ".join(sorted({*present} - {*usable})))]
